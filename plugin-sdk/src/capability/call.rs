//! HTTP, SQL and Redis calls that the node runs in the background, so that they overlap.

use std::pin::Pin;

use crate::HostError;
use crate::executor::{Event, Wait};
use crate::sys::calls::{self, Reply};

/// A call on the node, from an [`AsyncContext`](crate::AsyncContext). It starts when it is first polled.
///
/// It holds copies of its arguments, so they may be temporaries, also inside `join!`. Dropping it
/// stops the call, though the server may have acted on it already.
pub type Call<'a, T> = Pin<Box<dyn Future<Output = Result<T, HostError>> + Send + 'a>>;

/// Waits for the call with this id, and gives what `pick` takes from its reply.
pub async fn finish<T>(id: u32, pick: fn(Reply) -> Option<T>) -> Result<T, HostError> {
    let running = CancelOnDrop(id);
    Wait::new(Event::Readable(id)).await;
    std::mem::forget(running);
    pick(calls::finish(id)?).ok_or_else(|| HostError::Failed("the node replied to another kind of call".into()))
}

struct CancelOnDrop(u32);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        calls::cancel(self.0);
    }
}
