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
use super::driver::{BoxDynError, Cleanup, Driver, Fault, Reply, check_count, time_text};
use super::statement::{Kind, Statement};
use super::tokens::{Dialect, Token, Tokens};
use crate::capability::Error;
use crate::capability::pool::Ping;

const CANNOT_BE_PREPARED: u16 = 1295;
const BINARY_CHARSET: u16 = 63;
const OWN_STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

struct MySql {
    /// None only while it is dropped.
    connection: Option<Conn>,
    config: Config,
    /// Its id and client address, as the server lists them. A restarted server gives the id alone to another.
    listed_as: Option<(u64, String)>,
    /// What the server set when the connection opened. A reset undoes that too.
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
    /// That was rolled back for `SET TRANSACTION`, and BEGIN is due again before any other statement.
    Configuring,
    Running,
}

pub async fn connect(url: &str, max_reply: usize) -> Result<Box<dyn Driver>, Fault> {
    let config = Config::parse(url)?;
    let mut connection = config.connect(max_reply).await?;
    let inquiries = async { (listed_as(&mut connection).await, initial_settings(&mut connection).await) };
    let late = |_| Fault::Lost(format!("no answer in {OWN_STATEMENT_TIMEOUT:?}"));
    let (listed_as, initial_settings) = tokio::time::timeout(OWN_STATEMENT_TIMEOUT, inquiries).await.map_err(late)?;
    Ok(Box::new(MySql {
        connection: Some(connection),
        config,
        listed_as,
        initial_settings,
        is_busy: false,
        has_inserted: false,
        phase: Phase::Running,
        cleanup: Cleanup::Reset,
    }))
}

async fn listed_as(connection: &mut Conn) -> Option<(u64, String)> {
    let own = "SELECT CAST(id AS UNSIGNED), host FROM information_schema.processlist WHERE id = CONNECTION_ID()";
    mysql_async::from_row_opt(connection.query_first(own).await.ok()??).ok()
}

/// The SET statements of the server's `init_connect`, and then ours, which override them.
async fn initial_settings(connection: &mut Conn) -> Option<String> {
    let text = |value| mysql_async::from_value_opt::<String>(value).ok();
    let script = text(connection.query_first("SELECT @@init_connect").await.ok()??)?;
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
    // The server does not run it for an administrator.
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
    async fn run_alone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, Fault> {
        // Any statement may read it, through a trigger or a function.
        if *last_insert_id != 0 {
            self.connection()?.query_drop(restore_id(*last_insert_id)).await?;
        }
        let reply = self.run(statement, parameters, reply).await?;
        self.note_insert_id(last_insert_id).await;
        Ok(reply)
    }

    async fn begin(&mut self, last_insert_id: i64) -> Result<(), Fault> {
        self.phase = Phase::Begun;
        // A statement such as LOCK TABLES commits, and with autocommit each later one would commit by itself.
        Ok(self.connection()?.query_drop(restore_id(last_insert_id) + "; SET autocommit = 0; BEGIN").await?)
    }

    async fn run(&mut self, statement: &Statement<'_>, parameters: Vec<Value>, reply: Reply) -> Result<Reply, Fault> {
        if statement.sets("autocommit") {
            return Err(Fault::Refused(Error::Invalid(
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
        self.is_busy = matches!(result, Err(Fault::TooLarge | Fault::Unreadable(..)));
        // The server's answer has an id also where the statement gave one itself, and has none after RETURNING.
        let has_rows = result.as_ref().is_ok_and(|(_, has_rows)| *has_rows);
        self.has_inserted |= self.connection()?.last_insert_id().is_some()
            || (has_rows && statement.starts_with("INSERT REPLACE"))
            || statement.kind != Kind::Plain
            || statement.calls("last_insert_id");
        result.map(|(reply, _)| reply)
    }

    async fn end(&mut self, word: &'static str, last_insert_id: &mut i64) -> Result<(), Fault> {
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
    fn connection(&mut self) -> Result<&mut Conn, Fault> {
        self.connection.as_mut().ok_or_else(|| Fault::Lost("the connection is closed".into()))
    }

    async fn advance_phase(&mut self, configures: bool) -> Result<(), Fault> {
        let before = self.phase;
        self.phase = if configures && before != Phase::Running { Phase::Configuring } else { Phase::Running };
        match (before, self.phase) {
            (Phase::Begun, Phase::Configuring) => Ok(self.connection()?.query_drop("ROLLBACK").await?),
            (Phase::Configuring, Phase::Running) => Ok(self.connection()?.query_drop("BEGIN").await?),
            _ => Ok(()),
        }
    }

    /// The session's work is committed by now, so an error only leaves the job with no id.
    async fn note_insert_id(&mut self, last_insert_id: &mut i64) {
        let Some(connection) = self.connection.as_mut().filter(|_| self.has_inserted) else { return };
        let id = connection.query_first::<Stored, _>("SELECT LAST_INSERT_ID()").await.ok().flatten();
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
        // Left to itself, the driver would go on to read the whole of an unfinished result.
        let _ = self.connection.take().map(|connection| connection.disconnect().now_or_never());
        // The server would finish a statement whose client has gone, and keep its locks until then.
        if self.is_busy
            && let Some(listed_as) = self.listed_as.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(tokio::time::timeout(OWN_STATEMENT_TIMEOUT, kill(self.config.clone(), listed_as)));
        }
    }
}

async fn kill(config: Config, (id, address): (u64, String)) -> Result<(), database::Error> {
    let mut other = config.connect(0).await?;
    let listed = "SELECT 1 FROM information_schema.processlist WHERE id = ? AND host = ?";
    if other.exec_first::<Stored, _, _>(listed, (id, address)).await?.is_some() {
        other.query_drop(format!("KILL {id}")).await?;
    }
    Ok(other.disconnect().await?)
}

/// Also tells whether the statement gave rows.
async fn fetch(
    connection: &mut Conn,
    statement: &str,
    parameters: Vec<Value>,
    reply: Reply,
) -> Result<(Reply, bool), Fault> {
    let prepared = match connection.prep(space_after_colons(statement)).await {
        Ok(prepared) => prepared,
        // Such as SAVEPOINT and CREATE TRIGGER on MySQL. It did parse, so it is one statement.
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

/// The driver takes the `:loop` of a label such as `again:loop` for a parameter.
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

/// A procedure may give several results. The first is the guest's.
async fn read(mut results: QueryResult<'_, '_, impl Protocol>, mut reply: Reply) -> Result<(Reply, bool), Fault> {
    let columns = results.columns().unwrap_or_default();
    reply.name(columns.iter().map(Column::name_str));
    reply.changed = if columns.is_empty() { results.affected_rows() } else { 0 };
    while let Some(mut row) = results.next().await? {
        reply.push(|index| decode(&columns[index], row.take(index).ok_or("the row is too short")?))?;
    }
    while let Some(columns) = results.columns() {
        reply.changed += if columns.is_empty() { results.affected_rows() } else { 0 };
        while results.next().await?.is_some() {}
    }
    // The error of a later result comes to light here.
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
        // By way of its digits, so that 0.1 stays 0.1.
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

impl From<mysql_async::Error> for Fault {
    fn from(error: mysql_async::Error) -> Self {
        database::Error::from(error).into()
    }
}
