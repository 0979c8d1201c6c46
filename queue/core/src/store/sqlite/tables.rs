//! Maps each of the machine's tables to columns of `schema.sql`, and builds the statements that read and write them.

use std::ops::Bound;

use super::sql::Sql;
use crate::Result;
use crate::cluster::Report;
use crate::store::columns::{Bind, NoParameters, Read};
use crate::store::machine::*;
use crate::store::request::{Versioned, WaitLink};

/// From this many keys on, a load first checks whether its table is empty. Most tables of most stores are.
const MANY_KEYS: usize = 4;

/// Where a table's rows are stored.
pub(super) struct Layout {
    table: &'static str,
    key: &'static [&'static str],
    /// In the order that `store/columns.rs` gives the row's fields.
    values: &'static [&'static str],
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Rows,
    /// The first value is the `rowid`. It never changes, and an update that set it would rewrite every index.
    NumberedRows,
    /// Only some columns of rows that exist for another reason. The first is NULL while there is no value.
    Columns,
}

pub(super) trait Stored: Row<Key: Bind + Read> + Bind + Read {
    const LAYOUT: Layout;
}

/// Lists each row with its layout.
macro_rules! layouts {
    ($($row:ident = $kind:ident $table:literal by $key:tt has $values:tt;)*) => {$(
        impl Stored for $row {
            const LAYOUT: Layout = Layout { table: $table, key: &$key, values: &$values, kind: Kind::$kind };
        }
    )*};
}

layouts! {
    QueueRow = NumberedRows "queue" by ["name"] has ["key", "last_order", "parked_version", "counts", "turns"];
    GroupLink = Rows "group_link" by ["job"] has ["previous", "next"];
    GroupTails = Rows "group_tails" by ["queue", "name"] has ["tails"];
    TaskRow = Rows "task" by ["name"] has ["key"];
    UniqueKeyRow = Rows "unique_key" by ["queue", "slot"] has ["id", "task", "is_live", "expires", "successor"];
    TenantRow = Rows "tenant" by ["queue", "name"] has ["state", "expires"];
    RingPage = Rows "ring_page" by ["queue", "number"] has ["tenants"];
    HeldTenant = Rows "held_tenant" by ["queue", "generation", "wakes_at", "name"] has ["since"];
    ExpiryRow = Rows "expiry" by ["at", "id"] has ["queue"];
    RetiredId = Rows "retired_id" by ["id"] has ["task", "expires"];
    ReplyRow = Rows "reply" by ["expires", "request"] has ["reply"];
    Tombstone = Rows "tombstone" by ["queue", "name"] has ["expires"];
    Watch = Rows "watch" by ["id"] has ["expires"];
    StepRow = NumberedRows "step" by ["job", "name"] has ["number", "value"];
    Versioned = Rows "plugin_state" by ["plugin", "key"] has ["version", "value"];
    Reservation = Rows "reservation" by ["plugin", "key"] has ["job", "claimed_at", "seniority"];
    WaitLink = Rows "wait_link" by ["job"] has ["wait", "home"];
    WaitRow = Rows "wait" by ["key"]
        has ["then_queue", "then_id", "remaining", "succeeded", "dead", "cancelled", "duplicates"];
    OutboxRow = Rows "outbox_message" by ["address", "number"] has ["message"];
    DeliveryRow = Rows "delivery" by ["origin", "address"] has ["number"];
    ScheduleRow = Rows "schedule" by ["name"] has ["version", "due", "document"];
    DueSchedule = Rows "due_schedule" by ["due", "name"] has ["size"];
    RateRow = Rows "rate" by ["pool"] has ["spent_until", "last_cost"];
    HolderRow = NumberedRows "holder" by ["member", "queue", "pool"] has ["key", "sequence"];
    MemberRow = Rows "member" by ["id"] has ["expires", "status"];
    Report = Columns "member" by ["id"] has ["report"];
    ChunkRow = Rows "chunk" by ["blob", "number"] has ["written_at", "bytes"];
    EventsRow = Rows "event_batch" by ["number"] has ["events"];
    ClusterRow = Columns "shard_state" by ["rowid"] has ["revision", "cluster"];
    LeaderFence = Columns "shard_state" by ["rowid"] has ["fence_term", "fence_member"];
    ListenerRow = Columns "shard_state" by ["rowid"] has ["listened_until"];
    OutboxCounter = Columns "shard_state" by ["rowid"] has ["origin", "last_message"];
}

