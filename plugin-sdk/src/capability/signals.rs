//! Values that others send to a job while it runs or waits.

use std::time::Duration;

use super::{decode, encode};
use crate::sys::signals::Reception;
use crate::{Context, Decode, Encode, Error, HostError, Result, sys};

impl Context {
    /// Gives the next value that was sent to this job under `name`, or `None` if none came within `timeout`.
    ///
    /// The timeout counts from when the job first came here. With `None` the job waits for ever, and with zero it only
    /// looks. Every later attempt gets the same answer from the same call. Refused inside a step.
    ///
    /// To wait, it returns a snooze, so pass the error up with `?`. The job holds no slot meanwhile. The handler then
    /// starts again from the top, so put earlier work in steps.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use thallo_sdk::{Context, Result};
    /// fn review(ctx: &Context, _: ()) -> Result<bool> {
    ///     Ok(ctx.signal("approved", Duration::from_secs(86_400))?.unwrap_or(false))
    /// }
    /// ```
    pub fn signal<T: Decode>(&self, name: &str, timeout: impl Into<Option<Duration>>) -> Result<Option<T>> {
        match sys::signals::receive(name, timeout.into().map(sys::millis))? {
            Reception::Value(bytes) => Ok(Some(decode(bytes, format_args!("the value of the signal {name:?}"))?)),
            Reception::TimedOut => Ok(None),
            Reception::MustWait => Err(Error::snooze(Duration::ZERO)),
        }
    }

    /// Sends a signal to the job `id` when this job succeeds. It is dropped if that job is unknown or has ended.
    ///
    /// `value` is any JSON but `null`, so pass `true` and not `()` if there is nothing to say. Refused inside a step.
    /// After it, this attempt may not use [`signal`](Self::signal), [`call`](Self::call) or [`wait`](Self::wait).
    pub fn send_signal(&self, id: &str, name: &str, value: impl Encode) -> Result<(), HostError> {
        sys::signals::send(id, name, &encode(value, format_args!("the value for the signal {name:?}"))?)
    }
}
