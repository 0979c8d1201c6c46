//! A request's body that can be sent a second time, though the guest streams it only once.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use wasmtime_wasi_http::{Error, WasiBody};

/// A streamed body that goes on past this many bytes is not kept for a replay. A body that comes in one piece always
/// is.
const MAX_REPLAY_BYTES: usize = 1 << 20;

/// Clones share the guest's stream, and only one of them is sent at a time.
#[derive(Clone)]
pub struct Replayable(Arc<Mutex<State>>);

struct State {
    source: WasiBody,
    /// The chunks that were sent so far, unless they cannot all be sent again.
    sent: Option<VecDeque<Bytes>>,
    sent_bytes: usize,
    /// The chunks to send again, ahead of the rest of `source`.
    pending: VecDeque<Bytes>,
}

impl Replayable {
    pub fn new(source: WasiBody) -> Self {
        Self(Arc::new(Mutex::new(State {
            source,
            sent: Some(VecDeque::new()),
            sent_bytes: 0,
            pending: VecDeque::new(),
        })))
    }

    /// Gives the body again from its start, or none if it was not kept. This works only once.
    pub fn rewound(self) -> Option<Self> {
        let sent = self.0.lock().sent.take()?;
        self.0.lock().pending = sent;
        Some(self)
    }
}

impl Body for Replayable {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let state = &mut *self.0.lock();
        if let Some(chunk) = state.pending.pop_front() {
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        let Some(frame) = ready!(Pin::new(&mut state.source).poll_frame(cx)) else { return Poll::Ready(None) };
        match (&mut state.sent, frame.as_ref().ok().and_then(Frame::data_ref)) {
            (Some(sent), Some(chunk)) if state.sent_bytes <= MAX_REPLAY_BYTES => {
                state.sent_bytes += chunk.len().max(size_of::<Bytes>());
                sent.push_back(chunk.clone());
            }
            _ => state.sent = None,
        }
        Poll::Ready(Some(frame))
    }

    fn is_end_stream(&self) -> bool {
        let state = self.0.lock();
        state.pending.is_empty() && state.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.0.lock();
        let pending: usize = state.pending.iter().map(Bytes::len).sum();
        state.source.size_hint().exact().map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + pending as u64))
    }
}
