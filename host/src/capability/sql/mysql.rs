//! MySQL and MariaDB. The protocol's own reset ends each session.

use std::borrow::Cow;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mysql_async::consts::ColumnType;
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Column, Conn, QueryResult, Value as Stored};
use thallo_core::database::{self, mysql::Config};

use super::Value;
use super::driver::{BoxDynError, Cleanup, Driver, DriverError, Reply, check_count, time_text};
use super::statement::{Kind, Statement};
use super::tokens::{Dialect, Token, Tokens};
use crate::capability::Error;
use crate::capability::pool::Ping;

const CANNOT_BE_PREPARED: u16 = 1295;
const BINARY_CHARSET: u16 = 63;
/// The highest `wait_timeout` that a server takes on every system, in seconds.
const MAX_WAIT_TIMEOUT: u128 = 2_147_483;
const INTERNAL_QUERY_TIMEOUT: Duration = Duration::from_secs(10);

struct MySql {
    /// None only during `drop`.
    connection: Option<Conn>,
    config: Config,
    /// The connection's id and client address in the server's process list. `kill` needs both, since a restarted server
    /// reuses ids.
    process_entry: Option<(u64, String)>,
    /// The SET statements that ran when the connection opened. A reset undoes them, so they are run again after one.
    initial_settings: Option<String>,
    is_busy: bool,
    /// Whether the session may have changed `LAST_INSERT_ID()`.
    has_inserted: bool,
    phase: Phase,
    cleanup: Cleanup,
}

/// The server takes `SET TRANSACTION` only before BEGIN, and a guest can send it only after `begin`.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// BEGIN has been sent, and nothing since.
    Begun,
    /// The empty transaction was rolled back for `SET TRANSACTION`. BEGIN must be sent again before any other
    /// statement.
    Configuring,
    Running,
}

pub async fn connect(url: &str, max_reply: usize) -> Result<Box<dyn Driver>, DriverError> {
    let config = Config::parse(url)?;
    let mut connection = config.connect(max_reply).await?;
    let inquiries = async { (process_entry(&mut connection).await, initial_settings(&mut connection).await) };
    let timed_out = |_| DriverError::Lost(format!("no answer in {INTERNAL_QUERY_TIMEOUT:?}"));
    let (process_entry, initial_settings) =
        tokio::time::timeout(INTERNAL_QUERY_TIMEOUT, inquiries).await.map_err(timed_out)?;
    Ok(Box::new(MySql {
        connection: Some(connection),
        config,
        process_entry,
        initial_settings,
        is_busy: false,
        has_inserted: false,
        phase: Phase::Running,
        cleanup: Cleanup::Reset,
    }))
}

/// Finds the connection in the process list. A failure matters only if it must be killed, and is logged then.
async fn process_entry(connection: &mut Conn) -> Option<(u64, String)> {
    let own = "SELECT CAST(id AS UNSIGNED), host FROM information_schema.processlist WHERE id = CONNECTION_ID()";
    mysql_async::from_row_opt(connection.query_first(own).await.ok()??).ok()
}

/// The SET statements of the server's `init_connect`, and then ours, which override them.
async fn initial_settings(connection: &mut Conn) -> Option<String> {
    let text = |value| mysql_async::from_value_opt::<String>(value).ok();
    let warn = |error: &mysql_async::Error| {
        tracing::warn!(
            "MySQL's `init_connect` cannot be read, so a plugin's connection will lose its settings: {error}"
        );
    };
    let script = text(connection.query_first("SELECT @@init_connect").await.inspect_err(warn).ok()??)?;
    let (mut tokens, mut start, mut settings) = (Tokens::new(&script, Dialect::MySql), 0, Vec::new());
    while start < script.len() {
        let has_more = tokens.any(|token| token == Token::Symbol(';'));
        let end = script.len() - tokens.rest.len();
        let statement = &script[start..end - usize::from(has_more)];
        settings.extend(Statement::new(statement, Dialect::MySql).starts_with("SET").then_some(statement));
        start = end;
    }
    if settings.is_empty() {
        return None;
    }
    // The server does not run `init_connect` for an administrator. A user whose grants cannot be listed is taken to be
    // an ordinary one.
    let privileges = ["SUPER", "CONNECTION_ADMIN", "CONNECTION ADMIN", "ALL PRIVILEGES ON *.*"];
    let grants: Vec<Stored> = connection.query("SHOW GRANTS").await.unwrap_or_default();
    if grants.into_iter().filter_map(text).any(|grant| privileges.iter().any(|it| grant.contains(it))) {
        return None;
    }
    settings.extend(connection.opts().setup().iter().map(String::as_str));
    Some(settings.join("\n;"))
}

