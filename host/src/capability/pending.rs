//! The streams, background calls and codecs that a job has open, by their ids.

use std::collections::BTreeMap;
use std::task::Context;

use super::Grants;
use super::bindings::thallo::plugin::poll::{Events, Id};
use super::compression::Codec;
use super::io_limits::IoLimits;
use super::pending_call::PendingCall;
use super::streams::Stream;

/// What an instance's current job has under way. Dropping an entry stops its work.
#[derive(Default)]
pub struct PendingIo {
    pub streams: BTreeMap<Id, Stream>,
    /// Streams that the guest has closed, and whose last bytes are still being sent.
    pub closing: Vec<Stream>,
    pub calls: BTreeMap<Id, PendingCall>,
    pub codecs: BTreeMap<Id, Codec>,
    /// Keeps rising across jobs, so that an id which a guest has kept cannot refer to something of a later job.
    last_id: Id,
    /// Made on first use, so that a job which uses none of this pays nothing.
    limits: Option<IoLimits>,
}

impl PendingIo {
    pub fn next_id(&mut self) -> Id {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }

    pub fn limits(&mut self, grants: &Grants) -> IoLimits {
        self.limits.get_or_insert_with(|| IoLimits::new(grants.config.memory)).clone()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.limits.as_ref().map_or(0, |limits| limits.buffers.used())
    }

    /// Stops everything, at the end of a job.
    pub fn clear(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }

    /// Whether the instance should be replaced before its ids start again from 1.
    pub fn is_low_on_ids(&self) -> bool {
        self.last_id > Id::MAX / 4
    }

    /// Gives those of the `wanted` events that hold now, if any. `cx` is woken when that may have changed.
    pub fn poll(&mut self, wanted: &Events, cx: &mut Context<'_>) -> Option<Events> {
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
