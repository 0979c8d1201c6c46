//! The connections of the HTTP client. Each records its use, to tell a stale connection from a server that failed a
//! request.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::{Extensions, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower_service::Service;

use super::proxy::Dialer;

#[derive(Clone)]
pub struct Connector {
    pub dialer: Dialer,
    pub tls: Arc<rustls::ClientConfig>,
    /// Bounds the lookup, the connection and its handshake together.
    pub timeout: Duration,
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let is_proxy = self.dialer.is_forwarded(&uri);
        let connecting = HttpsConnector::from((self.dialer.clone(), self.tls.clone())).call(uri);
        let connecting = tokio::time::timeout(self.timeout, connecting);
        Box::pin(async move {
            let connected =
                connecting.await.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "timed out connecting"));
            Ok(TokioIo::new(Stream { io: TokioIo::new(connected??), is_proxy, usage: Arc::default() }))
        })
    }
}

/// How a connection has been used. hyper attaches it to each response and to each error.
#[derive(Default)]
struct Usage {
    has_served: AtomicBool,
    /// Nothing has been read since the last write.
    is_unanswered: AtomicBool,
}

/// Notes that the connection behind a response's `extensions` has served a request.
pub fn note_response(extensions: &Extensions) {
    if let Some(usage) = extensions.get::<Arc<Usage>>() {
        usage.has_served.store(true, Relaxed);
    }
}

/// Whether a request failed on a kept-alive connection that ended before a byte of the answer came.
/// That is how it looks when a server closes an idle connection just as the client reuses it.
pub fn was_stale(error: &hyper_util::client::legacy::Error) -> bool {
    let mut extensions = Extensions::new();
    error.connect_info().inspect(|connected| connected.get_extras(&mut extensions));
    extensions.get::<Arc<Usage>>().is_some_and(|it| it.has_served.load(Relaxed) && it.is_unanswered.load(Relaxed))
}

pub struct Stream {
    io: TokioIo<MaybeHttpsStream<TokioIo<TcpStream>>>,
    /// The other end is a proxy, which needs each request's whole URL.
    is_proxy: bool,
    usage: Arc<Usage>,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.inner().connected().proxy(self.is_proxy).extra(self.usage.clone())
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(Pin::new(&mut self.io).poll_read(cx, buffer));
        if buffer.filled().len() > before {
            self.usage.is_unanswered.store(false, Relaxed);
        }
        // Many servers close TLS without `close_notify`, so that counts as a normal end. hyper still fails a body that
        // is shorter than its framing says.
        Poll::Ready(
            read.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) }),
        )
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.usage.is_unanswered.store(true, Relaxed);
        let written = ready!(Pin::new(&mut self.io).poll_write_vectored(cx, slices));
        Poll::Ready(discard_if_closed(written, slices.iter().map(|slice| slice.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx).map(|flushed| discard_if_closed(flushed, ()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

/// A server may answer, as with a 413, and close before it has read the whole body. The failed write
/// then counts as `done`, so that hyper goes on to read that answer, or else the end of the connection.
fn discard_if_closed<T>(written: io::Result<T>, done: T) -> io::Result<T> {
    let is_closed =
        |error: &io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
    written.or_else(|error| if is_closed(&error) { Ok(done) } else { Err(error) })
}
