//! One Redis shard: its connections, and how a script or a command is sent.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::clock::RemoteClock;
use super::health::{Health, Policy};
use super::keys::Keys;
use super::link::{DEADLINE, Link};
use super::scripts::Script;
use super::subscription::Subscription;
use super::topology::Finder;
use crate::Result;
use crate::config::{Servers, StoreConfig};
use crate::time::Timestamp;

pub(in crate::store) struct Redis {
    /// The URL without its password.
    pub(super) name: String,
    pub(super) keys: Keys,
    pub(super) link: Link,
    /// A second connection, so that heartbeats never wait behind a large request.
    pub(super) heartbeat_link: Link,
    pub(super) clock: RemoteClock,
    pub(super) subscription: Subscription,
    /// The lock lets one caller delete at a time, so that many refused requests do not each delete a share.
    pub(super) early_deletions: Mutex<EarlyDeletions>,
    pub(super) logged_health: Mutex<Option<Arc<Health>>>,
    /// The background tasks, which stop when this is dropped.
    _tasks: JoinSet<()>,
}

/// What has been deleted before its time, to make room.
#[derive(Default)]
pub(super) struct EarlyDeletions {
    pub last_deleted: Option<Instant>,
    pub last_logged: Option<Instant>,
    /// Jobs deleted since the last line of the log.
    pub unlogged: u64,
}

impl Redis {
    pub fn new(config: &StoreConfig, servers: Servers) -> Result<Self> {
        let keys = Keys::new(config.namespace());
        let policy = Policy { min_replicas: config.min_replicas, allow_data_loss: servers.allow_data_loss };
        let finder = Finder::new(config, servers, keys.channel())?;
        let link = || Link::new(finder.clone(), config.to_string(), policy);
        let mut tasks = JoinSet::new();
        tasks.spawn(finder.clone().follow_sentinel());
        Ok(Self {
            name: config.to_string(),
            link: link(),
            heartbeat_link: link(),
            clock: RemoteClock::default(),
            subscription: Subscription::new(finder.clone(), keys.channel(), &mut tasks),
            early_deletions: Mutex::default(),
            logged_health: Mutex::default(),
            keys,
            _tasks: tasks,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Runs a script. `queue` and `own` name its keys, and `arguments` adds the rest.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        (queue, own): (&str, &str),
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<T> {
        let mut command = script.command(&self.keys, queue, own);
        arguments(&mut command);
        self.link.send(&command, Some(script), DEADLINE).await
    }

    /// Sends one plain command.
    pub(super) async fn read<T: FromRedisValue>(&self, name: &str, arguments: impl redis::ToRedisArgs) -> Result<T> {
        let mut command = redis::cmd(name);
        command.arg(arguments);
        self.link.send(&command, None, DEADLINE).await
    }
}

/// For a script that has only the shard's keys.
pub(super) const SHARD_ONLY: (&str, &str) = ("", "");
