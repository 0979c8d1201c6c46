//! How a handler ends without a result.

use std::fmt::{self, Display};
use std::iter::successors;
use std::time::Duration;

use crate::outcome::{Permanent, RetryAfter, Snooze, Throttle};

/// What a handler returns.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a job did not succeed, and what happens to it next.
///
/// `?` turns any other error into [`Error::Retry`], with its chain of sources in the message. A
/// [`HostError`](crate::HostError) that no later attempt could mend becomes [`Error::Fatal`].
///
/// It is a `std::error::Error` too, and keeps its meaning inside `anyhow::Error`, `Box<dyn Error>` or
/// any other error that has it as a source.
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
    /// The same, and no other job of its tenant starts for as long, on any node.
    Throttle(Duration),
}

impl Error {
    /// Converts any error as `?` does. Unlike `?`, it also takes one that is not `Unpin`.
    pub fn new(error: impl Into<Box<dyn std::error::Error>>) -> Self {
        Self::from_chain(&*error.into())
    }

    pub(crate) fn from_chain(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = String::new();
        for (depth, error) in successors(Some(error), |error| error.source()).enumerate() {
            if error.is::<Permanent>() {
                return Self::Fatal(message);
            } else if let Some(delay) = error.downcast_ref::<RetryAfter>() {
                return Self::Retry { message, after: Some(delay.0) };
            } else if let Some(delay) = error.downcast_ref::<Snooze>() {
                return Self::Snooze(delay.0);
            } else if let Some(delay) = error.downcast_ref::<Throttle>() {
                return Self::Throttle(delay.0);
            }
            message.extend([if depth == 0 { "" } else { ": " }, &error.to_string()]);
        }
        Self::Retry { message, after: None }
    }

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

    /// Snoozes the job, and holds its tenant in this queue for as long, up to an hour. It is the answer to a 429.
    ///
    /// For a job with no tenant, it holds this plugin's other jobs that have none.
    pub fn throttle(delay: Duration) -> Self {
        Self::Throttle(delay)
    }
}

impl<E: Into<Box<dyn std::error::Error>> + Unpin> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

// `Error` is a `std::error::Error`, so the conversion above would cover `Error` itself, and overlap with the standard
// `From<T> for T`. The bound `Unpin` keeps them apart: nearly every type has it, and this impl, whose condition never
// holds, takes it away from `Error`. The lifetime keeps the compiler from refusing a condition that is always false.
// Do not write it as `for<'a>`, on which rustc 1.95 crashes while it reports an error of `?`.
impl<'a> Unpin for Error where &'a Self: AddImplUnpinForYourErrorType {}

/// No type has this trait. The compiler shows its name when `?` meets a type that holds an [`Error`], so it is the cure.
pub trait AddImplUnpinForYourErrorType {}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Retry { after: None, .. } => None,
            Self::Retry { after: Some(delay), .. } => Some(RetryAfter::from_ref(delay)),
            Self::Fatal(_) => Some(&Permanent),
            Self::Snooze(delay) => Some(Snooze::from_ref(delay)),
            Self::Throttle(delay) => Some(Throttle::from_ref(delay)),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { message, .. } | Self::Fatal(message) => f.write_str(message),
            Self::Snooze(delay) => write!(f, "snoozed for {delay:?}"),
            Self::Throttle(delay) => write!(f, "throttled for {delay:?}"),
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

    #[test]
    fn every_outcome_keeps_its_kind_through_any_wrapper() {
        #[derive(Debug, thiserror::Error)]
        enum Wrapper {
            #[error(transparent)]
            Transparent(#[from] Error),
            #[error("billing")]
            Named(#[source] Error),
            #[error(transparent)]
            Other(anyhow::Error),
        }
        impl Unpin for Wrapper {}

        const DELAY: Duration = Duration::from_secs(7);
        let outcomes: [fn(&'static str) -> Error; 5] = [
            Error::retry,
            Error::fatal,
            |why| Error::retry_after(DELAY, why),
            |_| Error::snooze(DELAY),
            |_| Error::throttle(DELAY),
        ];
        for outcome in outcomes {
            let error = || outcome("why");
            assert_eq!(Error::new(error()), error());
            assert_eq!(Error::from(anyhow::anyhow!(error())), error());
            assert_eq!(Error::from(Box::<dyn std::error::Error>::from(error())), error());
            assert_eq!(Error::from(std::io::Error::other(error())), error());
            assert_eq!(Error::from(Wrapper::from(error())), error());
            assert_eq!(Error::from(Wrapper::Named(error())), outcome("billing: why"));

            let with_context = anyhow::Context::context(Err::<(), _>(error()), "inner").unwrap_err();
            let nested = anyhow::Error::from(Wrapper::Other(with_context)).context("outer");
            assert_eq!(Error::from(nested), outcome("outer: inner: why"));
        }
    }
}
