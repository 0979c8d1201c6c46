//! Connections to one server, which a plugin's jobs use in turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that lay idle for longer is tried first, since its server may have restarted.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub trait Ping {
    /// Whether the server answers.
    fn ping(&mut self) -> BoxFuture<'_, bool>;
}

pub struct Pool<C: ?Sized> {
    size: usize,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<(Box<C>, Instant)>>,
}

/// Dropping it closes the connection, so a job that is cut short leaves nothing to the next.
pub struct Lease<C: ?Sized> {
    pub connection: Box<C>,
    pool: Arc<Pool<C>>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<C: Ping + ?Sized> Pool<C> {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, turns: Arc::new(Semaphore::new(size)), idle: Mutex::default() })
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
        let connection = match self.take_idle().await {
            Some(connection) => connection,
            None => timeout(CONNECT_TIMEOUT, connect)
                .await
                .map_err(|_| Error::Failed(format!("cannot connect: no answer in {CONNECT_TIMEOUT:?}")))??,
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

impl<C: ?Sized> Lease<C> {
    /// For a connection that is as it was when it was new.
    pub fn give_back(self) {
        let mut idle = self.pool.idle.lock();
        if idle.len() < self.pool.size {
            idle.push((self.connection, Instant::now()));
        }
    }

    /// For a connection that failed. What broke it has most likely broken the idle ones too.
    pub fn condemn(self) {
        self.pool.idle.lock().clear();
    }
}
