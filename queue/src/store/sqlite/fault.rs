//! Turns SQLite's failures into the store's errors.

use std::path::Path;

use rusqlite::ErrorCode;

use crate::job::Invalid;
use crate::store::Error;

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// A failure that has yet to be given the name of its file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Self {
        Self::Store(invalid.into())
    }
}

impl Fault {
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
            Some(ErrorCode::DiskFull | ErrorCode::TooBig | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                Error::Refused(text)
            }
            // Without a code, a column held something that this format never writes.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => Error::Unreadable(text),
            Some(_) => Error::Unavailable(text),
        }
    }

    /// At the start, a file that cannot be opened is a wrong address and not an outage.
    pub(super) fn on_opening(self, path: &Path) -> Error {
        let Self::Sql(error) = &self else { return self.in_file(path) };
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => foreign(path),
            Some(ErrorCode::CannotOpen) => Error::Config(format!(
                "cannot open the SQLite store {}: it must be a file, in a folder that exists, and this user must be allowed to write both",
                path.display()
            )),
            _ => self.in_file(path),
        }
    }
}

pub(super) fn foreign(path: &Path) -> Error {
    Error::Config(format!("{} is not a Thallo store, and was left as it is: name another file", path.display()))
}
