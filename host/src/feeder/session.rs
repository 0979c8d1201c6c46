//! Feeds a queue over one connection: receive, store, acknowledge.

use std::time::Duration;

use thallo_core::Result;
use thallo_core::cluster::MemberId;
use thallo_core::job::JobId;
use thallo_core::source::{Ack, Leftovers, Message, Source, Tag};
use thallo_core::store::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS};
use thallo_core::time::Timestamp;

use super::held::{HeldMessage, HeldMessages, MAX_CHECK_PERIOD};
use super::message::job_of;
use super::source_lock::SourceLock;
use super::store_client::StoreClient;
use crate::clock::uptime;

/// How many messages are asked for before their size is known.
const FIRST_BATCH_SIZE: usize = 16;
/// With `ack = "finished"`, up to this many times `ahead` messages may be held.
const HELD_PER_AHEAD: usize = 10;
/// While the queue has no room, the messages that the broker has sent ahead are still stored, or they would time out.
/// That happens first after this long, and then ever less often.
const MIN_SLOW_DOWN_PERIOD: Duration = Duration::from_secs(1);
/// Half of the shortest `consumer_timeout` that RabbitMQ supports.
const MAX_SLOW_DOWN_PERIOD: Duration = Duration::from_secs(30);
const MAX_ROOM_CHECK_PERIOD: Duration = Duration::from_millis(100);
const LEFTOVER_COUNT_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    lock: &'a SourceLock<'a>,
    source: &'a mut Source,
    store: StoreClient<'a>,
    held_messages: HeldMessages,
    /// The longest that a message may stay unacknowledged.
    hold: Duration,
    batch_size: usize,
    /// When the messages that wait at the source are next counted.
    next_count: Duration,
    /// When the messages that this feeder leaves at the source are next counted.
    next_leftover_count: Duration,
    /// When the source was last found empty, if no message has come since.
    empty_at: Option<Timestamp>,
    has_warned_of_missing_id: bool,
}

impl<'a> Session<'a> {
    pub fn new(lock: &'a SourceLock<'a>, source: &'a mut Source, fence: MemberId, hold: Duration) -> Self {
        Self {
            store: StoreClient::new(lock, fence),
            held_messages: HeldMessages::new(hold),
            hold,
            batch_size: FIRST_BATCH_SIZE.min(lock.context.source.ahead()),
            next_count: Duration::ZERO,
            next_leftover_count: Duration::ZERO,
            empty_at: None,
            has_warned_of_missing_id: false,
            lock,
            source,
        }
    }

    /// Feeds until the node no longer wants the lock. After an error the connection is unusable.
    pub async fn run(mut self) -> Result<()> {
        self.source.limit_payloads(self.lock.context.wiring.max_result);
        while self.lock.is_wanted() && !self.source.take_over().await? {}
        let (context, mut last_room, mut last_could_hold) = (self.lock.context, uptime(), uptime());
        let mut next_slow_down = uptime() + MIN_SLOW_DOWN_PERIOD;
        while self.lock.is_wanted() {
            self.check_held(uptime()).await?;
            self.count_waiting().await?;
            self.count_leftovers().await?;
            let may_hold = self.held_messages.has_room(HELD_PER_AHEAD.saturating_mul(context.source.ahead()));
            if may_hold {
                last_could_hold = uptime();
            } else if uptime() > last_could_hold + 2 * MAX_CHECK_PERIOD {
                // No more messages can be held, and every held job has been checked since then without having ended. So
                // the source counts as empty for `--until-idle`.
                self.lock.report(|report| report.dry_at = Some(context.wiring.main.now() - 2 * MAX_CHECK_PERIOD));
            }
            let wait = self
                .held_messages
                .next_due()
                .map_or(context.poll_period, |due| due.saturating_sub(uptime()).min(context.poll_period));
            if may_hold && self.store.has_room().await? && self.lock.may_receive() {
                self.receive(wait).await?;
                last_room = uptime();
                next_slow_down = last_room + MIN_SLOW_DOWN_PERIOD;
            } else {
                let stalled = uptime() - last_room;
                if uptime() > next_slow_down {
                    let pause = (stalled / 2).min(self.hold).clamp(MIN_SLOW_DOWN_PERIOD, MAX_SLOW_DOWN_PERIOD);
                    next_slow_down = uptime() + pause;
                    let sent = self.source.slow_down().await?;
                    self.accept(sent).await?;
                }
                tokio::time::sleep((stalled / 4).min(wait).clamp(Duration::from_millis(1), MAX_ROOM_CHECK_PERIOD))
                    .await;
            }
            self.lock.set_error(None);
        }
        let sent = self.source.stop().await?;
        self.accept(sent).await?;
        self.check_held(Duration::MAX).await?;
        // The reply to this request shows that the broker has read the acknowledgements.
        self.source.waiting().await?;
        self.store.delete_tombstones(Duration::MAX).await;
        Ok(())
    }

