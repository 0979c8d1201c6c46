//! Jobs whose results another job reads: the children of a call, and the follow-ups before a `then` job.

use std::iter::{FusedIterator, once};
use std::marker::PhantomData;
use std::time::Duration;

use crate::sys::children::{self, EndState, Ended};
use crate::{Child, ChildError, ChildState, CodecError, Context, Decode, Error, HostError, NewJob, Result};

impl Context {
    /// Starts `job` as a child, once, and gives its result when it has ended. It is a step, named `name`.
    ///
    /// To wait, it returns a snooze, so pass the outer error up with `?`. The job holds no slot meanwhile. The handler
    /// then starts again from the top, so put earlier work in steps. The inner error is the child's, and a second `?`
    /// makes this job dead.
    ///
    /// A child takes no `id`, `unique` or `debounce`. Refused inside a step.
    ///
    /// ```
    /// # use thallo_sdk::{Context, NewJob, Result};
    /// fn book(ctx: &Context, trip: u64) -> Result<String> {
    ///     Ok(ctx.call("flight", NewJob::new(".flight").payload(trip))??)
    /// }
    /// ```
    pub fn call<T: Decode>(&self, name: &str, job: NewJob) -> Result<Result<T, ChildError>> {
        let child = self.call_all(name, once(job))?.pop();
        Ok(child.ok_or_else(|| HostError::Failed(format!("the node gave no child for the call {name:?}")))?.result)
    }

    /// As [`call`](Self::call), for children that run side by side. It gives them in their order once all have ended.
    ///
    /// It is one step, and every attempt must pass the same number of jobs.
    pub fn call_all<T: Decode>(&self, name: &str, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Child<T>>> {
        let to_child = |job: NewJob| job.into_parts(self.job()).map(|(job, payload)| children::Child { job, payload });
        let jobs = jobs.into_iter().map(to_child).collect::<Result<Vec<_>, _>>()?;
        let ends = children::call(name, &jobs)?.ok_or(Error::snooze(Duration::ZERO))?;
        let undecodable = |(id, why)| {
            Error::fatal(format_args!("the result of the call {name:?} does not decode: {why} (from the child {id})"))
        };
        ends.into_iter().map(|end| decode(end).map_err(undecodable)).collect()
    }

    /// In a job that [`then`](Self::then) made with [`NewJob::results`], the follow-ups in the order that they ended.
    ///
    /// In any other job, its only item is [`HostError::Invalid`].
    pub fn results<T: Decode>(&self) -> Results<'_, T> {
        Results { page: Vec::new().into_iter(), next_page: Some(0), context: PhantomData, result: PhantomData }
    }
}

/// The iterator of [`Context::results`]. It holds one page of results at a time.
///
/// A result that does not decode is an error in its place, and the others still follow.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is consumed"]
pub struct Results<'a, T> {
    page: std::vec::IntoIter<Ended>,
    /// The index at which the next page starts. It is `None` after the last page, and after the node has refused one.
    next_page: Option<u64>,
    context: PhantomData<&'a Context>,
    result: PhantomData<fn() -> T>,
}

impl<T: Decode> Iterator for Results<'_, T> {
    type Item = Result<Child<T>, HostError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.as_slice().is_empty() {
            let start = self.next_page.take()?;
            let page = match children::results(start) {
                Ok(page) => page,
                Err(error) => return Some(Err(error)),
            };
            self.next_page = (!page.is_empty()).then_some(start + page.len() as u64);
            self.page = page.into_iter();
        }
        let undecodable = |(id, why)| HostError::Invalid(format!("the result of the job {id} does not decode: {why}"));
        Some(decode(self.page.next()?).map_err(undecodable))
    }
}

impl<T: Decode> FusedIterator for Results<'_, T> {}

/// The error has the job's id.
fn decode<T: Decode>(Ended { id, state, value }: Ended) -> Result<Child<T>, (String, CodecError)> {
    let state = match state {
        EndState::Succeeded => {
            return match T::decode(value) {
                Ok(result) => Ok(Child { id, result: Ok(result) }),
                Err(why) => Err((id, why)),
            };
        }
        EndState::Dead => ChildState::Dead,
        EndState::Cancelled => ChildState::Cancelled,
        EndState::Duplicate => ChildState::Duplicate,
    };
    let error = ChildError { id: id.clone(), state, message: String::from_utf8_lossy(&value).into_owned() };
    Ok(Child { id, result: Err(error) })
}
