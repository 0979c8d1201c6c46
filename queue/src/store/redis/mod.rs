//! The Redis store. Each request is one Lua script; docs/architecture.md draws the layout.

mod blobs;
mod clock;
mod cluster;
mod dial;
mod effects;
mod errors;
mod feed;
mod health;
mod jobs;
mod keys;
mod link;
#[cfg(feature = "list")]
mod list_writer;
mod members;
mod memory;
mod outbox;
mod risks;
mod scripts;
mod sentinel;
mod topology;
mod values;
mod wire;
mod work;

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::clock::RemoteClock;
use self::health::{Health, Policy};
use self::keys::Keys;
use self::link::Link;
use self::memory::EarlyDeletions;
use self::scripts::Script;
use self::topology::Finder;
pub use self::topology::primaries;
#[cfg(feature = "list")]
pub(crate) use self::{list_writer::ListWriter, topology::reach};
use super::config::Servers;
use super::{Result, Store, StoreConfig};
use crate::time::Timestamp;

/// The layout of keys and values.
const FORMAT: u8 = 1;
/// How long a request may take, connecting included.
const DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Redis {
    /// The URL without its password.
    name: String,
    keys: Keys,
    link: Link,
    /// Heartbeats never wait behind a large request.
    pulse: Link,
    clock: RemoteClock,
    subscription: feed::Subscription,
    early_deletions: EarlyDeletions,
    logged_health: Mutex<Option<Arc<Health>>>,
    /// Dropping them stops them.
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
            pulse: link(),
            clock: RemoteClock::default(),
            subscription: feed::Subscription::new(finder.clone(), keys.channel(), &mut tasks),
            early_deletions: EarlyDeletions::default(),
            logged_health: Mutex::default(),
            keys,
            _tasks: tasks,
        })
    }

    /// Runs a script. `queue` and `own` name its keys; `arguments` adds the rest.
    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        (queue, own): (&str, &str),
        arguments: impl FnOnce(&mut Cmd) -> &mut Cmd,
    ) -> Result<T> {
        let mut command = script.command(&self.keys, queue, own);
        arguments(&mut command);
        self.link.send(&command, Some(script), DEADLINE).await
    }

    async fn read<T: FromRedisValue>(&self, name: &str, arguments: impl redis::ToRedisArgs) -> Result<T> {
        let mut command = redis::cmd(name);
        command.arg(arguments);
        self.link.send(&command, None, DEADLINE).await
    }
}

/// For a script that has only the shard's keys.
const SHARD_ONLY: (&str, &str) = ("", "");

#[async_trait::async_trait]
impl Store for Redis {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    async fn risks(&self) -> Result<Vec<String>> {
        self.check_acl().await?;
        self.check_health().await
    }
}
