//! PostgreSQL and MySQL.

use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions};
use tokio::time::Instant;

use super::{Database, Row, no_table};
use crate::store::{Error, Result};

/// Statements differ in their numbers, so none is kept. Users' text is only ever in parameters.
macro_rules! run {
    ($connection:expr, $sql:expr, $parameters:expr) => {{
        let query = sqlx::query_as(AssertSqlSafe($sql)).persistent(false);
        $parameters.iter().fold(query, |query, text| query.bind(*text)).fetch_all($connection).await.map_err(failed)
    }};
}

pub(super) struct Postgres {
    connection: PgConnection,
    options: PgConnectOptions,
    channel: String,
    listener: Option<PgListener>,
}

impl Postgres {
    pub async fn open(url: &str, table: &str) -> Result<Self> {
        let options = url.parse::<PgConnectOptions>().map_err(failed)?.disable_statement_logging();
        let connection = options.connect().await.map_err(failed)?;
        Ok(Self { connection, options, channel: table.to_ascii_lowercase(), listener: None })
    }

    async fn listen(&mut self) -> sqlx::Result<PgListener> {
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let mut listener = PgListener::connect_with(&pool.connect_lazy_with(self.options.clone())).await?;
        listener.eager_reconnect(false);
        listener.listen(&self.channel).await?;
        Ok(listener)
    }
}

#[async_trait::async_trait]
impl Database for Postgres {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>> {
        // The server keeps every notification until each listener has read it.
        if let Some(listener) = &mut self.listener {
            while let Some(notified) = futures_util::FutureExt::now_or_never(listener.try_recv()) {
                notified.map_err(failed)?.ok_or_else(deaf)?;
            }
        }
        run!(&mut self.connection, sql, parameters)
    }

    async fn changed(&mut self, deadline: Instant) -> Result<()> {
        match &mut self.listener {
            // It returns at once, for what was committed before it listened.
            None => self.listener = Some(self.listen().await.map_err(failed)?),
            Some(listener) => {
                if let Ok(notified) = tokio::time::timeout_at(deadline, listener.try_recv()).await {
                    notified.map_err(failed)?.ok_or_else(deaf)?;
                }
            }
        }
        Ok(())
    }
}

pub(super) struct Mysql(MySqlConnection);

impl Mysql {
    pub async fn open(url: &str) -> Result<Self> {
        let options = url.parse::<MySqlConnectOptions>().map_err(failed)?.disable_statement_logging();
        let mut connection = options.connect().await.map_err(failed)?;
        // So that deleting locks no gap into which the application inserts.
        let settings = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SET autocommit = 1";
        sqlx::raw_sql(settings).execute(&mut connection).await.map_err(failed)?;
        Ok(Self(connection))
    }
}

#[async_trait::async_trait]
impl Database for Mysql {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>> {
        run!(&mut self.0, sql, parameters)
    }
}

fn deaf() -> Error {
    Error::Unavailable("the connection that listens for commits was closed".into())
}

fn failed(error: sqlx::Error) -> Error {
    let state = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    match (&error, &*state) {
        (sqlx::Error::Configuration(_), _) => Error::Config(error.to_string()),
        (_, "42P01" | "42S02") => no_table(&error),
        // The classes of SQLSTATE for bad data, credentials, databases, and statements or rights.
        _ if ["22", "28", "3D", "42"].iter().any(|class| state.starts_with(class)) => Error::Refused(error.to_string()),
        _ => Error::Unavailable(error.to_string()),
    }
}
