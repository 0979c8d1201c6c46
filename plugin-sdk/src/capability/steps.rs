//! Results that later attempts reuse, and waits that hold no slot.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::{decode, encode};
use crate::{Context, Decode, Encode, Error, HostError, Result, sys};

impl Context {
    /// Runs `work` and saves its result at once. Later attempts get that result, and skip `work`.
    ///
    /// Each step of a job needs its own name. `work` may not write state or enqueue: those commit
    /// with the job's success, which may come in an attempt that skips it.
    pub fn step<T: Encode + Decode>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.steps.used.borrow_mut().insert(name.into()) {
            return Err(Error::fatal(format_args!("the step name {name:?} is used twice: give each step its own")));
        }
        let bytes = match sys::steps::load(name)? {
            Some(bytes) => bytes,
            None => {
                let outer = self.steps.running.replace(Some(name.into()));
                let result = work();
                self.steps.running.replace(outer);
                let bytes = encode(result?, format_args!("the result of the step {name:?}"))?;
                sys::steps::save(name, &bytes)?;
                bytes
            }
        };
        // The first attempt decodes too, so that every attempt sees the same value.
        Ok(decode(bytes, format_args!("the result of the step {name:?}"))?)
    }

    /// Snoozes the job until `duration` has passed since it first came here. It is a step, named `name`.
    ///
    /// Pass the error up with `?`. The handler then starts again from the top, so put earlier work in steps.
    pub fn wait(&self, name: &str, duration: Duration) -> Result {
        let end: u64 = self.step(name, || Ok(sys::now_ms().saturating_add(sys::millis(duration))))?;
        self.wait_until(SystemTime::UNIX_EPOCH + Duration::from_millis(end))
    }

    /// Snoozes the job unless `time` has come. Pass the error up with `?`.
    pub fn wait_until(&self, time: SystemTime) -> Result {
        match time.duration_since(self.now()) {
            Ok(left) if !left.is_zero() => Err(Error::snooze(left)),
            _ => Ok(()),
        }
    }
}

/// The steps of this attempt.
#[derive(Debug, Default)]
pub struct Steps {
    used: RefCell<BTreeSet<String>>,
    /// The innermost, if they nest.
    running: RefCell<Option<String>>,
}

impl Steps {
    /// Guards an effect that commits with the job's success.
    pub fn refuse_inside(&self, effect: &str) -> Result<(), HostError> {
        self.running.borrow().as_ref().map_or(Ok(()), |step| {
            Err(HostError::Invalid(format!(
                "cannot {effect} inside the step {step:?}: a later attempt would skip it. Do that after the step"
            )))
        })
    }
}
