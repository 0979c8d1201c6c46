//! Connections to one server, which a plugin's jobs use in turn.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that lay idle for longer is closed, so that an idle plugin holds none of its server's.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection that lay idle for longer is tried first, since its server may have restarted.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const RESET_TIMEOUT: Duration = Duration::from_secs(10);

pub trait Ping {
    /// Whether the server answers.
    fn ping(&mut self) -> BoxFuture<'_, bool>;
}

pub struct Pool<C: ?Sized> {
    size: usize,
    turns: Arc<Semaphore>,
    /// The one that has been idle for longest is first.
    idle: Mutex<Vec<(Box<C>, Instant)>>,
    idle_timeout: Duration,
    /// The task that closes idle connections, and those that reset one.
    tasks: Mutex<JoinSet<()>>,
    start_closing: Once,
}

/// Dropping it closes the connection, so a job that is cut short leaves nothing to the next.
pub struct Lease<C: ?Sized> {
    pub connection: Box<C>,
    pool: Arc<Pool<C>>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<C: Ping + Send + ?Sized + 'static> Pool<C> {
    pub fn new(size: usize) -> Arc<Self> {
        Self::with_idle_timeout(size, IDLE_TIMEOUT)
    }

    fn with_idle_timeout(size: usize, idle_timeout: Duration) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(size));
        Arc::new(Self {
            size,
            turns,
            idle: Mutex::default(),
            idle_timeout,
            tasks: Mutex::default(),
            start_closing: Once::new(),
        })
    }

    /// Waits, first come first served, until fewer than `size` turns are taken.
    pub async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        self.turns.clone().acquire_owned().await.ok()
    }

    /// An idle connection, or else a new one. With no `turn`, it is one beyond `size`.
    pub async fn lease(
        self: &Arc<Self>,
        turn: Option<OwnedSemaphorePermit>,
        connect: impl Future<Output = Result<Box<C>, Error>>,
    ) -> Result<Lease<C>, Error> {
        let late = |_| Error::Failed(format!("cannot connect: no answer in {CONNECT_TIMEOUT:?}"));
        self.lease_untimed(turn, async { timeout(CONNECT_TIMEOUT, connect).await.map_err(late)? }).await
    }

    /// For a `connect` that has deadlines of its own, such as one for each of several hosts.
    pub async fn lease_untimed(
        self: &Arc<Self>,
        turn: Option<OwnedSemaphorePermit>,
        connect: impl Future<Output = Result<Box<C>, Error>>,
    ) -> Result<Lease<C>, Error> {
        self.start_closing.call_once(|| _ = self.tasks.lock().spawn(close_idle(Arc::downgrade(self))));
        let connection = match self.take_idle().await {
            Some(connection) => connection,
            None => connect.await?,
        };
        Ok(Lease { connection, pool: self.clone(), _turn: turn })
    }

    async fn take_idle(&self) -> Option<Box<C>> {
        let (mut connection, since) = self.idle.lock().pop()?;
        if since.elapsed() < TRUSTED_FOR || timeout(PING_TIMEOUT, connection.ping()).await == Ok(true) {
            return Some(connection);
        }
        self.idle.lock().clear();
        None
    }
}

async fn close_idle<C: ?Sized>(pool: Weak<Pool<C>>) {
    while let Some(pool) = pool.upgrade() {
        let idle_timeout = pool.idle_timeout;
        let expired: Vec<_> = pool.idle.lock().extract_if(.., |(_, since)| since.elapsed() >= idle_timeout).collect();
        let oldest = pool.idle.lock().first().map(|(_, since)| since.elapsed()).unwrap_or_default();
        drop((expired, pool));
        tokio::time::sleep(idle_timeout.saturating_sub(oldest)).await;
    }
}

impl<C: Send + ?Sized + 'static> Lease<C> {
    /// For a connection that is as it was when it was new.
    pub fn give_back(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < self.pool.size {
            idle.push((self.connection, Instant::now()));
        }
    }

    /// Gives it back if `reset` succeeds. The caller does not wait for that, but the turn stays taken until then.
    pub fn give_back_after(mut self, reset: fn(&mut C) -> BoxFuture<'_, bool>) {
        let pool = self.pool.clone();
        let mut tasks = pool.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            if timeout(RESET_TIMEOUT, reset(&mut self.connection)).await == Ok(true) {
                self.give_back();
            }
        });
    }

    /// For a connection that failed. What broke it has most likely broken the idle ones too.
    pub fn condemn(self) {
        self.pool.idle.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    /// Its receiver learns when it is dropped.
    impl Ping for oneshot::Sender<()> {
        fn ping(&mut self) -> BoxFuture<'_, bool> {
            Box::pin(async { true })
        }
    }

    #[tokio::test]
    async fn a_connection_is_closed_once_it_has_been_idle_for_long() {
        let pool = Pool::with_idle_timeout(1, Duration::from_millis(20));
        for _ in 0..2 {
            let (connection, mut closed) = oneshot::channel::<()>();
            pool.lease(pool.turn().await, async { Ok(Box::new(connection)) }).await.unwrap().give_back();
            assert_eq!(closed.try_recv(), Err(oneshot::error::TryRecvError::Empty));
            timeout(crate::sandbox::tests::PATIENCE, closed).await.unwrap().unwrap_err();
        }
    }
}
