//! Requests of nodes that run jobs.

use std::time::Duration;

use super::shard::SHARD_ONLY;
use super::wire::{self, Status};
use super::{Redis, effects, scripts, tenants};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, Queue};
use crate::store::{Claim, ClaimedJob, Exchange, ExchangeReply, Holder, Retention, Settlement, TaskSet, Trimmed};
use crate::time::{Timestamp, millis};

type Ids = Vec<String>;
type SettledReply = (Ids, Ids, Ids);
type ClaimReply = (String, Vec<Vec<u8>>, Vec<Option<Vec<u8>>>, bool, bool, Option<u64>, Vec<Option<i64>>);
type QueueReply = (Option<u64>, Option<String>, Ids, i64, u64, u64);
/// As exchange.lua gives it.
type Reply = (i64, bool, SettledReply, ClaimReply, QueueReply);
/// Where in ARGV the effects of an exchange start.
const EFFECTS_AT: usize = 13;

impl Redis {
    pub async fn exchange(&self, request: &Exchange) -> Result<ExchangeReply> {
        let Exchange { holder, queue, sequence, settlements, claim, leader, rate_period, per_tenant, turn_size } =
            request;
        let reply: Reply = self
            .run(&scripts::EXCHANGE, queue, |command| {
                command.arg(holder.member.as_str()).arg(&*holder.partition).arg(sequence);
                match leader {
                    Some(leader) => command.arg(leader.term.0).arg(leader.member.as_str()),
                    None => command.arg("").arg(""),
                };
                match claim {
                    Claim::Nothing => command.arg(&[""; 3][..]),
                    Claim::UpTo { count, tasks } => command.arg(count).arg(task_lines(tasks)).arg(""),
                    Claim::Exclusive(id) => command.arg(&[""; 2][..]).arg(&**id),
                };
                command
                    .arg(rate_period.map_or_else(String::new, |period| (period.as_nanos() as f64 / 1e3).to_string()));
                command.arg(if *per_tenant == Default::default() {
                    String::new()
                } else {
                    tenants::limits_text(*per_tenant)
                });
                let (arguments, places) = effects::arguments(settlements, EFFECTS_AT);
                command.arg(turn_size).arg(EFFECTS_AT + arguments.args_iter().len());
                effects::append(command, &arguments);
                wire::add_settlements(command, settlements, &places);
                command
            })
            .await?;
        let (now, has_staged, (refused, conflicted, deferred), claim, of_queue) = reply;
        let (ids, specs, statuses, exhausted, took_all_parked, throttled, expiries) = claim;
        let (next_due, exclusive, cancelled, parked_version, finished, dead) = of_queue;
        self.clock.observe(now);
        // The exchange has been applied whatever comes of this. What is left staged is stored by the next request.
        if has_staged && let Err(error) = self.unstage(queue).await {
            tracing::warn!(queue = &**queue, "some follow-ups are committed, but not yet in their queue: {error}");
        }
        let ids = ids.lines().map(str::parse).collect::<std::result::Result<Vec<JobId>, _>>()?;
        let statuses = statuses.into_iter().chain(std::iter::repeat(None));
        let mut expiries = expiries.into_iter();
        let claimed = ids.into_iter().zip(specs.into_iter().zip(statuses)).map(|(id, (spec, status))| {
            let status = Status(status.as_deref().unwrap_or_default());
            let record = wire::decode_spec(&spec).and_then(|spec| Ok((spec, status.history()?)));
            let expires = expiries.next().flatten().map(Timestamp);
            ClaimedJob { id, counts: status.counts(), settle_order: 0, expires, record }
        });
        Ok(ExchangeReply {
            refused: wire::ids(refused)?,
            conflicted: wire::ids(conflicted)?,
            deferred: wire::ids(deferred)?,
            claimed: claimed.collect(),
            took_all_parked,
            parked_version,
            finished,
            dead,
            throttled: throttled.map(Duration::from_micros),
            exhausted,
            next_due: next_due.map(Duration::from_millis),
            first_exclusive: exclusive.map(|id| id.parse()).transpose()?,
            cancel_requested: wire::ids(cancelled)?,
        })
    }

    pub async fn resync(&self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<Vec<JobId>> {
        let arguments = (holder.member.as_str(), &*holder.partition, sequence);
        wire::ids(self.run(&scripts::RESYNC, queue, |command| command.arg(arguments)).await?)
    }

    pub async fn orphaned(&self, member: &MemberId) -> Result<Vec<(Queue, Vec<JobId>)>> {
        let mut held: Vec<(String, Ids)> =
            self.run(&scripts::ORPHANED, SHARD_ONLY, |command| command.arg(member.as_str())).await?;
        held.sort();
        held.into_iter().map(|(queue, ids)| Ok((queue.parse()?, wire::ids(ids)?))).collect()
    }

    pub async fn record_start(&self, member: &MemberId, queue: &Queue, id: &JobId) -> Result<()> {
        self.run(&scripts::RECORD_START, queue, |command| command.arg(member.as_str()).arg(&**id)).await
    }

    pub async fn recover(&self, member: &MemberId, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        let refused: Option<Ids> = self
            .run(&scripts::RECOVER, queue, |command| {
                wire::add_settlements(command.arg(member.as_str()), settlements, &[]);
                command
            })
            .await?;
        refused.map_or_else(|| Ok(settlements.iter().map(|settlement| settlement.id.clone()).collect()), wire::ids)
    }

    pub async fn trim(&self, queue: &Queue, finished: Retention, dead: Option<Retention>) -> Result<Trimmed> {
        let arguments = |keep: Retention| (keep.count, millis(keep.age), millis(keep.id_memory()));
        let (has_more, deleted_jobs) = self
            .run(&scripts::TRIM, queue, |command| command.arg(arguments(finished)).arg(dead.map(arguments)))
            .await?;
        Ok(Trimmed { deleted_jobs, has_more })
    }
}

/// The form in which untenanted.lua reads a set of tasks.
fn task_lines(TaskSet { named, plugins, except }: &TaskSet) -> String {
    let mut lines = named.join("\n");
    lines.extend(except.iter().map(|task| format!("\n!{task}")));
    lines.extend(plugins.iter().map(|plugin| format!("\n*{plugin}")));
    lines
}
