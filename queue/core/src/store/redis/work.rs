//! Requests of nodes that run jobs.

use std::collections::BTreeSet;
use std::time::Duration;

use super::wire::{self, Status};
use super::{Redis, effects, scripts};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, Queue};
use crate::store::request::RATE_SLACK;
use crate::store::{Claim, ClaimedJob, Exchange, ExchangeReply, Holder, Retention, Settlement, TaskSet};

type Ids = Vec<String>;
type Records = Vec<Option<Vec<u8>>>;
/// As exchange.lua gives it.
type Reply = (i64, Ids, Ids, String, Records, Records, bool, Option<u64>, Option<u64>, Option<String>, Ids);
/// Where in ARGV the effects of an exchange start.
const EFFECTS_AT: usize = 13;

impl Redis {
    pub async fn exchange(&self, request: &Exchange) -> Result<ExchangeReply> {
        let Exchange { holder, queue, sequence, settlements, claim, leader, rate_period } = request;
        let reply: Reply = self
            .run(&scripts::EXCHANGE, (queue, holder.member.as_str()), |command| {
                command.arg(&**queue).arg(holder.member.as_str()).arg(&*holder.partition).arg(sequence);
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
                command.arg(RATE_SLACK.as_micros() as u64);
                let (arguments, places) = effects::arguments(settlements, EFFECTS_AT);
                command.arg(EFFECTS_AT + arguments.args_iter().len());
                effects::append(command, &arguments);
                wire::add_settlements(command, settlements, &places);
                command
            })
            .await?;
        let (now, refused, conflicted, ids, specs, statuses, exhausted, throttled, next_due, exclusive, cancelled) =
            reply;
        self.clock.observe(now);
        let ids = ids.lines().map(str::parse).collect::<std::result::Result<Vec<JobId>, _>>()?;
        let statuses = statuses.into_iter().chain(std::iter::repeat(None));
        let claimed = ids.into_iter().zip(specs.into_iter().zip(statuses)).map(|(id, (spec, status))| {
            let status = Status(status.as_deref().unwrap_or_default());
            let spec = spec.ok_or_else(|| wire::damaged("it is gone from Redis, which may have evicted it"));
            let record = spec.and_then(|spec| Ok((wire::decode_spec(&spec)?, status.history()?)));
            ClaimedJob { id, counts: status.counts(), record }
        });
        Ok(ExchangeReply {
            refused: wire::ids(refused)?,
            conflicted: wire::ids(conflicted)?,
            claimed: claimed.collect(),
            throttled: throttled.map(Duration::from_micros),
            exhausted,
            next_due: next_due.map(Duration::from_millis),
            first_exclusive: exclusive.map(|id| id.parse()).transpose()?,
            cancel_requested: wire::ids(cancelled)?,
        })
    }

    pub async fn resync(&self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<Vec<JobId>> {
        let member = holder.member.as_str();
        let arguments = (&**queue, member, &*holder.partition, sequence);
        wire::ids(self.run(&scripts::RESYNC, (queue, member), |command| command.arg(arguments)).await?)
    }

    pub async fn orphaned(&self, member: &MemberId) -> Result<Vec<(Queue, Vec<JobId>)>> {
        let pools: Vec<String> = self.read("HKEYS", self.keys.named("sequences", member.as_str())).await?;
        let queues: BTreeSet<&str> = pools.iter().filter_map(|pool| Some(pool.split_once('\n')?.1)).collect();
        let mut orphaned = Vec::new();
        for queue in queues {
            let ids: Ids = self.run(&scripts::ORPHANED, (queue, ""), |command| command.arg(member.as_str())).await?;
            if !ids.is_empty() {
                orphaned.push((queue.parse()?, wire::ids(ids)?));
            }
        }
        Ok(orphaned)
    }

    pub async fn recover(&self, member: &MemberId, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        let refused: Option<Ids> = self
            .run(&scripts::RECOVER, (queue, ""), |command| {
                wire::add_settlements(command.arg(&**queue).arg(member.as_str()), settlements, &[]);
                command
            })
            .await?;
        refused.map_or_else(|| Ok(settlements.iter().map(|settlement| settlement.id.clone()).collect()), wire::ids)
    }

    pub async fn trim(&self, queue: &Queue, keep: Retention) -> Result<bool> {
        let (more, _) = self.trim_once(queue, keep).await?;
        Ok(more || self.trim_if_nearly_full(queue).await?)
    }
}

/// The form in which `Claim.up_to` of claim.lua reads a set of tasks.
fn task_lines(TaskSet { named, plugins, except }: &TaskSet) -> String {
    let mut lines = named.join("\n");
    lines.extend(except.iter().map(|task| format!("\n!{task}")));
    lines.extend(plugins.iter().map(|plugin| format!("\n*{plugin}")));
    lines
}
