//! Builds the statements that load, scan and write a table by its key.
//!
//! Each row is found by a subquery of its own with a `LIMIT`, and changed by its `ctid`. That leaves the planner no
//! choice but the index, also for a plan that it made while the table was empty.

use std::ops::Bound;

use super::statement::{Columns, Statement};
use crate::store::MAX_REQUEST_BYTES;
use crate::store::columns::Bind;
use crate::store::machine::Scan;

/// Where a table's rows are stored.
pub(super) struct Layout {
    pub table: &'static str,
    pub key: Columns,
    /// In the order that `store/columns.rs` gives the row's fields. One that may be large comes last.
    pub values: Columns,
    /// Whether each change is a new row with a lower `revision`. `schema.sql` says why.
    pub has_revisions: bool,
}

impl Layout {
    /// Gives the `n` of each key that has a row, and that row's values.
    pub fn load(&self, keys: impl IntoIterator<Item = impl Bind>) -> Statement {
        let sql = format!("SELECT n, found.* FROM {{given}}, {}", self.find(&self.values.list("")));
        Statement::new(sql).given(&[self.key], keys)
    }

    /// The statements that store each value under its key. `None` deletes.
    pub fn write<K: Bind, V: Bind>(&self, changes: &[(K, Option<V>)]) -> impl Iterator<Item = Statement> + use<K, V> {
        let mut deleted = changes.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key).peekable();
        let mut saved = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))).peekable();
        let delete = deleted.peek().is_some().then(|| self.delete(deleted));
        delete.into_iter().chain(saved.peek().is_some().then(|| self.save(saved)))
    }

    pub fn delete(&self, keys: impl IntoIterator<Item = impl Bind>) -> Statement {
        Statement::new(self.delete_given()).given(&[self.key], keys)
    }

    /// Each of `rows` is a key and then its values.
    pub fn save(&self, rows: impl IntoIterator<Item = impl Bind>) -> Statement {
        let (table, key, values) = (self.table, self.key.list(""), self.values.list(""));
        let insert = format!("INSERT INTO thallo.{table} ({key}, {values}) SELECT {key}, {values} FROM {{given}}");
        let sql = match self.has_revisions {
            true => format!("WITH replaced AS ({}) {insert}", self.delete_given()),
            false => format!(
                "{insert} ON CONFLICT ({key}) DO UPDATE SET ({values}) = ROW({})",
                self.values.list("excluded.")
            ),
        };
        Statement::new(sql).given(&[self.key, self.values], rows)
    }

    /// Gives each row's key and values. If `is_sized`, the last column counts toward the scan's `max_bytes`.
    pub fn scan<K: Bind>(&self, scan: &Scan<K>, is_sized: bool) -> Statement {
        let (start, end, onward, back, direction) = match scan.descending {
            false => (&scan.from, &scan.to, ">", "<", ""),
            true => (&scan.to, &scan.from, "<", ">", " DESC"),
        };
        let mut statement = Statement::new("").with((scan.max_rows, scan.max_bytes));
        let key = self.key.list("");
        let mut compare = |bound: &Bound<K>, sign: &str| {
            let (value, or_equal) = match bound {
                Bound::Included(value) => (value, "="),
                Bound::Excluded(value) => (value, ""),
                Bound::Unbounded => return None,
            };
            let first = statement.parameters.len() + 1;
            let Ok(()) = value.bind(&mut statement.parameters);
            let numbers: Vec<_> = (first..=statement.parameters.len()).map(|number| format!("${number}")).collect();
            Some((format!("({key}) {sign}{or_equal} ({})", numbers.join(", ")), first))
        };
        let after_start = compare(start, onward).map_or("true".into(), |(condition, _)| condition);
        let (before_end, first_column_before_end) = match (compare(end, back), self.key.names().next()) {
            (Some((condition, first)), Some(column)) => (condition, format!("{column} {back}= ${first}")),
            _ => ("true".to_owned(), "true".to_owned()),
        };
        let order = self.key.names().map(|name| format!("{name}{direction}")).collect::<Vec<_>>().join(", ");
        let columns = format!("{key}, {}", self.values.list(""));
        let select = format!("SELECT {columns} FROM thallo.{}", self.table);

        // An index scan does not stop where a comparison of several columns first fails. So the index is given only the
        // first column of the end, and the rest is checked on the rows that it has found.
        let rows = if self.has_revisions {
            let first_where = |condition: &str| {
                let order = format!("{order}, revision{direction}");
                format!("({select} WHERE {condition} AND {first_column_before_end} ORDER BY {order} LIMIT 1)")
            };
            let (first, next) =
                (first_where(&after_start), first_where(&format!("({key}) {onward} ({})", self.key.list("last."))));
            format!(
                "WITH RECURSIVE live AS ({first} UNION ALL
                    SELECT following.* FROM (SELECT * FROM live WHERE {before_end}) AS last, LATERAL {next} AS following)
                SELECT * FROM live LIMIT $1"
            )
        } else {
            format!("{select} WHERE {after_start} AND {first_column_before_end} ORDER BY {order} LIMIT $1")
        };
        let rows = format!("({rows}) AS found WHERE {before_end}");
        statement.sql = match self.values.names().last().filter(|_| is_sized) {
            Some(large) => format!(
                "SELECT {columns} FROM (SELECT *, sum(octet_length({large})) OVER (ORDER BY {order}) AS total FROM {rows})
                AS summed WHERE total - octet_length({large}) < $2 ORDER BY {order}"
            ),
            None => format!("SELECT {columns} FROM {rows} ORDER BY {order}"),
        };
        statement.expecting(if is_sized { scan.max_bytes.min(MAX_REQUEST_BYTES) } else { 0 })
    }

    fn delete_given(&self) -> String {
        let (table, find) = (self.table, self.find("ctid"));
        format!("DELETE FROM thallo.{table} WHERE ctid = ANY (ARRAY(SELECT found.ctid FROM {{given}}, {find}))")
    }

    /// A table named `found`, with these columns of the row that has the key in `given`.
    fn find(&self, columns: &str) -> String {
        let (table, key, given) = (self.table, self.key.list(""), self.key.list("given."));
        let order = if self.has_revisions { "ORDER BY revision" } else { "" };
        format!("LATERAL (SELECT {columns} FROM thallo.{table} WHERE ({key}) = ({given}) {order} LIMIT 1) AS found")
    }
}
