//! Moves jobs from a store's intake table into their queues. Any number of processes may do so at once.
//!
//! A row is deleted in the transaction that stores its job, so each is taken in exactly once.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::handle::Backend;
use super::machine::{Intake, Transaction};
use super::{ClusterSnapshot, IntakeWatch, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Store};
use crate::cluster::{ClusterState, Event};
use crate::job::{NewJob, Queue};
use crate::{Error, Result};

/// What one call of [`Store::take_in`] has done.
#[derive(Debug, Default)]
pub struct TakenIn {
    /// How many rows it found. Another process may have taken some of them first.
    pub rows: usize,
    /// Whether the rows filled a request, so that more may be waiting.
    pub has_more: bool,
}

impl Store {
    pub fn has_intake(&self) -> bool {
        self.intake().is_some()
    }

    /// From now on, subscribers get `Notification::Intake` at each look that finds rows.
    pub fn watch_intake(&self, pace: IntakeWatch) {
        self.intake().into_iter().for_each(|intake| intake.watch(pace));
    }

    /// Takes in the oldest rows, as many as fit in a request. `main` is the cluster's main shard, which may be this one,
    /// and `cluster` gives a snapshot of it if there are rows.
    pub(crate) async fn take_in(
        &self,
        main: &Self,
        cluster: impl Future<Output = Result<Arc<ClusterSnapshot>>>,
    ) -> Result<TakenIn> {
        let Some(intake) = self.intake() else { return Ok(TakenIn::default()) };
        let rows = intake.oldest_rows().await?;
        if rows.is_empty() {
            return Ok(TakenIn::default());
        }
        let bytes: usize = rows.iter().map(|row| row.job.len()).sum();
        let taken =
            TakenIn { rows: rows.len(), has_more: rows.len() == MAX_REQUEST_JOBS || bytes >= MAX_REQUEST_BYTES };
        let snapshot = cluster.await?;
        // Until a node has published its limit, no job may die of a guess at it. The table has a limit of its own.
        let max_payload = snapshot.cluster.max_payload.unwrap_or(usize::MAX);
        let mut by_queue = BTreeMap::<Queue, Vec<_>>::new();
        for row in rows {
            let (id, job) = (row.id, row.into_job(max_payload));
            by_queue.entry(job.spec.queue.clone()).or_default().push((id, job));
        }
        for (queue, rows) in by_queue {
            let is_here = self.holds_queue(main, &snapshot.cluster, &queue).await?;
            let new = take_rows(intake, queue, rows, is_here).await?;
            if snapshot.listening && !new.is_empty() {
                let events = new.iter().map(|job| Event::of_job(self.now(), "enqueued", &job.id, &job.spec));
                // The jobs are stored, so this failure must not look like theirs.
                if let Err(error) = main.publish(&events.collect::<Vec<_>>()).await {
                    tracing::warn!("cannot publish the events of new jobs: {error}");
                }
            }
        }
        Ok(taken)
    }

    /// It asks no other shard, so that one which is down does not hold up the intake.
    async fn holds_queue(&self, main: &Self, cluster: &ClusterState, queue: &Queue) -> Result<bool> {
        match cluster.route_origins.get(queue) {
            Some(origin) => Ok(*origin == self.origin().await?),
            None => Ok(std::ptr::eq(self, main)),
        }
    }

    fn intake(&self) -> Option<&dyn Intake> {
        match &self.backend {
            Backend::Machine(adapter) => adapter.intake(),
            #[cfg(feature = "redis")]
            Backend::Redis(_) => None,
        }
    }
}

/// Gives the jobs that it has stored or sent on.
async fn take_rows(intake: &dyn Intake, queue: Queue, rows: Vec<(i64, NewJob)>, is_here: bool) -> Result<Vec<NewJob>> {
    let (ids, locked, (sender, taken)) = (rows.iter().map(|(id, _)| *id).collect(), queue.clone(), oneshot::channel());
    let work = move |tx: &mut Transaction, deleted: Vec<i64>| {
        let deleted: HashSet<_> = deleted.into_iter().collect();
        let mut jobs: Vec<_> = rows.into_iter().filter(|(id, _)| deleted.contains(id)).map(|(_, job)| job).collect();
        if is_here {
            jobs = tx.take_in(&queue, jobs)?;
        } else if !jobs.is_empty() {
            tx.forward(&queue, jobs.clone())?;
        }
        // Sending fails only if the caller has stopped waiting.
        _ = sender.send(jobs);
        Ok(())
    };
    intake.take_rows(locked, ids, Box::new(work)).await?;
    taken.await.map_err(|_| Error::Unavailable("the store did not run the request".into()))
}