#[async_trait]
impl Driver for MySql {
    async fn run_standalone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, DriverError> {
        // Restore the job's `LAST_INSERT_ID()`, since any statement may read it through a trigger or a function.
        if *last_insert_id != 0 {
            self.connection()?.query_drop(restore_id(*last_insert_id)).await?;
        }
        let reply = self.run(statement, parameters, reply).await?;
        self.note_insert_id(last_insert_id).await;
        Ok(reply)
    }

    async fn begin(&mut self, last_insert_id: i64, idle_timeout: Option<Duration>) -> Result<(), DriverError> {
        self.phase = Phase::Begun;
        let mut script = restore_id(last_insert_id);
        if let Some(timeout) = idle_timeout {
            // The reset that ends the session restores the server's own value.
            script +=
                &format!("; SET SESSION wait_timeout = {}", timeout.as_millis().div_ceil(1000).min(MAX_WAIT_TIMEOUT));
        }
        // A statement such as LOCK TABLES commits, and with autocommit each later one would commit by itself.
        Ok(self.connection()?.query_drop(script + "; SET autocommit = 0; BEGIN").await?)
    }

    async fn run(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, DriverError> {
        if statement.sets("autocommit") {
            return Err(DriverError::Refused(Error::Invalid(
                "`autocommit` cannot be set: a statement commits by itself unless it follows `begin`".into(),
            )));
        }
        self.advance_phase(statement.sets("TRANSACTION")).await?;
        // A reset keeps the default database and the role, which such a statement may change.
        if matches!(statement.kind, Kind::Call | Kind::Other) {
            self.cleanup = Cleanup::Close;
        }
        self.is_busy = true;
        let result = fetch(self.connection()?, statement.text, parameters, reply).await;
        self.is_busy = matches!(result, Err(DriverError::TooLarge | DriverError::Unreadable(..)));
        // The id in the server's answer is not always `LAST_INSERT_ID()`: it may be one that the statement gave itself,
        // and it is missing after RETURNING. So only note here that the value must be read back.
        let has_rows = result.as_ref().is_ok_and(|(_, has_rows)| *has_rows);
        self.has_inserted |= self.connection()?.last_insert_id().is_some()
            || (has_rows && statement.starts_with("INSERT REPLACE"))
            || statement.kind != Kind::Plain
            || statement.calls("last_insert_id");
        result.map(|(reply, _)| reply)
    }

    async fn end(&mut self, word: &'static str, last_insert_id: &mut i64) -> Result<(), DriverError> {
        self.connection()?.query_drop(word).await?;
        self.note_insert_id(last_insert_id).await;
        Ok(())
    }

    fn cleanup(&self) -> Cleanup {
        self.cleanup
    }

    async fn reset(&mut self) -> bool {
        (self.has_inserted, self.phase) = (false, Phase::Running);
        let Some(connection) = &mut self.connection else { return false };
        let is_reset = matches!(connection.reset().await, Ok(true));
        match &self.initial_settings {
            Some(settings) if is_reset => connection.query_drop(settings).await.is_ok(),
            _ => is_reset,
        }
    }
}

impl MySql {
    fn connection(&mut self) -> Result<&mut Conn, DriverError> {
        self.connection.as_mut().ok_or_else(|| DriverError::Lost("the connection is closed".into()))
    }

