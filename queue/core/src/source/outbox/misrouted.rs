//! Rows whose JSON names a queue that the database could not read, so that their route is `default`.
//!
//! Each database refuses some JSON that Thallo takes: `\u0000`, half of a surrogate pair, deep nesting,
//! a byte order mark. So the feeder of every other queue looks for its own rows among those of `default`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::table::{Entry, Job, OutboxTable, Scanned, within_batch};
use crate::Result;
use crate::job::Queue;

/// The fewest and the most rows that one step looks at. The number adapts, since the time for a row depends on its
/// job's size.
const MIN_STEP_ROWS: usize = 16;
const MAX_STEP_ROWS: usize = 4096;
const TARGET_STEP_TIME: Duration = Duration::from_millis(100);
/// The shortest time between two steps of the rescan.
const MIN_RESCAN_PERIOD: Duration = Duration::from_secs(1);

/// One feeder's search for the misrouted rows of its queue.
pub(super) struct MisroutedSearch {
    queue: Queue,
    /// The queue's rows that have yet to be read, by id.
    pub found: BTreeMap<i64, Entry>,
    /// The highest id that has been looked at.
    newest: i64,
    /// The id that the rescan has reached. The rescan starts over whenever it ends, to find rows that committed after
    /// higher ids.
    rescanned: i64,
    next_rescan: Instant,
    step_rows: usize,
}

impl MisroutedSearch {
    pub fn new(queue: Queue) -> Self {
        let next_rescan = Instant::now() + MIN_RESCAN_PERIOD;
        Self { queue, found: BTreeMap::new(), newest: 0, rescanned: 0, next_rescan, step_rows: MIN_STEP_ROWS }
    }

    /// Takes one step of the search, and says whether it has reached the newest row. It reads no job larger than
    /// `max_row_bytes`.
    pub async fn search(&mut self, table: &mut OutboxTable, max_row_bytes: usize) -> Result<bool> {
        if self.queue == Queue::default() {
            return Ok(true);
        }
        let began = Instant::now();
        if self.newest > 0 && began >= self.next_rescan {
            let (last, is_at_end) = self.scan(table, self.rescanned, max_row_bytes).await?;
            self.rescanned = if is_at_end { 0 } else { last };
            self.next_rescan = Instant::now() + MIN_RESCAN_PERIOD.max(began.elapsed() * 50);
        }
        let (last, is_at_end) = self.scan(table, self.newest, max_row_bytes).await?;
        self.newest = last;
        Ok(is_at_end)
    }

    async fn scan(&mut self, table: &mut OutboxTable, after: i64, max_row_bytes: usize) -> Result<(i64, bool)> {
        let began = Instant::now();
        let Scanned { last, is_at_end, mut in_doubt } = table.scan_default(after, self.step_rows).await?;
        in_doubt.retain(|entry| entry.size <= max_row_bytes);
        while !in_doubt.is_empty() {
            let rest = in_doubt.split_off(within_batch(&in_doubt).len());
            for job in table.jobs(&in_doubt).await? {
                if queue_named_by(&job).as_ref() == Some(&self.queue) {
                    self.found.insert(job.id, Entry { id: job.id, stamp: job.stamp, size: job.text.len() });
                }
            }
            in_doubt = rest;
        }
        if began.elapsed() > TARGET_STEP_TIME {
            self.step_rows = (self.step_rows / 2).max(MIN_STEP_ROWS);
        } else if !is_at_end {
            self.step_rows = (self.step_rows * 2).min(MAX_STEP_ROWS);
        }
        Ok((last, is_at_end))
    }
}

/// The queue in the JSON of a row whose route is in doubt.
pub(super) fn queue_named_by(job: &Job) -> Option<Queue> {
    #[derive(Deserialize)]
    struct Fields {
        queue: Queue,
    }
    let text = str::from_utf8(&job.text).ok().filter(|_| job.is_route_in_doubt)?.trim_start_matches('\u{feff}');
    // Serde would also read a struct from an array.
    let fields: Fields = serde_json::from_str(text).ok().filter(|_| text.trim_start().starts_with('{'))?;
    Some(fields.queue)
}
