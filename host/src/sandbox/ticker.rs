//! Advances the epoch, so that running guests stop regularly to let other work in.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wasmtime::Engine;

const TICK_PERIOD: Duration = Duration::from_millis(5);

/// Ticks on a thread of its own, since guests that occupy every async worker would starve a task.
pub struct Ticker {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    guests: AtomicUsize,
    stopped: AtomicBool,
}

/// The epoch advances while one of these exists.
pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let seen = shared.clone();
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || {
            while !seen.stopped.load(SeqCst) {
                if seen.guests.load(SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK_PERIOD);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        // This is a system call only if the thread is parked, so at most once a tick.
        if self.shared.guests.fetch_add(1, SeqCst) == 0
            && let Some(handle) = &self.thread
        {
            handle.thread().unpark();
        }
        Ticking(&self.shared)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.guests.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        if let Some(handle) = self.thread.take() {
            handle.thread().unpark();
            // This fails only if the thread panicked, which the panic hook has reported.
            let _ = handle.join();
        }
    }
}
