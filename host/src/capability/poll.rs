//! `thallo:plugin/poll`: one wait on a job's streams and background calls.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime_wasi::HostMonotonicClock;

use super::bindings::thallo::plugin::poll::{Events, Host, Id};
use super::budget::Budget;
use super::calls::PendingCall;
use super::codecs::Codec;
use super::streams::Stream;
use super::{Capabilities, Error, Gate, Grants};

/// Further requests of the job wait, so that one guest cannot use up the node's sockets.
const REQUESTS_AT_ONCE: usize = 64;

/// What an instance's current job has under way. Dropping an entry stops its work.
#[derive(Default)]
pub struct Pending {
    pub streams: BTreeMap<Id, Stream>,
    /// Streams that the guest has closed, and whose last bytes are still being sent.
    pub closing: Vec<Stream>,
    pub calls: BTreeMap<Id, PendingCall>,
    pub codecs: BTreeMap<Id, Codec>,
    /// Counts on across jobs, so that an id which a guest has kept names nothing of a later job.
    last_id: Id,
    /// Made on first use, so that a job which uses none of this pays nothing.
    limits: Option<Limits>,
}

/// What one job's streams and calls share.
#[derive(Clone)]
pub struct Limits {
    /// A permit for each HTTP request that may be under way.
    pub requests: Arc<Semaphore>,
    /// For the bytes that wait to be sent or to be read by the guest, and for codecs.
    pub buffers: Budget,
}

impl Pending {
    pub fn next_id(&mut self) -> Id {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }

    pub fn limits(&mut self, grants: &Grants) -> Limits {
        let new = || Limits {
            requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            buffers: Budget::new(grants.config.memory),
        };
        self.limits.get_or_insert_with(new).clone()
    }

    /// Stops everything, at the end of a job.
    pub fn clear(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }

    /// Whether the instance should be replaced before its ids start again from 1.
    pub fn is_short_of_ids(&self) -> bool {
        self.last_id > Id::MAX / 4
    }

    /// Those of the `wanted` events that hold now. `cx` is woken when that may have changed.
    fn poll(&mut self, wanted: &Events, cx: &mut Context<'_>) -> Option<Events> {
        let (readable, writable) = if let Some(stream) = self.streams.get(&wanted.id) {
            stream.pipe.readiness(wanted.readable, cx)
        } else {
            let has_ended = self.calls.get_mut(&wanted.id).is_none_or(|call| call.poll(cx).is_ready());
            (has_ended, has_ended)
        };
        let (readable, writable) = (readable && wanted.readable, writable && wanted.writable);
        (readable || writable).then_some(Events { id: wanted.id, readable, writable })
    }
}

impl Grants {
    /// For a job whose [`Limits::buffers`] are used up.
    pub(super) fn buffers_full(&self) -> Error {
        Error::TooLarge(format!("the job's unsent requests and unread replies are past {}", self.key("memory")))
    }
}

impl Host for Capabilities {
    async fn wait(&mut self, wanted: Vec<Events>, timeout_ns: Option<u64>) -> Vec<Events> {
        let gate = self.gate();
        let ready = poll_fn(|cx| {
            let found: Vec<_> = wanted.iter().filter_map(|wanted| self.pending.poll(wanted, cx)).collect();
            if found.is_empty() { Poll::Pending } else { Poll::Ready(found) }
        });
        let timeout = async {
            match timeout_ns {
                // A timer would round up to a millisecond. Yielding still lets the job's own tasks run.
                Some(0) => tokio::task::yield_now().await,
                // A suspended job's streams stand still, so that time must not count toward their timeouts.
                Some(nanoseconds) => gate.sleep(Duration::from_nanos(nanoseconds)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            found = ready => found,
            () = timeout => Vec::new(),
        }
    }

    fn monotonic_ns(&mut self) -> u64 {
        self.monotonic.now()
    }
}

impl Capabilities {
    fn gate(&self) -> Arc<Gate> {
        self.call.as_ref().map_or_else(Gate::always_open, |call| call.gate.clone())
    }
}
