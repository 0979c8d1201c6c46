//! Writes all that a shard holds to an export. `export_queue.rs` writes the jobs.

use std::collections::BTreeSet;

use bytes::Buf;

use super::export_reader::{Export, Pages, malformed, parse_unique_key, value_name};
use super::shard::{Redis, SHARD_ONLY};
use super::{outbox, schedules, scripts, values};
use crate::Result;
use crate::job::JobId;
use crate::job::workflow_steps::END_PREFIX;
use crate::store::request::{ShardAddress, Versioned};
use crate::store::transfer::batch::{self, Batch};
use crate::store::transfer::file::{Output, Writer, blocking};
use crate::store::transfer::{Summary, refusal};
use crate::time::Timestamp;

impl Redis {
    pub async fn export(&self, out: Output) -> Result<Summary> {
        let (token, name, last_message): (String, String, Option<i64>) =
            self.run(&scripts::EXPORT_BEGIN, SHARD_ONLY, |command| command.arg(&*JobId::generate())).await?;
        // A node that joins after this snapshot writes to the shard, which makes the export fail.
        let snapshot = self.snapshot().await?;
        refusal::require_no_nodes(&snapshot, "export a Redis store")?;
        let now = snapshot.now;
        let mut export = Export { redis: self, token, file: Some(blocking(move || Writer::new(out, now)).await?) };
        export.write(Batch::of_cluster(snapshot.cluster)).await?;
        export.write(Batch::Origin { name, last_message: last_message.unwrap_or(0) }).await?;
        export.write_messages().await?;
        export.write_deliveries().await?;
        export.write_waits().await?;
        export.write_state().await?;
        export.write_chunks().await?;
        export.write_outlasting_keys(now).await?;
        export.write_retired_ids(now).await?;
        export.write_tombstones(now).await?;
        export.write_queues().await?;
        export.write_tenants(now).await?;
        export.write_steps().await?;
        export.write_schedules().await?;
        export.finish().await
    }
}

