//! Finds jobs by key, by id and by position, and reads their records. Each call sees the transaction's own changes.

use bytes::Bytes;
use foldhash::HashMap;

use super::job_writes::{HISTORY, LARGE_PARTS, SPEC};
use super::live_ranges::{LiveRanges, Point};
use super::packing::{Entry, Part};
use super::run_cache::line_of;
use super::runs::{MAX_RUN_JOBS, RUN, StoredRun};
use super::session::Session;
use super::statement::{Columns, Statement};
use crate::Result;
use crate::job::JobId;
use crate::store::machine::{JobKey, JobQuery, JobRow, Record};

/// A transaction that only reads keeps about this many jobs, however many it goes through.
const MAX_KEPT_JOBS: usize = 5000;
/// What counts as a few jobs of one line. Most turns have no more.
const FEW_JOBS: usize = 16;

impl Session {
    /// The job with each key.
    pub fn entries(&mut self, keys: &[JobKey]) -> Result<impl Iterator<Item = Option<&Entry>>> {
        self.load_runs(keys.iter().copied())?;
        Ok(keys.iter().map(|key| self.runs.get(*key).flatten()))
    }

    /// Reads the runs of those of these jobs that are not in the cache.
    pub fn load_runs(&mut self, keys: impl Iterator<Item = JobKey>) -> Result<()> {
        self.forget_runs();
        let mut missing: Vec<_> = keys.filter(|key| self.runs.get(*key).is_none()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let mut known = HashMap::default();
        if self.has_queue_lock() {
            known = self.hints.claims.take_runs(&spans(&mut missing));
            // Settling a claimed job makes the next one of its group ready, so that is read in the same round trip.
            let next_if_asked =
                |job: &Entry| job.group_link?.next.filter(|_| missing.binary_search(&job.row.key).is_ok());
            let following: Vec<_> = known.values().flatten().flatten().filter_map(|job| next_if_asked(job)).collect();
            missing.extend(following.into_iter().filter(|key| self.runs.get(*key).is_none()));
        }
        // Many spans may lie in one run, and it is sent once.
        let sql = format!(
            "SELECT {}, CASE WHEN stamp <> ALL ($1) THEN jobs END
            FROM thallo.run WHERE ctid = ANY (ARRAY(SELECT found.ctid FROM {{given}}, LATERAL (
                SELECT ctid, last_key, length FROM thallo.run WHERE last_key >= first AND last_key < last + {MAX_RUN_JOBS}
                ORDER BY last_key LIMIT last - first + 1
            ) AS found WHERE last_key - length < last))",
            RUN.list("")
        );
        let statement = Statement::new(sql).with_arrays(&[Columns("stamp int8")], known.keys());
        let found = self.query(statement.given(&[Columns("first int8, last int8")], spans(&mut missing)))?;
        found.all::<StoredRun>()?.iter().try_for_each(|run| self.runs.add(run, known.remove(&run.stamp)))
    }

    /// Drops the runs that another transaction may have changed since they were read, or that take too much memory.
    fn forget_runs(&mut self) {
        if self.lock.is_some() || self.runs.job_count() > MAX_KEPT_JOBS {
            self.runs.forget_other_queues(self.locked_queue.row.map(|row| row.key));
        }
    }

    pub fn jobs_by_id(&mut self, ids: &[JobId]) -> Result<Vec<Option<JobRow>>> {
        let guesses = if self.has_queue_lock() { self.hints.claims.take_keys(ids) } else { vec![None; ids.len()] };
        let known = ids.iter().zip(guesses).map(|(id, guess)| self.runs.new_ids.get(id).copied().or(guess));
        let mut jobs = self.jobs_with_ids(ids.iter().zip(known).collect())?;
        let unknown: Vec<_> = ids.iter().zip(&jobs).filter(|(_, job)| job.is_none()).map(|(id, _)| id).collect();
        if !unknown.is_empty() {
            let sql = "SELECT n, job FROM {given}, LATERAL (SELECT job FROM thallo.job_id WHERE id = given.id LIMIT 1) AS found";
            let keys =
                self.query(Statement::new(sql).given(&[Columns("id text")], &unknown))?.by_number(unknown.len())?;
            let found = self.jobs_with_ids(unknown.into_iter().zip(keys).collect())?;
            jobs.iter_mut().filter(|job| job.is_none()).zip(found).for_each(|(job, found)| *job = found);
        }
        Ok(jobs)
    }

    /// The job with each key, if it has the id beside that key.
    fn jobs_with_ids(&mut self, keys: Vec<(&JobId, Option<JobKey>)>) -> Result<Vec<Option<JobRow>>> {
        self.load_runs(keys.iter().filter_map(|(_, key)| *key))?;
        let job =
            |(id, key): (&JobId, Option<_>)| Some(&self.runs.get(key?)??.row).filter(|row| row.id == *id).cloned();
        Ok(keys.into_iter().map(job).collect())
    }

    pub fn jobs_by_position(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        self.forget_runs();
        let statements: Vec<_> = queries.iter().map(|query| self.runs_in_range(query)).collect();
        let was_asked: Vec<_> = statements.iter().map(Option::is_some).collect();
        let mut answers = self.query_all(statements.into_iter().flatten().collect())?.into_iter();
        let mut selected = Vec::with_capacity(queries.len());
        for (query, was_asked) in queries.iter().zip(was_asked) {
            let found: Vec<StoredRun> = was_asked.then(|| answers.next()).flatten().unwrap_or_default().all()?;
            found.iter().try_for_each(|run| self.runs.add(run, None))?;
            let jobs = selected.push_mut(self.runs.select(query, &found));
            if let Some(ranges) = self.live_ranges.get_mut(&query.queue).filter(|_| was_asked && !query.descending) {
                ranges.narrow(query, jobs.first().map(|job| job.position.sort_key));
            }
        }
        Ok(selected)
    }

    /// Like `jobs_by_position`, in one statement, and at a cost that grows only with the number of queries. Each has its
    /// own bound on the dead rows that it passes, so it needs no live ranges.
    pub fn jobs_in_lines(&mut self, queries: &[JobQuery]) -> Result<Vec<Vec<JobRow>>> {
        let Some(JobQuery { queue, substate, .. }) = queries.first() else { return Ok(Vec::new()) };
        self.forget_runs();
        let left = self.runs.changed_lines();
        let ranges = queries.iter().map(|query| {
            let wanted = query.limit + left.get(&line_of(query.first)).copied().unwrap_or(0);
            (Point::from(query.first), Point::from(query.last), wanted)
        });
        // A call of `find_runs` costs as much as several rows. So up to `FEW_JOBS` are found without it, by reading one
        // run for each wanted job, and keeping the runs that it takes to hold them.
        let sql = format!(
            "SELECT {0}, jobs FROM {{given}}, LATERAL (
                SELECT {0}, jobs FROM thallo.run WHERE queue = $1 AND substate = $2
                    AND last_position BETWEEN first AND last AND wanted = 1 ORDER BY last_position LIMIT 1) AS found
            UNION ALL SELECT {0}, jobs FROM {{given}}, LATERAL (
                SELECT {0}, jobs, sum(length) OVER (ORDER BY last_position ROWS UNBOUNDED PRECEDING) AS total
                FROM thallo.run WHERE queue = $1 AND substate = $2 AND last_position BETWEEN first AND last
                    AND wanted BETWEEN 2 AND {FEW_JOBS} ORDER BY last_position LIMIT wanted) AS found
                WHERE total - length < wanted
            UNION ALL SELECT {0}, jobs FROM thallo.run WHERE ctid = ANY (ARRAY(
                SELECT unnest(thallo.find_runs($1, $2, 0, wanted, ARRAY[first], ARRAY[last], ARRAY[last]))
                FROM {{given}} WHERE wanted > {FEW_JOBS}))",
            RUN.list("")
        );
        let statement = Statement::new(sql).with((queue, substate));
        let found: Vec<StoredRun> =
            self.query(statement.given(&[Columns("first bytea, last bytea, wanted int8")], ranges))?.all()?;
        found.iter().try_for_each(|run| self.runs.add(run, None))?;
        Ok(self.runs.select_from_lines(queries, &found))
    }

