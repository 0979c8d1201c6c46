//! The limits of one job, and the error for a job that is refused.

/// The longest name or key, in bytes.
pub const MAX_NAME: usize = 256;
/// The largest payload or result unless `[limits]` says otherwise, in bytes.
pub const DEFAULT_MAX_PAYLOAD: usize = 4 << 20;
/// The most that a job's header names and values take together, in bytes.
pub const MAX_HEADERS: usize = 64 << 10;

/// Why a job or a name was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

impl Invalid {
    /// Puts `context` before the reason.
    pub fn context(self, context: &str) -> Self {
        Self(format!("{context}: {}", self.0))
    }
}
