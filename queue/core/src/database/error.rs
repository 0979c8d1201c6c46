//! What can go wrong with a database, in the classes that callers treat differently.

use std::fmt;

/// A failure to connect, or to run a statement.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The URL, or a file that it names, is wrong, or the server's certificate is not trusted.
    #[error("{0}")]
    Config(String),
    /// There is no connection, or it broke.
    #[error("{0}")]
    Unavailable(String),
    /// The server's own refusal.
    #[error("{0}")]
    Server(ServerError),
    /// One message was larger than the connection's bound, and the connection is closed.
    #[error("a row or a statement is too large")]
    TooLarge,
}

/// An error as the server sent it.
#[derive(Clone, Debug)]
pub struct ServerError {
    pub message: String,
    pub sqlstate: String,
    /// MySQL's own number for it.
    pub number: Option<u16>,
    /// Whether the connection is of no more use. That includes one to a primary that has become a replica,
    /// since the URL may lead to the new primary.
    pub is_fatal: bool,
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(number) = self.number {
            write!(f, " (error {number})")?;
        }
        write!(f, " (SQLSTATE {})", self.sqlstate)
    }
}

impl Error {
    pub fn sqlstate(&self) -> Option<&str> {
        if let Self::Server(error) = self { Some(&error.sqlstate) } else { None }
    }

    /// Whether the caller needs a new connection to go on.
    pub fn is_connection_lost(&self) -> bool {
        !matches!(self, Self::Server(ServerError { is_fatal: false, .. }))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        // The classes of SQLSTATE for bad data, credentials, databases, and statements or rights.
        let is_refusal = |state: &str| ["22", "28", "3D", "42"].iter().any(|class| state.starts_with(class));
        match error {
            Error::Config(why) => Self::Config(why),
            Error::TooLarge => Self::Refused(error.to_string()),
            Error::Server(refusal) if is_refusal(&refusal.sqlstate) => Self::Refused(refusal.to_string()),
            // PgBouncer has one SQLSTATE for every error of its own.
            Error::Server(refusal) if refusal.message.contains("authentication failed") => {
                Self::Refused(refusal.to_string())
            }
            Error::Server(_) | Error::Unavailable(_) => Self::Unavailable(error.to_string()),
        }
    }
}
