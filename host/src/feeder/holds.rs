//! With `ack = "finished"`: the messages whose jobs have not been seen to end, and when to look again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use thallo_core::job::{JobId, NewJob};
use thallo_core::source::Tag;

/// A job is looked at after a quarter of its age, within these bounds.
const SOONEST: Duration = Duration::from_millis(10);
pub(super) const LATEST: Duration = Duration::from_secs(4);
/// No further message is taken while the held ones have this many bytes.
const MOST_BYTES: usize = 256 << 20;

/// Every time is on the node's uptime clock.
pub(super) struct Holds {
    longest: Duration,
    /// By when each is due, and by its number.
    waiting: BTreeMap<(Duration, u64), Held>,
    tags: HashMap<JobId, Tag>,
    numbered: u64,
    bytes: usize,
}

pub(super) struct Held {
    /// In case the store loses it.
    pub job: NewJob,
    since: Duration,
    number: u64,
}

impl Holds {
    pub fn new(longest: Duration) -> Self {
        Self { longest, waiting: BTreeMap::new(), tags: HashMap::new(), numbered: 0, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn has_room(&self, most: usize) -> bool {
        self.len() < most && self.bytes < MOST_BYTES
    }

    pub fn tag_of(&self, id: &JobId) -> Option<&Tag> {
        self.tags.get(id)
    }

    pub fn add(&mut self, job: NewJob, tag: Tag, now: Duration) {
        self.tags.insert(job.id().clone(), tag);
        (self.numbered, self.bytes) = (self.numbered + 1, self.bytes + job.spec().payload.len());
        self.postpone(Held { job, since: now, number: self.numbered }, now);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.waiting.keys().next().map(|(due, _)| *due)
    }

    /// Those due by `time`, in the order of their arrival. Each must be postponed or released.
    pub fn take_due(&mut self, time: Duration) -> Vec<Held> {
        let later = self.waiting.split_off(&(time, u64::MAX));
        let mut due: Vec<_> = std::mem::replace(&mut self.waiting, later).into_values().collect();
        due.sort_by_key(|held| held.number);
        due
    }

    /// Those with these tags, which must be released.
    pub fn take_tagged(&mut self, tags: &[Tag]) -> Vec<Held> {
        if tags.is_empty() {
            return Vec::new();
        }
        let tags: HashSet<_> = tags.iter().collect();
        let is_tagged = |held: &Held| self.tags.get(held.job.id()).is_some_and(|tag| tags.contains(tag));
        self.waiting.extract_if(.., |_, held| is_tagged(held)).map(|(_, held)| held).collect()
    }

    pub fn is_overdue(&self, held: &Held, now: Duration) -> bool {
        now >= held.since.saturating_add(self.longest)
    }

    pub fn postpone(&mut self, held: Held, now: Duration) {
        let due = now + (now.saturating_sub(held.since) / 4).clamp(SOONEST, LATEST);
        self.waiting.insert((due.min(held.since.saturating_add(self.longest)), held.number), held);
    }

    pub fn release(&mut self, held: Held) -> Option<(JobId, Tag)> {
        self.bytes -= held.job.spec().payload.len();
        self.tags.remove_entry(held.job.id())
    }
}
