//! Finds the jobs that match a filter: by state, then by queue, then newest first.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::node_reports::NodeReports;
use super::{Admin, Filter};
use crate::Result;
use crate::job::{Job, JobId, Queue, State};
use crate::store::{Cursor, MAX_REQUEST_BYTES, Store};

const STATE_ORDER: [State; State::ALL.len()] = [
    State::Running,
    State::Retrying,
    State::Parked,
    State::Dead,
    State::Ready,
    State::Scheduled,
    State::Waiting,
    State::Succeeded,
    State::Cancelled,
];
/// The most that a bounded selection reads: so many jobs, or so many bytes of them.
const BUDGET: (usize, usize) = (10_000, 64 << 20);
/// Listing one page of ids costs as much of the budget as reading this many jobs, so that thousands of empty pages end
/// a request too.
const SCAN_COST: usize = 20;
/// How many of its first jobs a selection remembers. The scan starts with those that are most likely to move.
const MAX_SEEN: usize = 100_000;

/// The jobs of one state, in one queue, on one shard. Segments sort in the order in which they are scanned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Segment {
    state: usize,
    queue: Queue,
    shard: usize,
}

/// The position from which a selection continues. As text, a later request can bring it to any node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark(Segment, Option<Cursor>);

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1{}", BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).map_err(|_| fmt::Error)?))
    }
}

impl FromStr for Bookmark {
    type Err = &'static str;
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let read = || serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix('1')?).ok()?).ok();
        read().ok_or("this is not the `next` of an earlier answer")
    }
}

/// Listed ids, each with the cursor from which the scan continues after it.
type Unread = VecDeque<(JobId, Cursor)>;

pub struct Selection {
    admin: Admin,
    filter: Filter,
    /// If it is set, no other job is read.
    among: Option<HashSet<JobId>>,
    /// What is left to scan.
    segments: VecDeque<(Segment, Arc<Store>)>,
    /// How far the first segment has been read.
    cursor: Option<Cursor>,
    /// The ids that the store listed last, and the cursor of the next page.
    listed: Option<(Unread, Option<Cursor>)>,
    /// The first jobs that were given, since a job that moves during the scan may be listed twice. It holds digests of
    /// their ids, so that its size does not depend on how long those are.
    seen: HashSet<[u8; 32]>,
    /// How many more jobs, and bytes of them, may be read.
    budget: (usize, usize),
}

impl Selection {
    fn new(admin: &Admin, filter: Filter, segments: Vec<(Segment, Arc<Store>)>, budget: (usize, usize)) -> Self {
        let (admin, segments) = (admin.clone(), segments.into());
        Self { admin, filter, among: None, segments, cursor: None, listed: None, seen: HashSet::new(), budget }
    }

    /// Leaves out every job but these.
    pub fn among(self, ids: impl IntoIterator<Item = JobId>) -> Self {
        Self { among: Some(ids.into_iter().collect()), ..self }
    }

    /// Goes on from `bookmark`, and ends early once it has read its budget.
    pub fn bounded(mut self, bookmark: Option<Bookmark>) -> Self {
        if let Some(Bookmark(segment, cursor)) = bookmark {
            self.segments.retain(|(other, _)| *other >= segment);
            self.cursor = cursor.filter(|_| self.segments.front().is_some_and(|(first, _)| *first == segment));
        }
        Self { budget: BUDGET, ..self }
    }

    /// One selection for each queue and state, with an even share of the budget.
    pub(super) fn split(self) -> Vec<Self> {
        let parts = self.segments.len().clamp(1, BUDGET.0 / (2 * SCAN_COST));
        let part = |(index, segment)| {
            let budget = if index < parts { (BUDGET.0 / parts, BUDGET.1 / parts) } else { (0, 0) };
            Self::new(&self.admin, self.filter.clone(), vec![segment], budget)
        };
        self.segments.into_iter().enumerate().map(part).collect()
    }

