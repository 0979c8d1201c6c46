//! Turns the batches of an export into the arguments of the scripts that store them.

use redis::Cmd;

use super::shard::{Redis, SHARD_ONLY};
use super::tenants::controls_text;
use super::{effects, flow, outbox, schedules, scripts, values, wire};
use crate::Result;
use crate::cluster::ClusterState;
use crate::job::{AttemptCounts, Digest, JobId};
use crate::store::codec::decode_document;
use crate::store::request::{GroupClaim, PriorityClass, StoredSchedule};
use crate::store::transfer::batch::{self, Batch, Place};
use crate::store::transfer::refusal;
use crate::time::Timestamp;

impl Redis {
    /// Gives how many batches of the file the shard has already.
    pub async fn begin_import(&self, file: Digest) -> Result<u64> {
        self.check_acl().await?;
        let mut revision = 0;
        if !self.read("HEXISTS", (self.keys.of_shard("meta"), "importing")).await? {
            let snapshot = self.snapshot().await?;
            refusal::require_unused(&snapshot)?;
            revision = snapshot.revision;
        }
        let (imported, contents): (Option<u64>, Option<String>) =
            self.run(&scripts::IMPORT_BEGIN, SHARD_ONLY, |command| command.arg(file.to_string()).arg(revision)).await?;
        imported.ok_or_else(|| contents.map_or_else(refusal::other_import, |contents| refusal::not_empty(&contents)))
    }

    /// Stores the batch that has `number` others before it.
    pub async fn import_batch(&self, file: Digest, number: u64, batch: Batch) -> Result<()> {
        let (script, queue) = match &batch {
            Batch::Jobs(queue, _)
            | Batch::GroupMembers(queue, _)
            | Batch::Groups(queue, _)
            | Batch::Tenants(queue, _) => (&scripts::IMPORT_QUEUE, queue.to_string()),
            Batch::Cancellations(queue, ids) => {
                // This is not atomic with counting the batch, but cancelling a job again changes nothing.
                let amendments: Vec<_> = ids.iter().map(|id| (&**id, "c", "", "")).collect();
                self.run::<()>(&scripts::IMPORT_CANCELLATIONS, queue, |command| command.arg(amendments)).await?;
                (&scripts::IMPORT_SHARD, SHARD_ONLY.into())
            }
            _ => (&scripts::IMPORT_SHARD, SHARD_ONLY.into()),
        };
        let mut items = Cmd::new();
        let kind = add_items(&mut items, batch)?;
        self.run(script, &queue, move |command| {
            effects::append(command.arg(file.to_string()).arg(number).arg(kind), &items);
            command
        })
        .await
    }

    pub async fn finish_import(&self, file: Digest, batches: u64) -> Result<()> {
        self.run(&scripts::IMPORT_FINISH, SHARD_ONLY, |command| command.arg(file.to_string()).arg(batches)).await
    }
}

/// Adds the arguments of each item, as import_shard.lua and import_queue.lua read them. Gives the batch's kind.
fn add_items(command: &mut Cmd, batch: Batch) -> Result<&'static str> {
    Ok(match batch {
        Batch::Cluster(document) => {
            command.arg(&document[..]).arg(decode_document::<ClusterState>(&document)?.term.0);
            "cluster"
        }
        Batch::Origin { name, last_message } => {
            command.arg(("origin", name, "posted", last_message));
            "meta"
        }
        Batch::Messages(messages) => {
            for batch::Message { to, number, record } in messages {
                command.arg((to.text(), format!("{number:014x}"), outbox::from_record(&record)));
            }
            "messages"
        }
        Batch::Deliveries(deliveries) => {
            for batch::Delivery { origin, to, number } in deliveries {
                command.arg((format!("had\n{origin}\n{}", to.text()), number));
            }
            "meta"
        }
        Batch::Waits(waits) => {
            for batch::Wait { key, then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates } in waits {
                let counts = [remaining, succeeded, dead, cancelled, duplicates].map(u32::to_be_bytes);
                command.arg((&*key, [counts.as_flattened(), format!("{then_queue}\n{then_id}").as_bytes()].concat()));
            }
            "waits"
        }
        Batch::State(state) => {
            for batch::StateValue { plugin, key, version, value } in state {
                command.arg(([plugin.as_bytes(), b"\n", &key].concat(), values::stored(version, Some(&value))));
            }
            "state"
        }
        Batch::Chunks(chunks) => {
            for batch::Chunk { blob, number, written_at, bytes } in chunks {
                command.arg((blob.as_str(), number, written_at.0, &bytes[..]));
            }
            "chunks"
        }
        Batch::UniqueKeys(keys) => {
            for batch::OutlastingKey { queue, id, key } in keys {
                command.arg((&*queue, &key.slot, key.expires.0, unique_value(&id, &key)));
            }
            "unique_keys"
        }
        Batch::RetiredIds(ids) => {
            for batch::RetiredId { id, task, expires } in ids {
                command.arg((&*id, &*task, expires.0));
            }
            "retired_ids"
        }
        Batch::Tombstones(tombstones) => {
            for batch::Tombstone { queue, name, expires } in tombstones {
                command.arg((&*queue, &*name, expires.0));
            }
            "tombstones"
        }
        Batch::Jobs(_, jobs) => {
            jobs.into_iter().for_each(|job| add_job(command, job));
            "jobs"
        }
        Batch::GroupMembers(_, members) => {
            // Only the tail's link names the group, which comes with the group's lists.
            for batch::GroupMember { id, previous, group: _ } in members {
                command.arg((&*id, previous.as_deref().unwrap_or_default()));
            }
            "members"
        }
        Batch::Groups(_, groups) => {
            for batch::GroupLists { group, tails } in groups {
                let lists: Vec<_> = tails.iter().map(|(tail, tags)| format!("{tail}\t{}", tags.0)).collect();
                command.arg((&*group, lists.join("\n")));
            }
            "groups"
        }
        Batch::Tenants(_, tenants) => {
            for batch::Tenant { key, controls } in tenants {
                command.arg((&*key.0, controls_text(&controls), controls.spent_until, controls.last_cost));
            }
            "tenants"
        }
        Batch::Cancellations(..) => "cancellations",
        Batch::Steps(steps) => {
            for batch::Step { job, name, value } in steps {
                command.arg((&*job, name, &value[..]));
            }
            "steps"
        }
        Batch::Schedules(all) => {
            for schedule in all.into_iter().map(StoredSchedule::from) {
                command.arg((&*schedule.name, "", schedules::value(&schedule)));
            }
            "schedules"
        }
    })
}

