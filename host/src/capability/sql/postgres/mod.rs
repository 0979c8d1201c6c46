//! PostgreSQL, directly or through a pooler.
//!
//! A transaction pooler gives a server connection to another client as soon as it is outside a transaction. So each
//! session here is a transaction, and the connection stays within one until the session has been reset. A statement,
//! its commit and its reset take one round trip.

mod catalog;
mod store_guard;
mod types;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use fallible_iterator::FallibleIterator;
use futures_util::future::BoxFuture;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::{DataRowBody, Message};
use thallo_core::database::postgres::Config;
use tokio_postgres::types::Type;

use self::catalog::Catalog;
use self::wire::{Parameter, Request, Wire};
use super::Value;
use super::driver::{Cleanup, Driver, DriverError, Reply, check_count, needs_transaction};
use super::statement::{Kind, Statement};
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::Ping;

/// The steps of DISCARD ALL, which itself cannot be part of a script.
const DISCARD: &str = "RESET ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; CLOSE ALL; DEALLOCATE ALL; \
    UNLISTEN *; SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES";
/// The settings of every connection. Poolers track these for each client, so they do not leak to other clients.
const SETTINGS: &str = "SET client_encoding = 'UTF8'; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'";
/// Makes the server stop a statement whose node has died. Servers before version 14, and on Windows, refuse it.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = 1000";
const MIN_MESSAGE_LIMIT: usize = 1 << 20;
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);

struct Postgres {
    wire: Wire,
    catalog: Catalog,
    /// The script that resets a session. It runs in a transaction, so that if it fails, a pooler closes the server's
    /// connection when ours is closed.
    reset: String,
    can_watch_client: bool,
    is_reset: bool,
}

