//! A task's name and types, declared once for the plugin that runs it and for the programs that enqueue it.

use std::marker::PhantomData;

use crate::{Child, ChildError, Context, Decode, Encode, NewJob, Result};

/// A task whose payload is a `P`, and whose result is an `R`.
///
/// Declare it in a crate that the plugin and its producers share. [`plugin!`](crate::plugin) then checks the handler
/// against it, and `thallo_queue`'s `NewJob::of` checks the producers.
///
/// ```
/// use thallo_sdk::{Context, Result, Task};
///
/// pub const DOUBLE: Task<u32, u64> = Task::new("math.double");
///
/// fn double(_: &Context, number: u32) -> Result<u64> {
///     Ok(2 * u64::from(number))
/// }
///
/// thallo_sdk::plugin!(double: DOUBLE);
/// ```
///
/// A handler with another payload or another result does not compile:
///
/// ```compile_fail,E0271
/// # use thallo_sdk::{Context, Result, Task};
/// pub const DOUBLE: Task<u32, u64> = Task::new("math.double");
///
/// fn double(_: &Context, number: i32) -> Result<u64> {
///     Ok(2 * u64::from(number.unsigned_abs()))
/// }
///
/// thallo_sdk::plugin!(double: DOUBLE);
/// ```
pub struct Task<P, R = ()> {
    name: &'static str,
    handler: &'static str,
    types: PhantomData<fn(P) -> R>,
}

impl<P, R> Task<P, R> {
    /// `name` is in full, as in `"mailer.send"`.
    ///
    /// # Panics
    ///
    /// If it lacks the plugin's name or the handler's. In a `const`, that is an error at compile time.
    pub const fn new(name: &'static str) -> Self {
        let mut dot = 0;
        while dot < name.len() && name.as_bytes()[dot] != b'.' {
            dot += 1;
        }
        assert!(dot > 0 && dot + 1 < name.len(), "a task's name is `plugin.handler`, as in \"mailer.send\"");
        let Ok(handler) = std::str::from_utf8(name.as_bytes().split_at(dot + 1).1) else { unreachable!() };
        Self { name, handler, types: PhantomData }
    }

    /// Its name in full.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// The part of its name after the plugin's.
    pub const fn handler(self) -> &'static str {
        self.handler
    }

    /// A job of this task, for a follow-up or for a child with options.
    pub fn job(self, payload: P) -> NewJob
    where
        P: Encode,
    {
        NewJob::new(self.name).payload(payload)
    }

    /// [`Context::call`] with this task's payload and result.
    pub fn call(self, ctx: &Context, name: &str, payload: P) -> Result<Result<R, ChildError>>
    where
        P: Encode,
        R: Decode,
    {
        ctx.call(name, self.job(payload))
    }

    /// [`Context::call_all`] with this task's payload and result, and a child for each payload.
    pub fn call_all(self, ctx: &Context, name: &str, payloads: impl IntoIterator<Item = P>) -> Result<Vec<Child<R>>>
    where
        P: Encode,
        R: Decode,
    {
        ctx.call_all(name, payloads.into_iter().map(|payload| self.job(payload)))
    }
}

/// `thallo_queue` takes a task in this form, which uses only `std`, so that neither crate depends on the other.
impl<P, R> From<Task<P, R>> for (&'static str, PhantomData<fn(P) -> R>) {
    fn from(task: Task<P, R>) -> Self {
        (task.name, task.types)
    }
}

// Derived, these would demand the same of `P` and `R`.
impl<P, R> Copy for Task<P, R> {}

impl<P, R> Clone for Task<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> std::fmt::Debug for Task<P, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Task").field(&self.name).finish()
    }
}
