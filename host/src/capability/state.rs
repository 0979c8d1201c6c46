//! `thallo:plugin/state`: the plugin's keys and values.

use bytes::Bytes;
use thallo_core::job::StateKey;

use super::bindings::thallo::plugin::state::Host;
use super::effects::OVERHEAD;
use super::trace::end_span;
use super::{Capabilities, Error};

/// A job waits for the lock of a hot key for at most its timeout divided by this.
const LOCK_WAIT_DIVISOR: u32 = 10;

impl Host for Capabilities {
    async fn get(&mut self, key: String) -> Result<Option<Vec<u8>>, Error> {
        self.refuse_in_batch("use state")?;
        let (call, plugin, key): (_, _, StateKey) = (self.running()?, self.grants.plugin.clone(), key.parse()?);
        call.effects.edit(&plugin, |pending| pending.steps.refuse_inside("read state"))?;
        let seniority = call.seniority();
        let (written, has_lock) = call.effects.edit(&plugin, |pending| {
            let has_reservation = seniority.is_some() && !pending.reads.is_empty();
            (pending.writes.get(&key).cloned(), pending.hot_key.is_some() || has_reservation)
        });
        if let Some(value) = written {
            return Ok(value.map(Into::into));
        }
        // A job takes no lock once it has one or a reservation, so no two jobs can wait for each other.
        if let Some(lease) = call.effects.lease.as_ref().filter(|_| !has_lock) {
            let guard = lease.shard.hot_keys.lock(&plugin, &key, call.timeout / LOCK_WAIT_DIVISOR).await;
            call.effects.edit(&plugin, |pending| pending.hot_key = guard);
        }
        let read = call.read_store(|store| {
            let (plugin, key, id) = (plugin.clone(), key.clone(), call.id.clone());
            async move {
                match seniority {
                    Some(seniority) => store.reserve_state(&plugin, &key, &id, seniority).await,
                    None => store.read_state(&plugin, &key).await,
                }
            }
        });
        let span = call.client_span(|| ("state.get".into(), Vec::new()));
        let (version, mut value) =
            end_span(span, read.await)?.map(|stored| (stored.version, stored.value.into())).unzip();
        if let Some(tape) = &self.tape {
            value = tape.state(&key, value);
        }
        call.effects.edit(&plugin, |pending| {
            let version = version.unwrap_or_default();
            match pending.reads.get(&key) {
                Some(first) if *first == version => {}
                Some(_) => pending.reread = Some((key, version)),
                None => {
                    pending.spend(key.len() + OVERHEAD, 0)?;
                    pending.reads.insert(key, version);
                }
            }
            Ok(value)
        })
    }

    fn set(&mut self, key: String, value: Vec<u8>) -> Result<(), Error> {
        self.write_state(key.parse()?, Some(self.running()?.bounded("the value", value)?))
    }

    fn delete(&mut self, key: String) -> Result<(), Error> {
        self.write_state(key.parse()?, None)
    }
}

impl Capabilities {
    fn write_state(&self, key: StateKey, value: Option<Bytes>) -> Result<(), Error> {
        self.refuse_in_batch("use state")?;
        self.running()?.effects.edit(&self.grants.plugin, |pending| {
            pending.steps.refuse_inside(if value.is_some() { "write state" } else { "delete state" })?;
            let size = |value: &Option<Bytes>| key.len() + OVERHEAD + value.as_ref().map_or(0, Bytes::len);
            pending.spend(size(&value), pending.writes.get(&key).map_or(0, size))?;
            pending.writes.insert(key, value);
            Ok(())
        })
    }
}
