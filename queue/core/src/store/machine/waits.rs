//! Counts the ends of a parent's follow-ups, and releases its `then` job when all have ended. Where a job waits for
//! results, each end is also copied to it, as one of its steps.

use bytes::Bytes;
use foldhash::HashMap;

use super::queue::QueueTransaction;
use super::{JobKey, JobRow, Scan, Transaction, WaitRow};
use crate::Result;
use crate::job::{AttemptHistory, End, EndReport, Ends, JobId, Queue, WaitKind, workflow_steps};
use crate::store::request::{OutboxMessage, Settlement, ShardAddress, Wait, WaitLink};

impl QueueTransaction<'_, '_> {
    /// Reports how each of these jobs ended, if another job waits for it.
    pub(super) fn report_ends(&mut self, ended: &[(JobKey, JobId, End)], settlements: &[&Settlement]) -> Result<()> {
        let links: Vec<Option<WaitLink>> = self.tx.read_all(&Vec::from_iter(ended.iter().map(|(job, ..)| *job)))?;
        if links.iter().all(Option::is_none) {
            return Ok(());
        }
        self.tx.waits.preload(self.tx.tables, links.iter().flatten().map(|link| link.wait.clone()))?;
        let histories: HashMap<_, _> =
            settlements.iter().filter_map(|it| Some((&it.id, &it.record.as_ref()?.1))).collect();
        for ((job, id, end), link) in ended.iter().zip(links) {
            // Only a job's first end counts. An operator may retry it, and end it again, within one request.
            if let Some(link) = link.filter(|_| !self.wait_links.has_changed(job)) {
                self.wait_links.set(*job, None);
                self.tx.report_end(&link, id, *end, histories.get(id).copied())?;
            }
        }
        self.deliver_local_ends()
    }

    /// Has the next end of a retried child reach its parent. Until then the parent has an empty step in its place.
    pub(super) fn wait_for_retried_child(&mut self, child: &JobRow, (queue, parent): &(Queue, JobId)) {
        let key = WaitKind::of_call(queue == self.name).key(&child.id);
        self.tx.start_wait(&Wait { key: key.clone(), count: 1, then_queue: queue.clone(), then_id: parent.clone() });
        self.tx.send_end(&key, 0, (queue, parent), Bytes::new());
        self.wait_links.set(child.key, Some(WaitLink { wait: key, home: ShardAddress(Some(self.name.clone())) }));
    }
}

impl Transaction<'_> {
    pub fn has_open_waits(&mut self) -> Result<bool> {
        Ok(!self.scan::<WaitRow>(Scan { max_rows: 1, ..Scan::of(..) })?.is_empty())
    }

    pub(super) fn start_wait(&mut self, Wait { key, count, then_queue, then_id }: &Wait) {
        let (then_queue, then_id, remaining) = (then_queue.clone(), then_id.clone(), *count as u32);
        let wait = WaitRow { then_queue, then_id, remaining, succeeded: 0, dead: 0, cancelled: 0, duplicates: 0 };
        self.save_wait(key, wait);
    }

    /// Counts the end of the job `id` if its wait is on this shard, and otherwise posts it to the shard that has the wait.
    pub(super) fn report_end(
        &mut self,
        WaitLink { wait, home }: &WaitLink,
        id: &JobId,
        end: End,
        history: Option<&AttemptHistory>,
    ) -> Result<()> {
        let report = (WaitKind::of(wait) != WaitKind::Counts).then(|| {
            let value = history.and_then(|history| match end {
                End::Succeeded => history.result.clone(),
                End::Dead => history.error.clone().map(Bytes::from),
                End::Cancelled | End::Duplicate => None,
            });
            EndReport { id: id.clone(), end, value: value.unwrap_or_default() }
        });
        if !self.count_end(wait, end, report.as_ref())? {
            let wait = wait.clone();
            self.post(
                home.clone(),
                match report {
                    Some(report) => OutboxMessage::Reported { wait, report },
                    None => OutboxMessage::Ended { wait, end },
                },
            );
        }
        Ok(())
    }

    /// Says whether this shard has the wait.
    pub(super) fn count_end(&mut self, key: &JobId, end: End, report: Option<&EndReport>) -> Result<bool> {
        let Some(mut wait) = self.waits.get(self.tables, key)? else { return Ok(false) };
        if let Some(report) = report {
            let index = wait.succeeded + wait.dead + wait.cancelled + wait.duplicates;
            self.send_end(key, index, (&wait.then_queue, &wait.then_id), report.encode());
        }
        wait.remaining = wait.remaining.saturating_sub(1);
        *match end {
            End::Succeeded => &mut wait.succeeded,
            End::Dead => &mut wait.dead,
            End::Cancelled => &mut wait.cancelled,
            End::Duplicate => &mut wait.duplicates,
        } += 1;
        self.save_wait(key, wait);
        Ok(true)
    }

    /// All ends of one wait take the same way, so they arrive in order, and the last one shows that all are there.
    fn send_end(&mut self, key: &JobId, index: u32, (queue, id): (&Queue, &JobId), value: Bytes) {
        let (id, name) = (id.clone(), workflow_steps::end(key, index));
        if WaitKind::of(key) == WaitKind::LocalCall {
            self.local_ends.push((id, name, value));
        } else {
            self.post(ShardAddress(Some(queue.clone())), OutboxMessage::Step { id, name: name.to_string(), value });
        }
    }

    /// Keeps a wait that has follow-ups left. Any other is deleted, and the release of its `then` job is posted.
    fn save_wait(&mut self, key: &JobId, wait: WaitRow) {
        if wait.remaining > 0 {
            return self.waits.set(key.clone(), Some(wait));
        }
        self.waits.set(key.clone(), None);
        if let WaitKind::Counts | WaitKind::Results = WaitKind::of(key) {
            let [succeeded, dead, cancelled, duplicates] =
                [wait.succeeded, wait.dead, wait.cancelled, wait.duplicates].map(u64::from);
            let ends = Ends { succeeded, dead, cancelled, duplicates };
            self.post(ShardAddress(Some(wait.then_queue)), OutboxMessage::Release { id: wait.then_id, ends });
        }
    }
}
