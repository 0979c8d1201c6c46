//! SQLite. It runs inside the node, so a guest is kept to its one file and from what the whole process shares.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::task::spawn_blocking;

use super::Value;
use super::driver::{Cleanup, Driver, DriverError, Reply, check_count};
use super::statement::{Kind, Statement};
use crate::capability::Error;
use crate::capability::pool::Ping;

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const STEPS_BETWEEN_CHECKS: i32 = 100;
/// The pragmas that a guest may use. Others can move files, size the process's heap or corrupt the schema.
const ALLOWED_PRAGMAS: &str = "application_id data_version defer_foreign_keys foreign_key_check foreign_key_list \
    incremental_vacuum index_info index_list index_xinfo integrity_check journal_mode optimize page_count page_size \
    quick_check table_info table_list table_xinfo user_version wal_checkpoint";

struct Sqlite {
    /// None while a blocking thread uses the connection.
    connection: Option<Connection>,
    write: bool,
    is_abandoned: Arc<AtomicBool>,
    /// Whether this session has run an INSERT, UPDATE or DELETE. Until then, `changes()` is another job's.
    has_written: bool,
    /// SQLite cannot reset a connection, so one that may have a temporary table or a pragma set is closed.
    cleanup: Cleanup,
}

pub fn has_folder(path: &Path) -> bool {
    path.with_file_name(".").is_dir()
}

pub async fn open(path: PathBuf, write: bool, max_value: usize) -> Result<Box<dyn Driver>, DriverError> {
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let flag = is_abandoned.clone();
    let connection = blocking(move || {
        let read_write = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let mode = if write { read_write } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
        if write {
            // If this fails SQLite fails too, and its error is the one to report.
            let _ = thallo_core::private::create_file(&path);
        }
        // SQLite would read a name that starts with `file:` as a URI, which names another file than was granted.
        let path = std::path::Path::new(".").join(path);
        let connection = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // On macOS, a commit without `fullfsync` stays in the drive's cache.
        connection.pragma_update(None, "fullfsync", true)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // Forbid ATTACH. This also stops VACUUM INTO, which attaches its file.
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, max_value.try_into().unwrap_or(i32::MAX))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.authorizer(Some(authorize))?;
        // The progress handler stops a long statement once its job has ended. The commit hook stops a short one that
        // was waiting for a lock at that time.
        let is_abandoned = move || flag.load(SeqCst);
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(is_abandoned.clone()))?;
        connection.commit_hook(Some(is_abandoned))?;
        Ok(connection)
    });
    let connection = Some(connection.await?.map_err(classify_error)?);
    Ok(Box::new(Sqlite { connection, write, is_abandoned, has_written: false, cleanup: Cleanup::Nothing }))
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    let is_allowed = match context.action {
        // With a store's application id the file would pass for a store, and the node would refuse to start while it is
        // granted.
        AuthAction::Pragma { pragma_name, pragma_value: Some(_) }
            if pragma_name.eq_ignore_ascii_case("application_id") =>
        {
            false
        }
        AuthAction::Pragma { pragma_name, .. } => {
            ALLOWED_PRAGMAS.split(' ').any(|name| name.eq_ignore_ascii_case(pragma_name))
        }
        // `fts3_tokenizer` takes and gives addresses in the node's memory.
        AuthAction::Function { function_name } => !matches!(function_name, "fts3_tokenizer" | "load_extension"),
        AuthAction::Attach { .. } => false,
        _ => true,
    };
    if is_allowed { Authorization::Allow } else { Authorization::Deny }
}

#[async_trait]
impl Driver for Sqlite {
    async fn run_standalone(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
        last_insert_id: &mut i64,
    ) -> Result<Reply, DriverError> {
        self.start_session(*last_insert_id);
        let result = self.run(statement, parameters, reply).await;
        *last_insert_id = self.last_insert_id();
        result
    }

    async fn begin(&mut self, last_insert_id: i64, _: Option<Duration>) -> Result<(), DriverError> {
        self.start_session(last_insert_id);
        // A transaction that reads before it takes the write lock fails if another wrote in between.
        let statement = if self.write { "BEGIN IMMEDIATE" } else { "BEGIN" };
        self.run_blocking(move |connection| connection.execute_batch(statement).map_err(classify_error)).await
    }

    async fn run(
        &mut self,
        statement: &Statement<'_>,
        parameters: Vec<Value>,
        reply: Reply,
    ) -> Result<Reply, DriverError> {
        if statement.calls_without_arguments("total_changes")
            || (statement.calls_without_arguments("changes") && !self.has_written)
        {
            let why = "changes() and total_changes() would count other jobs' rows; use the count that `execute` gives";
            return Err(DriverError::Refused(Error::Invalid(why.into())));
        } else if statement.kind == Kind::Other {
            self.cleanup = Cleanup::Close;
        }
        let text = statement.text.to_owned();
        let (reply, writes) = self.run_blocking(move |connection| fetch(connection, &text, parameters, reply)).await?;
        self.has_written |= writes && statement.kind == Kind::Plain;
        Ok(reply)
    }

