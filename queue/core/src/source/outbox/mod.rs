//! A table in the application's database.
//!
//! Ids commit out of order, so there is no cursor: each reading starts at the oldest visible row.

mod driver;
mod misrouted;
mod servers;
mod sqlite;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use self::misrouted::{MisroutedSearch, queue_named_by};
use self::table::{Entry, OutboxTable, within_batch};
use super::{Broker, Dialect, Leftovers, Message, SourceConfig, Table, Tag};
use crate::Result;
use crate::job::Queue;

/// How often the table is read while it has nothing new.
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// The most rows that a count covers, since counting rows means reading them.
const MAX_COUNTED_ROWS: usize = 100_000;
const MAX_COUNTED_ROWS_OF_OTHER_QUEUES: usize = 10_000;
/// The most routes that are looked at for rows which no feeder takes.
const MAX_ROUTES: usize = 100;
/// A row up to this size is read whatever the limit on payloads is. If it is past that limit, it becomes a dead job.
const MIN_ROW_LIMIT: usize = 32 << 20;

/// The SQL that creates an outbox. Running it again changes nothing.
pub fn schema(dialect: Dialect, Table(table): &Table) -> String {
    let template = match dialect {
        Dialect::Postgres => include_str!("postgres.sql"),
        Dialect::Mysql => include_str!("mysql.sql"),
        Dialect::Sqlite => include_str!("sqlite.sql"),
    };
    template.replace("{table}", table).replace("{name}", table.rsplit('.').next().unwrap_or_default())
}

pub(super) struct Outbox {
    table: OutboxTable,
    queue: Queue,
    /// The size of the largest row that is read.
    max_row_bytes: usize,
    misrouted: MisroutedSearch,
    /// The id and stamp of each row that has been received but not acknowledged.
    unacknowledged: HashSet<(i64, i64)>,
    /// The unacknowledged rows that are misrouted, and so do not count among the rows of the queue's route.
    unacknowledged_misrouted: HashSet<(i64, i64)>,
    /// Rows of the queue's route that stay in the table, by id.
    skipped: HashMap<i64, (Entry, Skip)>,
}

enum Skip {
    TooLarge,
    ForQueue(Queue),
}

impl Outbox {
    pub async fn open(dialect: Dialect, config: &SourceConfig, queue: &Queue) -> Result<Self> {
        Ok(Self {
            table: OutboxTable::open(dialect, config).await?,
            queue: queue.clone(),
            max_row_bytes: MIN_ROW_LIMIT,
            misrouted: MisroutedSearch::new(queue.clone()),
            unacknowledged: HashSet::new(),
            unacknowledged_misrouted: HashSet::new(),
            skipped: HashMap::new(),
        })
    }

    fn skipped_ids(&self) -> Vec<i64> {
        self.skipped.keys().copied().collect()
    }

    /// The next rows to read. Their sizes come first, so that a reply is bounded however large the jobs are.
    async fn next_entries(&mut self, max_messages: usize) -> Result<Vec<Entry>> {
        let limit = self.unacknowledged.len() + max_messages;
        let mut entries = self.table.oldest(&self.queue, &self.skipped_ids(), limit).await?;
        let read_up_to = entries.get(limit - 1).map_or(i64::MAX, |entry| entry.id);
        // The search runs after the queue's own rows are listed, so that it sees each misrouted row that was committed
        // before one of them.
        self.misrouted.search(&mut self.table, self.max_row_bytes).await?;
        let is_new = |entry: &Entry| !self.unacknowledged.contains(&(entry.id, entry.stamp));
        self.misrouted.found.retain(|_, entry| is_new(entry));
        entries.retain(is_new);
        entries.extend(self.misrouted.found.range(..=read_up_to).map(|(_, entry)| *entry));
        entries.sort_by_key(|entry| entry.id);
        for entry in entries.extract_if(.., |entry| entry.size > self.max_row_bytes) {
            let Entry { id, size, .. } = entry;
            tracing::warn!(
                queue = &*self.queue,
                "outbox row {id} has {size} bytes, too many for a job, so it stays there"
            );
            self.skipped.insert(id, (entry, Skip::TooLarge));
        }
        entries.truncate(max_messages.min(within_batch(&entries).len()));
        Ok(entries)
    }

