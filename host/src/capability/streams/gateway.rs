//! A stream under the `http` grant. It ends here, at an HTTP server that checks each request and sends it on.
//!
//! The guest's library writes plain HTTP/1.1, also after it has asked for TLS. That only chooses the scheme:
//! the real connection, and its encryption, are those of the client that `ctx.http` uses.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, Method, Request, Response, Version};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use url::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::pipe::Outgoing;
use super::{Pipe, StreamError};
use crate::capability::http::{MAX_HEADERS, ResponseBody, client};
use crate::capability::io_limits::IoLimits;
use crate::capability::{Call, Error, Grants};
use crate::config::Endpoint;

/// A client of SMTP or MySQL waits for its server to speak first, which an HTTP server never does. A guest that has
/// waited this long without writing is told that it needs the `tcp` grant.
const FIRST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most that hyper buffers in each direction, which bounds a request's head.
const MAX_BUFFER: usize = 128 << 10;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

pub struct Gateway {
    pub grants: Arc<Grants>,
    pub call: Arc<Call>,
    pub limits: IoLimits,
    pub endpoint: Endpoint,
    pub pipe: Arc<Pipe>,
}

/// Makes the error for an endpoint that neither grant covers. It guesses from the port which grant to suggest.
pub fn deny_connection(grants: &Grants, endpoint: &Endpoint) -> Error {
    let what = format!("a connection to {endpoint}");
    match endpoint.port {
        80 => grants.deny(&what, "http", &format!("\"http://{}\"", endpoint.host)),
        443 => grants.deny(&what, "http", &format!("\"https://{}\"", endpoint.host)),
        _ => {
            let as_tcp = grants.deny(&what, "tcp", &format!("\"{endpoint}\"")).into_text();
            Error::Denied(format!("{as_tcp}, or its origin to {} if it serves HTTP", grants.key("http")))
        }
    }
}

