//! Turns SQLite's failures into the store's errors.

use std::path::Path;

use rusqlite::ErrorCode;

use crate::Error;
use crate::job::Invalid;

pub(super) type SqliteResult<T> = Result<T, SqliteError>;

/// A failure whose message does not name the file yet.
#[derive(Debug, thiserror::Error)]
pub(super) enum SqliteError {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<Invalid> for SqliteError {
    fn from(invalid: Invalid) -> Self {
        Self::Store(invalid.into())
    }
}

impl SqliteError {
    /// The store's error for this failure in the file at `path`.
    pub(super) fn in_file(self, path: &Path) -> Error {
        let error = match self {
            Self::Store(error) => return error,
            Self::Sql(error) => error,
        };
        let text = format!("the SQLite store {}: {error}", path.display());
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Error::Unavailable(format!("{text}; is a process that shares it stopped in mid-write?"))
            }
            Some(ErrorCode::DiskFull) => Error::Full(text),
            Some(ErrorCode::TooBig | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Error::Refused(text),
            // An error with no code means that a column held something that this format never writes.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => Error::Unreadable(text),
            Some(_) => Error::Unavailable(text),
        }
    }

    /// Like [`in_file`](Self::in_file), when the file is first opened. Failing to open it then means a wrong path, not an outage.
    pub(super) fn on_opening(self, path: &Path) -> Error {
        let Self::Sql(error) = &self else { return self.in_file(path) };
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => not_a_store(path),
            Some(ErrorCode::CannotOpen) => Error::Config(format!(
                "cannot open the SQLite store {}: it must be a file, in a folder that exists, and this user must be allowed to write both",
                path.display()
            )),
            _ => self.in_file(path),
        }
    }
}

pub(super) fn not_a_store(path: &Path) -> Error {
    Error::Config(format!("{} is not a Thallo store, and was left as it is: name another file", path.display()))
}