    async fn read(&mut self, max_messages: usize) -> Result<Vec<Message>> {
        let (entries, mut messages) = (self.next_entries(max_messages.max(1)).await?, Vec::new());
        for job in self.table.jobs(&entries).await? {
            let (id, stamp) = (job.id, job.stamp);
            if let Some(other) = queue_named_by(&job).filter(|named| *named != self.queue) {
                let entry = entries.iter().find(|entry| entry.id == id);
                self.skipped.extend(entry.map(|entry| (id, (*entry, Skip::ForQueue(other)))));
                continue;
            }
            self.unacknowledged.insert((id, stamp));
            if self.misrouted.found.contains_key(&id) {
                self.unacknowledged_misrouted.insert((id, stamp));
            }
            let tag = Tag(format!("{id} {stamp}"));
            messages.push(Message { id: Some(format!("{stamp}-{id}")), tag, body: job.text.into() });
        }
        entries.iter().for_each(|entry| _ = self.misrouted.found.remove(&entry.id));
        Ok(messages)
    }
}

#[async_trait::async_trait]
impl Broker for Outbox {
    fn limit_payloads(&mut self, max_bytes: usize) {
        // A payload in base64, or with its escapes, is longer than its bytes.
        self.max_row_bytes = MIN_ROW_LIMIT.max(max_bytes.saturating_mul(2));
    }

    async fn take_over(&mut self) -> Result<bool> {
        if !self.misrouted.search(&mut self.table, self.max_row_bytes).await? {
            return Ok(false);
        }
        for advice in self.check().await? {
            tracing::warn!(queue = &*self.queue, "{advice}");
        }
        Ok(true)
    }

    async fn receive(&mut self, max_messages: usize, wait: Duration) -> Result<Vec<Message>> {
        let deadline = Instant::now() + wait;
        loop {
            let messages = self.read(max_messages).await?;
            if messages.is_empty() {
                tokio::time::sleep_until(deadline.min(Instant::now() + POLL_PERIOD)).await;
            }
            if !messages.is_empty() || deadline <= Instant::now() {
                return Ok(messages);
            }
        }
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        let row = |Tag(tag): &Tag| tag.split_once(' ').and_then(|(id, stamp)| id.parse().ok().zip(stamp.parse().ok()));
        let rows: Vec<(i64, i64)> = tags.iter().filter_map(row).collect();
        self.table.delete(&rows).await?;
        for row in &rows {
            self.unacknowledged.remove(row);
            self.unacknowledged_misrouted.remove(row);
        }
        Ok(())
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        self.table.insert(&self.queue, messages).await
    }

    async fn waiting(&mut self) -> Result<u64> {
        let held = self.unacknowledged.len() - self.unacknowledged_misrouted.len();
        let rows = self.table.count(&self.queue, &self.skipped_ids(), MAX_COUNTED_ROWS + held).await?;
        Ok(rows.saturating_sub(held as u64) + self.misrouted.found.len() as u64)
    }

    async fn leftovers(&mut self, fed: &[Queue]) -> Result<Leftovers> {
        self.table.check_format().await?;
        // A skipped row that has been changed is read again.
        let current: HashMap<_, _> =
            self.table.find(&self.skipped_ids()).await?.into_iter().map(|it| (it.id, it)).collect();
        self.skipped.retain(|id, (entry, _)| current.get(id) == Some(entry));

        let is_fed = |name: &str| fed.iter().any(|queue| **queue == *name);
        let (mut oversized, mut other_queues, mut route) = (0, BTreeMap::new(), None);
        for (_, skip) in self.skipped.values() {
            match skip {
                Skip::TooLarge => oversized += 1,
                Skip::ForQueue(queue) if is_fed(queue) => {}
                Skip::ForQueue(queue) => *other_queues.entry(queue.to_string()).or_default() += 1,
            }
        }
        for _ in 0..MAX_ROUTES {
            let Some(next) = self.table.next_route(route.as_deref()).await? else { break };
            if !is_fed(&next) {
                *other_queues.entry(next.clone()).or_default() +=
                    self.table.count(&next, &[], MAX_COUNTED_ROWS_OF_OTHER_QUEUES).await?;
            }
            route = Some(next);
        }
        other_queues.retain(|_, rows| *rows > 0);
        Ok(Leftovers { oversized, other_queues })
    }

    async fn check(&mut self) -> Result<Vec<String>> {
        self.table.check_may_delete().await?;
        let advice = |removal| {
            format!(
                "the outbox has the trigger of Thallo 0.1, which makes the application's commits wait for each other \
                 and breaks PREPARE TRANSACTION; remove it with: {removal}"
            )
        };
        Ok(self.table.trigger_removal().await?.map(advice).into_iter().collect())
    }
}
