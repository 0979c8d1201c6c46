//! The buffers between a guest and the task that serves one of its streams.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::{ErrorKind, StreamError, TlsOptions, TlsSession};
use crate::capability::budget::{Budget, Charge, Exhausted};

/// How many bytes each direction buffers before its writer must wait.
const CAPACITY: usize = 256 << 10;
/// What a stream takes of the node's memory beside the bytes in its pipe.
const OVERHEAD: usize = 16 << 10;
/// The most bytes of TLS options. A bundle of every public authority takes about a quarter of this.
const MAX_TLS_OPTIONS: usize = 1 << 20;

pub struct Pipe(Mutex<State>);

struct State {
    /// From the server to the guest.
    incoming: VecDeque<u8>,
    /// From the guest to the server.
    outgoing: Vec<u8>,
    /// The charge for both buffers.
    charge: Charge,
    /// The task has taken bytes from `outgoing`, and not yet sent them all.
    is_sending: bool,
    /// False while the task connects, and during the TLS handshake.
    is_connected: bool,
    /// The guest will write no more.
    is_shut_down: bool,
    /// The guest will read no more either.
    is_closed: bool,
    /// The guest has waited for something to read.
    is_read_requested: bool,
    /// The guest has asked for TLS, and the task has not begun it yet.
    tls_request: Option<Box<TlsOptions>>,
    has_asked_for_tls: bool,
    session: Option<TlsSession>,
    /// How reading ends once `incoming` is empty, if that is known.
    end_of_input: Option<Result<(), StreamError>>,
    /// Why nothing more can be written.
    write_error: Option<StreamError>,
    guest_waker: Option<Waker>,
    task_waker: Option<Waker>,
}

/// What the guest wants the task to do next.
pub enum Outgoing {
    Bytes(Vec<u8>),
    StartTls(Box<TlsOptions>),
    Shutdown,
}

/// The guest's side. Nothing here blocks.
impl Pipe {
    pub fn new(buffers: &Budget) -> Result<Arc<Self>, Exhausted> {
        Ok(Arc::new(Self(Mutex::new(State {
            incoming: VecDeque::new(),
            outgoing: Vec::new(),
            charge: buffers.charge(OVERHEAD)?,
            is_sending: false,
            is_connected: false,
            is_shut_down: false,
            is_closed: false,
            is_read_requested: false,
            tls_request: None,
            has_asked_for_tls: false,
            session: None,
            end_of_input: None,
            write_error: None,
            guest_waker: None,
            task_waker: None,
        }))))
    }

    /// Whether `read` and `write` would make progress. `cx` is woken when that may have changed.
    pub fn readiness(&self, wants_to_read: bool, cx: &mut Context<'_>) -> (bool, bool) {
        let mut state = self.0.lock();
        state.guest_waker = Some(cx.waker().clone());
        if wants_to_read && !std::mem::replace(&mut state.is_read_requested, true) {
            wake(&mut state.task_waker);
        }
        let readable = state.has_input() || state.end_of_input.is_some();
        let has_room = state.is_connected && state.outgoing.len() < CAPACITY;
        (readable, has_room || state.is_shut_down || state.write_error.is_some())
    }

    pub fn is_connected(&self) -> Result<bool, StreamError> {
        let state = self.0.lock();
        match &state.end_of_input {
            Some(Err(error)) if !state.has_input() => Err(error.clone()),
            Some(Ok(())) if !state.is_connected => Err(StreamError::closed()),
            _ => Ok(state.is_connected),
        }
    }

    pub fn session(&self) -> Option<TlsSession> {
        self.0.lock().session.clone()
    }

    pub fn read(&self, limit: usize) -> Result<Option<Vec<u8>>, StreamError> {
        let mut state = self.0.lock();
        if !state.has_input() {
            return state.end_of_input.clone().transpose().map(|end| end.map(|()| Vec::new()));
        }
        let length = limit.min(state.incoming.len());
        let (front, back) = state.incoming.as_slices();
        let from_front = length.min(front.len());
        let bytes = [&front[..from_front], &back[..length - from_front]].concat();
        state.incoming.drain(..length);
        // Only what is left is charged, so the buffer must not stay much larger.
        let left = state.incoming.len();
        if left <= state.incoming.capacity() / 4 {
            state.incoming.shrink_to(left * 2);
        }
        state.lower_charge();
        wake(&mut state.task_waker);
        Ok(Some(bytes))
    }

    pub fn write(&self, bytes: &[u8]) -> Result<usize, StreamError> {
        let mut state = self.0.lock();
        state.check_writable()?;
        let room = if state.is_connected { CAPACITY - state.outgoing.len() } else { 0 };
        let taken = &bytes[..room.min(bytes.len())];
        state.recharge(taken.len())?;
        state.outgoing.extend_from_slice(taken);
        wake(&mut state.task_waker);
        Ok(taken.len())
    }

    pub fn start_tls(&self, options: TlsOptions) -> Result<(), StreamError> {
        let mut state = self.0.lock();
        state.check_writable()?;
        let texts = [&options.server_name, &options.authorities, &options.identity].into_iter().flatten();
        if texts.chain(&options.alpn).map(|text| size_of_val(text) + text.len()).sum::<usize>() > MAX_TLS_OPTIONS {
            return Err(StreamError::new(ErrorKind::TooLarge, "a connection's certificates are past 1 MiB"));
        } else if std::mem::replace(&mut state.has_asked_for_tls, true) {
            return Err(StreamError::new(ErrorKind::Invalid, "the connection has TLS already"));
        }
        (state.tls_request, state.is_connected) = (Some(Box::new(options)), false);
        wake(&mut state.task_waker);
        Ok(())
    }

