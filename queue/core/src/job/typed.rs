//! Jobs of a task that is declared with its types, as a `thallo_sdk::Task`.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};

use super::{Job, JobBuilder, NewJob};

/// A task's name in full, with the types of its payload and its result. A `thallo_sdk::Task<P, R>` converts into one.
pub type TypedTask<P, R> = (&'static str, PhantomData<fn(P) -> R>);

impl NewJob {
    /// Starts a job for a declared task, with `payload` as JSON. A payload of another type does not compile.
    pub fn of<P: Serialize, R>(task: impl Into<TypedTask<P, R>>, payload: &P) -> JobBuilder {
        Self::builder(task.into().0).payload(payload)
    }
}

impl Job {
    /// What its handler returned, as the type that `task` declares. `None` unless it has succeeded.
    ///
    /// It is an error if this is a job of another task.
    pub fn result_of<P, R: DeserializeOwned>(&self, task: impl Into<TypedTask<P, R>>) -> Option<serde_json::Result<R>> {
        let ((wanted, _), found) = (task.into(), &self.spec.task);
        if wanted != &**found {
            return Some(Err(serde_json::Error::custom(format!("this is a job of {found}, and not of {wanted}"))));
        }
        self.result()
    }
}
