//! How a handler ends without a result.

use std::fmt::{self, Display};
use std::iter::successors;
use std::time::Duration;

use crate::host_error::Permanent;

/// What a handler returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a job did not succeed, and what happens to it next.
///
/// `?` turns any other error into [`Error::Retry`], with its chain of sources in the message. A
/// [`HostError`](crate::HostError) that no later attempt could mend becomes [`Error::Fatal`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The attempt failed. The job runs again if it has attempts left.
    Retry {
        /// The job's error.
        message: String,
        /// Overrides the partition's backoff.
        after: Option<Duration>,
    },
    /// The job is dead, whatever attempts it has left.
    Fatal(String),
    /// The job runs again after this long, with no attempt spent.
    Snooze(Duration),
}

impl Error {
    /// Fails the attempt. The next one follows the partition's backoff.
    pub fn retry(message: impl Display) -> Self {
        Self::Retry { message: message.to_string(), after: None }
    }

    /// Fails the attempt. The next one starts after `delay`.
    pub fn retry_after(delay: Duration, message: impl Display) -> Self {
        Self::Retry { message: message.to_string(), after: Some(delay) }
    }

    /// Ends the job as dead.
    pub fn fatal(message: impl Display) -> Self {
        Self::Fatal(message.to_string())
    }

    /// Runs the job again after `delay`, with no attempt spent.
    pub fn snooze(delay: Duration) -> Self {
        Self::Snooze(delay)
    }
}

// This conversion would overlap with `From<T> for T` if `Error` were a `std::error::Error` itself.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let chain = || successors(Some(&*error), |error| error.source());
        let causes = chain().filter(|error| !error.is::<Permanent>());
        let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        if chain().any(|error| error.is::<Permanent>()) { Self::Fatal(message) } else { Self::retry(message) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { message, .. } | Self::Fatal(message) => f.write_str(message),
            Self::Snooze(delay) => write!(f, "snoozed for {delay:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HostError;

    #[derive(Debug)]
    struct Outer(fmt::Error);

    impl Display for Outer {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("could not render")
        }
    }

    impl std::error::Error for Outer {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    #[test]
    fn another_error_retries_with_its_sources() {
        assert_eq!(Error::from(Outer(fmt::Error)), Error::retry(format!("could not render: {}", fmt::Error)));
        assert_eq!(Error::from("plain text"), Error::retry("plain text"));
    }

    #[test]
    fn a_host_error_retries_only_if_a_later_attempt_could_go_better() {
        assert_eq!(Error::from(HostError::Denied("a".into())), Error::retry("a"));
        assert_eq!(Error::from(HostError::Failed("b".into())), Error::retry("b"));
        assert_eq!(Error::from(HostError::Invalid("c".into())), Error::fatal("c"));
        assert_eq!(Error::from(HostError::TooLarge("d".into())), Error::fatal("d"));
    }

    #[test]
    fn a_host_error_keeps_its_kind_through_anyhow() {
        let wrapped = |error: HostError| anyhow::Error::from(error);
        assert_eq!(Error::from(wrapped(HostError::Invalid("a".into()))), Error::fatal("a"));
        assert_eq!(Error::from(wrapped(HostError::TooLarge("b".into())).context("saving")), Error::fatal("saving: b"));
        assert_eq!(Error::from(wrapped(HostError::Failed("c".into()))), Error::retry("c"));
    }
}
