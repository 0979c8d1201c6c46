//! A background call, from its start until the guest takes its answer.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;

use super::bindings::thallo::plugin::calls::Reply;
use super::http::StreamedResponse;
use super::sql::OpenTransaction;
use super::task::OwnedTask;
use super::{Charge, Error};

pub enum PendingCall {
    Running(OwnedTask<CallResult>),
    Finished(CallResult),
}

/// A call's answer, and the charge for holding that until the guest takes it.
type CallResult = Result<(Answer, Charge), Error>;

pub enum Answer {
    Reply(Reply),
    /// The body gets its stream id only when the guest takes the answer.
    Download(StreamedResponse),
    /// The transaction gets its handle only when the guest takes the answer.
    Transaction(OpenTransaction),
}

impl PendingCall {
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Self::Running(task) = self {
            let joined = ready!(task.poll_unpin(cx));
            *self = Self::Finished(joined.unwrap_or_else(|error| Err(Error::Failed(error.to_string()))));
        }
        Poll::Ready(())
    }
}