impl Gateway {
    pub async fn run(self) -> Result<(), StreamError> {
        let mut scheme = "http";
        let unread = loop {
            match self.next_action().await? {
                Outgoing::Bytes(bytes) => break bytes.into(),
                Outgoing::StartTls(options) if options.identity.is_some() => {
                    return Err(self.needs_tcp("a client certificate"));
                }
                Outgoing::StartTls(_) => scheme = "https",
                Outgoing::Shutdown => return Ok(()),
            }
            self.pipe.set_connected(None);
        };
        let has_request = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_request.store(true, Relaxed);
            async { self.forward(scheme, request).await.map_err(|error| fail(&self.pipe, error)) }
        });
        let io = TokioIo::new(GuestSide { gateway: &self, unread, has_request: &has_request });
        let mut server = http1::Builder::new();
        server.auto_date_header(false).half_close(true).max_buf_size(MAX_BUFFER).max_headers(MAX_HEADERS);
        match Box::pin(server.serve_connection(io, service)).await {
            Err(error) if error.is_parse_too_large() => {
                Err(Error::TooLarge(format!("a request's head has at most {MAX_HEADERS} headers, in 128 KiB")).into())
            }
            Err(error) if error.is_parse() => Err(self.needs_tcp("anything but HTTP/1.1")),
            // Any other error has been given to the guest through the pipe already, or the guest caused it by closing.
            _ => Ok(()),
        }
    }

    /// Waits for what the guest does next, before its first request: write, ask for TLS, or shut down.
    async fn next_action(&self) -> Result<Outgoing, StreamError> {
        let silence = async {
            self.pipe.read_requested().await;
            self.call.gate.sleep(FIRST_WRITE_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            first = poll_fn(|cx| self.pipe.poll_outgoing(usize::MAX, cx)) => Ok(first),
            () = silence => Err(self.needs_tcp("a protocol in which the server speaks first")),
        }
    }

    async fn forward(&self, scheme: &str, request: Request<Incoming>) -> Result<Response<Body>, StreamError> {
        let url = self.url_of(scheme, &request)?;
        let (mut head, body) = request.into_parts();
        remove_hop_headers(&mut head.headers);
        // hyper's server answers `Expect: 100-continue` itself.
        head.headers.remove(EXPECT);
        head.version = Version::HTTP_11;
        head.extensions.insert(head.uri.path_and_query().cloned().map(client::ExactTarget));
        let request = Request::from_parts(head, body.map_err(Into::into).boxed_unsync());

        let permit = self.limits.requests.acquire().await;
        let (mut head, body) = client::send(&self.grants, &self.call, &url, request).await?.into_parts();
        drop(permit);
        remove_hop_headers(&mut head.headers);
        head.version = Version::HTTP_11;
        let body = ResponseBody::new(self.grants.clone(), &url, body)?;
        let frames = stream::try_unfold((body, self.pipe.clone()), async |(mut body, pipe)| match body.next().await {
            Ok(chunk) => Ok(chunk.map(|chunk| (Frame::data(chunk), (body, pipe)))),
            Err(error) => Err(fail(&pipe, error)),
        });
        Ok(Response::from_parts(head, StreamBody::new(frames.boxed())))
    }

    /// Gives the request's URL. Refuses a request that the node's client could not send as the guest means it.
    fn url_of(&self, scheme: &str, request: &Request<Incoming>) -> Result<Url, StreamError> {
        let target = request.uri();
        if request.headers().contains_key(UPGRADE) {
            return Err(self.needs_tcp("an upgrade, such as to WebSocket,"));
        } else if request.method() == Method::CONNECT || !target.path().starts_with('/') {
            return Err(self.needs_tcp("a proxy's tunnel"));
        }
        let path = target.path_and_query().map_or("/", |path| path.as_str());
        let url = Url::parse(&format!("{scheme}://{}{path}", self.endpoint));
        let url = url.map_err(|error| Error::Invalid(format!("the URL does not parse: {error}")))?;
        let is_own = |authority: &str| {
            Url::parse(&format!("{scheme}://{authority}")).is_ok_and(|it| it.origin() == url.origin())
        };
        let hosts = request.headers().get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default());
        if !hosts.chain(target.authority().map(|authority| authority.as_str())).all(is_own) {
            return Err(self.needs_tcp("a request for another host"));
        }
        Ok(url)
    }

    fn needs_tcp(&self, what: &str) -> StreamError {
        let endpoint = &self.endpoint;
        self.grants.deny(&format!("{what} on a connection to {endpoint}"), "tcp", &format!("\"{endpoint}\"")).into()
    }
}

/// Gives the guest `error` once it has read what came before. The result makes hyper end the connection.
fn fail(pipe: &Pipe, error: StreamError) -> io::Error {
    pipe.finish(Err(error));
    io::ErrorKind::ConnectionAborted.into()
}

/// Takes out the headers that describe one connection, and not the message.
fn remove_hop_headers(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let listed = headers.get_all(CONNECTION).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let listed: Vec<_> = listed.filter_map(|name| name.trim().parse().ok()).collect();
    for name in DEFAULT_FORBIDDEN_HEADERS.into_iter().chain([TE]).chain(listed) {
        headers.remove(name);
    }
}

/// The pipe, as hyper's server sees it.
struct GuestSide<'a> {
    gateway: &'a Gateway,
    /// Bytes that were taken from the pipe before the server started.
    unread: Bytes,
    has_request: &'a AtomicBool,
}

impl AsyncRead for GuestSide<'_> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Gateway { pipe, .. } = self.gateway;
        if !self.unread.is_empty() {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread[..length]);
            self.unread.advance(length);
            return Poll::Ready(Ok(()));
        }
        match ready!(pipe.poll_outgoing(buffer.remaining(), cx)) {
            Outgoing::Bytes(bytes) => buffer.put_slice(&bytes),
            Outgoing::StartTls(_) => return Poll::Ready(Err(fail(pipe, self.gateway.needs_tcp("STARTTLS")))),
            Outgoing::Shutdown => {}
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for GuestSide<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Gateway { pipe, .. } = self.gateway;
        // Output is discarded until a request has been parsed. hyper answers any other protocol with a 400, which would
        // hide the denial that names the grant.
        if self.has_request.load(Relaxed) {
            ready!(pipe.poll_capacity(cx));
            pipe.push(bytes).map_err(|error| fail(pipe, error))?;
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