    async fn end(&mut self, word: &'static str, last_insert_id: &mut i64) -> Result<(), DriverError> {
        self.run_blocking(move |connection| connection.execute_batch(word).map_err(classify_error)).await?;
        *last_insert_id = self.last_insert_id();
        Ok(())
    }

    fn cleanup(&self) -> Cleanup {
        self.cleanup
    }
}

impl Ping for Sqlite {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        Box::pin(async { true })
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.is_abandoned.store(true, SeqCst);
    }
}

impl Sqlite {
    fn start_session(&mut self, last_insert_id: i64) {
        self.has_written = false;
        if let Some(connection) = &self.connection {
            // SAFETY: the handle is open while `connection` lives, and no other thread has it. The call sets one field.
            unsafe { rusqlite::ffi::sqlite3_set_last_insert_rowid(connection.handle(), last_insert_id) };
        }
    }

    fn last_insert_id(&self) -> i64 {
        self.connection.as_ref().map_or(0, Connection::last_insert_rowid)
    }

    async fn run_blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T, DriverError> + Send + 'static,
    ) -> Result<T, DriverError> {
        let connection = self.connection.take().ok_or_else(|| DriverError::Lost("the connection is closed".into()))?;
        let (result, connection) = blocking(move || (work(&connection), connection)).await?;
        self.connection = Some(connection);
        result
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, DriverError> {
    spawn_blocking(work).await.map_err(|error| DriverError::Lost(error.to_string()))
}

/// Runs the statement. Gives its reply, and whether it is a statement that writes.
fn fetch(
    connection: &Connection,
    statement: &str,
    parameters: Vec<Value>,
    mut reply: Reply,
) -> Result<(Reply, bool), DriverError> {
    let mut prepared = connection.prepare_cached(statement).map_err(classify_error)?;
    check_count(prepared.parameter_count(), parameters.len())?;
    let (changes_before, writes) = (connection.total_changes(), !prepared.readonly());
    let parameters = in_sqlites_order(&prepared, parameters)?.into_iter().map(|value| match value {
        Value::Null => Stored::Null,
        Value::Boolean(value) => value.into(),
        Value::Integer(value) => value.into(),
        Value::Real(value) => value.into(),
        Value::Text(text) | Value::Json(text) => text.into(),
        Value::Bytes(bytes) => bytes.into(),
    });
    reply.set_columns(prepared.column_names().into_iter());
    let mut rows = prepared.query(rusqlite::params_from_iter(parameters)).map_err(classify_error)?;
    while let Some(row) = rows.next().map_err(classify_error)? {
        reply.set_columns((0..).map_while(|index| row.as_ref().column_name(index).ok()));
        reply.push(|index| {
            Ok(match row.get_ref(index)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(value) => Value::Integer(value),
                ValueRef::Real(value) => Value::Real(value),
                ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
                ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
            })
        })?;
    }
    // `changes()` keeps the count of an earlier statement, so it is used only if this one changed something.
    reply.changed = if connection.total_changes() == changes_before { 0 } else { connection.changes() };
    Ok((reply, writes))
}

/// Reorders the values so that `$2` means the second one. SQLite treats `$2` as a name, and numbers names in the order
/// in which they first appear.
fn in_sqlites_order(prepared: &rusqlite::Statement<'_>, values: Vec<Value>) -> Result<Vec<Value>, DriverError> {
    let mut values: Vec<_> = values.into_iter().map(Some).collect();
    let take = |position: usize| {
        let number = prepared.parameter_name(position).and_then(|name| name.strip_prefix('$')?.parse().ok());
        values.get_mut(number.unwrap_or(position).checked_sub(1)?)?.take()
    };
    let ordered: Option<_> = (1..=prepared.parameter_count()).map(take).collect();
    let why = "number the parameters from $1 with no gap, and do not mix them with `?`";
    ordered.ok_or_else(|| DriverError::Refused(Error::Invalid(why.into())))
}

fn classify_error(error: rusqlite::Error) -> DriverError {
    let (code, why) = match error {
        // Use only the message, since this error's full text quotes the whole statement.
        rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg),
        error => (error.sqlite_error_code(), error.to_string()),
    };
    let is_forbidden = why.starts_with("too many attached") || why.starts_with("not authorized");
    DriverError::Refused(match code {
        Some(ErrorCode::TooBig) => return DriverError::TooLarge,
        code if is_forbidden || code == Some(ErrorCode::AuthorizationForStatementDenied) => {
            Error::Invalid("ATTACH, VACUUM, and pragmas and functions that reach beyond the file are refused".into())
        }
        Some(code) if code != ErrorCode::ApiMisuse && !why.ends_with("syntax error") && why != "incomplete input" => {
            Error::Failed(why)
        }
        _ => Error::Invalid(why),
    })
}