    async fn advance_phase(&mut self, configures: bool) -> Result<(), DriverError> {
        let before = self.phase;
        self.phase = if configures && before != Phase::Running { Phase::Configuring } else { Phase::Running };
        match (before, self.phase) {
            (Phase::Begun, Phase::Configuring) => Ok(self.connection()?.query_drop("ROLLBACK").await?),
            (Phase::Configuring, Phase::Running) => Ok(self.connection()?.query_drop("BEGIN").await?),
            _ => Ok(()),
        }
    }

    /// Reads back `LAST_INSERT_ID()` if the session may have changed it. The session's work is committed by now, so an
    /// error must not fail the job, and only leaves it with the id 0.
    async fn note_insert_id(&mut self, last_insert_id: &mut i64) {
        let Some(connection) = self.connection.as_mut().filter(|_| self.has_inserted) else { return };
        let id = connection.query_first::<Stored, _>("SELECT LAST_INSERT_ID()").await.unwrap_or_else(|error| {
            tracing::warn!("a job's LAST_INSERT_ID() cannot be read from MySQL, and is now 0: {error}");
            None
        });
        *last_insert_id = id.and_then(|id| mysql_async::from_value_opt::<u64>(id).ok()).unwrap_or(0).cast_signed();
    }
}

fn restore_id(last_insert_id: i64) -> String {
    format!("DO LAST_INSERT_ID({})", last_insert_id.cast_unsigned())
}

impl Ping for MySql {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            if let Some(connection) = &mut self.connection { connection.ping().await.is_ok() } else { false }
        })
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        // Close the socket now, or the driver would go on to read the whole of an unfinished result. An error does not
        // matter, since the connection is gone either way.
        let _ = self.connection.take().map(|connection| connection.disconnect().now_or_never());
        // Kill a running statement. The server would otherwise finish it, and keep its locks until then.
        if self.is_busy
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(kill_or_warn(self.config.clone(), self.process_entry.take()));
        }
    }
}

async fn kill_or_warn(config: Config, process_entry: Option<(u64, String)>) {
    let why = match process_entry {
        Some(process_entry) => match tokio::time::timeout(INTERNAL_QUERY_TIMEOUT, kill(config, process_entry)).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {INTERNAL_QUERY_TIMEOUT:?}"),
        },
        None => "its connection was not found in the process list".into(),
    };
    tracing::warn!("a plugin's abandoned statement on MySQL could not be killed, and may still run: {why}");
}

async fn kill(config: Config, (id, address): (u64, String)) -> Result<(), database::Error> {
    let mut other = config.connect(0).await?;
    let listed = "SELECT 1 FROM information_schema.processlist WHERE id = ? AND host = ?";
    if other.exec_first::<Stored, _, _>(listed, (id, address)).await?.is_some() {
        other.query_drop(format!("KILL {id}")).await?;
    }
    Ok(other.disconnect().await?)
}

/// Runs the statement. Gives its reply, and whether it returned rows.
async fn fetch(
    connection: &mut Conn,
    statement: &str,
    parameters: Vec<Value>,
    reply: Reply,
) -> Result<(Reply, bool), DriverError> {
    let prepared = match connection.prep(space_after_colons(statement)).await {
        Ok(prepared) => prepared,
        // MySQL cannot prepare some statements, such as SAVEPOINT and CREATE TRIGGER. The text did parse, so it is a
        // single statement, and is safe to send as it is.
        Err(mysql_async::Error::Server(error)) if error.code == CANNOT_BE_PREPARED && parameters.is_empty() => {
            return read(connection.query_iter(statement).await?, reply).await;
        }
        Err(error) => return Err(error.into()),
    };
    check_count(prepared.num_params().into(), parameters.len())?;
    let parameters = parameters.into_iter().map(|value| match value {
        Value::Null => Stored::NULL,
        Value::Boolean(value) => Stored::Int(value.into()),
        Value::Integer(value) => Stored::Int(value),
        Value::Real(value) => Stored::Double(value),
        Value::Text(text) | Value::Json(text) => Stored::Bytes(text.into()),
        Value::Bytes(bytes) => Stored::Bytes(bytes),
    });
    read(connection.exec_iter(prepared, parameters.collect::<Vec<_>>()).await?, reply).await
}

