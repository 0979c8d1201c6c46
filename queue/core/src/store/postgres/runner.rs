//! Runs transactions on blocking threads: opens each, lets the machine work in it, and commits or rolls back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::blocking_link::BlockingLink;
use super::link::Link;
use super::notifier::Notifier;
use super::pool::{Pool, Turn, locked};
use super::session::{Hints, Opening, Session, lock_name};
use super::statement::{Rows, Statement, unexpected};
use super::threads::Threads;
use super::{queues, schema, stalls};
use crate::config::Database;
use crate::store::machine::Lock;
use crate::store::remote_clock::RemoteClock;
use crate::store::request::{IfMissing, Notification};
use crate::{Error, Result};

/// Well within the time after which the server ends an idle transaction that has a lock.
const PING_PERIOD: Duration = Duration::from_millis(250);

pub(super) struct Runner {
    pub pool: Pool,
    pub clock: RemoteClock,
    pub notifier: Arc<Notifier>,
    if_missing: IfMissing,
    /// Whether the schema is known to be there.
    is_prepared: AtomicBool,
    hints: Arc<Hints>,
    threads: Threads,
}

/// The connection of a transaction, from its opening until just before its end.
type OpenLink = Arc<Mutex<Option<Arc<BlockingLink>>>>;

impl Runner {
    pub fn new(database: Database, if_missing: IfMissing) -> Self {
        Self {
            pool: Pool::new(database.into()),
            clock: RemoteClock::default(),
            notifier: Notifier::new().into(),
            if_missing,
            is_prepared: false.into(),
            hints: Arc::default(),
            threads: Threads::default(),
        }
    }

    /// Commits all that `work` does, or nothing if it fails. It goes on if the caller stops waiting.
    ///
    /// `expected` are the statements with which `work` is expected to start. They travel with the lock.
    pub async fn run(
        self: &Arc<Self>,
        lock: Option<Lock>,
        expected: Vec<Statement>,
        work: impl FnOnce(&mut Session) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (turn, runner, open_link) = (self.pool.turn(lock.as_ref()).await?, self.clone(), OpenLink::default());
        let pinged = open_link.clone();
        tokio::select! {
            biased;
            outcome = self.threads.run(move || runner.run_here(&turn, lock, expected, &open_link, work)) => outcome,
            Err(error) = keep_alive(pinged, &self.threads) => Err(error),
        }
    }

    fn run_here(
        &self,
        turn: &Turn,
        lock: Option<Lock>,
        mut expected: Vec<Statement>,
        open_link: &OpenLink,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        if let Some(Lock::Queue(queue)) = &lock {
            expected.insert(0, queues::load_statement(queue));
        }
        let (link, opening, answers) = self.open(turn, lock.as_ref(), expected.clone())?;
        *locked(open_link) = Some(link.clone());
        let mut session = Session::new(link.clone(), lock, opening, self.hints.clone());
        session.sent_ahead = expected.into_iter().zip(answers).collect();
        let worked = session.load_locked_queue();
        let worked = worked.and_then(|()| work(&mut session)).and_then(|()| session.save_jobs());
        session.save_locked_queue();
        *locked(open_link) = None;
        let writes = session.round_trip(Vec::new());
        let outcome = worked.and_then(|()| link.wait(self.commit(&link, writes, session.notifications)));
        self.close(link, session.lock.as_ref(), outcome)
    }

    /// Sends statements that only read, in one snapshot and one round trip.
    pub async fn read<const N: usize>(self: &Arc<Self>, statements: [Statement; N]) -> Result<[Rows; N]> {
        let (turn, runner) = (self.pool.turn(None).await?, self.clone());
        self.threads
            .run(move || {
                let statements = statements.into_iter().chain([Statement::new("COMMIT")]).collect();
                let (link, _, mut answers) = runner.open(&turn, None, statements)?;
                runner.pool.release(link);
                answers.truncate(N);
                answers.try_into().map_err(|_| unexpected())
            })
            .await
    }

    /// Begins a transaction, takes its lock, and sends `statements`, in one round trip. Also gives their answers.
    fn open(
        &self,
        turn: &Turn,
        lock: Option<&Lock>,
        statements: Vec<Statement>,
    ) -> Result<(Arc<BlockingLink>, Opening, Vec<Rows>)> {
        let level = if lock.is_some() { "READ COMMITTED" } else { "REPEATABLE READ READ ONLY" };
        // A waiting caller renews its watch, so a power loss may undo one.
        let settings = (lock.map(lock_name).unwrap_or_default(), lock != Some(&Lock::Watches));
        let mut all = vec![
            Statement::new(format!("BEGIN ISOLATION LEVEL {level}")),
            Statement::new("SELECT * FROM thallo.open_request($1, $2)").with(settings),
        ];
        all.extend(statements);
        loop {
            let idle = self.pool.idle_link(turn);
            let was_idle = idle.is_some();
            let link = idle.map_or_else(|| BlockingLink::connect(&self.pool.database).map(Arc::new), Ok)?;
            match link.wait(self.begin(&link, all.clone())) {
                Ok((opening, answers)) => return Ok((link, opening, answers)),
                // Nothing was written, and a new connection may work where an idle one has broken.
                Err(_) if was_idle && link.connection.is_closed() => self.pool.release(link),
                Err(error) => {
                    // The schema may have been dropped.
                    self.is_prepared.store(false, Ordering::Relaxed);
                    return self.close(link, lock, Err(error));
                }
            }
        }
    }

    async fn begin(&self, link: &Link, statements: Vec<Statement>) -> Result<(Opening, Vec<Rows>)> {
        if !self.is_prepared.load(Ordering::Relaxed) {
            schema::prepare(link, &self.pool.database, self.if_missing).await?;
            self.is_prepared.store(true, Ordering::Relaxed);
        }
        let mut answers = link.send(statements).await?;
        // The format comes first, since a newer one may answer with other columns.
        schema::check_format(&self.pool.database, answers[1].one()?)?;
        let (_, opening): (i64, Opening) = answers[1].one()?;
        self.clock.observe(opening.now.0);
        Ok((opening, answers.split_off(2)))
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
    fn close<T>(&self, link: Arc<BlockingLink>, lock: Option<&Lock>, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome {
            // The schema may have been emptied.
            if matches!(error, Error::Unreadable(_)) {
                self.is_prepared.store(false, Ordering::Relaxed);
            }
            if let Err(error) = link.wait(clean_up(&link, lock)) {
                tracing::debug!("cannot clean up after a failed request to {error}");
                link.connection.close();
            }
        }
        self.pool.release(link);
        outcome
    }
}

async fn clean_up(link: &Link, lock: Option<&Lock>) -> Result<()> {
    if !link.connection.is_closed() {
        link.run_script("ROLLBACK").await?;
    }
    if link.take_lock_timeout() {
        link.query(stalls::end_stalled_statement(lock)).await?;
    }
    Ok(())
}

/// Tells the server that this process still runs while the machine computes, so that the transaction keeps its locks.
async fn keep_alive(open_link: OpenLink, threads: &Threads) -> Result<()> {
    loop {
        tokio::time::sleep(PING_PERIOD).await;
        let open_link = open_link.clone();
        threads
            .run(move || {
                // The commit waits for this mutex, so no ping reaches a pooler after it. If a ping fails, so does the commit.
                if let Some(link) = &*locked(&open_link) {
                    _ = link.wait(async { tokio::time::timeout(PING_PERIOD, link.ping()).await });
                }
                Ok(())
            })
            .await?;
    }
}