impl<R: Stored> Table<R> for Sql<'_> {
    fn load(&mut self, keys: &[R::Key]) -> Result<Vec<Option<R>>> {
        self.for_machine(|sql| {
            if keys.len() >= MANY_KEYS && !sql.exists(&format!("SELECT 1 FROM {}", R::LAYOUT.table), NoParameters)? {
                return Ok(vec![None; keys.len()]);
            }
            let mut select = sql.prepare(&R::LAYOUT.load())?;
            keys.iter().map(|key| select.first(key)).collect()
        })
    }

    fn scan(&mut self, scan: &Scan<R::Key>) -> Result<Vec<(R::Key, R)>> {
        let ends = [(&scan.from, ">"), (&scan.to, "<")].into_iter().filter_map(|(end, sign)| match end {
            Bound::Included(key) => Some((key, R::LAYOUT.compare_key(&format!("{sign}=")))),
            Bound::Excluded(key) => Some((key, R::LAYOUT.compare_key(sign))),
            Bound::Unbounded => None,
        });
        let (keys, conditions): (Vec<_>, Vec<_>) = ends.unzip();
        let (mut rows, mut bytes) = (Vec::new(), 0);
        self.for_machine(|sql| {
            sql.prepare(&R::LAYOUT.scan(&conditions, scan.descending))?.visit(keys, |(key, row): (R::Key, R)| {
                bytes += row.size();
                rows.push((key, row));
                Ok(rows.len() < scan.max_rows && bytes < scan.max_bytes)
            })
        })?;
        Ok(rows)
    }

    fn write(&mut self, changes: Vec<(R::Key, Option<R>)>) -> Result<()> {
        self.for_machine(|sql| {
            if changes.iter().any(|(_, row)| row.is_none()) {
                let mut delete = sql.prepare(&R::LAYOUT.delete())?;
                changes.iter().filter(|(_, row)| row.is_none()).try_for_each(|(key, _)| delete.run(key).map(drop))?;
            }
            if changes.iter().any(|(_, row)| row.is_some()) {
                let mut save = sql.prepare(&R::LAYOUT.save())?;
                let mut saved = changes.iter().filter_map(|(key, row)| Some((row.as_ref()?, key)));
                saved.try_for_each(|row_and_key| save.run(row_and_key).map(drop))?;
            }
            Ok(())
        })
    }
}

impl Layout {
    /// Takes a key.
    fn load(&self) -> String {
        format!(
            "SELECT {} FROM {} WHERE {}",
            self.values.join(", "),
            self.table,
            self.present(&[self.compare_key("=")])
        )
    }

    /// Takes a key for each condition.
    fn scan(&self, conditions: &[String], descending: bool) -> String {
        let (key, values) = (self.key.join(", "), self.values.join(", "));
        let order = if descending { self.key.join(" DESC, ") + " DESC" } else { key.clone() };
        format!("SELECT {key}, {values} FROM {} WHERE {} ORDER BY {order}", self.table, self.present(conditions))
    }

    /// Takes a row's values, and then its key.
    fn save(&self) -> String {
        let (table, values) = (self.table, self.values.join(", "));
        if self.kind == Kind::Columns {
            return format!(
                "UPDATE {table} SET ({values}) = ({}) WHERE {}",
                placeholders(self.values.len()),
                self.compare_key("=")
            );
        }
        let updated = &self.values[usize::from(self.kind == Kind::NumberedRows)..];
        let updates: Vec<_> = updated.iter().map(|column| format!("{column} = excluded.{column}")).collect();
        let (key, row) = (self.key.join(", "), placeholders(self.values.len() + self.key.len()));
        format!("INSERT INTO {table} ({values}, {key}) VALUES ({row}) ON CONFLICT DO UPDATE SET {}", updates.join(", "))
    }

    /// Takes a key.
    fn delete(&self) -> String {
        match self.kind {
            Kind::Rows | Kind::NumberedRows => format!("DELETE FROM {} WHERE {}", self.table, self.compare_key("=")),
            Kind::Columns => {
                format!("UPDATE {} SET {} = NULL WHERE {}", self.table, self.values[0], self.compare_key("="))
            }
        }
    }

    fn compare_key(&self, sign: &str) -> String {
        format!("({}) {sign} ({})", self.key.join(", "), placeholders(self.key.len()))
    }

    /// The condition for rows that have a value and meet all of `conditions`.
    fn present(&self, conditions: &[String]) -> String {
        let has_value = if self.kind == Kind::Columns { format!("{} NOT NULL", self.values[0]) } else { "true".into() };
        conditions.iter().fold(has_value, |all, condition| all + " AND " + condition)
    }
}

/// `?, ?, ?` for 3.
fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}