/// Puts a space after the colon of a label such as `again:loop`, since the driver would take `:loop` for a parameter.
fn space_after_colons(statement: &str) -> Cow<'_, str> {
    let (mut tokens, mut spaced, mut copied) = (Tokens::new(statement, Dialect::MySql), String::new(), 0);
    while let Some(token) = tokens.next() {
        if token == Token::Symbol(':') && tokens.peek().is_some_and(|word| word.is("BEGIN LOOP REPEAT WHILE FOR")) {
            let end = statement.len() - tokens.rest.len();
            spaced.extend([&statement[copied..end], " "]);
            copied = end;
        }
    }
    if copied == 0 { statement.into() } else { (spaced + &statement[copied..]).into() }
}

/// Reads the results. A procedure may give several, and the guest gets the rows of the first.
async fn read(mut results: QueryResult<'_, '_, impl Protocol>, mut reply: Reply) -> Result<(Reply, bool), DriverError> {
    let columns = results.columns().unwrap_or_default();
    reply.set_columns(columns.iter().map(Column::name_str));
    reply.changed = if columns.is_empty() { results.affected_rows() } else { 0 };
    while let Some(mut row) = results.next().await? {
        reply.push(|index| decode(&columns[index], row.take(index).ok_or("the row is too short")?))?;
    }
    while let Some(columns) = results.columns() {
        reply.changed += if columns.is_empty() { results.affected_rows() } else { 0 };
        while results.next().await?.is_some() {}
    }
    // This reports the error of a later result, if there is one.
    results.drop_result().await?;
    Ok((reply, !columns.is_empty()))
}

fn decode(column: &Column, value: Stored) -> Result<Value, BoxDynError> {
    use ColumnType::*;
    let unsigned = |number: u64| number.try_into().map_or_else(|_| Value::Text(number.to_string()), Value::Integer);
    let microseconds = |hours: u64, minutes: u8, seconds: u8, fraction: u32| {
        ((hours * 60 + u64::from(minutes)) * 60 + u64::from(seconds)) * 1_000_000 + u64::from(fraction)
    };
    Ok(match (value, column.column_type()) {
        (Stored::NULL, _) => Value::Null,
        // BOOLEAN is TINYINT(1), which holds other numbers too.
        (Stored::Int(number @ (0 | 1)), MYSQL_TYPE_TINY) if column.column_length() == 1 => Value::Boolean(number == 1),
        (Stored::Int(number), _) => Value::Integer(number),
        (Stored::UInt(number), _) => unsigned(number),
        // Convert through text, since widening the float would turn 0.1 into 0.10000000149.
        (Stored::Float(number), _) => Value::Real(number.to_string().parse()?),
        (Stored::Double(number), _) => Value::Real(number),
        (Stored::Date(year, month, day, ..), MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE) => {
            Value::Text(format!("{year:04}-{month:02}-{day:02}"))
        }
        (Stored::Date(year, month, day, hours, minutes, seconds, fraction), _) => {
            let time = time_text(microseconds(hours.into(), minutes, seconds, fraction));
            Value::Text(format!("{year:04}-{month:02}-{day:02}T{time}"))
        }
        (Stored::Time(is_negative, days, hours, minutes, seconds, fraction), _) => {
            let time = time_text(microseconds(u64::from(days) * 24 + u64::from(hours), minutes, seconds, fraction));
            let time = if fraction == 0 { &time } else { time.trim_end_matches('0') };
            Value::Text(format!("{}{time}", if is_negative { "-" } else { "" }))
        }
        (Stored::Bytes(bits), MYSQL_TYPE_BIT) => {
            unsigned(bits.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
        }
        (Stored::Bytes(json), MYSQL_TYPE_JSON) => Value::Json(String::from_utf8(json)?),
        (Stored::Bytes(digits), MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL) => Value::Text(String::from_utf8(digits)?),
        (Stored::Bytes(bytes), _) if column.character_set() == BINARY_CHARSET => Value::Bytes(bytes),
        (Stored::Bytes(text), _) => Value::Text(String::from_utf8(text)?),
    })
}

impl From<mysql_async::Error> for DriverError {
    fn from(error: mysql_async::Error) -> Self {
        database::Error::from(error).into()
    }
}