impl Export<'_> {
    /// lua/lib/outbox.lua describes the entries.
    async fn write_messages(&mut self) -> Result<()> {
        let parse = |entry: &[u8]| {
            let (address, rest) = entry.split_at(entry.iter().position(|byte| *byte == 0)?);
            let (hex, message) = rest[1..].split_at_checked(14)?;
            let number = i64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?;
            Some((ShardAddress::parse(str::from_utf8(address).ok()?).ok()?, number, message.to_vec()))
        };
        let mut pages = Pages::of("messages");
        while let Some(entries) = self.next_page::<Vec<u8>, f64>(&mut pages).await? {
            let entries: Option<Vec<_>> = entries.iter().map(|(entry, _)| parse(entry)).collect();
            self.write_with_values(
                entries.ok_or_else(|| malformed("a message in the outbox"))?,
                |(_, number, _)| value_name(format!("message:{number:014x}"), ""),
                |(to, number, short), whole| {
                    Ok(Some(batch::Message { to, number, record: outbox::to_record(&whole.unwrap_or(short)).into() }))
                },
                Batch::Messages,
            )
            .await?;
        }
        Ok(())
    }

    async fn write_deliveries(&mut self) -> Result<()> {
        let parse = |stream: &str, number: &[u8]| {
            let (origin, to) = stream.split_once('\n')?;
            let (to, number) = (ShardAddress::parse(to).ok()?, str::from_utf8(number).ok()?.parse().ok()?);
            Some(batch::Delivery { origin: origin.into(), to, number })
        };
        let mut pages = Pages::of("meta");
        while let Some(fields) = self.next_page::<String, Vec<u8>>(&mut pages).await? {
            let deliveries: Option<_> =
                fields.iter().filter_map(|(field, value)| Some(parse(field.strip_prefix("had\n")?, value))).collect();
            self.write(Batch::Deliveries(deliveries.ok_or_else(|| malformed("a delivery's number"))?)).await?;
        }
        Ok(())
    }

    /// lua/lib/waits.lua describes the values.
    async fn write_waits(&mut self) -> Result<()> {
        let parse = |(key, value): &(String, Vec<u8>)| {
            let (mut counts, then) = value.split_at_checked(20)?;
            let [remaining, succeeded, dead, cancelled, duplicates] = [(); 5].map(|()| counts.get_u32());
            let (queue, id) = str::from_utf8(then).ok()?.split_once('\n')?;
            let (key, then_queue, then_id) = (key.parse().ok()?, queue.parse().ok()?, id.parse().ok()?);
            Some(batch::Wait { key, then_queue, then_id, remaining, succeeded, dead, cancelled, duplicates })
        };
        let mut pages = Pages::of("waits");
        while let Some(waits) = self.next_page(&mut pages).await? {
            let waits: Option<_> = waits.iter().map(parse).collect();
            self.write(Batch::Waits(waits.ok_or_else(|| malformed("a wait"))?)).await?;
        }
        Ok(())
    }

    async fn write_state(&mut self) -> Result<()> {
        let item = |(name, _): (String, f64), stored: Option<Vec<u8>>| {
            let ((plugin, key), stored) =
                name.split_once('\n').zip(stored).ok_or_else(|| malformed("a key of state"))?;
            let Versioned { version, value } = values::versioned(stored)?;
            Ok(Some(batch::StateValue { plugin: plugin.parse()?, key: key.to_owned().into(), version, value }))
        };
        let mut pages = Pages::of("state_keys");
        while let Some(keys) = self.next_page(&mut pages).await? {
            self.write_with_values(keys, |(name, _)| value_name(format!("state:{name}"), ""), item, Batch::State)
                .await?;
        }
        Ok(())
    }

    async fn write_chunks(&mut self) -> Result<()> {
        for blob in self.redis.blobs().await? {
            let id = blob.id.as_str();
            let numbers: BTreeSet<u32> = self.redis.read("HKEYS", self.redis.keys.named("blob", id)).await?;
            self.write_with_values(
                Vec::from_iter(numbers),
                |number| value_name(format!("blob:{id}"), number.to_string()),
                |number, bytes| {
                    let (blob, written_at) = (blob.id.clone(), blob.written_at);
                    Ok(bytes.map(|bytes| batch::Chunk { blob, number, written_at, bytes: bytes.into() }))
                },
                Batch::Chunks,
            )
            .await?;
        }
        Ok(())
    }

    /// A slot that is listed as expiring may have gone to a new job since. It is then written with that job.
    async fn write_outlasting_keys(&mut self, now: Timestamp) -> Result<()> {
        let mut pages = Pages::of("unique_key_expiries");
        while let Some(entries) = self.next_page::<String, f64>(&mut pages).await? {
            let slots: Vec<_> = entries.iter().filter_map(|(entry, _)| entry.split_once('\n')).collect();
            let names = slots.iter().map(|(queue, slot)| value_name(format!("uniques:{queue}"), *slot)).collect();
            let mut keys = Vec::new();
            for ((queue, slot), value) in slots.iter().zip(self.values::<String>(names).await?) {
                let Some(value) = value else { continue };
                let (id, key) = parse_unique_key((*slot).to_owned(), &value)?;
                keys.push(batch::OutlastingKey { queue: queue.parse()?, id, key });
            }
            keys.retain(|outlasting| outlasting.key.expires > now);
            self.write_with_values(
                keys,
                |outlasting| value_name(format!("unique_keys:{}", outlasting.queue), &*outlasting.id),
                |outlasting, held| Ok((held.as_deref() != Some(outlasting.key.slot.as_bytes())).then_some(outlasting)),
                Batch::UniqueKeys,
            )
            .await?;
        }
        Ok(())
    }

    /// An entry of `retired` lists many ids. Their entries in the index say whether each is still only remembered.
    async fn write_retired_ids(&mut self, now: Timestamp) -> Result<()> {
        let item = |id: String, entry: Option<Vec<u8>>| {
            let entry = String::from_utf8_lossy(entry.as_deref().unwrap_or_default());
            let Some((expires, task)) = entry.strip_prefix('r').and_then(|rest| rest.split_once('\n')) else {
                return Ok(None);
            };
            let expires = Timestamp(expires.parse().map_err(|_| malformed("a remembered id"))?);
            Ok((expires > now).then_some(batch::RetiredId { id: id.parse()?, task: task.parse()?, expires }))
        };
        let mut pages = Pages::of("retired").with_size(32);
        while let Some(entries) = self.next_page::<String, f64>(&mut pages).await? {
            let ids = entries.iter().flat_map(|(ids, _)| ids.split('\n')).map(str::to_owned).collect();
            self.write_with_values(ids, |id| value_name("index", &**id), item, Batch::RetiredIds).await?;
        }
        Ok(())
    }

    async fn write_tombstones(&mut self, now: Timestamp) -> Result<()> {
        let parse = |(member, expires): &(String, f64)| {
            let (queue, name) = member.split_once('\n')?;
            let expires = Timestamp(*expires as i64);
            Some(batch::Tombstone { queue: queue.parse().ok()?, name: name.parse().ok()?, expires })
        };
        let mut pages = Pages::of("tombstones");
        while let Some(entries) = self.next_page(&mut pages).await? {
            let tombstones: Option<Vec<_>> = entries.iter().map(parse).collect();
            let mut tombstones = tombstones.ok_or_else(|| malformed("a tombstone"))?;
            tombstones.retain(|tombstone| tombstone.expires > now);
            self.write(Batch::Tombstones(tombstones)).await?;
        }
        Ok(())
    }

    async fn write_schedules(&mut self) -> Result<()> {
        let item = |(name, _): (String, f64), value: Option<Vec<u8>>| {
            Ok(Some(schedules::parse((name, value.unwrap_or_default()))?.into()))
        };
        let mut pages = Pages::of("schedule_names");
        while let Some(names) = self.next_page(&mut pages).await? {
            self.write_with_values(
                names,
                |(name, _)| value_name(format!("schedule:{name}"), ""),
                item,
                Batch::Schedules,
            )
            .await?;
        }
        Ok(())
    }

    async fn write_steps(&mut self) -> Result<()> {
        let mut pages = Pages::of("step_names").with_size(100);
        while let Some(jobs) = self.next_page::<String, String>(&mut pages).await? {
            let mut steps = Vec::new();
            for (id, names) in jobs {
                let id: JobId = id.parse()?;
                let listed = names.split('\n').skip(1).filter(|name| !name.starts_with(END_PREFIX));
                steps.extend(listed.map(|name| (id.clone(), name.to_owned())));
                if names.contains(END_PREFIX) {
                    // The list has only the first of them.
                    let all: BTreeSet<String> = self.redis.read("HKEYS", self.redis.keys.named("steps", &id)).await?;
                    steps.extend(
                        all.into_iter().filter(|name| name.starts_with(END_PREFIX)).map(|name| (id.clone(), name)),
                    );
                }
            }
            self.write_with_values(
                steps,
                |(job, name)| value_name(format!("steps:{job}"), &**name),
                |(job, name), value| Ok(value.map(|value| batch::Step { job, name, value: value.into() })),
                Batch::Steps,
            )
            .await?;
        }
        Ok(())
    }
}
