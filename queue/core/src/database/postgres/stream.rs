//! The socket as tokio-postgres sees it: with TLS already set up, and with a bound on each incoming message.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::socket::Socket;

/// The bound while logging in, when messages are short.
const MAX_LOGIN_MESSAGE: usize = 1 << 20;
const KEY_DATA_TAG: u8 = b'K';

/// Clones share the socket, so that it can be taken back from the driver after the login.
#[derive(Clone)]
pub struct Stream {
    shared: Arc<Mutex<(Socket, Framing)>>,
    certificate_hash: Option<Vec<u8>>,
    pub last_read: LastRead,
}

/// When bytes last arrived. Unlike a clone of the stream, it does not keep the socket open.
#[derive(Clone)]
pub struct LastRead(Arc<Mutex<Instant>>);

impl LastRead {
    pub fn lock(&self) -> MutexGuard<'_, Instant> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream {
    /// `certificate_hash` is what SCRAM binds the login to.
    pub fn new(socket: Socket, certificate_hash: Option<Vec<u8>>) -> Self {
        let framing = Framing { max_message: MAX_LOGIN_MESSAGE, ..Framing::default() };
        let last_read = LastRead(Mutex::new(Instant::now()).into());
        Self { shared: Arc::new(Mutex::new((socket, framing))), certificate_hash, last_read }
    }

    pub fn limit_messages(&self, max_message: usize) {
        self.lock().1.max_message = max_message;
    }

    /// The process id that the server gave at the login.
    pub fn process_id(&self) -> Option<i32> {
        self.lock().1.key_data.first_chunk().copied().map(i32::from_be_bytes)
    }

    /// Takes the socket back. Gives None while a clone of the stream exists.
    pub fn into_socket(self) -> Option<Socket> {
        Some(Arc::into_inner(self.shared)?.into_inner().unwrap_or_else(PoisonError::into_inner).0)
    }

    fn lock(&self) -> MutexGuard<'_, (Socket, Framing)> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Follows the incoming messages. Each starts with a tag and a length that counts its own four bytes.
#[derive(Default)]
struct Framing {
    max_message: usize,
    header: Vec<u8>,
    body_left: usize,
    /// The body of the login's message that names the session. It starts with a process id.
    key_data: Vec<u8>,
    is_in_key_data: bool,
}

impl Framing {
    fn follow(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        loop {
            let skipped = self.body_left.min(bytes.len());
            self.body_left -= skipped;
            if self.is_in_key_data {
                self.key_data.extend(&bytes[..skipped]);
            }
            let Some((byte, rest)) = bytes[skipped..].split_first() else { return Ok(()) };
            bytes = rest;
            self.header.push(*byte);
            if let [tag, a, b, c, d] = self.header[..] {
                self.is_in_key_data = tag == KEY_DATA_TAG;
                self.header.clear();
                self.body_left = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(4);
                if self.body_left > self.max_message {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
            }
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (socket, framing) = &mut *self.lock();
        let before = buffer.filled().len();
        std::task::ready!(Pin::new(socket).poll_read(cx, buffer))?;
        *self.last_read.lock() = Instant::now();
        Poll::Ready(framing.follow(&buffer.filled()[before..]))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.lock().0).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.lock().0).poll_flush(cx)
    }

    /// Only flushes, and leaves the socket open until it is dropped. A pooler forgets a cancel request whose sender
    /// hangs up first.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.certificate_hash.clone().map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

/// Takes the place of the driver's TLS handshake, which is the only way to give it a channel binding.
pub struct AlreadyNegotiated;

impl TlsConnect<Stream> for AlreadyNegotiated {
    type Stream = Stream;
    type Error = Infallible;
    type Future = Ready<Result<Stream, Infallible>>;

    fn connect(self, stream: Stream) -> Self::Future {
        ready(Ok(stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_refused_by_its_header_however_the_bytes_are_split() {
        let bytes = b"D\0\0\0\x07abcZ\0\0\0\x04D\0\0\0\x08";
        for size in 1..=bytes.len() {
            let mut framing = Framing { max_message: 3, ..Framing::default() };
            let refused = bytes.chunks(size).position(|chunk| framing.follow(chunk).is_err());
            assert_eq!(refused, Some((bytes.len() - 1) / size));
        }
    }
}
