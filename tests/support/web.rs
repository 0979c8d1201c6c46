//! An HTTP server on a free loopback port, which answers as a test tells it to and remembers what it was asked.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// Stops when dropped.
pub struct WebServer {
    scheme: &'static str,
    port: u16,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

struct Shared {
    answer: Box<dyn Fn(&WebRequest) -> WebReply + Send + Sync>,
    requests: Mutex<Vec<WebRequest>>,
    accepted: AtomicUsize,
    closed: AtomicUsize,
    released: CancellationToken,
}

#[derive(Clone, Debug)]
pub struct WebRequest {
    pub method: String,
    /// The path, with the query string.
    pub path: String,
    pub headers: http::HeaderMap,
    pub body: Vec<u8>,
}

impl WebRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub struct WebReply {
    head: http::response::Builder,
    body: Bytes,
    held: bool,
    delay: Option<Duration>,
    endless: bool,
}

impl WebReply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self {
            head: http::Response::builder().status(status),
            body: body.into(),
            held: false,
            delay: None,
            endless: false,
        }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: self.head.header(name, value), ..self }
    }

    /// Holds the reply back until `WebServer::release` is called.
    pub fn held(self) -> Self {
        Self { held: true, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Repeats the reply's body for as long as the client reads.
    pub fn endless(self) -> Self {
        Self { endless: true, ..self }
    }
}

impl WebServer {
    pub fn start(answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static) -> Self {
        Self::start_with(None, answer)
    }

    /// Starts a server that speaks HTTPS if `tls` is given, and HTTP otherwise.
    pub fn start_with(
        tls: Option<rustls::ServerConfig>,
        answer: impl Fn(&WebRequest) -> WebReply + Send + Sync + 'static,
    ) -> Self {
        let (scheme, tls) = (if tls.is_some() { "https" } else { "http" }, tls.map(Arc::new).map(TlsAcceptor::from));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let shared = Arc::new(Shared {
            answer: Box::new(answer),
            requests: Mutex::default(),
            accepted: AtomicUsize::new(0),
            closed: AtomicUsize::new(0),
            released: CancellationToken::new(),
        });
        let listener = {
            let (_entered, socket) = (runtime.enter(), TcpSocket::new_v4().unwrap());
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket.listen(8192).unwrap()
        };
        let (port, state) = (listener.local_addr().unwrap().port(), shared.clone());
        runtime.spawn(async move {
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                socket.set_nodelay(true).unwrap();
                let (tls, state) = (tls.clone(), state.clone());
                tokio::spawn(async move {
                    let Some(tls) = tls else { return serve(socket, state).await };
                    if let Ok(socket) = tls.accept(socket).await {
                        serve(socket, state).await;
                    }
                });
            }
        });
        Self { scheme, port, shared, runtime: Some(runtime) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The server's origin, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.port)
    }

    /// The requests so far, answered or not, in the order in which they arrived.
    pub fn requests(&self) -> Vec<WebRequest> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// How many connections the server has accepted in all.
    pub fn connections(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        let closed = self.shared.closed.load(SeqCst);
        self.connections() - closed
    }

    /// Sends the held replies, and holds none from now on.
    pub fn release(&self) {
        self.shared.released.cancel();
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        // Dropping a runtime in the usual way panics inside an async test.
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let respond = |request: http::Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let (method, path) = (head.method.to_string(), head.uri.to_string());
        let request = WebRequest { method, path, headers: head.headers, body: body.collect().await?.to_bytes().into() };
        shared.requests.lock().unwrap().push(request.clone());
        let WebReply { head, body, held, delay, endless } = (shared.answer)(&request);
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        if held {
            shared.released.cancelled().await;
        }
        let body = if endless {
            let frames = futures_util::stream::repeat_with(move || Ok::<_, Infallible>(Frame::data(body.clone())));
            StreamBody::new(frames).boxed()
        } else {
            Full::new(body).boxed()
        };
        Ok::<_, hyper::Error>(head.body(body).unwrap())
    };
    shared.accepted.fetch_add(1, SeqCst);
    // Many tests have the client hang up in the middle of a request, so an error here is expected.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(respond)).await;
    shared.closed.fetch_add(1, SeqCst);
}
