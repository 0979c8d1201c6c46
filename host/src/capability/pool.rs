//! A pool of connections to one server, which a plugin's jobs share.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that is idle for longer is closed, so that an idle plugin takes up none of the server's connections.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection that was idle for longer is pinged before use, since its server may have restarted.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const RESET_TIMEOUT: Duration = Duration::from_secs(10);

pub trait Ping {
    /// Whether the server answers.
    fn ping(&mut self) -> BoxFuture<'_, bool>;
}

pub struct Pool<C: ?Sized> {
    size: usize,
    permits: Arc<Semaphore>,
    /// The idle connections, each with the time of its release. The oldest is first.
    idle: Mutex<Vec<(Box<C>, Instant)>>,
    idle_timeout: Duration,
    /// The task that closes idle connections, and those that reset one.
    tasks: Mutex<JoinSet<()>>,
    start_closing: Once,
}

/// A connection that is in use. Dropping this closes the connection, so that a job that is cut short leaves no state on
/// it for the next.
pub struct PooledConnection<C: ?Sized> {
    pub connection: Box<C>,
    pool: Arc<Pool<C>>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl<C: Ping + Send + ?Sized + 'static> Pool<C> {
    pub fn new(size: usize) -> Arc<Self> {
        Self::with_idle_timeout(size, IDLE_TIMEOUT)
    }

    fn with_idle_timeout(size: usize, idle_timeout: Duration) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size));
        Arc::new(Self {
            size,
            permits,
            idle: Mutex::default(),
            idle_timeout,
            tasks: Mutex::default(),
            start_closing: Once::new(),
        })
    }

    /// Waits for one of the `size` permits to use a connection. Callers are served in order. The semaphore is never
    /// closed, so the result is never none.
    pub async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().acquire_owned().await.ok()
    }

    /// Gives an idle connection, or else a new one from `connect`. Without a `permit`, the connection does not count
    /// toward `size`.
    pub async fn checkout(
        self: &Arc<Self>,
        permit: Option<OwnedSemaphorePermit>,
        connect: impl Future<Output = Result<Box<C>, Error>>,
    ) -> Result<PooledConnection<C>, Error> {
        let timed_out = |_| Error::Failed(format!("cannot connect: no answer in {CONNECT_TIMEOUT:?}"));
        self.checkout_untimed(permit, async { timeout(CONNECT_TIMEOUT, connect).await.map_err(timed_out)? }).await
    }

    /// Like [`checkout`](Self::checkout), but sets no timeout on `connect`, which must have its own, such as one for
    /// each of several hosts.
    pub async fn checkout_untimed(
        self: &Arc<Self>,
        permit: Option<OwnedSemaphorePermit>,
        connect: impl Future<Output = Result<Box<C>, Error>>,
    ) -> Result<PooledConnection<C>, Error> {
        self.start_closing.call_once(|| _ = self.tasks.lock().spawn(close_idle(Arc::downgrade(self))));
        let connection = match self.take_idle().await {
            Some(connection) => connection,
            None => connect.await?,
        };
        Ok(PooledConnection { connection, pool: self.clone(), _permit: permit })
    }

    async fn take_idle(&self) -> Option<Box<C>> {
        let (mut connection, since) = self.idle.lock().pop()?;
        if since.elapsed() < PING_AFTER_IDLE || timeout(PING_TIMEOUT, connection.ping()).await == Ok(true) {
            return Some(connection);
        }
        // The other connections are even older. If the server is still down, the caller reports that as it connects.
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

impl<C: Send + ?Sized + 'static> PooledConnection<C> {
    /// Returns the connection to the pool. It must hold no state of the job that used it.
    pub fn release(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < self.pool.size {
            idle.push((self.connection, Instant::now()));
        }
    }

    /// Runs `reset` in the background, and returns the connection to the pool if that succeeds. If not, the connection
    /// is closed, which costs only a new one later. The permit is held until then.
    pub fn release_after(mut self, reset: fn(&mut C) -> BoxFuture<'_, bool>) {
        let pool = self.pool.clone();
        let mut tasks = pool.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(async move {
            if timeout(RESET_TIMEOUT, reset(&mut self.connection)).await == Ok(true) {
                self.release();
            }
        });
    }

    /// Closes a connection that failed, and the idle ones too, since the same cause has most likely broken them.
    pub fn close_with_idle(self) {
        self.pool.idle.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    /// A fake connection, whose receiver learns when it is closed.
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
            pool.checkout(pool.permit().await, async { Ok(Box::new(connection)) }).await.unwrap().release();
            assert_eq!(closed.try_recv(), Err(oneshot::error::TryRecvError::Empty));
            timeout(crate::sandbox::tests::TEST_TIMEOUT, closed).await.unwrap().unwrap_err();
        }
    }
}
