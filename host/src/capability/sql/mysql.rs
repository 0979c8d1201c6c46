//! MySQL and MariaDB.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::error::BoxDynError;
use sqlx::mysql::types::MySqlTime;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlValueRef};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Decode, Either, Executor, MySql, Row, SqlSafeStr, Statement,
    Type, TypeInfo, ValueRef,
};

use super::Value;
use super::driver::{Driver, Fault, Reply, check_count};
use crate::capability::Error;
use crate::capability::pool::Ping;

const SYNTAX_ERROR: u16 = 1064;
const CANNOT_BE_PREPARED: u16 = 1295;
/// Shutting down, killed, or read-only. After a failover, the URL may lead to another server.
const CONNECTION_ERRORS: [u16; 5] = [1053, 1290, 1836, 1927, 4031];
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

struct Session {
    connection: MySqlConnection,
    options: MySqlConnectOptions,
    /// Its id and client address, as the server lists them. A restarted server gives the id alone to another.
    listed_as: Option<(u64, String)>,
    is_busy: bool,
}

pub async fn connect(url: &str) -> Result<Box<dyn Driver>, Fault> {
    let options = url.parse::<MySqlConnectOptions>().map_err(fault)?.disable_statement_logging();
    let mut connection = options.connect().await.map_err(fault)?;
    let own = "SELECT CAST(id AS UNSIGNED), host FROM information_schema.processlist WHERE id = CONNECTION_ID()";
    let listed_as = sqlx::query_as(own).fetch_one(&mut connection).await.ok();
    Ok(Box::new(Session { connection, options, listed_as, is_busy: false }))
}

#[async_trait]
impl Driver for Session {
    async fn run(&mut self, statement: &str, parameters: Vec<Value>, reply: Reply) -> Result<Reply, Fault> {
        self.is_busy = true;
        let result = fetch(&mut self.connection, statement, parameters, reply).await;
        self.is_busy = false;
        result
    }

    async fn control(&mut self, word: &'static str) -> Result<(), Fault> {
        self.connection.execute(word).await.map(drop).map_err(fault)
    }
}

impl Ping for Session {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.connection.ping().await.is_ok() })
    }
}

/// The server would finish a statement whose client has gone, and keep its locks until then.
impl Drop for Session {
    fn drop(&mut self) {
        let (true, Some((id, host)), Ok(runtime)) =
            (self.is_busy, self.listed_as.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let options = self.options.clone();
        let kill = async move {
            let mut other = options.connect().await?;
            let listed = sqlx::query("SELECT 1 FROM information_schema.processlist WHERE id = ? AND host = ?");
            if listed.bind(id).bind(host).fetch_optional(&mut other).await?.is_some() {
                other.execute(AssertSqlSafe(format!("KILL {id}"))).await?;
            }
            other.close().await
        };
        runtime.spawn(async { tokio::time::timeout(KILL_TIMEOUT, kill).await });
    }
}

async fn fetch(
    connection: &mut MySqlConnection,
    statement: &str,
    parameters: Vec<Value>,
    mut reply: Reply,
) -> Result<Reply, Fault> {
    let statement = AssertSqlSafe(statement).into_sql_str();
    let mut results = match connection.prepare(statement.clone()).await {
        Ok(prepared) => {
            check_count(prepared.parameters().and_then(Either::right).unwrap_or_default(), &parameters)?;
            reply.name(prepared.columns().iter().map(Column::name));
            connection.fetch_many(parameters.into_iter().fold(sqlx::query(statement), |query, value| match value {
                Value::Null => query.bind(None::<String>),
                Value::Boolean(value) => query.bind(value),
                Value::Integer(value) => query.bind(value),
                Value::Real(value) => query.bind(value),
                Value::Text(text) | Value::Json(text) => query.bind(text),
                Value::Bytes(bytes) => query.bind(bytes),
            }))
        }
        // Such as SAVEPOINT and CREATE TRIGGER on MySQL. It did parse, so it is one statement.
        Err(error) if parameters.is_empty() && refusal(&error).is_some_and(|it| it.number() == CANNOT_BE_PREPARED) => {
            connection.fetch_many(statement)
        }
        Err(error) => return Err(fault(error)),
    };
    // A procedure may give several results. The first is the guest's.
    let mut is_first = true;
    while let Some(result) = results.try_next().await.map_err(fault)? {
        match result {
            Either::Left(done) => (reply.changed, is_first) = (reply.changed + done.rows_affected(), false),
            Either::Right(row) if is_first => {
                reply.name(row.columns().iter().map(Column::name));
                reply.push(|index| decode(row.try_get_raw(index)?))?;
            }
            Either::Right(_) => {}
        }
    }
    Ok(reply)
}

fn decode(value: MySqlValueRef<'_>) -> Result<Value, BoxDynError> {
    fn read<'a, T: Decode<'a, MySql>>(value: MySqlValueRef<'a>) -> Result<T, BoxDynError> {
        T::decode(value)
    }
    if value.is_null() {
        return Ok(Value::Null);
    }
    let info = value.type_info().into_owned();
    Ok(match info.name() {
        // It is TINYINT(1), which holds other numbers too.
        "BOOLEAN" => match read(value)? {
            number @ (0 | 1) => Value::Boolean(number == 1),
            number => Value::Integer(number),
        },
        "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => Value::Integer(read(value)?),
        name if name.ends_with("UNSIGNED") || matches!(name, "YEAR" | "BIT") => {
            let number: u64 = read(value)?;
            number.try_into().map_or_else(|_| Value::Text(number.to_string()), Value::Integer)
        }
        // By way of its digits, so that 0.1 stays 0.1.
        "FLOAT" => Value::Real(read::<f32>(value)?.to_string().parse()?),
        "DOUBLE" => Value::Real(read(value)?),
        "JSON" => Value::Json(read(value)?),
        "DATE" => Value::Text(read::<NaiveDate>(value)?.to_string()),
        "DATETIME" | "TIMESTAMP" => Value::Text(read::<NaiveDateTime>(value)?.format("%FT%T%.f").to_string()),
        "TIME" => {
            let time: MySqlTime = read(value)?;
            let padding = if time.hours() < 10 && time.sign().is_positive() { "0" } else { "" };
            Value::Text(format!("{padding}{time}"))
        }
        name if matches!(name, "DECIMAL" | "SET") || <str as Type<MySql>>::compatible(&info) => {
            Value::Text(read(value)?)
        }
        _ => Value::Bytes(read(value)?),
    })
}

fn refusal(error: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    error.as_database_error()?.try_downcast_ref()
}

fn fault(error: sqlx::Error) -> Fault {
    let Some(refusal) = refusal(&error) else { return Fault::Lost(error.to_string()) };
    let (number, state) = (refusal.number(), refusal.code().unwrap_or("HY000"));
    let why = format!("{} (error {number}) (SQLSTATE {state})", refusal.message());
    match number {
        SYNTAX_ERROR => Fault::Refused(Error::Invalid(why)),
        _ if CONNECTION_ERRORS.contains(&number) || state.starts_with("08") => Fault::Lost(why),
        _ => Fault::Refused(Error::Failed(why)),
    }
}
