//! With `ack = "finished"`, a message stays unacknowledged until its job ends. This tracks those messages, and when to
//! check each one's job next.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use thallo_core::job::JobId;
use thallo_core::source::Tag;

use super::message::FedJob;

/// A job is checked again after a quarter of its message's age, within these bounds.
const MIN_CHECK_PERIOD: Duration = Duration::from_millis(10);
pub(super) const MAX_CHECK_PERIOD: Duration = Duration::from_secs(4);
/// No further message is taken while the held ones have this many bytes.
const MAX_HELD_BYTES: usize = 256 << 20;

/// Every time is on the node's uptime clock.
pub(super) struct HeldMessages {
    max_hold: Duration,
    /// The messages, by the time of their next check and then by the order of their arrival.
    waiting: BTreeMap<(Duration, u64), HeldMessage>,
    tags: HashMap<JobId, Tag>,
    last_number: u64,
    bytes: usize,
}

pub(super) struct HeldMessage {
    /// A copy of the job, which is enqueued again if the store loses it.
    pub fed: FedJob,
    since: Duration,
    number: u64,
}

impl HeldMessages {
    pub fn new(max_hold: Duration) -> Self {
        Self { max_hold, waiting: BTreeMap::new(), tags: HashMap::new(), last_number: 0, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn has_room(&self, max_messages: usize) -> bool {
        self.len() < max_messages && self.bytes < MAX_HELD_BYTES
    }

    pub fn tag_of(&self, id: &JobId) -> Option<&Tag> {
        self.tags.get(id)
    }

    pub fn add(&mut self, fed: FedJob, tag: Tag, now: Duration) {
        self.tags.insert(fed.job.id().clone(), tag);
        (self.last_number, self.bytes) = (self.last_number + 1, self.bytes + fed.job.spec().payload.len());
        self.postpone(HeldMessage { fed, since: now, number: self.last_number }, now);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.waiting.keys().next().map(|(due, _)| *due)
    }

    /// Takes the messages whose check is due by `time`, in the order of their arrival. The caller must postpone or
    /// release each.
    pub fn take_due(&mut self, time: Duration) -> Vec<HeldMessage> {
        let later = self.waiting.split_off(&(time, u64::MAX));
        let mut due: Vec<_> = std::mem::replace(&mut self.waiting, later).into_values().collect();
        due.sort_by_key(|held| held.number);
        due
    }

    /// Takes the messages that have these tags. The caller must release each.
    pub fn take_tagged(&mut self, tags: &[Tag]) -> Vec<HeldMessage> {
        if tags.is_empty() {
            return Vec::new();
        }
        let tags: HashSet<_> = tags.iter().collect();
        let is_tagged = |held: &HeldMessage| self.tags.get(held.fed.job.id()).is_some_and(|tag| tags.contains(tag));
        self.waiting.extract_if(.., |_, held| is_tagged(held)).map(|(_, held)| held).collect()
    }

    pub fn is_overdue(&self, held: &HeldMessage, now: Duration) -> bool {
        now >= held.since.saturating_add(self.max_hold)
    }

    pub fn postpone(&mut self, held: HeldMessage, now: Duration) {
        let due = now + (now.saturating_sub(held.since) / 4).clamp(MIN_CHECK_PERIOD, MAX_CHECK_PERIOD);
        self.waiting.insert((due.min(held.since.saturating_add(self.max_hold)), held.number), held);
    }

    /// Gives the name of its tombstone, and its tag.
    pub fn release(&mut self, held: HeldMessage) -> Option<(JobId, Tag)> {
        self.bytes -= held.fed.job.spec().payload.len();
        self.tags.remove(held.fed.job.id()).map(|tag| (held.fed.tombstone, tag))
    }
}
