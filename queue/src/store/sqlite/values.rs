//! [`Values`]: state and steps.

use bytes::Bytes;
use rusqlite::Row;

use super::line::Line;
use super::tx::{Tx, blob, name, value};
use super::{Sqlite, fault};
use crate::cluster::MemberId;
use crate::job::{JobId, PluginName, Queue, StateKey, StepName};
use crate::store::{BATCH, BATCH_BYTES, Error, Result, Values, Version, Versioned};

#[async_trait::async_trait]
impl Values for Sqlite {
    async fn read_state(&self, plugin: &PluginName, key: &StateKey) -> Result<Option<Versioned>> {
        let (plugin, key) = (plugin.clone(), key.clone());
        let sql = "SELECT value, version FROM state WHERE plugin = ? AND key = ?";
        let read = |row: &Row| Ok(Versioned { value: bytes(row)?, version: Version(row.get(1)?) });
        self.reader.read(move |tx| tx.first(sql, (&*plugin, key.as_bytes()), read)).await
    }

    async fn write_state(&self, plugin: &PluginName, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        let (plugin, key) = (plugin.clone(), key.clone());
        let replace = move |tx: &Tx| {
            let existed = tx.exists("SELECT 1 FROM state WHERE plugin = ? AND key = ?", (&*plugin, key.as_bytes()))?;
            write(tx, &plugin, &key, Version::generate(), value.as_deref()).map(|()| existed)
        };
        self.writer.write(self.durability, replace).await
    }

    async fn list_state(
        &self,
        plugin: &PluginName,
        prefix: &str,
        after: Option<&StateKey>,
    ) -> Result<Vec<(StateKey, Bytes)>> {
        let min = after.map_or_else(|| prefix.as_bytes().to_vec(), |after| [after.as_bytes(), &[0]].concat());
        // No text holds this byte.
        let (plugin, max) = (plugin.clone(), [prefix.as_bytes(), &[0xff]].concat());
        let list = move |tx: &Tx| {
            let (mut entries, mut size) = (Vec::new(), 0);
            let sql =
                "SELECT value, CAST(key AS TEXT) FROM state WHERE plugin = ? AND key >= ? AND key < ? ORDER BY key";
            tx.visit(sql, (&*plugin, min, max), |row| {
                let value = bytes(row)?;
                size += value.len();
                entries.push((name(row, 1)?, value));
                Ok(entries.len() < BATCH && size < BATCH_BYTES)
            })?;
            Ok(entries)
        };
        self.reader.read(list).await
    }

    async fn read_step(&self, id: &JobId, name: &StepName) -> Result<Option<Bytes>> {
        let (id, name) = (id.clone(), name.clone());
        let sql = "SELECT value FROM specs JOIN steps USING (seq) WHERE id = ? AND name = ?";
        self.reader.read(move |tx| tx.first(sql, (&*id, &*name), bytes)).await
    }

    async fn save_step(&self, member: &MemberId, _: &Queue, id: &JobId, name: &StepName, step: Bytes) -> Result<()> {
        let (member, id, name) = (member.clone(), id.clone(), name.clone());
        let save = move |tx: &Tx| {
            let held: Option<i64> = tx.first(
                "SELECT seq FROM specs JOIN jobs USING (seq) JOIN holders ON key = rank
                 JOIN members ON members.id = member
                 WHERE specs.id = ? AND line IN (?, ?) AND member = ? AND expires NOT NULL",
                (&*id, Line::Running, Line::Doomed, member.as_str()),
                value,
            )?;
            let sql = "INSERT INTO steps (seq, name, value) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3";
            tx.run(sql, (held.ok_or(Error::Revoked)?, &*name, &step[..])).map(drop)
        };
        self.writer.write(self.durability, save).await
    }

    async fn step_names(&self, id: &JobId) -> Result<Vec<StepName>> {
        let id = id.clone();
        let sql = "SELECT name FROM specs JOIN steps USING (seq) WHERE id = ? ORDER BY number";
        self.reader.read(move |tx| tx.all(sql, [&*id], |row| name(row, 0))).await
    }
}

pub(super) fn write(tx: &Tx, plugin: &str, key: &str, version: Version, value: Option<&[u8]>) -> fault::Result<()> {
    let changed = match value {
        Some(value) => tx.run(
            "INSERT INTO state VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET version = ?3, value = ?4",
            (plugin, key.as_bytes(), version.0, value),
        ),
        None => tx.run("DELETE FROM state WHERE plugin = ? AND key = ?", (plugin, key.as_bytes())),
    };
    changed.map(drop)
}

/// Reads the first column.
fn bytes(row: &Row) -> fault::Result<Bytes> {
    Ok(Bytes::copy_from_slice(blob(row, 0)?.unwrap_or_default()))
}
