//! A store in this process's memory, for the simulation and for tests. It is an adapter of the state machine.

mod queries;
mod tables;

use std::sync::{Mutex, PoisonError};

use tokio::sync::broadcast;

pub use self::tables::MemoryTables;
use super::machine::{Access, Adapter, Work};
use super::request::{LeaseEnd, MigrationStep, Notification};
use crate::Result;
use crate::time::{Clock, Timestamp};

pub(super) struct Memory {
    tables: Mutex<MemoryTables>,
    notifier: broadcast::Sender<Notification>,
    clock: Clock,
}

impl Memory {
    pub fn new(clock: Clock) -> Self {
        Self { tables: Mutex::default(), notifier: broadcast::Sender::new(1024), clock }
    }
}

#[async_trait::async_trait]
impl Adapter for Memory {
    async fn transaction(&self, _: Access, work: Work) -> Result<()> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        let ((), notifications) = tables.apply(self.now(), work)?;
        // Sending fails only if nobody is listening.
        notifications.into_iter().for_each(|notification| _ = self.notifier.send(notification));
        Ok(())
    }

    async fn is_nearly_full(&self) -> Result<bool> {
        Ok(false)
    }

    async fn migrate_step(&self, _: Vec<LeaseEnd>) -> Result<MigrationStep> {
        Ok(MigrationStep::NothingToDo)
    }

    fn notifications(&self) -> broadcast::Receiver<Notification> {
        self.notifier.subscribe()
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }
}
