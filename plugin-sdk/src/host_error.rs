//! Why a call on the node failed.

use std::fmt::{self, Display};

use crate::outcome::Permanent;

/// Why the node did not do what a handler asked. Match it, or pass it up with `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostError {
    /// The configuration does not grant it, and the text names the key to add. Under `?`, the job retries.
    Denied(String),
    /// The request is wrong, and would be on any attempt. Under `?`, the job is dead.
    Invalid(String),
    /// It is past a limit, which the text names. Under `?`, the job is dead.
    TooLarge(String),
    /// A server failed or refused. Under `?`, the job retries.
    Failed(String),
}

impl Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Denied(why) | Self::Invalid(why) | Self::TooLarge(why) | Self::Failed(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for HostError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        matches!(self, Self::Invalid(_) | Self::TooLarge(_)).then_some(&Permanent)
    }
}
