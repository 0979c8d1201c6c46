//! Feeds a queue over one connection: receive, store, acknowledge.

use std::time::Duration;

use thallo_core::Result;
use thallo_core::cluster::MemberId;
use thallo_core::job::JobId;
use thallo_core::source::{Ack, Leftovers, Message, Source, Tag};
use thallo_core::store::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS};
use thallo_core::time::Timestamp;

use super::holds::{self, Held, Holds};
use super::intake::Intake;
use super::message::job_of;
use super::seat::Seat;
use crate::clock::uptime;

/// How many messages are asked for before their size is known.
const FIRST_BATCH: usize = 16;
/// How many messages may be held for each that may be ahead.
const HELD_PER_AHEAD: usize = 10;
/// While there is no room, what the broker has sent ahead is still stored, or it would time out: first
/// after this long, and then ever less often.
const SHORTEST_WAIT_AHEAD: Duration = Duration::from_secs(1);
/// Half of the shortest `consumer_timeout` that RabbitMQ supports.
const LONGEST_WAIT_AHEAD: Duration = Duration::from_secs(30);
const LOOK_FOR_ROOM: Duration = Duration::from_millis(100);
const SURVEY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    seat: &'a Seat<'a>,
    source: &'a mut Source,
    intake: Intake<'a>,
    holds: Holds,
    batch: usize,
    /// When the source's messages are next counted.
    next_count: Duration,
    /// When the messages that it leaves at the source are next counted.
    next_survey: Duration,
    /// When the source last had none, if none has come since.
    empty_at: Option<Timestamp>,
    warned: bool,
}

impl<'a> Session<'a> {
    pub fn new(seat: &'a Seat<'a>, source: &'a mut Source, fence: MemberId) -> Self {
        Self {
            intake: Intake::new(seat, fence),
            holds: Holds::new(seat.hold),
            batch: FIRST_BATCH.min(seat.feeders.source.ahead()),
            next_count: Duration::ZERO,
            next_survey: Duration::ZERO,
            empty_at: None,
            warned: false,
            seat,
            source,
        }
    }

    /// Ends well once the seat is no longer wanted. An error leaves the connection unusable.
    pub async fn run(mut self) -> Result<()> {
        self.source.limit_payloads(self.seat.feeders.wiring.max_result);
        while self.seat.is_wanted() && !self.source.take_over().await? {}
        let (feeders, mut last_room, mut last_unheld) = (self.seat.feeders, uptime(), uptime());
        let mut next_slow_down = uptime() + SHORTEST_WAIT_AHEAD;
        while self.seat.is_wanted() {
            self.sweep(uptime()).await?;
            self.count().await?;
            self.survey().await?;
            let may_hold = self.holds.has_room(HELD_PER_AHEAD.saturating_mul(feeders.source.ahead()));
            if may_hold {
                last_unheld = uptime();
            } else if uptime() > last_unheld + 2 * holds::LATEST {
                // Every held job has been looked at since then, and none had ended.
                self.seat.report(|report| report.dry_at = Some(feeders.wiring.main.now() - 2 * holds::LATEST));
            }
            let wait = self.holds.next_due().map_or(feeders.pace, |due| due.saturating_sub(uptime()).min(feeders.pace));
            if may_hold && self.intake.has_room().await? && self.seat.may_take() {
                self.receive(wait).await?;
                last_room = uptime();
                next_slow_down = last_room + SHORTEST_WAIT_AHEAD;
            } else {
                let stalled = uptime() - last_room;
                if uptime() > next_slow_down {
                    let pause = (stalled / 2).min(self.seat.hold).clamp(SHORTEST_WAIT_AHEAD, LONGEST_WAIT_AHEAD);
                    next_slow_down = uptime() + pause;
                    let sent = self.source.slow_down().await?;
                    self.accept(sent).await?;
                }
                tokio::time::sleep((stalled / 4).min(wait).clamp(Duration::from_millis(1), LOOK_FOR_ROOM)).await;
            }
            self.seat.tell(None);
        }
        let sent = self.source.stop().await?;
        self.accept(sent).await?;
        self.sweep(Duration::MAX).await?;
        // Its answer shows that the broker has read the acknowledgements.
        self.source.waiting().await?;
        self.intake.forget(Duration::MAX).await;
        Ok(())
    }

    async fn receive(&mut self, wait: Duration) -> Result<()> {
        let messages = self.source.receive(self.batch, wait).await?;
        if messages.is_empty() {
            self.seat.report(|report| report.dry_at = self.empty_at.or(report.dry_at));
            return Ok(());
        }
        let size = messages.iter().map(|message| message.body.len()).sum::<usize>() / messages.len();
        self.batch = (MAX_REQUEST_BYTES / size.max(1)).clamp(1, self.seat.feeders.source.ahead().min(MAX_REQUEST_JOBS));
        self.accept(messages).await
    }

