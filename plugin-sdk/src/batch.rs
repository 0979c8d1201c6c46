//! Handlers that take many jobs of one task in one call.

use crate::dispatch::{decode, encode, with_tracing};
use crate::{Async, AsyncContext, Blocking, Context, Decode, Encode, Error, HostError, Job, NewJob, Result, Task};
use crate::{executor, sys};

/// One job of a batch.
#[derive(Debug)]
pub struct Item<P> {
    /// The job, without its payload.
    pub job: Job,
    /// Its payload.
    pub payload: P,
    /// Its place among the node's items, which also have those whose payloads did not decode.
    index: u32,
}

impl<P> Item<P> {
    /// Adds a job that is stored if this item succeeds, and gives its id.
    pub fn enqueue(&self, job: NewJob) -> Result<String, HostError> {
        let (json, payload) = job.into_parts(&self.job)?;
        sys::batch::enqueue(self.index, &json, &payload)
    }
}

/// A `fn(&Context, Vec<Item<P>>) -> Result<Vec<Result<R>>, E>`, or an `async fn` of that kind with an `&AsyncContext`.
///
/// It gives one outcome for each item, in their order. If it fails as a whole or panics, the node splits the batch and
/// runs each half again, with no attempt spent, until the job at fault runs alone.
///
/// ```
/// use thallo_sdk::{Context, Error, Item, Result};
///
/// fn halve(_: &Context, items: Vec<Item<u32>>) -> Result<Vec<Result<u32>>> {
///     let halve = |number: u32| if number % 2 == 0 { Ok(number / 2) } else { Err(Error::fatal("odd")) };
///     Ok(items.iter().map(|item| halve(item.payload)).collect())
/// }
///
/// thallo_sdk::plugin!(batch!(halve));
/// ```
#[diagnostic::on_unimplemented(
    message = "this function is not a Thallo batch handler",
    label = "not a batch handler",
    note = "write `fn name(ctx: &Context, items: Vec<Item<P>>) -> Result<Vec<Result<R>>>`",
    note = "or the same as an `async fn`, with `AsyncContext` and not `Context`"
)]
pub trait BatchHandler<Signature> {
    /// What each item has: `P`.
    type Payload: Decode;
    /// What each item gives when it succeeds: `R`.
    type Output;

    /// Runs the handler to its end.
    #[doc(hidden)]
    fn handle(self, items: Vec<Item<Self::Payload>>) -> Result<Vec<Result<Self::Output>>>;
}

impl<F, P: Decode, R, E: Into<Box<dyn std::error::Error>>> BatchHandler<(Blocking, P, R, E)> for F
where
    F: FnOnce(&Context, Vec<Item<P>>) -> Result<Vec<Result<R>>, E>,
{
    type Payload = P;
    type Output = R;

    fn handle(self, items: Vec<Item<P>>) -> Result<Vec<Result<R>>> {
        self(&Context::new(), items).map_err(Error::new)
    }
}

impl<F, P: Decode, R, E: Into<Box<dyn std::error::Error>>> BatchHandler<(Async, P, R, E)> for F
where
    F: AsyncFnOnce(&AsyncContext, Vec<Item<P>>) -> Result<Vec<Result<R>>, E>,
{
    type Payload = P;
    type Output = R;

    fn handle(self, items: Vec<Item<P>>) -> Result<Vec<Result<R>>> {
        executor::block_on(self(&AsyncContext(Context::new()), items))?.map_err(Error::new)
    }
}

/// Hands the running batch to `handler`, and gives an outcome for each of its jobs. The handler does not see a job whose
/// payload does not decode.
pub fn call_batch<Signature, H: BatchHandler<Signature>>(handler: H) -> Result<Vec<Result<H::Output>>> {
    let (mut items, mut refusals) = (Vec::new(), Vec::new());
    for (index, (job, payload)) in (0..).zip(sys::batch::items()?) {
        refusals.push(decode(payload).map(|payload| items.push(Item { job, payload, index })).err());
    }
    let wanted = items.len();
    let outcomes = if wanted == 0 { Vec::new() } else { with_tracing(|| handler.handle(items))? };
    if outcomes.len() != wanted {
        return Err(Error::fatal(format_args!(
            "a batch handler gives one outcome for each item, and this one gave {} for {wanted}",
            outcomes.len()
        )));
    }
    let mut outcomes = outcomes.into_iter();
    Ok(refusals.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| outcomes.next())).collect())
}

/// The same, and encodes the results.
pub fn encoded_outcomes<Signature, H>(handler: H) -> Result<Vec<Result<Vec<u8>>>>
where
    H: BatchHandler<Signature, Output: Encode>,
{
    Ok(call_batch(handler)?.into_iter().map(|outcome| encode(outcome?)).collect())
}

/// The same, and passes the outcomes to the node.
pub fn serve_batch<Signature, H: BatchHandler<Signature, Output: Encode>>(handler: H) -> Result<Vec<u8>> {
    sys::batch::finish(encoded_outcomes(handler)?)?;
    Ok(Vec::new())
}

/// The same, for a handler that must have the types of a declared task.
pub fn serve_declared_batch<Signature, P, R: Encode>(
    _: Task<P, R>,
    handler: impl BatchHandler<Signature, Payload = P, Output = R>,
) -> Result<Vec<u8>> {
    serve_batch(handler)
}
