//! Results that later attempts reuse, and waits that hold no slot.

use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use super::{decode, encode};
use crate::{AsyncContext, Context, Decode, Encode, Error, Result, sys};

impl Context {
    /// Runs `work` and saves its result at once. Later attempts get that result, and skip `work`.
    ///
    /// Each step of a job needs its own name. `work` may not write state or enqueue: those commit
    /// with the job's success, which may come in an attempt that skips it.
    pub fn step<T: Encode + Decode>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match begin(name)? {
            Some(saved) => Ok(saved),
            None => save(name, inside(name, work)?),
        }
    }

    /// Snoozes the job until `duration` has passed since it first came here. It is a step, named `name`.
    ///
    /// Pass the error up with `?`. The handler then starts again from the top, so put earlier work in steps.
    pub fn wait(&self, name: &str, duration: Duration) -> Result {
        match sys::workflow::wait(name, sys::millis(duration))? {
            0 => Ok(()),
            left => Err(Error::snooze(Duration::from_millis(left))),
        }
    }

    /// Snoozes the job unless `time` has come. Pass the error up with `?`.
    pub fn wait_until(&self, time: SystemTime) -> Result {
        match time.duration_since(self.now()) {
            Ok(left) if !left.is_zero() => Err(Error::snooze(left)),
            _ => Ok(()),
        }
    }
}

impl AsyncContext {
    /// Awaits `work` and saves its result at once. Later attempts get that result, and never poll `work`.
    ///
    /// The rules of [`Context::step`] hold. Steps may overlap, and only `work` itself is kept from
    /// writing state and enqueueing. A step that is dropped before its end saves nothing.
    pub fn step<'a, T: Encode + Decode, Work: Future<Output = Result<T>>>(
        &'a self,
        name: &str,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<'a, T, Work> {
        let name = name.to_owned();
        async move {
            if let Some(saved) = begin(&name)? {
                return Ok(saved);
            }
            save(&name, poll_inside(&name, work).await?)
        }
    }
}

/// Gives the result as it reads back, so that every attempt sees the same value.
fn save<T: Encode + Decode>(name: &str, result: T) -> Result<T> {
    let bytes = encode_result(name, result)?;
    sys::steps::save(name, &bytes)?;
    read(name, bytes)
}

pub(super) fn encode_result(name: &str, result: impl Encode) -> Result<Vec<u8>> {
    Ok(encode(result, format_args!("the result of the step {name:?}"))?)
}

pub(super) fn read<T: Decode>(name: &str, bytes: Vec<u8>) -> Result<T> {
    Ok(decode(bytes, format_args!("the result of the step {name:?}"))?)
}

/// Gives the result that an earlier attempt saved.
fn begin<T: Decode>(name: &str) -> Result<Option<T>> {
    sys::workflow::begin_step(name)?.map(|bytes| read(name, bytes)).transpose()
}

/// Runs `work` as part of the step `name`.
pub(super) fn inside<T>(name: &str, work: impl FnOnce() -> T) -> T {
    sys::workflow::enter_step(name);
    let output = work();
    sys::workflow::leave_step(name);
    output
}

/// Awaits `work` as part of the step `name`. The handler's other futures, which run between its polls, are outside.
pub(super) async fn poll_inside<T>(name: &str, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|task| inside(name, || work.as_mut().poll(task))).await
}
