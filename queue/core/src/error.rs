//! Why a store request failed.

/// What a request to a store or a source gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the store or of the way to it. A job's own failure is never one of these.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store may come back. The request may have been applied, or may yet be.
    #[error("{0}")]
    Unavailable(String),
    /// The store said no, and changed nothing: wrong credentials, no room, or settings that would lose jobs.
    #[error("{0}")]
    Refused(String),
    /// The address or a setting is wrong.
    #[error("{0}")]
    Config(String),
    /// What is stored is damaged, or was written by a newer Thallo.
    #[error("{0}")]
    Unreadable(String),
    /// The caller's lease was revoked.
    #[doc(hidden)]
    #[error("this node's lease was revoked")]
    Revoked,
    /// A later request of the same caller was applied first, or this one arrived too late.
    #[error("the request arrived too late and was not applied")]
    Stale,
}

impl Error {
    pub(crate) fn newer(what: &str, found: impl std::fmt::Display, known: u8) -> Self {
        Self::Unreadable(format!(
            "{what} has format {found}, and this Thallo reads formats up to {known}: upgrade Thallo"
        ))
    }
}

impl From<crate::job::Invalid> for Error {
    fn from(invalid: crate::job::Invalid) -> Self {
        Self::Unreadable(format!("the store holds a bad name: {invalid}"))
    }
}
