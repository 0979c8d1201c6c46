//! Brings a store of an older format to the current one. Each kind of store has the steps, in its own `migrate.rs`.
//!
//! Each step is atomic and leaves a record of how far the work has come. So a migration may be killed at any moment,
//! and any number of processes may run it at once.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{LeaseEnd, MigrationStep, Store};
use crate::Result;
use crate::job::NodeName;

/// How often to look whether the older nodes have stopped.
const POLL_PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq)]
pub enum MigrationProgress {
    /// These nodes of an earlier release hold leases.
    WaitingFor(Vec<NodeName>),
    /// This many jobs have been converted so far.
    Converted(u64),
}

impl Store {
    /// Migrates the store if it has an older format, once no older node holds a lease. Says whether it had one.
    ///
    /// `report` is called after each step, and can end the migration with an error.
    pub async fn migrate(&self, mut report: impl FnMut(MigrationProgress) -> Result<()>) -> Result<bool> {
        let (mut converted, mut abandoned) = (None, Vec::new());
        let mut first_seen = BTreeMap::<LeaseEnd, Instant>::new();
        loop {
            match self.migrate_step(std::mem::take(&mut abandoned)).await? {
                MigrationStep::NothingToDo => return Ok(converted.is_some()),
                MigrationStep::Converted(jobs) => {
                    report(MigrationProgress::Converted(*converted.insert(converted.unwrap_or(0) + jobs)))?;
                }
                MigrationStep::Blocked(members) => {
                    report(MigrationProgress::WaitingFor(members.iter().map(|it| it.status.name.clone()).collect()))?;
                    // If the store's clock has stepped back, a dead node's lease ends far ahead. But it is not renewed.
                    let before = std::mem::take(&mut first_seen);
                    for member in members {
                        let lease = (member.id, member.expires.unwrap_or_default());
                        let since = before.get(&lease).copied().unwrap_or_else(Instant::now);
                        abandoned.extend((since.elapsed() > member.status.lease).then(|| lease.clone()));
                        first_seen.insert(lease, since);
                    }
                    tokio::time::sleep(POLL_PERIOD).await;
                }
            }
        }
    }
}
