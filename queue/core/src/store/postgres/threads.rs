//! The threads on which transactions run.
//!
//! Tokio's blocking pool takes its threads in turn. Here the last one used is used again, because the memory that it
//! allocates from is still in the processor's caches.

use std::sync::{Arc, Mutex, mpsc};

use tokio::sync::oneshot;

use super::pool::locked;
use crate::{Error, Result};

/// A thread runs what is sent to it, and ends when its last sender is dropped.
type Thread = mpsc::Sender<Box<dyn FnOnce() + Send>>;

#[derive(Default)]
pub(super) struct Threads {
    /// The most recently used comes last.
    idle: Arc<Mutex<Vec<Thread>>>,
}

impl Threads {
    /// `work` goes on if the caller stops waiting.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let thread = locked(&self.idle).pop().map_or_else(spawn, Ok)?;
        let ((sender, outcome), idle) = (oneshot::channel(), self.idle.clone());
        // If the thread ends early, it drops `sender`.
        _ = thread.clone().send(Box::new(move || {
            let outcome = work();
            locked(&idle).push(thread);
            _ = sender.send(outcome);
        }));
        outcome.await.map_err(|_| Error::Internal("a request to the store has panicked".into()))?
    }
}

fn spawn() -> Result<Thread> {
    let (thread, tasks): (Thread, _) = mpsc::channel();
    let builder = std::thread::Builder::new().name("thallo-postgres".into());
    let spawned = builder.spawn(|| tasks.into_iter().for_each(|task| task()));
    spawned.map(|_| thread).map_err(|error| Error::Unavailable(format!("cannot start a thread for the store: {error}")))
}