    async fn accept(&mut self, messages: Vec<Message>) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let (source, max_payload) = (&self.seat.feeders.source, self.seat.feeders.wiring.max_result);
        let (mut jobs, mut further_parts, mut are_named) = (Vec::new(), Vec::new(), true);
        for message in &messages {
            let read = job_of(message, &self.seat.queue, source.task.as_ref(), max_payload);
            jobs.push(read.job);
            further_parts.extend(read.further_parts);
            are_named &= read.is_named;
        }
        if source.ack == Ack::Finished && !are_named && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!(
                queue = &*self.seat.queue,
                "a message has no `message_id`, so it becomes a second job if its feeder stops before the first ends"
            );
        }
        let twins = self.intake.enqueue(jobs.clone()).await?;
        self.intake.enqueue(further_parts).await?;
        let (duplicates, now) = (twins.iter().flatten().count(), uptime());
        self.empty_at = None;
        self.seat.report(|report| {
            report.taken += (messages.len() - duplicates) as u64;
            report.duplicates += duplicates as u64;
        });
        let (mut ids, mut tags) = (Vec::new(), Vec::new());
        for ((message, job), twin) in messages.into_iter().zip(jobs).zip(twins) {
            match self.holds.tag_of(job.id()) {
                Some(held) => tags.extend(Some(message.tag).filter(|tag| tag != held)),
                None if source.ack == Ack::Finished && twin.is_none_or(|twin| twin == *job.id()) => {
                    self.holds.add(job, message.tag, now);
                }
                None => {
                    ids.push(job.id().clone());
                    tags.push(message.tag);
                }
            }
        }
        self.acknowledge(ids, tags).await
    }

    /// Releases the held messages whose jobs have ended, of those that are due by `time`.
    async fn sweep(&mut self, time: Duration) -> Result<()> {
        let mut done = self.holds.take_tagged(&self.source.extend().await?);
        let (due, mut missing) = (self.holds.take_due(time), Vec::new());
        let states = self.intake.states(&due.iter().map(|held| held.job.id().clone()).collect::<Vec<_>>()).await?;
        let mut sort = |holds: &mut Holds, held: Held, has_ended: bool| {
            let now = uptime();
            if has_ended || holds.is_overdue(&held, now) { done.push(held) } else { holds.postpone(held, now) }
        };
        for (held, state) in due.into_iter().zip(states) {
            match state {
                Some(state) => sort(&mut self.holds, held, state.has_ended()),
                None => missing.push(held),
            }
        }
        // A job that ended and was deleted has left its mark. One that the store lost is taken anew.
        let twins = self.intake.enqueue(missing.iter().map(|held| held.job.clone()).collect()).await?;
        missing.into_iter().zip(twins).for_each(|(held, twin)| sort(&mut self.holds, held, twin.is_some()));
        let (ids, tags) = done.into_iter().filter_map(|held| self.holds.release(held)).unzip();
        self.acknowledge(ids, tags).await
    }

    async fn acknowledge(&mut self, ids: Vec<JobId>, tags: Vec<Tag>) -> Result<()> {
        self.source.acknowledge(&tags).await?;
        self.intake.acknowledged(ids);
        self.seat.report(|report| report.held = self.holds.len());
        Ok(())
    }

    /// Now and then counts the messages that this feeder leaves at the source.
    async fn survey(&mut self) -> Result<()> {
        let began = uptime();
        if began >= self.next_survey {
            let Leftovers { oversized, other_queues } = self.source.leftovers(&self.seat.partition_queues()).await?;
            self.seat.report(|report| (report.oversized, report.other_queues) = (oversized, other_queues));
            self.next_survey = uptime() + SURVEY_PAUSE.max((uptime() - began) * 50);
        }
        Ok(())
    }

    /// Now and then counts the source's messages, and drops the marks of those that are gone for good.
    async fn count(&mut self) -> Result<()> {
        let (feeders, now) = (self.seat.feeders, uptime());
        if now >= self.next_count {
            let (asked, waiting) = (feeders.wiring.main.now(), self.source.waiting().await?);
            self.empty_at = (waiting == 0).then_some(asked);
            self.seat.report(|report| report.waiting = waiting);
            self.intake.forget(now).await;
            // A long backlog is slow to count.
            self.next_count = uptime() + feeders.pace.max((uptime() - now) * 10);
        }
        Ok(())
    }
}
