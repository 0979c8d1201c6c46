//! Runs an `async` handler on the job's one thread, and sleeps in the node while it has nothing to do.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll, Wake, Waker};
use std::time::Duration;

use crate::sys::awaiting;
use crate::sys::poll::{self, Events};
use crate::{Error, Result, sys};

/// What a future can wait for.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The stream or call with this id has something to read.
    Readable(u32),
    /// The stream with this id is connected, and has room.
    Writable(u32),
    /// The node's monotonic clock has reached this many nanoseconds.
    Time(u64),
}

impl Event {
    /// The time that is `duration` from now.
    pub fn after(duration: Duration) -> Self {
        Self::Time(poll::monotonic_ns().saturating_add(sys::nanos(duration)))
    }

    /// What to ask of `poll.wait`. A time is passed to it as the timeout instead.
    pub fn wanted(self) -> Option<Events> {
        match self {
            Self::Readable(id) => Some(Events { id, readable: true, writable: false }),
            Self::Writable(id) => Some(Events { id, readable: false, writable: true }),
            Self::Time(_) => None,
        }
    }
}

/// The events that futures wait for. An entry is removed when its event happens.
#[derive(Default)]
struct Waiting {
    entries: BTreeMap<u64, (Event, Waker)>,
    last_key: u64,
}

thread_local! {
    static WAITING: RefCell<Waiting> = RefCell::default();
}

/// A future that is ready once its event has happened.
#[derive(Debug)]
pub struct Wait {
    event: Event,
    /// Its entry in `WAITING`, from the first poll on.
    key: Option<u64>,
}

impl Wait {
    pub fn new(event: Event) -> Self {
        Self { event, key: None }
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<()> {
        WAITING.with_borrow_mut(|waiting| {
            if let Some(key) = self.key {
                let Some((_, waker)) = waiting.entries.get_mut(&key) else { return Poll::Ready(()) };
                waker.clone_from(task.waker());
                awaiting::here();
            } else {
                waiting.last_key += 1;
                waiting.entries.insert(waiting.last_key, (self.event, task.waker().clone()));
                self.key = Some(waiting.last_key);
            }
            Poll::Pending
        })
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            // A stream in a `thread_local!` may be dropped after `WAITING`.
            let _ = WAITING.try_with(|waiting| waiting.borrow_mut().entries.remove(&key));
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Polls `future` until it is ready. Fails if it waits for something that can never happen.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T> {
    // An earlier job may have leaked a future, whose wakers must not run in this one.
    drop(WAITING.with_borrow_mut(|waiting| std::mem::take(&mut waiting.entries)));
    let woken = Arc::new(Woken(AtomicBool::new(false)));
    let (waker, mut future) = (Waker::from(woken.clone()), pin!(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            return Ok(output);
        }
        let has_work = woken.0.load(Relaxed);
        if WAITING.with_borrow(|waiting| !waiting.entries.is_empty()) {
            // The node is asked even if there is work, so that a future that keeps yielding starves no other.
            take_ready(!has_work).into_iter().for_each(Waker::wake);
        } else if !has_work {
            return Err(Error::retry(
                "the handler is stuck: it awaits something, such as a channel or a lock, that nothing is left to wake",
            ));
        }
        woken.0.store(false, Relaxed);
    }
}

/// Asks the node which events have happened, and removes their entries. Gives their wakers.
fn take_ready(may_block: bool) -> Vec<Waker> {
    let events: Vec<(u64, Event)> =
        WAITING.with_borrow(|waiting| waiting.entries.iter().map(|(key, (event, _))| (*key, *event)).collect());
    let wanted: Vec<Events> = events.iter().filter_map(|(_, event)| event.wanted()).collect();
    let times = events.iter().filter_map(|(_, event)| if let Event::Time(time) = event { Some(*time) } else { None });
    let timeout = if may_block { times.min().map(|time| time.saturating_sub(poll::monotonic_ns())) } else { Some(0) };

    let Some(mut ready) = awaiting::wait(&wanted, timeout) else {
        // The node wants to know where the futures wait. Each tells it when it is polled again.
        return WAITING.with_borrow(|waiting| waiting.entries.values().map(|(_, waker)| waker.clone()).collect());
    };
    ready.sort_unstable_by_key(|events| events.id);
    let now = poll::monotonic_ns();
    let ready_for = |id: u32| {
        let first = ready.partition_point(|events| events.id < id);
        ready[first..].iter().take_while(move |events| events.id == id)
    };
    let happened = events.into_iter().filter(|(_, event)| match *event {
        Event::Readable(id) => ready_for(id).any(|events| events.readable),
        Event::Writable(id) => ready_for(id).any(|events| events.writable),
        Event::Time(time) => time <= now,
    });
    WAITING.with_borrow_mut(|waiting| happened.filter_map(|(key, _)| Some(waiting.entries.remove(&key)?.1)).collect())
}
