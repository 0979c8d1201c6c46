//! Opens a transaction, runs the machine in it on a blocking thread, and commits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::broadcast;
use tokio::task::JoinSet;

use super::link::{Link, TICK};
use super::notifier::Notifier;
use super::pool::{Borrowed, Pool, Turn};
use super::session::{Hints, Session, lock_name};
use super::statement::{Rows, Statement, unexpected};
use super::{intake, queues, schema};
use crate::config::Database;
use crate::job::Queue;
use crate::store::machine::{self, Access, Adapter, Intake, IntakeWork, Lock, Transaction, Work};
use crate::store::remote_clock::RemoteClock;
use crate::store::request::{IfMissing, IntakeRow, LeaseEnd, MigrationStep, Notification};
use crate::time::Timestamp;
use crate::{Error, Result};

/// Ends the sessions that hold one of the store's locks while the server waits for their clients. The server does that
/// by itself between two statements, but not for a client that has stopped halfway through sending or receiving one.
const END_STALLED_SESSIONS: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = thallo.lock_class()::oid AND datname = current_database()
    AND wait_event_type = 'Client' AND state_change < now() - interval '2s'";

pub(in crate::store) struct Postgres {
    pool: Pool,
    if_missing: IfMissing,
    /// Whether the schema is known to be there.
    is_prepared: AtomicBool,
    clock: RemoteClock,
    hints: Arc<Hints>,
    notifier: Arc<Notifier>,
    /// The task that reads other processes' notifications. The first subscriber starts it, so a producer that never
    /// waits does not poll.
    follower: OnceLock<JoinSet<()>>,
}

/// A transaction that has its lock.
struct Opened<'p> {
    link: Borrowed<'p>,
    now: Timestamp,
    /// Those of the statements that were sent with the opening.
    answers: Vec<Rows>,
}

impl Postgres {
    pub fn new(database: Database, if_missing: IfMissing) -> Self {
        Self {
            pool: Pool::new(database.into()),
            if_missing,
            is_prepared: false.into(),
            clock: RemoteClock::default(),
            hints: Arc::default(),
            notifier: Notifier::new().into(),
            follower: OnceLock::new(),
        }
    }

    /// Commits all that `work` does, or nothing if it fails.
    async fn run(
        &self,
        lock: Option<Lock>,
        work: impl FnOnce(&mut Session) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let turn = self.pool.turn(lock.as_ref()).await?;
        let first_reads = match &lock {
            Some(Lock::Queue(queue)) => vec![queues::load_statement(queue)],
            _ => Vec::new(),
        };
        let Opened { link, now, answers } = self.open(&turn, lock.as_ref(), first_reads).await?;
        let mut session = Session::new(link.clone(), lock, now, self.hints.clone());
        let machine = tokio::task::spawn_blocking(move || -> Result<_> {
            answers.iter().try_for_each(|rows| session.take_locked_queue(rows))?;
            work(&mut session)?;
            session.save_jobs()?;
            session.save_locked_queue();
            Ok((session.take_waiting(), session.notifications))
        });
        let outcome = within_deadline(&link, async {
            let (writes, notifications) = tokio::select! {
                done = machine => done.map_err(|error| Error::Internal(format!("a request to the store failed: {error}")))??,
                error = keep_alive(&link) => return Err(error),
            };
            self.commit(&link, writes, notifications).await
        });
        let outcome = outcome.await;
        self.close(link, outcome).await
    }

    /// Sends statements that only read, in one snapshot and one round trip.
    async fn read<const N: usize>(&self, statements: [Statement; N]) -> Result<[Rows; N]> {
        let turn = self.pool.turn(None).await?;
        let statements = statements.into_iter().chain([Statement::new("COMMIT")]).collect();
        let Opened { link, mut answers, .. } = self.open(&turn, None, statements).await?;
        link.release();
        answers.truncate(N);
        answers.try_into().map_err(|_| unexpected())
    }

