//! PostgreSQL. The server infers each parameter's type from the statement, and the guest's value is made to fit it.

use std::collections::HashMap;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgSeverity, PgTypeInfo};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection, Either, Executor, Row, SqlSafeStr, Statement};

use super::Value;
use super::driver::{Driver, Fault, Reply, check_count};
use super::postgres_types::{Encoded, Parameter, decode, encode};
use crate::capability::Error;
use crate::capability::pool::Ping;

const SYNTAX_ERROR: &str = "42601";

struct Postgres {
    connection: PgConnection,
    /// As a cast spells them.
    type_names: HashMap<Option<Oid>, String>,
}

pub async fn connect(url: &str) -> Result<Box<dyn Driver>, Fault> {
    let options: PgConnectOptions = url.parse().map_err(fault)?;
    let mut connection = options.disable_statement_logging().connect().await.map_err(fault)?;
    // sqlx would copy each notice to the node's log, and a guest decides their number and text.
    connection.execute("SET client_min_messages = error").await.map_err(fault)?;
    // With this the server stops a statement whose connection was dropped. Before version 14, it refuses.
    let _ = connection.execute("SET client_connection_check_interval = 1000").await;
    Ok(Box::new(Postgres { connection, type_names: HashMap::new() }))
}

#[async_trait]
impl Driver for Postgres {
    async fn run(&mut self, statement: &str, parameters: Vec<Value>, reply: Reply) -> Result<Reply, Fault> {
        let result = self.fetch(statement, parameters, reply).await;
        // A prepared statement keeps its parameters' types, though its table's may have changed. Class 23 is constraints.
        if let Err(Fault::Refused(error)) = &result
            && !error.to_string().contains("(SQLSTATE 23")
        {
            self.type_names.clear();
            self.connection.clear_cached_statements().await.map_err(|error| Fault::Lost(error.to_string()))?;
        }
        result
    }

    async fn control(&mut self, word: &'static str) -> Result<(), Fault> {
        self.connection.execute(word).await.map(drop).map_err(fault)
    }
}

impl Ping for Postgres {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.connection.ping().await.is_ok() })
    }
}

impl Postgres {
    async fn fetch(&mut self, statement: &str, parameters: Vec<Value>, mut reply: Reply) -> Result<Reply, Fault> {
        let prepared = self.connection.prepare(AssertSqlSafe(statement).into_sql_str()).await.map_err(fault)?;
        let types = prepared.parameters().and_then(Either::left).unwrap_or_default();
        check_count(types.len(), &parameters)?;
        let mut query = sqlx::query(prepared.sql().clone());
        for (number, (value, wanted)) in (1..).zip(parameters.into_iter().zip(types)) {
            let bytes = self.fit(value, wanted).await.map_err(|fault| match fault {
                Fault::Refused(error) => Fault::Refused(error.about(&format!("parameter ${number}"))),
                fault => fault,
            })?;
            query = query.bind(Parameter(wanted.clone(), bytes));
        }
        reply.name(prepared.columns().iter().map(Column::name));
        let mut results = self.connection.fetch_many(query);
        while let Some(result) = results.try_next().await.map_err(fault)? {
            match result {
                Either::Left(done) => reply.changed += done.rows_affected(),
                Either::Right(row) => {
                    reply.name(row.columns().iter().map(Column::name));
                    reply.push(|index| decode(row.try_get_raw(index)?))?;
                }
            }
        }
        Ok(reply)
    }

    /// sqlx sends parameters only in binary, so the server is asked for that form of what only it can parse.
    async fn fit(&mut self, value: Value, wanted: &PgTypeInfo) -> Result<Option<Vec<u8>>, Fault> {
        let text = match encode(value, wanted).map_err(|why| Fault::Refused(Error::Failed(why)))? {
            Encoded::Binary(bytes) => return Ok(bytes),
            Encoded::Text(text) => text,
        };
        if !self.type_names.contains_key(&wanted.oid()) {
            let name = sqlx::query_scalar("SELECT pg_catalog.format_type($1, -1)").bind(wanted.oid());
            self.type_names.insert(wanted.oid(), name.fetch_one(&mut self.connection).await.map_err(fault)?);
        }
        let cast = AssertSqlSafe(format!("SELECT $1::text::{}", self.type_names[&wanted.oid()]));
        let row = sqlx::query(cast).bind(text).fetch_one(&mut self.connection).await.map_err(fault)?;
        row.try_get_unchecked(0).map_err(fault)
    }
}

fn fault(error: sqlx::Error) -> Fault {
    let Some(refusal) = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>()) else {
        return Fault::Lost(error.to_string());
    };
    let why = format!("{} (SQLSTATE {})", refusal.message(), refusal.code());
    match refusal.code() {
        // A primary that has become a replica refuses writes, and the URL may lead to the new one.
        code if code == "25006" || refusal.severity() != PgSeverity::Error => Fault::Lost(why),
        SYNTAX_ERROR => Fault::Refused(Error::Invalid(why)),
        _ => Fault::Refused(Error::Failed(why)),
    }
}
