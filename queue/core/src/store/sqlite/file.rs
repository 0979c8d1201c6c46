//! Opens the file, checks its format, and creates the tables in a new one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;

use super::error::{SqliteError, SqliteResult, not_a_store};
use super::format::{self, FORMAT};
use super::locking::{SHORT_PAUSE, SHORT_TRIES, wait_eagerly};
use crate::store::request::IfMissing;
use crate::{Error, private};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Thlo");
/// How long another user's process may take to give this one access to a -wal or -shm file that it has just created.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens the first connection, and makes sure that the file is a store that this build can read or migrate.
///
/// The first process to use a store creates its -wal and -shm files, and only then sets their owner, group and mode.
/// Another user who comes in between cannot open them, or gets a connection that can never write. So that user tries again.
pub(super) fn open(path: &Path, if_missing: IfMissing) -> SqliteResult<Connection> {
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    loop {
        match try_open(path, if_missing) {
            Err(SqliteError::Sql(error)) if is_access_error(&error) && path.is_file() => {
                if Instant::now() > deadline {
                    // SQLite's error names none of the files.
                    let denied = companions(path).into_iter().find(|file| is_write_denied(file));
                    return Err(denied.map_or(error.into(), |file| read_only(&file).into()));
                }
                std::thread::sleep(SHORT_PAUSE);
            }
            result => return result,
        }
    }
}

fn is_access_error(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
}

fn try_open(path: &Path, if_missing: IfMissing) -> SqliteResult<Connection> {
    let mut connection = match if_missing {
        IfMissing::Create => {
            // If this fails SQLite fails too, and its error is the one to report.
            let _ = private::create_file(path);
            connect_with(path, OpenFlags::SQLITE_OPEN_CREATE)?
        }
        IfMissing::Fail if matches!(path.try_exists(), Ok(false)) => return Err(missing(path).into()),
        IfMissing::Fail => connect(path)?,
    };
    let blank = is_blank(&connection, path)?;
    if blank && if_missing == IfMissing::Fail {
        return Err(missing(path).into());
    }
    if blank {
        // This has no effect once the file's first page is written.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    // Also for a file that has its tables: a backup made by `VACUUM INTO` is not in WAL mode.
    enter_wal_mode(&connection)?;
    if blank {
        create(&mut connection, path)?;
    }
    // Only after the checks, since another program's file is left as it is.
    private::restrict_file(&real_path(path), &companions(path));
    // This does nothing, but fails if SQLite has opened the -wal or the -shm for reading alone.
    connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |_| Ok(()))?;
    Ok(connection)
}

/// The files that SQLite keeps beside a database. For a link, they are beside its target.
fn companions(path: &Path) -> [PathBuf; 3] {
    ["-wal", "-shm", "-journal"].map(|suffix| {
        let mut name = real_path(path).into_os_string();
        name.push(suffix);
        name.into()
    })
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn is_write_denied(file: &Path) -> bool {
    matches!(accessat(CWD, file, Access::WRITE_OK, AtFlags::EACCESS), Err(Errno::ACCESS | Errno::ROFS | Errno::PERM))
}

/// Tells whether an open file is still at its path. Connections go on writing to a file that has been deleted, and
/// nothing would ever read those jobs.
#[derive(Clone)]
pub(super) struct FileIdentity {
    path: Arc<Path>,
    inode: Option<u64>,
}

impl FileIdentity {
    pub(super) fn of(path: &Path) -> Self {
        let path: Arc<Path> = real_path(path).into();
        Self { inode: inode(&path), path }
    }

    pub(super) fn check(&self) -> SqliteResult<()> {
        if inode(&self.path) == self.inode {
            return Ok(());
        }
        let path = self.path.display();
        let why =
            format!("{path} was deleted or moved while it was open, so it takes no more jobs; restart this process");
        Err(Error::Refused(why).into())
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// Whether `path` is a store or a spool. It changes nothing, and a file that cannot be read is neither.
pub(super) fn is_store(path: &Path) -> bool {
    // Through SQLite, since closing a plain handle would drop the locks that this process has on the file.
    let id = connect(path).and_then(|it| Ok(it.pragma_query_value(None, "application_id", |row| row.get(0))?));
    id.is_ok_and(|id: i32| id == APPLICATION_ID)
}

/// A further connection to a file that [`open`] has checked.
pub(super) fn connect(path: &Path) -> SqliteResult<Connection> {
    connect_with(path, OpenFlags::empty())
}

fn connect_with(path: &Path, flags: OpenFlags) -> SqliteResult<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    #[allow(unused_mut, reason = "`busy_handler` needs it in newer versions of rusqlite")]
    let mut connection = Connection::open_with_flags(path, flags)?;
    // Even a read would create a -wal and a -shm, and leave them where the store's owner cannot write them.
    if is_write_denied(path) {
        return Err(read_only(path).into());
    }
    connection.busy_handler(Some(wait_eagerly))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise SQLite plans some cached statements anew whenever a bound value changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // On macOS, a sync without `fullfsync` leaves the write in the drive's cache. Other systems ignore it.
    connection.execute_batch(
        "PRAGMA cache_size = -16384;
         PRAGMA fullfsync = ON;
         PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = 4000;
         PRAGMA journal_size_limit = 25165824;",
    )?;
    Ok(connection)
}

/// Whether the file is empty. It fails for anything else but a store of a known format.
fn is_blank(connection: &Connection, path: &Path) -> SqliteResult<bool> {
    let header: (i32, i64, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match header {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, ..) => format::read(connection, path).map(|_| false),
        _ => Err(not_a_store(path).into()),
    }
}

/// When two processes switch at once, SQLite fails one of them without calling its busy handler.
fn enter_wal_mode(connection: &Connection) -> SqliteResult<()> {
    let deadline = Instant::now() + SHORT_PAUSE * SHORT_TRIES.unsigned_abs();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(SHORT_PAUSE);
            }
            result => return Ok(result?),
        }
    }
}

fn create(connection: &mut Connection, path: &Path) -> SqliteResult<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have won the lock first.
    if is_blank(&transaction, path)? {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
        tracing::info!("created the embedded store at {}", path.display());
    }
    Ok(())
}

fn missing(path: &Path) -> Error {
    Error::Config(format!(
        "there is no store at {}: `thallo run` or `thallo enqueue` creates it, and `--store` names another",
        path.display()
    ))
}

fn read_only(path: &Path) -> Error {
    Error::Config(format!(
        "this user cannot write {}, which every use of an SQLite store needs: run as the store's owner, \
         or give the file a group that both users are in, and `chmod g+rw` it",
        path.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_connection_asks_for_a_full_sync() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("thallo.db");
        for connection in [open(&path, IfMissing::Create).unwrap(), connect(&path).unwrap()] {
            assert!(connection.pragma_query_value(None, "fullfsync", |row| row.get::<_, bool>(0)).unwrap());
        }
    }
}