    /// Begins a transaction, takes its lock, and sends `statements`, in one round trip.
    async fn open<'p>(&self, turn: &Turn<'p>, lock: Option<&Lock>, statements: Vec<Statement>) -> Result<Opened<'p>> {
        let level = if lock.is_some() { "READ COMMITTED" } else { "REPEATABLE READ READ ONLY" };
        // A waiting caller renews its watch, so a power loss may undo one.
        let settings = (lock.map(lock_name).unwrap_or_default(), lock != Some(&Lock::Watches));
        let mut all = vec![
            Statement::new(format!("BEGIN ISOLATION LEVEL {level}")),
            Statement::new("SELECT * FROM thallo.open_request($1, $2)").with(settings),
        ];
        all.extend(statements);
        loop {
            let link = turn.connection().await?;
            let opened = within_deadline(&link, async {
                if !self.is_prepared.load(Ordering::Relaxed) {
                    schema::prepare(&link, &self.pool.database, self.if_missing).await?;
                    self.is_prepared.store(true, Ordering::Relaxed);
                }
                let mut answers = link.send(all.clone()).await?;
                let (format, now) = answers[1].one()?;
                schema::check_format(&self.pool.database, format)?;
                Ok((self.clock.observe(now), answers.split_off(2)))
            });
            match opened.await {
                Ok((now, answers)) => return Ok(Opened { link, now, answers }),
                // Nothing was written, and a new connection may work where an idle one has broken.
                Err(_) if link.is_reused && link.connection.is_closed() => link.release(),
                Err(error) => return self.close(link, Err(error)).await,
            }
        }
    }

    async fn commit(
        &self,
        link: &Link,
        mut statements: Vec<Statement>,
        notifications: Vec<Notification>,
    ) -> Result<()> {
        statements.push(Statement::new("COMMIT"));
        let (count, mut announcement) = (statements.len(), self.notifier.announcement(&notifications));
        // A pooler may give the session away at the commit, even with a part of the next statement already in it.
        statements.extend(announcement.take_if(|_| link.is_direct));
        let mut outcomes = link.send_each(statements).await?;
        let mut announced = outcomes.split_off(count).pop();
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        self.notifier.tell_this_process(notifications);
        if let Some(announcement) = announcement {
            announced = Some(link.query(announcement).await);
        }
        if let Some(Err(error)) = announced {
            tracing::debug!("other processes may learn late of a change to {error}");
        }
        Ok(())
    }

    /// Returns the connection to the pool, after rolling back a transaction that has failed.
    async fn close<T>(&self, link: Borrowed<'_>, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome {
            // The schema may have been dropped or emptied.
            if matches!(error, Error::Refused(_) | Error::Unreadable(_)) {
                self.is_prepared.store(false, Ordering::Relaxed);
            }
            let cleaned = within_deadline(&link, async {
                link.run_script("ROLLBACK").await?;
                if link.take_lock_timeout() {
                    link.query(Statement::new(END_STALLED_SESSIONS)).await?;
                }
                Ok(())
            });
            if let Err(error) = cleaned.await {
                tracing::debug!("cannot clean up after a failed request to {error}");
                link.connection.close();
            }
        }
        link.release();
        outcome
    }
}

async fn within_deadline<T>(link: &Link, requests: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = requests => outcome,
        error = link.overdue() => Err(error),
    }
}

/// Tells the server that this process still runs while the machine computes, so that the transaction keeps its locks.
async fn keep_alive(link: &Link) -> Error {
    loop {
        tokio::time::sleep(TICK).await;
        if let Err(error) = link.ping().await {
            return error;
        }
    }
}

fn apply(session: &mut Session, work: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<()> {
    let now = session.now;
    ((), session.notifications) = machine::apply(session, now, work)?;
    Ok(())
}

#[async_trait::async_trait]
impl Adapter for Postgres {
    async fn transaction(&self, access: Access, work: Work) -> Result<()> {
        let (lock, accepts) = match access {
            Access::Read => (None, false),
            Access::Write(lock) => (Some(lock), false),
            Access::Accept(lock) => (Some(lock), true),
        };
        self.run(lock, move |session| {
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
        self.read([]).await.map(|[]| MigrationStep::NothingToDo)
    }

    async fn risks(&self) -> Result<Vec<String>> {
        let settings = "SELECT current_setting('fsync')::boolean, current_setting('autovacuum')::boolean";
        let [rows] = self.read([Statement::new(settings)]).await?;
        rows.one().map(|(fsync, autovacuum)| schema::risks(fsync, autovacuum))
    }

    fn notifications(&self) -> broadcast::Receiver<Notification> {
        let receiver = self.notifier.sender.subscribe();
        self.follower.get_or_init(|| {
            let mut task = JoinSet::new();
            task.spawn(self.notifier.clone().follow(self.pool.database.clone()));
            task
        });
        receiver
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn intake(&self) -> Option<&dyn Intake> {
        Some(self)
    }
}

#[async_trait::async_trait]
impl Intake for Postgres {
    async fn oldest_rows(&self) -> Result<Vec<IntakeRow>> {
        let cursor = &self.notifier.intake_cursor;
        cursor.take_rows(&self.read(cursor.read_statements()).await?)
    }

    async fn take_rows(&self, queue: Queue, ids: Vec<i64>, work: IntakeWork) -> Result<()> {
        self.run(Some(Lock::Queue(queue)), move |session| {
            let deleted = session.query(intake::delete_statement(&ids))?.all()?;
            apply(session, |tx| work(tx, deleted))
        })
        .await
    }

    fn watch(&self, is_on: bool) {
        self.notifier.watches_intake.send_if_modified(|was_on| std::mem::replace(was_on, is_on) != is_on);
    }
}
