//! The errors of a bad configuration.

/// The configuration, or the way that a command was used, is wrong. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A key whose value breaks a rule: the parts of the key's path, and why.
pub(super) struct InvalidKey(pub Vec<String>, pub String);
