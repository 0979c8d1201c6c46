//! Writes to a list that is a source, with the same checks of the server and waits for replicas as a store's jobs get.

use super::health::Policy;
use super::link::{DEADLINE, Link};
use super::topology::Finder;
use crate::Result;
use crate::config::{Servers, StoreConfig};

/// A writer to one list. It connects when it is first used.
pub(crate) struct ListWriter {
    link: Link,
    list: String,
}

impl ListWriter {
    pub fn new(config: &StoreConfig, servers: Servers, list: String) -> Result<Self> {
        let policy = Policy { min_replicas: config.min_replicas, allow_data_loss: servers.allow_data_loss };
        Ok(Self { link: Link::new(Finder::new(config, servers, list.clone())?, config.to_string(), policy), list })
    }

    /// Refuses a server that would lose the messages, and waits for a replica if there is one.
    pub async fn push(&self, messages: &[String]) -> Result<()> {
        self.link.send_jobs(redis::cmd("LPUSH").arg(&self.list).arg(messages), DEADLINE).await
    }

    /// Runs the script that takes messages. It returns once a replica has that write, since otherwise a promoted
    /// replica would deliver the messages again under new ids.
    pub async fn take(&self, script: &redis::Cmd) -> Result<Vec<(String, Vec<u8>)>> {
        self.link.decode(self.link.take_messages(script, DEADLINE).await)
    }

    /// Why [`push`](Self::push) would refuse the server.
    pub async fn refusal(&self) -> Result<Option<String>> {
        let health = self.link.health(DEADLINE).await?;
        Ok(health.job_refusal.clone().or(health.write_refusal.clone()))
    }
}
