//! Counts what an export holds.

use super::batch::Batch;
use crate::cluster::BlobId;
use crate::job::{Counts, PartitionName, Queue, State};
use crate::time::Timestamp;

/// What an export holds. Exporting, checking and importing the same file give the same summary.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Summary {
    /// When the export began, on the store's clock.
    pub exported_at: Timestamp,
    /// The partition whose own store was exported. None for a main store.
    pub partition: Option<PartitionName>,
    /// By the state in which they arrive, so none is running.
    pub jobs: Counts,
    /// The queues that have jobs.
    pub queues: u64,
    /// Recordings, signals and children's results count as steps.
    pub steps: u64,
    pub state_keys: u64,
    /// The `then` jobs and the calls that still wait for other jobs.
    pub waits: u64,
    pub outbox_messages: u64,
    pub pushed_files: u64,
    /// Those that were made at run time.
    pub schedules: u64,
}

impl Summary {
    pub fn total_jobs(&self) -> u64 {
        State::ALL.into_iter().map(|state| self.jobs[state]).sum()
    }
}

/// Makes a summary from one batch after another.
pub(super) struct Counter {
    pub summary: Summary,
    last_queue: Option<Queue>,
    last_blob: Option<BlobId>,
}

impl Counter {
    pub fn new(exported_at: Timestamp, partition: Option<PartitionName>) -> Self {
        Self { summary: Summary { exported_at, partition, ..Summary::default() }, last_queue: None, last_blob: None }
    }

    pub fn add(&mut self, batch: &Batch) {
        let summary = &mut self.summary;
        match batch {
            Batch::Jobs(queue, jobs) => {
                summary.queues += u64::from(self.last_queue.replace(queue.clone()).as_ref() != Some(queue));
                jobs.iter().for_each(|job| summary.jobs[job.place.state()] += 1);
            }
            Batch::Cancellations(_, ids) => {
                summary.jobs[State::Ready] = summary.jobs[State::Ready].saturating_sub(ids.len() as u64);
                summary.jobs[State::Cancelled] += ids.len() as u64;
            }
            Batch::Chunks(chunks) => {
                for blob in chunks.iter().map(|chunk| &chunk.blob) {
                    summary.pushed_files += u64::from(self.last_blob.replace(blob.clone()).as_ref() != Some(blob));
                }
            }
            Batch::Steps(steps) => summary.steps += steps.len() as u64,
            Batch::Schedules(schedules) => summary.schedules += schedules.len() as u64,
            Batch::State(values) => summary.state_keys += values.len() as u64,
            Batch::Waits(waits) => summary.waits += waits.len() as u64,
            Batch::Messages(messages) => summary.outbox_messages += messages.len() as u64,
            _ => {}
        }
    }
}
