//! The outbox's drivers for PostgreSQL and MySQL.

use mysql_async::prelude::Queryable;
use mysql_async::{Value, from_value_opt};
use tokio_postgres::types::{ToSql, Type};

use super::driver::{Driver, Row, no_table, unexpected_reply};
use crate::database::{self, mysql, postgres};
use crate::{Error, Result};

/// More than any row that the outbox asks for, since it reads each row's size first.
const MAX_MESSAGE: usize = 512 << 20;

pub(super) struct Postgres(postgres::Connection);

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        Ok(Self(postgres::Config::parse(url)?.connect(MAX_MESSAGE).await?))
    }
}

#[async_trait::async_trait]
impl Driver for Postgres {
    /// The statement is parsed, bound and run in one trip, so a pooler cannot put another client's in its place.
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>> {
        let parameters: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let rows = self.0.query_typed(&sql, &parameters).await.map_err(|error| failed(self.0.explain(error)))?;
        let read = |row: &tokio_postgres::Row| {
            let last = row.len().checked_sub(1)?;
            let integers = (0..last).map(|column| row.try_get(column).ok()).collect::<Option<_>>()?;
            Some((integers, row.try_get(last).ok()?))
        };
        rows.iter().map(read).collect::<Option<_>>().ok_or_else(unexpected_reply)
    }
}

pub(super) struct Mysql(mysql_async::Conn);

impl Mysql {
    pub async fn open(url: &str) -> Result<Self> {
        let mut connection = mysql::Config::parse(url)?.connect(MAX_MESSAGE).await?;
        // At this level a `DELETE` takes no gap locks, which would block the application's inserts.
        connection.query_drop("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await.map_err(failed)?;
        Ok(Self(connection))
    }
}

#[async_trait::async_trait]
impl Driver for Mysql {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>> {
        // Statements without parameters differ in their lists of ids, so preparing them would gain nothing.
        let rows: mysql_async::Result<Vec<mysql_async::Row>> =
            if parameters.is_empty() { self.0.query(sql).await } else { self.0.exec(sql, parameters.to_vec()).await };
        let read = |row: mysql_async::Row| {
            let mut values = row.unwrap();
            let Value::Bytes(bytes) = values.pop()? else { return None };
            Some((values.into_iter().map(|value| from_value_opt(value).ok()).collect::<Option<_>>()?, bytes))
        };
        rows.map_err(failed)?.into_iter().map(read).collect::<Option<_>>().ok_or_else(unexpected_reply)
    }
}

fn failed(error: impl Into<database::Error>) -> Error {
    let error = error.into();
    if matches!(error.sqlstate(), Some("42P01" | "42S02")) { no_table(error) } else { error.into() }
}
