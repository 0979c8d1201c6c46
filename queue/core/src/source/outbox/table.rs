//! The outbox's table, and what differs between databases in the statements on it.
//!
//! Each statement stands alone and leaves nothing in its session, so a pooler may run it on any
//! connection. Users' text is only ever in parameters.

use super::driver::{Driver, Row, unexpected_reply};
use super::{servers, sqlite};
use crate::source::{Dialect, SourceConfig, Table};
use crate::store::MAX_REQUEST_BYTES;
use crate::{Error, Result};

/// The newest format that this Thallo reads. The table's comment names its format, and a table whose comment names none
/// has format 1.
const FORMAT: u8 = 1;
const FORMAT_LABEL: &str = "Thallo outbox, format ";
/// The most rows in one `DELETE`. MariaDB turns a list of 1,000 ids into a join, which would wait for the rows of open
/// transactions.
const MAX_ROWS_PER_DELETE: usize = 500;

/// A row without its job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Entry {
    pub id: i64,
    /// When the row was inserted. A table that is emptied or created again reuses its ids, but not with the same time.
    pub stamp: i64,
    /// The size of the row's job, in bytes.
    pub size: usize,
}

pub(super) struct Job {
    pub id: i64,
    pub stamp: i64,
    /// Whether the database may have failed to find the queue in its JSON.
    pub is_route_in_doubt: bool,
    pub text: Vec<u8>,
}

pub(super) struct Scanned {
    /// The id after which the scan goes on.
    pub last: i64,
    pub is_at_end: bool,
    /// The rows in whose JSON the database may have failed to find the queue.
    pub in_doubt: Vec<Entry>,
}

pub(super) struct OutboxTable {
    database: Box<dyn Driver>,
    dialect: Dialect,
    name: String,
}

impl OutboxTable {
    /// Connects to the database. It refuses a table of a newer format.
    pub async fn open(dialect: Dialect, config: &SourceConfig) -> Result<Self> {
        let database: Box<dyn Driver> = match dialect {
            Dialect::Postgres => Box::new(servers::Postgres::open(&config.url).await?),
            Dialect::Mysql => Box::new(servers::Mysql::open(&config.url).await?),
            Dialect::Sqlite => Box::new(sqlite::Sqlite::open(config)?),
        };
        let Table(name) = config.table.clone().unwrap_or_default();
        let mut table = Self { database, dialect, name };
        table.check_format().await?;
        Ok(table)
    }

