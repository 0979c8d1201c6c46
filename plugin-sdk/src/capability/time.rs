//! Short pauses and deadlines, during which the job keeps its slot.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use crate::executor::{Event, Wait};
use crate::{AsyncContext, Context, HostError, sys};

impl Context {
    /// Pauses the handler, on every target. The job keeps its slot, so use [`wait`](Self::wait) for a long pause.
    pub fn sleep(&self, duration: Duration) {
        sys::poll::wait(&[], Some(sys::nanos(duration)));
    }
}

impl AsyncContext {
    /// Is ready after `duration`. The job keeps its slot, so use [`wait`](Context::wait) for a long pause.
    pub async fn sleep(&self, duration: Duration) {
        Wait::new(Event::after(duration)).await;
    }

    /// Gives the output of `work`, or drops it after `limit` and gives [`HostError::Failed`].
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, HostError> {
        let (mut work, mut deadline) = (pin!(work), Wait::new(Event::after(limit)));
        poll_fn(|task| match work.as_mut().poll(task) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Pin::new(&mut deadline)
                .poll(task)
                .map(|()| Err(HostError::Failed(format!("timed out after {limit:?}")))),
        })
        .await
    }
}
