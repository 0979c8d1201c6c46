//! What the store and the machine ask of PostgreSQL.

use std::sync::{Arc, OnceLock};

use tokio::sync::broadcast;
use tokio::task::JoinSet;

use super::runner::Runner;
use super::session::Session;
use super::statement::Statement;
use super::tables::first_statements_of_exchange;
use super::{intake, schema};
use crate::config::Database;
use crate::job::Queue;
use crate::store::machine::{self, Access, Adapter, Intake, IntakeWork, Lock, Transaction, Work};
use crate::store::request::{IfMissing, IntakeRow, IntakeWatch, LeaseEnd, MigrationStep, Notification};
use crate::time::Timestamp;
use crate::{Error, Result};

pub(in crate::store) struct Postgres {
    runner: Arc<Runner>,
    /// The task that reads other processes' notifications. The first subscriber starts it, so a producer that never
    /// waits does not poll.
    follower: OnceLock<JoinSet<()>>,
}

impl Postgres {
    pub fn new(database: Database, if_missing: IfMissing) -> Self {
        Self { runner: Runner::new(database, if_missing).into(), follower: OnceLock::new() }
    }
}

fn apply(session: &mut Session, work: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<()> {
    let now = session.opening.now;
    ((), session.notifications) = machine::apply(session, now, work)?;
    Ok(())
}

#[async_trait::async_trait]
impl Adapter for Postgres {
    async fn transaction(&self, access: Access, work: Work) -> Result<()> {
        let accepts = matches!(access, Access::Accept(_));
        let (lock, expected) = match access {
            Access::Read => (None, Vec::new()),
            Access::Write(lock) | Access::Accept(lock) => (Some(lock), Vec::new()),
            Access::Exchange(queue, member) => {
                (Some(Lock::Queue(queue.clone())), first_statements_of_exchange(&queue, &member))
            }
        };
        self.runner
            .run(lock, expected, move |session| {
                // A request that is sent again may find its jobs stored, but not yet on the standby. Only a commit that has
                // written something waits for the standby.
                session.locked_queue.has_changed |= accepts;
                apply(session, work)
            })
            .await
    }

    /// PostgreSQL does not tell how much room it has left.
    async fn is_nearly_full(&self) -> Result<bool> {
        Ok(false)
    }

    /// No release had an older format on PostgreSQL.
    async fn migrate_step(&self, _: Vec<LeaseEnd>) -> Result<MigrationStep> {
        self.runner.read([]).await.map(|[]| MigrationStep::NothingToDo)
    }

    async fn risks(&self) -> Result<Vec<String>> {
        let settings = "SELECT current_setting('fsync')::boolean, current_setting('autovacuum')::boolean";
        let database = &self.runner.pool.database;
        let rights = Statement::new(schema::MISSING_RIGHTS).with(&database.schema);
        let [rows, missing] = self.runner.read([Statement::new(settings), rights]).await?;
        if let Some(right) = missing.all::<String>()?.first() {
            return Err(Error::Refused(format!(
                "{database}: permission denied, since the role lacks {right}. A node needs SELECT, INSERT, UPDATE and \
                 DELETE on all tables of the schema, and USAGE on its sequences"
            )));
        }
        rows.one().map(|(fsync, autovacuum)| schema::risks(fsync, autovacuum))
    }

    fn notifications(&self) -> broadcast::Receiver<Notification> {
        let receiver = self.runner.notifier.sender.subscribe();
        self.follower.get_or_init(|| {
            let mut task = JoinSet::new();
            task.spawn(self.runner.notifier.clone().follow(self.runner.pool.database.clone()));
            task
        });
        receiver
    }

    fn now(&self) -> Timestamp {
        self.runner.clock.now()
    }

    fn intake(&self) -> Option<&dyn Intake> {
        Some(self)
    }
}

#[async_trait::async_trait]
impl Intake for Postgres {
    async fn oldest_rows(&self) -> Result<Vec<IntakeRow>> {
        let cursor = &self.runner.notifier.intake_cursor;
        let [rows] = self.runner.read([cursor.read_statement()]).await?;
        cursor.take_rows(&rows)
    }

    async fn take_rows(&self, queue: Queue, ids: Vec<i64>, work: IntakeWork) -> Result<()> {
        self.runner
            .run(Some(Lock::Queue(queue)), Vec::new(), move |session| {
                let deleted = session.query(intake::delete_statement(&ids))?.all()?;
                apply(session, |tx| work(tx, deleted))
            })
            .await
    }

    fn watch(&self, pace: IntakeWatch) {
        self.runner.notifier.intake_watch.send_if_modified(|earlier| earlier.replace(pace) != Some(pace));
    }
}