    /// The position from which a later selection can continue. None once nothing is left to read.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let is_exhausted = self.listed.as_ref().is_some_and(|(ids, next)| ids.is_empty() && next.is_none());
        let (segment, _) = self.segments.get(usize::from(is_exhausted))?;
        Some(Bookmark(segment.clone(), self.cursor.clone().filter(|_| !is_exhausted)))
    }

    /// The shard of the jobs that `next` gave last.
    pub(super) fn store(&self) -> Option<&Arc<Store>> {
        self.segments.front().map(|(_, store)| store)
    }

    /// Up to `limit` matches, and fewer if they are large.
    pub async fn page(&mut self, limit: usize) -> Result<Vec<Job>> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < limit
            && bytes < MAX_REQUEST_BYTES
            && let Some(jobs) = self.next(limit - page.len()).await?
        {
            bytes += jobs.iter().map(weight).sum::<usize>();
            page.extend(jobs);
        }
        Ok(page)
    }

    /// The next matches, at most `limit` and all of one queue. None once there are no more.
    pub async fn next(&mut self, limit: usize) -> Result<Option<Vec<Job>>> {
        while let Some((segment, store)) = self.segments.front().filter(|_| self.budget.0 > 0 && self.budget.1 > 0) {
            let (queue, state) = (&segment.queue, STATE_ORDER[segment.state]);
            match &mut self.listed {
                None => {
                    let page = store.list(queue, state, self.cursor.clone()).await?;
                    let is_wanted = |(id, _): &(JobId, _)| self.among.as_ref().is_none_or(|ids| ids.contains(id));
                    self.listed = Some((page.ids.into_iter().zip(page.after).filter(is_wanted).collect(), page.next));
                    self.budget.0 = self.budget.0.saturating_sub(SCAN_COST);
                }
                Some((unread, next)) if unread.is_empty() => {
                    (self.cursor, self.listed) = (next.take(), None);
                    if self.cursor.is_none() {
                        self.segments.pop_front();
                    }
                }
                Some((unread, _)) => {
                    let ids: Vec<_> =
                        unread.iter().take(limit.max(200).min(self.budget.0)).map(|(id, _)| id.clone()).collect();
                    let loaded = store.load(queue, &ids).await?;
                    let reports = NodeReports::read(&self.admin, state == State::Running).await?;
                    let mut jobs = Vec::new();
                    for job in loaded {
                        if jobs.len() == limit {
                            break;
                        }
                        let job = job.map(|loaded| reports.complete(loaded));
                        let size = job.as_ref().map_or(0, weight);
                        self.cursor = unread.pop_front().map(|(_, after)| after);
                        self.budget = (self.budget.0.saturating_sub(1), self.budget.1.saturating_sub(size));
                        let Some(job) = job.filter(|job| job.state == state && self.filter.matches(job)) else {
                            continue;
                        };
                        let digest: [u8; 32] = Sha256::digest(job.id.as_bytes()).into();
                        if self.seen.contains(&digest) {
                            continue;
                        }
                        if self.seen.len() < MAX_SEEN {
                            self.seen.insert(digest);
                        }
                        jobs.push(job);
                    }
                    if !jobs.is_empty() || limit == 0 {
                        return Ok(Some(jobs));
                    }
                }
            }
        }
        Ok(None)
    }
}

fn weight(job: &Job) -> usize {
    job.spec.weight() + job.history.weight()
}

impl Admin {
    pub async fn select(&self, filter: Filter) -> Result<Selection> {
        let mut segments = Vec::new();
        for (shard, store) in self.shards.all().await?.into_iter().enumerate() {
            for (queue, counts) in store.counts().await? {
                let wanted = |(_, state): &(usize, State)| {
                    counts[*state] > 0
                        && filter.queue.as_ref().is_none_or(|only| *only == queue)
                        && (filter.states.is_empty() || filter.states.contains(state))
                };
                let states = STATE_ORDER.into_iter().enumerate().filter(wanted);
                segments
                    .extend(states.map(|(state, _)| (Segment { state, queue: queue.clone(), shard }, store.clone())));
            }
        }
        segments.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Selection::new(self, filter, segments, (usize::MAX, usize::MAX)))
    }
}
