//! Feeds a queue over one connection: receive, store, acknowledge.

use std::time::Duration;

use thallo_core::Result;
use thallo_core::cluster::MemberId;
use thallo_core::job::JobId;
use thallo_core::source::{Ack, Kind, Leftovers, Message, Source, Tag};
use thallo_core::store::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS};
use thallo_core::time::Timestamp;

use super::held::{HeldMessages, MAX_CHECK_PERIOD};
use super::message::job_of;
use super::source_lock::SourceLock;
use super::store_client::{StoreClient, Stored};
use crate::clock::uptime;

/// How many messages are asked for before their size is known.
const FIRST_BATCH_SIZE: usize = 16;
/// With `ack = "finished"`, up to this many times `ahead` messages may be held.
const HELD_PER_AHEAD: usize = 10;
/// So many more may be held for tenants that wait for a limit.
const MAX_HELD_FOR_TENANTS: usize = 100_000;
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
            let may_hold = self.may_hold_more().await?;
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

    /// The messages of tenants that a limit holds come on top of the usual number, or one tenant would stop all others.
    async fn may_hold_more(&mut self) -> Result<bool> {
        let (held, usual) = (&self.held_messages, HELD_PER_AHEAD.saturating_mul(self.lock.context.source.ahead()));
        Ok(held.has_room(usual)
            || held.has_room(usual.saturating_add(self.store.jobs_of_held_tenants().await?.min(MAX_HELD_FOR_TENANTS))))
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
        let ids_may_repeat = matches!(source.kind(), Ok(Kind::Amqp));
        for message in &messages {
            let read = job_of(message, &self.lock.queue, source.task.as_ref(), ids_may_repeat, max_payload);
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
        self.store.separate_shared_ids(&mut jobs).await?;
        self.store.separate_shared_ids(&mut further_parts).await?;
        let outcomes = self.store.enqueue(&jobs).await?;
        self.store.enqueue(&further_parts).await?;
        let is_duplicate = |outcome: &&Stored| matches!(outcome, Stored::Already | Stored::KeyTaken);
        let (duplicates, now) = (outcomes.iter().filter(is_duplicate).count(), uptime());
        self.empty_at = None;
        self.lock.report(|report| {
            report.taken += (messages.len() - duplicates) as u64;
            report.duplicates += duplicates as u64;
        });
        let (mut ids, mut tags) = (Vec::new(), Vec::new());
        for ((message, fed), outcome) in messages.into_iter().zip(jobs).zip(outcomes) {
            match self.held_messages.tag_of(fed.job.id()) {
                Some(held_tag) => tags.extend(Some(message.tag).filter(|tag| tag != held_tag)),
                None if source.ack == Ack::Finished && matches!(outcome, Stored::New | Stored::Already) => {
                    self.held_messages.add(fed, message.tag, now);
                }
                None => {
                    ids.push(fed.tombstone);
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
        let due = self.held_messages.take_due(time);
        let unfinished =
            self.store.unfinished(&Vec::from_iter(due.iter().map(|held| held.fed.job.id().clone()))).await?;
        let (mut waiting, others): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|held| unfinished.contains(held.fed.job.id()));
        // The others have ended, or the store has lost them, so they are enqueued again. One that has ended has a
        // tombstone, and comes back as a duplicate. One that was lost is stored anew.
        let outcomes = self.store.enqueue(&Vec::from_iter(others.iter().map(|held| held.fed.clone()))).await?;
        for (held, outcome) in others.into_iter().zip(outcomes) {
            if outcome == Stored::New { waiting.push(held) } else { done.push(held) }
        }
        let now = uptime();
        for held in waiting {
            if self.held_messages.is_overdue(&held, now) {
                done.push(held)
            } else {
                self.held_messages.postpone(held, now)
            }
        }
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