    pub async fn check_format(&mut self) -> Result<()> {
        let (schema, name) = self.name.rsplit_once('.').unwrap_or(("", &self.name));
        let sql = match self.dialect {
            Dialect::Postgres => {
                let comment = format!("coalesce(obj_description('{}'::regclass, 'pg_class'), '')", self.name);
                format!("SELECT {}", self.bytes(&comment))
            }
            Dialect::Mysql => {
                let schema = if schema.is_empty() { "DATABASE()".into() } else { format!("'{schema}'") };
                format!(
                    "SELECT table_comment FROM information_schema.tables \
                     WHERE table_schema = {schema} AND table_name = '{name}'"
                )
            }
            Dialect::Sqlite => format!("SELECT sql FROM sqlite_master WHERE name = '{name}' COLLATE NOCASE"),
        };
        let comment = self.texts(sql, &[]).await?.concat();
        let Some((_, rest)) = comment.split_once(FORMAT_LABEL) else { return Ok(()) };
        match rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse::<u64>().ok()) {
            Some(found) if found > FORMAT.into() => Err(Error::newer(&format!("table {}", self.name), found, FORMAT)),
            _ => Ok(()),
        }
    }

    /// The statement that removes the trigger which Thallo 0.1 made, if the table has it.
    pub async fn trigger_removal(&mut self) -> Result<Option<String>> {
        if self.dialect != Dialect::Postgres {
            return Ok(None);
        }
        let sql = format!(
            "SELECT {} FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid \
             WHERE tgrelid = '{}'::regclass AND tgname = 'wake' AND prosrc LIKE '%pg_notify(TG_TABLE_NAME%'",
            self.bytes("format('DROP FUNCTION %s CASCADE;', tgfoid::regprocedure)"),
            self.name,
        );
        Ok(self.texts(sql, &[]).await?.pop())
    }

    /// The oldest rows of a route, but for those with the ids `except`.
    pub async fn oldest(&mut self, route: &str, except: &[i64], limit: usize) -> Result<Vec<Entry>> {
        self.entries(&format!("{} ORDER BY id LIMIT {limit}", self.of_route(except)), &[route]).await
    }

    /// How many rows [`oldest`](Self::oldest) would give.
    pub async fn count(&mut self, route: &str, except: &[i64], limit: usize) -> Result<u64> {
        let rows = format!("SELECT id FROM {} WHERE {} ORDER BY id LIMIT {limit}", self.name, self.of_route(except));
        let counted = self.select(["count(*)"], "''", &format!("({rows}) AS oldest"), &[route]).await?;
        Ok(counted.first().map_or(0, |([count], _)| count.unsigned_abs()))
    }

    /// Those of the rows that still exist.
    pub async fn find(&mut self, ids: &[i64]) -> Result<Vec<Entry>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.entries(&format!("id IN ({}) ORDER BY id", list(ids.iter().copied())), &[]).await
    }

    /// Looks at up to `limit` rows of the route `default` after the id `after`.
    pub async fn scan_default(&mut self, after: i64, limit: usize) -> Result<Scanned> {
        let range = format!("route = 'default' AND id > {after}");
        let rows = format!("(SELECT id FROM {} WHERE {range} ORDER BY id LIMIT {limit}) AS oldest", self.name);
        let found = self.select(["count(*)", "max(id)"], "''", &rows, &[]).await?;
        let Some(&([count, last], _)) = found.first().filter(|([count, _], _)| *count > 0) else {
            return Ok(Scanned { last: after, is_at_end: true, in_doubt: Vec::new() });
        };
        let in_doubt =
            self.entries(&format!("{range} AND id <= {last} AND {} ORDER BY id", self.route_in_doubt()), &[]).await?;
        Ok(Scanned { last, is_at_end: (count as usize) < limit, in_doubt })
    }

    /// The first route that has rows, of those that sort after `after`.
    pub async fn next_route(&mut self, after: Option<&str>) -> Result<Option<String>> {
        let condition = after.map(|_| format!("WHERE route > {}", self.parameter(1))).unwrap_or_default();
        let sql = format!("SELECT {} FROM {} {condition} ORDER BY route LIMIT 1", self.bytes("route"), self.name);
        Ok(self.texts(sql, after.as_slice()).await?.pop())
    }

    /// Reads the jobs of these rows, in the order of their ids.
    pub async fn jobs(&mut self, entries: &[Entry]) -> Result<Vec<Job>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let doubt = format!("CASE WHEN route = 'default' AND {} THEN 1 ELSE 0 END", self.route_in_doubt());
        let rows = entries.iter().map(|entry| (entry.id, entry.stamp));
        let rows = format!("{} WHERE {} ORDER BY id", self.name, self.is_among(rows));
        let rows = self.select(["id", self.stamp(), &doubt], "job", &rows, &[]).await?;
        let job = |([id, stamp, doubt], text): ([i64; 3], _)| Job { id, stamp, is_route_in_doubt: doubt == 1, text };
        Ok(rows.into_iter().map(job).collect())
    }

    /// Deletes the rows with these ids and stamps.
    pub async fn delete(&mut self, rows: &[(i64, i64)]) -> Result<()> {
        let table = match self.dialect {
            // On a small table MySQL may choose a scan, which would wait for the rows of open transactions.
            Dialect::Mysql => format!("{0} FROM {0} FORCE INDEX (PRIMARY)", self.name),
            Dialect::Postgres | Dialect::Sqlite => format!("FROM {}", self.name),
        };
        for some in rows.chunks(MAX_ROWS_PER_DELETE) {
            let these = self.is_among(some.iter().copied());
            self.database.run(format!("DELETE {table} WHERE {these}"), &[]).await?;
            // A row that stays would be read again, and would run again once its job is forgotten.
            if let Some(Entry { id, .. }) = self.entries(&format!("{these} LIMIT 1"), &[]).await?.first() {
                let remedy = "check the table's row-level security, rules and triggers";
                return Err(Error::Refused(format!("DELETE leaves row {id} in {}; {remedy}", self.name)));
            }
        }
        Ok(())
    }

    /// Fails for a user without the privilege, and on a standby.
    pub async fn check_may_delete(&mut self) -> Result<()> {
        self.database.run(format!("DELETE FROM {} WHERE 1 = 0", self.name), &[]).await.map(drop)
    }

    pub async fn insert(&mut self, queue: &str, jobs: &[String]) -> Result<()> {
        let row = |index| format!("({}, {})", self.parameter(2 * index + 1), self.parameter(2 * index + 2));
        let rows: Vec<_> = (0..jobs.len()).map(row).collect();
        let sql = format!("INSERT INTO {} (queue, job) VALUES {}", self.name, rows.join(", "));
        let values: Vec<&str> = jobs.iter().flat_map(|job| [queue, job]).collect();
        self.database.run(sql, &values).await.map(drop)
    }

    async fn entries(&mut self, condition: &str, parameters: &[&str]) -> Result<Vec<Entry>> {
        let rows = format!("{} WHERE {condition}", self.name);
        let rows = self.select(["id", self.stamp(), "octet_length(job)"], "''", &rows, parameters).await?;
        Ok(rows.into_iter().map(|([id, stamp, size], _)| Entry { id, stamp, size: size as usize }).collect())
    }

    async fn select<const N: usize>(
        &mut self,
        integers: [&str; N],
        text: &str,
        from: &str,
        parameters: &[&str],
    ) -> Result<Vec<([i64; N], Vec<u8>)>> {
        let integer = if self.dialect == Dialect::Mysql { "SIGNED" } else { "BIGINT" };
        let integers = integers.map(|value| format!("CAST(coalesce({value}, 0) AS {integer})")).join(", ");
        let rows =
            self.database.run(format!("SELECT {integers}, {} FROM {from}", self.bytes(text)), parameters).await?;
        let row = |(integers, bytes): Row| Some((integers.try_into().ok()?, bytes));
        rows.into_iter().map(row).collect::<Option<_>>().ok_or_else(unexpected_reply)
    }

    async fn texts(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<String>> {
        let rows = self.database.run(sql, parameters).await?;
        Ok(rows.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned()).collect())
    }

    fn of_route(&self, except: &[i64]) -> String {
        let route = format!("route = {}", self.parameter(1));
        if except.is_empty() { route } else { format!("{route} AND id NOT IN ({})", list(except.iter().copied())) }
    }

    fn is_among(&self, rows: impl Iterator<Item = (i64, i64)> + Clone) -> String {
        let (ids, stamps) = (list(rows.clone().map(|(id, _)| id)), list(rows.map(|(_, stamp)| stamp)));
        format!("id IN ({ids}) AND coalesce({}, 0) IN ({stamps})", self.stamp())
    }

    /// An SQL condition that is true for each row whose JSON may name a queue, and which the database may have failed
    /// to parse.
    fn route_in_doubt(&self) -> String {
        let may_be_unparsed = match self.dialect {
            // PostgreSQL has no test for valid JSON before version 16. Its parser fails on some `\u` escapes, and on a
            // byte order mark.
            Dialect::Postgres => "(strpos(job, chr(92) || 'u') > 0 OR left(job, 1) <> '{')",
            Dialect::Mysql | Dialect::Sqlite => "NOT json_valid(job)",
        };
        format!("queue IS NULL AND job LIKE '%\"queue\"%' AND {may_be_unparsed}")
    }

    fn stamp(&self) -> &'static str {
        match self.dialect {
            Dialect::Postgres => "(extract(epoch FROM created_at) * 1000000)::bigint",
            Dialect::Mysql => "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', created_at)",
            Dialect::Sqlite => "CAST(unixepoch(created_at, 'subsec') * 1000 AS INTEGER)",
        }
    }

    fn bytes(&self, text: &str) -> String {
        match self.dialect {
            // A SQL_ASCII database holds any bytes, and one row that is not UTF-8 would fail the statement.
            Dialect::Postgres => format!(
                "convert_to({text}, CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name)"
            ),
            Dialect::Mysql | Dialect::Sqlite => text.into(),
        }
    }

    fn parameter(&self, number: usize) -> String {
        if self.dialect == Dialect::Postgres { format!("${number}") } else { "?".into() }
    }
}

fn list(numbers: impl Iterator<Item = i64>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// As many of the first rows as one reply should hold, which is at least one.
pub(super) fn within_batch(entries: &[Entry]) -> &[Entry] {
    let mut bytes = 0;
    let last = entries.iter().position(|entry| {
        bytes += entry.size;
        bytes >= MAX_REQUEST_BYTES
    });
    last.map_or(entries, |last| &entries[..=last])
}
