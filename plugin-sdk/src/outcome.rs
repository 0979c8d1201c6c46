//! Markers that carry a job's outcome through any wrapper of errors.
//!
//! Wrappers such as `anyhow::Error`, `io::Error` and thiserror's `transparent` hide the type of the error
//! that they hold, but pass its source on. So an error that means more than a plain retry has one of these
//! as its source, and `Error::new` looks for it at the end of the chain.

use std::error::Error;
use std::fmt::{self, Display};
use std::time::Duration;

/// The job is dead.
#[derive(Debug)]
pub struct Permanent;

impl Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no later attempt would go better")
    }
}

impl Error for Permanent {}

/// The job runs again after this long. `KIND` keeps the three aliases below apart.
#[derive(Debug)]
#[repr(transparent)]
pub struct Delay<const KIND: u8>(pub Duration);

pub type RetryAfter = Delay<0>;
pub type Snooze = Delay<1>;
pub type Throttle = Delay<2>;

impl<const KIND: u8> Delay<KIND> {
    /// A source must be borrowed from its error, whose public variants hold a plain `Duration`.
    pub fn from_ref(duration: &Duration) -> &Self {
        // SAFETY: `Self` is `repr(transparent)` over `Duration`, and the result has the argument's lifetime.
        unsafe { &*std::ptr::from_ref(duration).cast::<Self>() }
    }
}

impl<const KIND: u8> Display for Delay<KIND> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if KIND == 0 { "the next attempt is delayed" } else { "no attempt is spent" })
    }
}

impl<const KIND: u8> Error for Delay<KIND> {}