    /// None if the database has no job for the query.
    fn runs_in_range(&self, query: &JobQuery) -> Option<Statement> {
        let ranges = match self.live_ranges.get(&query.queue) {
            Some(ranges) => ranges.within(query),
            None => LiveRanges::default().within(query),
        };
        if ranges.is_empty() || query.limit == 0 {
            return None;
        }
        // The index has the position of each run's last job, which may lie past the end of a range that the run begins in.
        let ranges = ranges.into_iter().map(|(first, last)| (first, last, last.after(MAX_RUN_JOBS - 1)));
        let sql = format!(
            "SELECT {}, jobs FROM thallo.run WHERE ctid = ANY ((
                SELECT thallo.find_runs($1, $2, $3, $4, array_agg(first), array_agg(last), array_agg(furthest)) FROM {{given}}
            )::tid[])",
            RUN.list("")
        );
        let wanted = query.limit.saturating_add(self.runs.most_that_left(query));
        let statement = Statement::new(sql).with((query.queue, query.substate, query.descending, wanted));
        Some(statement.given(&[Columns("first bytea, last bytea, furthest bytea")], ranges))
    }

    pub fn records_by_key(&mut self, keys: &[JobKey], max_bytes: usize) -> Result<Vec<Record>> {
        let (mut records, mut large, mut bytes) = (Vec::with_capacity(keys.len()), Vec::new(), 0);
        for Entry { row, spec, history, .. } in self.entries(keys)?.flatten() {
            if bytes >= max_bytes {
                break;
            }
            let index = records.len();
            let mut inline = |kind: i64, part: &Part<Bytes>| {
                bytes += part.size();
                match part {
                    Part::Inline(bytes) => bytes.clone(),
                    Part::Large(_) => {
                        large.push((index, (row.key, kind)));
                        Bytes::new()
                    }
                }
            };
            let spec = inline(SPEC, spec);
            records.push(Record { spec, history: history.as_ref().map(|part| inline(HISTORY, part)) });
        }
        if !large.is_empty() {
            let statement = LARGE_PARTS.load(large.iter().map(|(_, key)| key)).expecting(bytes);
            let found = self.query(statement)?.by_number(large.len())?;
            for ((index, (_, kind)), bytes) in large.into_iter().zip(found) {
                // Jobs are read in batches, so one that has lost a part must not fail the others. It is unreadable.
                let bytes: Bytes = bytes.unwrap_or_default();
                if kind == SPEC { records[index].spec = bytes } else { records[index].history = Some(bytes) }
            }
        }
        Ok(records)
    }
}

/// Sorts `keys`, and gives the first and the last of each stretch of consecutive ones.
fn spans(keys: &mut [JobKey]) -> Vec<(JobKey, JobKey)> {
    keys.sort();
    keys.chunk_by(|key, next| next.0 <= key.0 + 1).map(|span| (span[0], span[span.len() - 1])).collect()
}
