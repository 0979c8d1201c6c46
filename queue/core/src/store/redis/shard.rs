//! One Redis shard: its connections, and how a script or a command is sent.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::health::{Health, Policy};
use super::keys::Keys;
use super::link::{DEADLINE, Link};
use super::scripts::{self, Script};
use super::subscription::Subscription;
use super::topology::Finder;
use crate::Result;
use crate::config::{Servers, StoreConfig};
use crate::store::remote_clock::RemoteClock;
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
    pub(super) logged_health: Mutex<Option<Arc<Health>>>,
    /// The background tasks, which stop when this is dropped.
    _tasks: JoinSet<()>,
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
            logged_health: Mutex::default(),
            keys,
            _tasks: tasks,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Runs a script on `queue`, or on the whole shard. `arguments` adds its arguments.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        queue: &str,
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<T> {
        let mut command = script.command(&self.keys, queue);
        arguments(&mut command);
        loop {
            let reply = self.link.try_send(&command, Some(script), DEADLINE).await;
            match reply.as_ref().err().and_then(|failure| failure.staged_queue()) {
                Some(queue) => self.unstage(queue).await?,
                None => return self.link.decode(reply),
            }
        }
    }

    /// Stores all of a queue's staged follow-ups, in short scripts.
    pub(super) async fn unstage(&self, queue: &str) -> Result<()> {
        let command = scripts::UNSTAGE.command(&self.keys, queue);
        while self.link.send(&command, Some(&scripts::UNSTAGE), DEADLINE).await? {}
        Ok(())
    }

    pub async fn is_nearly_full(&self) -> Result<bool> {
        // An earlier reading may be from before the latest deletions.
        if self.link.health(DEADLINE).await?.is_nearly_full {
            self.link.forget_health().await;
        }
        Ok(self.link.health(DEADLINE).await?.is_nearly_full)
    }

    /// Sends one plain command.
    pub(super) async fn read<T: FromRedisValue>(&self, name: &str, arguments: impl redis::ToRedisArgs) -> Result<T> {
        let mut command = redis::cmd(name);
        command.arg(arguments);
        self.link.send(&command, None, DEADLINE).await
    }
}

/// Stands for the queue of a script that concerns no single one.
pub(super) const SHARD_ONLY: &str = "";
