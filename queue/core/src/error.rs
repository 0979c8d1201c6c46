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
    /// The database has no store in that schema. A node, a producer or `thallo store migrate` creates it.
    #[error("{0}")]
    NoSchema(String),
    /// What is stored is damaged, or was written by a newer Thallo.
    #[error("{0}")]
    Unreadable(String),
    /// The store has an older format, and nothing was changed. `thallo store migrate` upgrades it.
    #[error("{0}")]
    NeedsMigration(String),
    /// A job was not stored, because a job of another task has its id. Or a signal has found no job that takes it.
    #[error("{0}")]
    Conflict(String),
    /// Thallo itself has failed. Sending the request again would fail in the same way.
    #[error("{0}")]
    Internal(String),
    /// The store has no room. Callers get it as `Refused`, once there is no finished job left to delete.
    #[doc(hidden)]
    #[error("{0}")]
    Full(String),
    /// The caller's lease was revoked.
    #[doc(hidden)]
    #[error("this node's lease was revoked")]
    Revoked,
    /// A later request of the same caller was applied first, or this one arrived too late.
    #[error("the request arrived too late and was not applied")]
    Stale,
}

impl Error {
    #[cfg(any(feature = "redis", feature = "sqlite"))]
    pub(crate) fn older(what: &str) -> Self {
        Self::NeedsMigration(format!(
            "{what} has the format of an earlier Thallo: stop the earlier nodes and producers, and run \
             `thallo store migrate` or `thallo run`"
        ))
    }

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