    async fn receive(&mut self, wait: Duration) -> Result<()> {
        let messages = self.source.receive(self.batch_size, wait).await?;
        if messages.is_empty() {
            self.lock.report(|report| report.dry_at = self.empty_at.or(report.dry_at));
            return Ok(());
        }
        let size = messages.iter().map(|message| message.body.len()).sum::<usize>() / messages.len();
        self.batch_size =
            (MAX_REQUEST_BYTES / size.max(1)).clamp(1, self.lock.context.source.ahead().min(MAX_REQUEST_JOBS));
        self.accept(messages).await
    }

    async fn accept(&mut self, messages: Vec<Message>) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let (source, max_payload) = (&self.lock.context.source, self.lock.context.wiring.max_result);
        let (mut jobs, mut further_parts, mut have_stable_ids) = (Vec::new(), Vec::new(), true);
        for message in &messages {
            let read = job_of(message, &self.lock.queue, source.task.as_ref(), max_payload);
            jobs.push(read.job);
            further_parts.extend(read.further_parts);
            have_stable_ids &= read.has_stable_id;
        }
        if source.ack == Ack::Finished
            && !have_stable_ids
            && !std::mem::replace(&mut self.has_warned_of_missing_id, true)
        {
            tracing::warn!(
                queue = &*self.lock.queue,
                "a message has no `message_id`, so it becomes a second job if its feeder stops before the first ends"
            );
        }
        let duplicate_of = self.store.enqueue(jobs.clone()).await?;
        self.store.enqueue(further_parts).await?;
        let (duplicates, now) = (duplicate_of.iter().flatten().count(), uptime());
        self.empty_at = None;
        self.lock.report(|report| {
            report.taken += (messages.len() - duplicates) as u64;
            report.duplicates += duplicates as u64;
        });
        let (mut ids, mut tags) = (Vec::new(), Vec::new());
        for ((message, job), original) in messages.into_iter().zip(jobs).zip(duplicate_of) {
            match self.held_messages.tag_of(job.id()) {
                Some(held_tag) => tags.extend(Some(message.tag).filter(|tag| tag != held_tag)),
                None if source.ack == Ack::Finished && original.is_none_or(|original| original == *job.id()) => {
                    self.held_messages.add(job, message.tag, now);
                }
                None => {
                    ids.push(job.id().clone());
                    tags.push(message.tag);
                }
            }
        }
        self.acknowledge(ids, tags).await
    }

    /// Checks the held messages that are due by `time`. Acknowledges each whose job has ended, or which may not be held
    /// any longer.
    async fn check_held(&mut self, time: Duration) -> Result<()> {
        let mut done = self.held_messages.take_tagged(&self.source.extend().await?);
        let (due, mut missing) = (self.held_messages.take_due(time), Vec::new());
        let states = self.store.states(&due.iter().map(|held| held.job.id().clone()).collect::<Vec<_>>()).await?;
        let mut release_or_postpone = |held_messages: &mut HeldMessages, held: HeldMessage, has_ended: bool| {
            let now = uptime();
            if has_ended || held_messages.is_overdue(&held, now) {
                done.push(held)
            } else {
                held_messages.postpone(held, now)
            }
        };
        for (held, state) in due.into_iter().zip(states) {
            match state {
                Some(state) => release_or_postpone(&mut self.held_messages, held, state.has_ended()),
                None => missing.push(held),
            }
        }
        // Missing jobs are enqueued again. One that ended and was deleted still has its tombstone, so it comes back as
        // a duplicate. One that the store lost is stored anew.
        let duplicate_of = self.store.enqueue(missing.iter().map(|held| held.job.clone()).collect()).await?;
        missing
            .into_iter()
            .zip(duplicate_of)
            .for_each(|(held, original)| release_or_postpone(&mut self.held_messages, held, original.is_some()));
        let (ids, tags) = done.into_iter().filter_map(|held| self.held_messages.release(held)).unzip();
        self.acknowledge(ids, tags).await
    }

    async fn acknowledge(&mut self, ids: Vec<JobId>, tags: Vec<Tag>) -> Result<()> {
        self.source.acknowledge(&tags).await?;
        self.store.acknowledged(ids);
        self.lock.report(|report| report.held = self.held_messages.len());
        Ok(())
    }

    /// Now and then counts the messages that this feeder leaves at the source.
    async fn count_leftovers(&mut self) -> Result<()> {
        let began = uptime();
        if began >= self.next_leftover_count {
            let Leftovers { oversized, other_queues } = self.source.leftovers(&self.lock.partition_queues()).await?;
            self.lock.report(|report| (report.oversized, report.other_queues) = (oversized, other_queues));
            self.next_leftover_count = uptime() + LEFTOVER_COUNT_PERIOD.max((uptime() - began) * 50);
        }
        Ok(())
    }

    /// Now and then counts the messages that wait at the source, and deletes the tombstones that are no longer needed.
    async fn count_waiting(&mut self) -> Result<()> {
        let (context, now) = (self.lock.context, uptime());
        if now >= self.next_count {
            let (asked, waiting) = (context.wiring.main.now(), self.source.waiting().await?);
            self.empty_at = (waiting == 0).then_some(asked);
            self.lock.report(|report| report.waiting = waiting);
            self.store.delete_tombstones(now).await;
            // A long backlog is slow to count.
            self.next_count = uptime() + context.poll_period.max((uptime() - now) * 10);
        }
        Ok(())
    }
}
