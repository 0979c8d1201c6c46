//! A table in the application's database.
//!
//! Ids commit out of order, so there is no cursor: each reading starts at the oldest visible row.

mod servers;
mod sqlite;

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Broker, Dialect, Message, SourceConfig, Table, Tag};
use crate::job::Queue;
use crate::store::{BATCH_BYTES, Error, Result};

/// How often a database that cannot announce a commit is read.
const POLL: Duration = Duration::from_millis(100);
/// Counting rows means reading them, so it stops here.
const COUNTED: u64 = 100_000;
/// MariaDB turns a list of 1,000 into a join, which would wait for the rows of open transactions.
const DELETED_AT_ONCE: usize = 500;

/// The SQL that creates an outbox. Running it again changes nothing.
pub fn schema(dialect: Dialect, table: &Table) -> String {
    let template = match dialect {
        Dialect::Postgres => include_str!("postgres.sql"),
        Dialect::Mysql => include_str!("mysql.sql"),
        Dialect::Sqlite => include_str!("sqlite.sql"),
    };
    template.replace("{table}", &table.0).replace("{name}", unqualified(table))
}

fn unqualified(table: &Table) -> &str {
    table.0.rsplit('.').next().unwrap_or_default()
}

/// Two numbers and some bytes: every query here has that shape.
type Row = (i64, i64, Vec<u8>);

#[async_trait::async_trait]
trait Database: Send {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>>;

    /// Returns once rows may have been committed since it last did, or else at `deadline`.
    async fn changed(&mut self, deadline: Instant) -> Result<()> {
        tokio::time::sleep_until(deadline.min(Instant::now() + POLL)).await;
        Ok(())
    }
}

pub(super) struct Outbox {
    database: Box<dyn Database>,
    dialect: Dialect,
    table: String,
    queue: Queue,
    unacknowledged: HashSet<i64>,
}

impl Outbox {
    pub async fn open(dialect: Dialect, config: &SourceConfig, queue: &Queue) -> Result<Self> {
        let table = config.table.clone().unwrap_or_default();
        let database: Box<dyn Database> = match dialect {
            Dialect::Postgres => Box::new(servers::Postgres::open(&config.url, unqualified(&table)).await?),
            Dialect::Mysql => Box::new(servers::Mysql::open(&config.url).await?),
            Dialect::Sqlite => Box::new(sqlite::Sqlite::open(config)?),
        };
        Ok(Self { database, dialect, table: table.0, queue: queue.clone(), unacknowledged: HashSet::new() })
    }

    fn parameter(&self, number: usize) -> String {
        if self.dialect == Dialect::Postgres { format!("${number}") } else { "?".into() }
    }

    /// `columns` of the queue's oldest rows.
    fn oldest(&self, columns: &str, limit: u64) -> String {
        format!("SELECT {columns} FROM {} WHERE route = {} ORDER BY id LIMIT {limit}", self.table, self.parameter(1))
    }

    async fn select(&mut self, sql: String) -> Result<Vec<Row>> {
        self.database.run(sql, &[&self.queue]).await
    }

    /// Sizes first, so that a reply is bounded however large the jobs are.
    async fn read(&mut self, most: usize) -> Result<Vec<Message>> {
        let (size, stamp, bytes) = match self.dialect {
            Dialect::Postgres => (
                "id, octet_length(job)::bigint, ''::bytea",
                "(extract(epoch FROM created_at) * 1000000)::bigint",
                "convert_to(job, 'UTF8')",
            ),
            Dialect::Mysql => {
                ("id, CAST(LENGTH(job) AS SIGNED), ''", "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', created_at)", "job")
            }
            Dialect::Sqlite => (
                "id, octet_length(job), x''",
                "CAST(unixepoch(created_at, 'subsec') * 1000 AS INTEGER)",
                "CAST(job AS BLOB)",
            ),
        };
        let sizes = self.select(self.oldest(size, (self.unacknowledged.len() + most) as u64)).await?;
        let mut room = BATCH_BYTES as i64;
        let fitting = sizes.iter().filter(|(id, ..)| !self.unacknowledged.contains(id)).take(most);
        let ids = list(fitting.map_while(|(id, size, _)| (room > 0).then(|| room -= size).map(|()| *id)));
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql =
            format!("SELECT id, coalesce({stamp}, 0), {bytes} FROM {} WHERE id IN ({ids}) ORDER BY id", self.table);
        let rows = self.database.run(sql, &[]).await?;
        self.unacknowledged.extend(rows.iter().map(|(id, ..)| id));
        // A table that is emptied or made again uses its ids again, but not with the same time.
        let message = |(id, stamp, body): Row| Message {
            id: Some(format!("{stamp}-{id}")),
            tag: Tag(id.to_string()),
            body: body.into(),
        };
        Ok(rows.into_iter().map(message).collect())
    }
}

#[async_trait::async_trait]
impl Broker for Outbox {
    async fn receive(&mut self, most: usize, wait: Duration) -> Result<Vec<Message>> {
        let deadline = Instant::now() + wait;
        loop {
            let messages = self.read(most).await?;
            if !messages.is_empty() || deadline <= Instant::now() {
                return Ok(messages);
            }
            self.database.changed(deadline).await?;
            if deadline <= Instant::now() {
                return Ok(messages);
            }
        }
    }

    async fn acknowledge(&mut self, tags: &[Tag]) -> Result<()> {
        let ids: Vec<i64> = tags.iter().filter_map(|tag| tag.0.parse().ok()).collect();
        let rows = match self.dialect {
            // A scan, which a small table invites, would wait for the rows of open transactions.
            Dialect::Mysql => format!("{0} FROM {0} FORCE INDEX (PRIMARY)", self.table),
            Dialect::Postgres | Dialect::Sqlite => format!("FROM {}", self.table),
        };
        for some in ids.chunks(DELETED_AT_ONCE) {
            self.database.run(format!("DELETE {rows} WHERE id IN ({})", list(some.iter().copied())), &[]).await?;
        }
        ids.iter().for_each(|id| _ = self.unacknowledged.remove(id));
        Ok(())
    }

    async fn publish(&mut self, messages: &[String]) -> Result<()> {
        let row = |index| format!("({}, {})", self.parameter(2 * index + 1), self.parameter(2 * index + 2));
        let rows: Vec<_> = (0..messages.len()).map(row).collect();
        let sql = format!("INSERT INTO {} (queue, job) VALUES {}", self.table, rows.join(", "));
        let values: Vec<&str> = messages.iter().flat_map(|job| [&*self.queue, job]).collect();
        self.database.run(sql, &values).await.map(drop)
    }

    async fn waiting(&mut self) -> Result<u64> {
        let nothing = if self.dialect == Dialect::Postgres { "''::bytea" } else { "x''" };
        let held = self.unacknowledged.len() as u64;
        let sql =
            format!("SELECT count(*), count(*), {nothing} FROM ({}) AS oldest", self.oldest("id", COUNTED + held));
        let rows = self.select(sql).await?;
        Ok(rows.first().map_or(0, |(count, ..)| count.unsigned_abs().saturating_sub(held)))
    }
}

fn list(ids: impl Iterator<Item = i64>) -> String {
    ids.map(|id| id.to_string()).collect::<Vec<_>>().join(",")
}

fn no_table(error: impl std::fmt::Display) -> Error {
    Error::Refused(format!("{error}; `thallo outbox schema` prints the SQL that creates the table"))
}
