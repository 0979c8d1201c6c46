//! [`Jobs`], and the reads behind it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::enqueue::enqueue;
use super::line::{Line, Record};
use super::tx::{Tx, name};
use super::{Sqlite, fault, groups};
use crate::job::{Counts, Group, Job, JobId, Queue, State, Tally};
use crate::store::jobs::Chain;
use crate::store::{Amendment, BATCH, BATCH_BYTES, Cursor, Enqueue, Enqueued, Jobs, Loaded, Page, Result};
use crate::time::Timestamp;

#[async_trait::async_trait]
impl Jobs for Sqlite {
    async fn enqueue(&self, request: &Enqueue) -> Result<Enqueued> {
        let request = request.clone();
        self.accept(move |tx| enqueue(tx, &request)).await
    }

    async fn locate(&self, id: &JobId) -> Result<Option<Queue>> {
        let id = id.clone();
        let sql = "SELECT name FROM specs JOIN jobs USING (seq) JOIN queues ON key = queue WHERE id = ?";
        self.reader.read(move |tx| tx.first(sql, [&*id], |row| name(row, 0))).await
    }

    async fn load(&self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<Loaded>>> {
        let (queue, ids): (_, Vec<_>) = (queue.clone(), ids.iter().take(BATCH).cloned().collect());
        self.reader.read(move |tx| load(tx, &queue, &ids)).await
    }

    async fn scan(&self, queue: &Queue, state: State, from: Option<&Cursor>) -> Result<Page> {
        let (queue, from) = (queue.clone(), from.map(Bookmark::parse).transpose()?);
        self.reader.read(move |tx| scan(tx, &queue, state, from)).await
    }

    async fn chain(&self, queue: &Queue, group: &Group, most: usize) -> Result<Chain> {
        let (queue, group) = (queue.clone(), group.clone());
        self.reader.read(move |tx| groups::walk(tx, &queue, group.as_bytes(), most)).await
    }

    async fn linked(&self, _: &Queue, ids: &[JobId]) -> Result<Vec<bool>> {
        let (ids, sql) = (ids.to_vec(), "SELECT 1 FROM specs JOIN links USING (seq) WHERE id = ?");
        self.reader.read(move |tx| ids.iter().map(|id| tx.exists(sql, [&**id])).collect()).await
    }

    async fn amend(&self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<State>>> {
        let amendments = amendments.to_vec();
        self.change_queue(queue, move |queue| {
            amendments.iter().map(|(id, amendment)| queue.amend(id, amendment)).collect()
        })
        .await
    }

    async fn counts(&self) -> Result<Vec<(Queue, Counts)>> {
        self.reader.read(counts).await
    }

    async fn claimable(&self, queue: &Queue, up_to: usize) -> Result<usize> {
        let sql = "SELECT count(*) FROM (
                       SELECT 1 FROM jobs WHERE queue = (SELECT key FROM queues WHERE name = ?) AND line = ? LIMIT ?
                   )";
        let (queue, up_to) = (queue.clone(), u32::try_from(up_to).unwrap_or(u32::MAX));
        self.reader
            .read(move |tx| tx.one(sql, (&*queue, Line::Ready, up_to), |row| Ok(row.get::<_, u32>(0)? as usize)))
            .await
    }

    async fn watch(&self, id: &JobId, period: Duration) -> Result<()> {
        let id = id.clone();
        self.writer.write(self.durability, move |tx| watch(tx, &id, period)).await
    }
}

fn load(tx: &Tx, queue: &Queue, ids: &[JobId]) -> fault::Result<Vec<Option<Loaded>>> {
    let sql = "SELECT spec, trail, line, at, attempts, crashes, (SELECT member FROM holders WHERE key = rank)
               FROM specs JOIN jobs USING (seq)
               WHERE id = ? AND queue = (SELECT key FROM queues WHERE name = ?)";
    let (mut loaded, mut bytes) = (Vec::new(), 0);
    for id in ids {
        loaded.push(tx.first(sql, (&**id, &**queue), |row| {
            let record = Record::read(row)?;
            bytes += record.size();
            let (spec, trail) = record.decode()?;
            let state = row.get::<_, Line>(2)?.state();
            let at = row.get::<_, Option<i64>>(3)?.map(Timestamp);
            let tally = Tally { attempts: row.get(4)?, crashes: row.get(5)? };
            let holder = row.get::<_, Option<String>>(6)?.filter(|_| state == State::Running).map(Into::into);
            Ok(Loaded { job: Job { id: id.clone(), spec, state, at, tally, trail }, holder })
        })?);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(loaded)
}

/// The last job that a scan listed.
#[derive(Clone, Copy)]
struct Bookmark {
    line: i64,
    rank: i64,
    place: i64,
}

impl Bookmark {
    fn parse(cursor: &Cursor) -> Result<Self> {
        let numbers: Option<Vec<i64>> = cursor.0.split(' ').map(|number| number.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[line, rank, place]) => Ok(Self { line, rank, place }),
            _ => Err(Cursor::foreign()),
        }
    }

    fn cursor(self) -> Cursor {
        Cursor(format!("{} {} {}", self.line, self.rank, self.place))
    }
}

fn scan(tx: &Tx, queue: &Queue, state: State, from: Option<Bookmark>) -> fault::Result<Page> {
    // A row-value comparison would seek by rank alone, and a whole backlog can share one rank.
    let sql = "SELECT id, rank, place FROM jobs JOIN specs USING (seq)
               WHERE queue = (SELECT key FROM queues WHERE name = ?1) AND line = ?2 AND rank = ?3 AND place < ?4
               UNION ALL
               SELECT id, rank, place FROM jobs JOIN specs USING (seq)
               WHERE queue = (SELECT key FROM queues WHERE name = ?1) AND line = ?2 AND rank < ?3
               ORDER BY rank DESC, place DESC";
    let (mut ids, mut after) = (Vec::new(), Vec::new());
    for line in Line::ALL.into_iter().filter(|line| line.state() == state).map(|line| line as i64) {
        let mut last = match from {
            Some(from) if from.line > line => continue,
            Some(from) if from.line == line => from,
            _ => Bookmark { line, rank: i64::MAX, place: i64::MAX },
        };
        tx.visit(sql, (&**queue, line, last.rank, last.place), |row| {
            ids.push(name(row, 0)?);
            last = Bookmark { line, rank: row.get(1)?, place: row.get(2)? };
            after.push(last.cursor());
            Ok(ids.len() < BATCH)
        })?;
        if ids.len() == BATCH {
            return Ok(Page { ids, after, next: Some(last.cursor()) });
        }
    }
    Ok(Page { ids, after, next: None })
}

fn counts(tx: &Tx) -> fault::Result<Vec<(Queue, Counts)>> {
    let mut queues = BTreeMap::<Queue, Counts>::new();
    tx.visit("SELECT name, state, count FROM counts JOIN queues ON key = queue", [], |row| {
        let count = row.get::<_, i64>(2)?.try_into().unwrap_or(0);
        queues.entry(name(row, 0)?).or_default()[name::<State>(row, 1)?] = count;
        Ok(true)
    })?;
    Ok(queues.into_iter().collect())
}

fn watch(tx: &Tx, id: &JobId, period: Duration) -> fault::Result<()> {
    tx.run("DELETE FROM watches WHERE expires <= ?", [tx.now.0])?;
    tx.run(
        "INSERT INTO watches VALUES (?, ?) ON CONFLICT DO UPDATE SET expires = max(expires, excluded.expires)",
        (&**id, (tx.now + period).0),
    )?;
    Ok(())
}
