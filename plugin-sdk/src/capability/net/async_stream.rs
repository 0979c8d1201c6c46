//! A connection whose calls overlap with the handler's other work.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Socket, Tls, TlsSession};
use crate::AsyncContext;
use crate::executor::{Event, Wait};
use crate::sys::streams;

impl AsyncContext {
    /// Connects to `host`, which is a name or an address. For TLS, call [`AsyncStream::start_tls`] next.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<AsyncStream> {
        let mut stream = AsyncStream { socket: Socket::connect(host, port)?, reading: None, writing: None };
        stream.connected().await?;
        Ok(stream)
    }
}

/// A connection with the `AsyncRead` and `AsyncWrite` of `tokio` or `futures-io`.
///
/// Turn on the SDK's feature of that name. What was written is still sent after the stream is dropped.
#[derive(Debug)]
pub struct AsyncStream {
    socket: Socket,
    reading: Option<Wait>,
    writing: Option<Wait>,
}

impl AsyncStream {
    /// Encrypts all that follows. Right after `connect` this is plain TLS, and later it is STARTTLS.
    pub async fn start_tls(&mut self, tls: &Tls) -> io::Result<()> {
        self.socket.start_tls(tls)?;
        self.connected().await
    }

    /// What the handshake agreed on. There is none without TLS, and none under the `http` grant.
    pub fn tls_session(&self) -> Option<TlsSession> {
        streams::session(self.socket.0)
    }

    /// Reads into `buffer`, for a crate that has an I/O trait of its own. Gives 0 at the end of the stream.
    pub fn poll_receive(&mut self, task: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        retry(&mut self.reading, Event::Readable(self.socket.0), task, || self.socket.read(buffer))
    }

    /// Writes some of `bytes`, for a crate that has an I/O trait of its own.
    pub fn poll_send(&mut self, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        retry(&mut self.writing, Event::Writable(self.socket.0), task, || self.socket.write(bytes))
    }

    async fn connected(&mut self) -> io::Result<()> {
        poll_fn(|task| retry(&mut self.writing, Event::Writable(self.socket.0), task, || self.socket.connected())).await
    }
}

/// Calls `attempt` until it gives a value, and waits in `slot` for `event` in between.
fn retry<T>(
    slot: &mut Option<Wait>,
    event: Event,
    task: &mut Context<'_>,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> Poll<io::Result<T>> {
    loop {
        if let Some(result) = attempt().transpose() {
            *slot = None;
            return Poll::Ready(result);
        }
        ready!(Pin::new(slot.get_or_insert_with(|| Wait::new(event))).poll(task));
        *slot = None;
    }
}

#[cfg(any(feature = "tokio", test))]
impl tokio::io::AsyncRead for AsyncStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.initialize_unfilled_to(buffer.remaining().min(super::MAX_CHUNK));
        self.poll_receive(task, room).map_ok(|count| buffer.advance(count))
    }
}

#[cfg(any(feature = "tokio", test))]
impl tokio::io::AsyncWrite for AsyncStream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(task, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        streams::shutdown(self.socket.0);
        Poll::Ready(Ok(()))
    }
}

#[cfg(feature = "futures-io")]
impl futures_io::AsyncRead for AsyncStream {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        self.poll_receive(task, buffer)
    }
}

#[cfg(feature = "futures-io")]
impl futures_io::AsyncWrite for AsyncStream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_send(task, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        streams::shutdown(self.socket.0);
        Poll::Ready(Ok(()))
    }
}
