//! Connections to the hosts and ports of the plugin's `tcp` grant. The node makes them, and does their TLS.
//!
//! ```
//! # use std::io::Write;
//! # use thallo_sdk::{Context, Result};
//! fn count(ctx: &Context, metric: String) -> Result {
//!     let mut graphite = ctx.connect("metrics.example.com", 2003)?;
//!     Ok(writeln!(graphite, "{metric} 1 -1")?)
//! }
//! ```
//!
//! A stream to an origin of the `http` grant works too, but carries only HTTP/1.1. Every stream
//! ends with its job. Each [`io::Error`] here holds a [`HostError`], which decides what `?` does to the job.

mod async_stream;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

use std::io::{self, ErrorKind};

pub use self::async_stream::AsyncStream;
pub use self::stream::Stream;
pub use self::tls::{Tls, TlsSession, Verification};
use crate::HostError;
use crate::sys::streams::{self, ErrorKind as Cause, StreamError};

/// The node takes no more in one call, so passing more would only copy it for nothing.
const MAX_CHUNK: usize = 256 << 10;

/// One of the node's streams, which closes when it is dropped. No method blocks: `None` means "not yet".
#[derive(Debug)]
struct Socket(u32);

impl Socket {
    fn connect(host: &str, port: u16) -> io::Result<Self> {
        Ok(Self(streams::connect(host, port).map_err(io_error)?))
    }

    fn start_tls(&self, tls: &Tls) -> io::Result<()> {
        streams::start_tls(self.0, &tls.options()).map_err(io_error)
    }

    fn connected(&self) -> io::Result<Option<()>> {
        Ok(streams::is_connected(self.0).map_err(io_error)?.then_some(()))
    }

    fn read(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        if buffer.is_empty() {
            return Ok(Some(0));
        }
        let bytes = streams::read(self.0, buffer.len().min(MAX_CHUNK) as u32).map_err(io_error)?;
        Ok(bytes.map(|bytes| {
            buffer[..bytes.len()].copy_from_slice(&bytes);
            bytes.len()
        }))
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        let taken = streams::write(self.0, &bytes[..bytes.len().min(MAX_CHUNK)]).map_err(io_error)?;
        Ok((taken > 0 || bytes.is_empty()).then_some(taken as usize))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        streams::close(self.0);
    }
}

fn io_error(StreamError { kind, message }: StreamError) -> io::Error {
    let (kind, error) = match kind {
        Cause::Denied => (ErrorKind::PermissionDenied, HostError::Denied(message)),
        Cause::Invalid => (ErrorKind::InvalidInput, HostError::Invalid(message)),
        Cause::TooLarge => (ErrorKind::QuotaExceeded, HostError::TooLarge(message)),
        Cause::UnknownHost => (ErrorKind::HostUnreachable, HostError::Failed(message)),
        Cause::Refused => (ErrorKind::ConnectionRefused, HostError::Failed(message)),
        Cause::TimedOut => (ErrorKind::TimedOut, HostError::Failed(message)),
        Cause::Certificate | Cause::Tls => (ErrorKind::InvalidData, HostError::Failed(message)),
        Cause::Reset => (ErrorKind::ConnectionReset, HostError::Failed(message)),
        Cause::Closed => (ErrorKind::BrokenPipe, HostError::Failed(message)),
    };
    io::Error::new(kind, error)
}