pub async fn connect(url: &str, plugin: &ConnectionSettings) -> Result<Box<dyn Driver>, DriverError> {
    let config = Config::parse(url)?;
    let mut settings = SETTINGS.to_owned();
    if let Some(name) = config.application_name() {
        settings += &format!("; SET application_name = {}", postgres_protocol::escape::escape_literal(name));
    }
    let mut wire = Wire::connect(&config, max_unread_bytes(plugin.max_reply)).await?;
    let set_up = async {
        wire.send(Request::default().script(&settings)?).await?;
        wire.outcome().await?;
        if !plugin.is_trusted {
            store_guard::refuse_open_store(&mut wire, &plugin.key("trusted")).await?;
        }
        wire.send(Request::default().script(&format!("SELECT 1; {WATCH_CLIENT}"))?).await?;
        match wire.outcome().await {
            Err(DriverError::Refused(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    };
    let timed_out = |_| DriverError::Lost(format!("no answer in {SETUP_TIMEOUT:?}"));
    let can_watch_client = tokio::time::timeout(SETUP_TIMEOUT, set_up).await.map_err(timed_out)??;
    let reset = format!("{DISCARD}; {settings}; COMMIT");
    let catalog = Catalog::new();
    Ok(Box::new(Postgres { wire, catalog, reset, can_watch_client, is_reset: true }))
}

/// The limit on rows in PostgreSQL's own format. It is above `max_reply`, since an array of numbers is shorter as JSON.
fn max_unread_bytes(max_reply: usize) -> usize {
    max_reply.saturating_mul(2).max(MIN_MESSAGE_LIMIT)
}

#[async_trait]
impl Driver for Postgres {
    async fn run_standalone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        _: &mut i64,
    ) -> Result<Reply, DriverError> {
        self.catalog.clear_if_stale();
        if let Some((function, what)) = self.catalog.session_use(&mut self.wire, statement).await? {
            return Err(DriverError::Refused(needs_transaction(what).about(&format!("the function {function:?}"))));
        }
        let parameters = self.encode(statement, parameters).await?;
        let request = if statement.kind == Kind::Plain {
            self.begin_request()?.describe(statement.text)?.execute(&parameters)?
        } else {
            // VACUUM, CREATE INDEX CONCURRENTLY and a procedure that commits cannot follow a BEGIN.
            Request::default().describe(statement.text)?.execute(&parameters)?.command("BEGIN")?
        };
        let request = self.with_end(request.sync(), "COMMIT")?;
        self.is_reset = false;
        self.wire.send(request).await?;
        let answer = self.read_answer(statement, parameters.len(), reply).await;
        if let Ok(_) | Err(DriverError::Refused(_)) = answer {
            // After a failed statement, COMMIT rolls back.
            self.read_end().await?;
        }
        self.finish(answer?).await
    }

    async fn begin(&mut self, _: i64, idle_timeout: Option<Duration>) -> Result<(), DriverError> {
        self.catalog.clear_if_stale();
        self.is_reset = false;
        let mut request = self.begin_request()?;
        if let Some(timeout) = idle_timeout {
            let millis = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
            request = request.command(&format!("SET LOCAL idle_in_transaction_session_timeout = {millis}"))?;
        }
        self.wire.send(request.sync()).await?;
        self.wire.outcome().await
    }

    async fn run(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, DriverError> {
        let parameters = self.encode(statement, parameters).await?;
        self.wire.send(Request::default().describe(statement.text)?.execute(&parameters)?.sync()).await?;
        let answer = self.read_answer(statement, parameters.len(), reply).await?;
        self.finish(answer).await
    }

    async fn end(&mut self, word: &'static str, _: &mut i64) -> Result<(), DriverError> {
        self.wire.send(self.with_end(Request::default(), word)?).await?;
        self.read_end().await
    }

    fn cleanup(&self) -> Cleanup {
        if self.is_reset && self.wire.is_idle() { Cleanup::Nothing } else { Cleanup::Close }
    }
}

impl Ping for Postgres {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        let ping = async {
            self.wire.send(Request::default().script("")?).await?;
            self.wire.outcome().await
        };
        Box::pin(async { ping.await.is_ok() })
    }
}

/// A statement's answer, whose rows may still wait for the types of their columns.
struct Answer {
    reply: Reply,
    column_oids: Vec<Oid>,
    unread_rows: Vec<DataRowBody>,
}

impl Postgres {
    fn begin_request(&self) -> Result<Request, DriverError> {
        let request = Request::default().command("BEGIN")?;
        if self.can_watch_client { request.command(WATCH_CLIENT) } else { Ok(request) }
    }

    /// Adds the end of the session to `request`: `word`, a BEGIN, and the reset. The BEGIN keeps a pooler from giving
    /// the server to another client before the reset. A failed COMMIT skips the BEGIN, but PgBouncer then still keeps
    /// the server, since it has been sent the reset already.
    fn with_end(&self, request: Request, word: &str) -> Result<Request, DriverError> {
        request.script(&format!("{word}; BEGIN"))?.script(&self.reset)
    }

    /// Encodes the parameters, mostly as text that the server parses. Only for values whose encoding depends on the
    /// parameter's type is the server asked for the types, which costs a round trip.
    async fn encode(&mut self, statement: &Statement<'_>, values: Vec<Value>) -> Result<Vec<Parameter>, DriverError> {
        let mut wanted = vec![Type::TEXT; values.len()];
        if values.iter().any(types::depends_on_type) {
            self.wire.send(Request::default().describe(statement.text)?.sync()).await?;
            let mut oids = Vec::new();
            let take = |message| {
                if let Message::ParameterDescription(description) = message {
                    oids = description.parameters().collect()?;
                }
                Ok(())
            };
            self.wire.answer(false, take).await?;
            check_count(oids.len(), values.len())?;
            wanted = self.catalog.types(&mut self.wire, &oids).await?;
        }
        let encode = |(number, (value, wanted)): (usize, _)| {
            types::encode(value, wanted)
                .map_err(|why| DriverError::Refused(Error::Failed(format!("parameter ${number}: {why}"))))
        };
        (1..).zip(values.into_iter().zip(&wanted)).map(encode).collect()
    }

    async fn read_answer(
        &mut self,
        statement: &Statement<'_>,
        parameters: usize,
        reply: Reply,
    ) -> Result<Answer, DriverError> {
        if statement.kind == Kind::Other {
            self.catalog = Catalog::new();
        }
        let (wants_rows, mut remaining) =
            (reply.remaining().is_some(), max_unread_bytes(reply.remaining().unwrap_or_default()));
        let mut answer = Answer { reply, column_oids: Vec::new(), unread_rows: Vec::new() };
        let (catalog, mut types) = (&self.catalog, None::<Vec<Type>>);
        let take = |message| {
            match message {
                Message::ParameterDescription(description) => {
                    check_count(description.parameters().count()?, parameters)?
                }
                Message::RowDescription(description) => {
                    let columns: Vec<_> = description.fields().collect()?;
                    answer.reply.set_columns(columns.iter().map(|column| column.name()));
                    answer.column_oids = columns.iter().map(|column| column.type_oid()).collect();
                    types = answer.column_oids.iter().map(|oid| catalog.known_type(*oid)).collect();
                }
                Message::DataRow(row) if let Some(types) = &types => push(&mut answer.reply, types, &row)?,
                Message::DataRow(row) => {
                    remaining =
                        remaining.checked_sub(size_of_val(&row) + row.buffer().len()).ok_or(DriverError::TooLarge)?;
                    answer.unread_rows.push(row);
                }
                Message::CommandComplete(done) => {
                    answer.reply.changed += done.tag()?.rsplit(' ').next().and_then(|n| n.parse().ok()).unwrap_or(0);
                }
                _ => {}
            }
            Ok(())
        };
        self.wire.answer(wants_rows, take).await?;
        Ok(answer)
    }

    async fn finish(&mut self, Answer { mut reply, column_oids, unread_rows }: Answer) -> Result<Reply, DriverError> {
        if !unread_rows.is_empty() {
            let types = self.catalog.types(&mut self.wire, &column_oids).await?;
            unread_rows.into_iter().try_for_each(|row| push(&mut reply, &types, &row))?;
        }
        Ok(reply)
    }

    /// Reads the answers to [`with_end`](Self::with_end). Only a failed COMMIT or ROLLBACK is the job's error. After a
    /// failed reset the connection is just closed.
    async fn read_end(&mut self) -> Result<(), DriverError> {
        let mut has_ended = false;
        let take = |message| {
            has_ended |= matches!(message, Message::CommandComplete(_));
            Ok(())
        };
        let outcome = self.wire.answer(false, take).await;
        if let Ok(()) | Err(DriverError::Refused(_)) = outcome {
            self.is_reset = self.wire.outcome().await.is_ok();
        }
        if has_ended { Ok(()) } else { outcome }
    }
}

fn push(reply: &mut Reply, types: &[Type], row: &DataRowBody) -> Result<(), DriverError> {
    let (mut ranges, remaining) = (row.ranges(), reply.remaining().unwrap_or_default());
    reply.push(|index| match ranges.next()?.ok_or("the row is too short")? {
        Some(range) => types::decode(&types[index], &row.buffer()[range], remaining),
        None => Ok(Value::Null),
    })
}