    pub fn shutdown(&self) {
        let mut state = self.0.lock();
        state.is_shut_down = true;
        wake(&mut state.task_waker);
    }

    pub fn close(&self) {
        self.0.lock().is_closed = true;
        self.shutdown();
    }

    pub fn has_unsent(&self) -> bool {
        self.0.lock().has_unsent()
    }

    /// Waits until all that was written has been sent, or never will be.
    pub async fn sent(&self) {
        poll_fn(|cx| {
            let mut state = self.0.lock();
            state.guest_waker = Some(cx.waker().clone());
            if state.has_unsent() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

/// The task's side.
impl Pipe {
    /// Marks the stream as connected. It stays unconnected while a request for TLS is waiting, since the guest must not
    /// write plain text after that request.
    pub fn set_connected(&self, session: Option<TlsSession>) {
        self.update(|state| (state.is_connected, state.session) = (state.tls_request.is_none(), session));
    }

    /// Takes the guest's next action, with up to `limit` bytes. Each call also tells the pipe that the bytes of the
    /// last one have been sent.
    pub fn poll_outgoing(&self, limit: usize, cx: &mut Context<'_>) -> Poll<Outgoing> {
        let mut state = self.0.lock();
        let was_sending = std::mem::replace(&mut state.is_sending, false);
        let next = if !state.outgoing.is_empty() {
            let length = limit.min(state.outgoing.len());
            let rest = state.outgoing.split_off(length);
            state.is_sending = true;
            Poll::Ready(Outgoing::Bytes(std::mem::replace(&mut state.outgoing, rest)))
        } else if let Some(options) = state.tls_request.take() {
            Poll::Ready(Outgoing::StartTls(options))
        } else if state.is_shut_down {
            Poll::Ready(Outgoing::Shutdown)
        } else {
            state.task_waker = Some(cx.waker().clone());
            Poll::Pending
        };
        if was_sending || state.is_sending {
            state.lower_charge();
            wake(&mut state.guest_waker);
        }
        next
    }

    /// Ready once the guest has left room for more input.
    pub fn poll_capacity(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_until(cx, |state| state.incoming.len() < CAPACITY)
    }

    /// Waits until the guest first polls the stream for input.
    pub async fn read_requested(&self) {
        poll_fn(|cx| self.poll_until(cx, |state| state.is_read_requested)).await;
    }

    /// Waits until the guest has closed the stream.
    pub async fn closed(&self) {
        poll_fn(|cx| self.poll_until(cx, |state| state.is_closed)).await;
    }

    /// Adds input, even past `CAPACITY`. Only the budget can refuse it.
    pub fn push(&self, bytes: &[u8]) -> Result<(), StreamError> {
        self.update(|state| state.recharge(bytes.len()).map(|()| state.incoming.extend(bytes)))
    }

    pub fn has_unread(&self) -> bool {
        !self.0.lock().incoming.is_empty()
    }

    /// Sets what the guest gets after the last byte of input. Only the first call counts.
    pub fn end_input(&self, end: Result<(), StreamError>) {
        self.update(|state| _ = state.end_of_input.get_or_insert(end));
    }

    pub fn refuse_writes(&self, error: StreamError) {
        self.update(|state| _ = state.write_error.get_or_insert(error));
    }

    /// Ends both directions.
    pub fn finish(&self, end: Result<(), StreamError>) {
        self.end_input(end.clone());
        self.refuse_writes(end.err().unwrap_or_else(StreamError::closed));
        self.0.lock().tls_request = None;
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state);
        wake(&mut state.guest_waker);
        result
    }

    fn poll_until(&self, cx: &mut Context<'_>, holds: impl FnOnce(&State) -> bool) -> Poll<()> {
        let mut state = self.0.lock();
        if holds(&state) {
            return Poll::Ready(());
        }
        state.task_waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl State {
    /// Whether the guest can read now. Plain text that is left over when TLS begins is never given to it, since it
    /// would take that for encrypted data.
    fn has_input(&self) -> bool {
        self.is_connected && !self.incoming.is_empty()
    }

    fn has_unsent(&self) -> bool {
        self.write_error.is_none() && (self.is_sending || !self.outgoing.is_empty())
    }

    fn check_writable(&self) -> Result<(), StreamError> {
        match &self.write_error {
            Some(error) => Err(error.clone()),
            None if self.is_shut_down => Err(StreamError::closed()),
            None => Ok(()),
        }
    }

    /// Gives back the charge for bytes that have left the buffers.
    fn lower_charge(&mut self) {
        // Lowering a charge never fails.
        let _ = self.recharge(0);
    }

    /// Charges for what the buffers hold, and for `more` bytes.
    fn recharge(&mut self, more: usize) -> Result<(), StreamError> {
        self.charge.set(OVERHEAD + self.incoming.len() + self.outgoing.len() + more).map_err(|Exhausted| {
            StreamError::new(ErrorKind::TooLarge, "the job's unsent and unread bytes are past the plugin's `memory`")
        })
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
