//! One connection to the store's database, which sends many statements in one round trip.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::stalls::transfer_time;
use super::statement::{Rows, Statement};
use crate::config::Database;
use crate::database::postgres::Connection;
use crate::{Error, Result, database};

/// More than the largest row, which is a job with its result.
const MAX_MESSAGE: usize = 512 << 20;
/// How long the server may be silent while a request waits, beside the time that large parameters get.
const DEADLINE: Duration = Duration::from_secs(10);

const LOCK_TIMEOUT: &str = "55P03";
const DISK_FULL: &str = "53100";
const INSUFFICIENT_PRIVILEGE: &str = "42501";

pub(super) struct Link {
    pub connection: Connection,
    /// False behind a pooler, where each transaction may run in another session.
    pub is_direct: bool,
    database: Arc<Database>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    prepared: HashMap<String, tokio_postgres::Statement>,
    has_waited_in_vain_for_lock: bool,
}

impl Link {
    pub async fn connect(database: &Arc<Database>) -> Result<Self> {
        let connection = database.config.connect(MAX_MESSAGE).await.map_err(|error| explain(database, error))?;
        let is_direct = connection.is_direct().await.map_err(|error| explain(database, error))?;
        Ok(Self { connection, is_direct, database: database.clone(), state: Mutex::default() })
    }

    /// Gives each statement's rows, or the first error.
    pub async fn send(&self, statements: Vec<Statement>) -> Result<Vec<Rows>> {
        self.send_each(statements).await?.into_iter().collect()
    }

    /// Like [`send`](Self::send), but gives each statement's outcome.
    pub async fn send_each(&self, statements: Vec<Statement>) -> Result<Vec<Result<Rows>>> {
        let sending = transfer_time(statements.iter().map(Statement::size).sum());
        self.within(DEADLINE + sending, self.pipeline(statements)).await
    }

    async fn pipeline(&self, statements: Vec<Statement>) -> Result<Vec<Result<Rows>>> {
        let mut prepared = Vec::with_capacity(statements.len());
        for statement in &statements {
            prepared.push(self.prepare(statement).await.map_err(|error| self.failed(error))?);
        }
        // Each is sent when it is first polled, and so in this order.
        let answers = join_all(statements.iter().zip(prepared).map(|(statement, prepared)| async move {
            let parameters = statement.parameters.iter();
            let rows = match prepared {
                Some(prepared) => self.connection.query_raw(&prepared, parameters).await?,
                None => {
                    let typed = parameters.map(|parameter| (parameter, parameter.kind.clone()));
                    self.connection.query_typed_raw(&self.database.qualify(&statement.sql), typed).await?
                }
            };
            rows.try_collect().await.map(Rows)
        }));
        Ok(answers.await.into_iter().map(|answer| answer.map_err(|error| self.failed(error))).collect())
    }

    pub async fn query(&self, statement: Statement) -> Result<Rows> {
        Ok(self.send(vec![statement]).await?.pop().unwrap_or_default())
    }

    /// Runs statements that have no parameters, as they are written.
    pub async fn run_script(&self, script: &str) -> Result<()> {
        self.within(DEADLINE, async { self.connection.batch_execute(script).await.map_err(|error| self.failed(error)) })
            .await
    }

    /// Makes a round trip that runs nothing. It may overlap others.
    pub async fn ping(&self) -> Result<()> {
        self.connection.check_connection().await.map_err(|error| self.failed(error))
    }

    /// Closes the connection if the answer is late. The deadline moves on for as long as bytes keep arriving.
    async fn within<T>(&self, deadline: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut answer, mut give_up) = (pin!(answer), Instant::now() + deadline);
        while give_up > Instant::now() {
            if let Ok(answer) = tokio::time::timeout_at(give_up, &mut answer).await {
                return answer;
            }
            give_up = self.connection.last_read() + DEADLINE;
        }
        self.connection.close();
        Err(explain(&self.database, database::Error::Unavailable(format!("no answer in {deadline:?}"))))
    }

    /// Whether a statement has timed out on a lock since this was last asked.
    pub fn take_lock_timeout(&self) -> bool {
        std::mem::take(&mut self.state().has_waited_in_vain_for_lock)
    }

    /// Planning a statement takes longer than running it for a few jobs, so a session of our own keeps its plans.
    async fn prepare(&self, statement: &Statement) -> Result<Option<tokio_postgres::Statement>, tokio_postgres::Error> {
        let known = self.state().prepared.get(&statement.sql).cloned();
        if known.is_some() || !self.is_direct {
            return Ok(known);
        }
        let types: Vec<_> = statement.parameters.iter().map(|parameter| parameter.kind.clone()).collect();
        let prepared = self.connection.prepare_typed(&self.database.qualify(&statement.sql), &types).await?;
        self.state().prepared.insert(statement.sql.clone(), prepared.clone());
        Ok(Some(prepared))
    }

    fn failed(&self, error: tokio_postgres::Error) -> Error {
        let error = self.connection.explain(error);
        if error.is_connection_lost() {
            self.connection.close();
        }
        self.state().has_waited_in_vain_for_lock |= error.sqlstate() == Some(LOCK_TIMEOUT);
        explain(&self.database, error)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Names the store, and what to do where that is known.
fn explain(database: &Database, error: database::Error) -> Error {
    let remedy = match error.sqlstate() {
        Some(DISK_FULL) => return Error::Full(format!("{database}: {error}")),
        Some(LOCK_TIMEOUT) => "; another process has held one of the store's locks for 3 s",
        Some(INSUFFICIENT_PRIVILEGE) => {
            "; use the role that owns the schema, or grant this one its tables and sequences"
        }
        _ => "",
    };
    let text = format!("{database}: {error}{remedy}");
    match error.into() {
        Error::Config(_) => Error::Config(text),
        Error::Refused(_) => Error::Refused(text),
        _ => Error::Unavailable(text),
    }
}