fn add_job(command: &mut Cmd, job: batch::Job) {
    let batch::Job {
        id,
        task,
        has_chosen_id,
        place,
        counts,
        pending_group,
        unique_key,
        awaited_key,
        flow,
        wait,
        spec,
        history,
    } = job;
    let group = wire::group(pending_group.map(|(name, tags)| GroupClaim { name, tags }).as_ref());
    command.arg(&*id).arg([task.as_bytes(), b"\n", &spec].concat()).arg(if has_chosen_id { &*task } else { "" });
    command.arg(place_text(&place, &group)).arg(status(&place, counts, history.as_deref()));
    command.arg(wait.map(|(wait, home)| format!("{wait}\n{}", home.text())).unwrap_or_default());
    let held = unique_key.map(|key| (key.slot.clone(), unique_value(&id, &key)));
    command.arg(held.unwrap_or((awaited_key.unwrap_or_default(), String::new()))).arg(flow::text(&flow));
}

/// As import_queue.lua reads it.
fn place_text(place: &Place, pending_group: &str) -> String {
    let (no_class, no_time) = (&PriorityClass::default(), &Timestamp::default());
    let (kind, class, time, rest) = match place {
        Place::Scheduled(class, due) => ('s', class, due, pending_group),
        Place::Retrying(class, due) => ('r', class, due, pending_group),
        Place::Waiting(class, deadline) => ('w', class, deadline, ""),
        Place::Blocked(class) => ('b', class, no_time, ""),
        Place::Ready(class) => ('q', class, no_time, ""),
        Place::Parked(class, task) => ('p', class, no_time, &**task),
        Place::Succeeded(at) | Place::Cancelled(at) => ('e', no_class, at, ""),
        Place::Dead(at) => ('d', no_class, at, ""),
        Place::Halted(at) => ('h', no_class, at, ""),
    };
    format!("{kind}{}{}\n{rest}", wire::class(*class), time.0.max(0))
}

/// As lua/lib/ends.lua describes it. It is empty for a job that has never been settled.
fn status(place: &Place, counts: AttemptCounts, history: Option<&[u8]>) -> Vec<u8> {
    let (end, at) = match *place {
        Place::Succeeded(at) => (b's', at),
        Place::Dead(at) | Place::Halted(at) => (b'd', at),
        Place::Cancelled(at) => (b'c', at),
        _ if counts == AttemptCounts::default() && history.is_none() => return Vec::new(),
        _ => (b'-', Timestamp::default()),
    };
    let mut status = Vec::new();
    wire::encode_status(end, at, None, &mut status);
    wire::append_counts(counts, &mut status);
    status.extend_from_slice(history.unwrap_or_default());
    status
}

/// As lua/lib/uniques.lua describes it.
fn unique_value(id: &JobId, batch::UniqueKey { task, expires, slot: _ }: &batch::UniqueKey) -> String {
    format!("{}\n{id}\n{task}", expires.0.max(0))
}
