//! A connection whose calls block.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::{Socket, Tls, TlsSession, io_error};
use crate::executor::Event;
use crate::sys::streams::{self, ErrorKind, StreamError};
use crate::{Context, sys};

impl Context {
    /// Connects to `host`, which is a name or an address. For TLS, call [`Stream::start_tls`] next.
    pub fn connect(&self, host: &str, port: u16) -> io::Result<Stream> {
        let stream = Stream { socket: Socket::connect(host, port)?, timeout: None };
        stream.retry(Event::Writable, Socket::connected)?;
        Ok(stream)
    }
}

/// A connection with [`Read`] and [`Write`]. What was written is still sent after it is dropped.
#[derive(Debug)]
pub struct Stream {
    socket: Socket,
    timeout: Option<Duration>,
}

impl Stream {
    /// Encrypts all that follows. Right after `connect` this is plain TLS, and later it is STARTTLS.
    pub fn start_tls(&mut self, tls: &Tls) -> io::Result<()> {
        self.socket.start_tls(tls)?;
        self.retry(Event::Writable, Socket::connected)
    }

    /// What the handshake agreed on. There is none without TLS, and none under the `http` grant.
    pub fn tls_session(&self) -> Option<TlsSession> {
        streams::session(self.socket.0)
    }

    /// Limits each read, write and handshake, which then fails with [`io::ErrorKind::TimedOut`].
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Tells the server that nothing more will be written. Reading goes on.
    pub fn shutdown(&mut self) {
        streams::shutdown(self.socket.0);
    }

    /// Calls `attempt` until it gives a value, and waits for `event` in between.
    fn retry<T>(
        &self,
        event: fn(u32) -> Event,
        mut attempt: impl FnMut(&Socket) -> io::Result<Option<T>>,
    ) -> io::Result<T> {
        loop {
            if let Some(value) = attempt(&self.socket)? {
                return Ok(value);
            }
            let ready = sys::poll::wait(event(self.socket.0).wanted().as_slice(), self.timeout.map(sys::nanos));
            if let Some(timeout) = self.timeout.filter(|_| ready.is_empty()) {
                let message = format!("the connection timed out after {timeout:?}");
                return Err(io_error(StreamError { kind: ErrorKind::TimedOut, message }));
            }
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(Event::Readable, |socket| socket.read(buffer))
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(Event::Writable, |socket| socket.write(bytes))
    }

    /// The node sends what it has taken without being asked.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
