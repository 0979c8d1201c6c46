//! A plugin's HTTP clients, and the connections that they keep alive.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::OnceCell;
use wasmtime_wasi_http::WasiBody;

use super::connection::{self, Connector};
use super::proxy::Dialer;
use super::replay::Replayable;

/// The most headers that a request or a response may have.
pub const MAX_HEADERS: usize = 1000;
const KEEP_IDLE: Duration = Duration::from_secs(15);
/// The most that a connection buffers. It bounds a response's head, at the size that curl allows.
const READ_BUFFER: usize = 300 << 10;

pub(super) struct Pooled {
    pub(super) connector: Connector,
    /// Makes clients that keep no connection.
    unpooled: legacy::Builder,
    reusing: Client<Connector, Replayable>,
}

/// A pool for each reach, so that a connection to a named host never serves a request that `"public"` allowed.
#[derive(Default)]
pub struct Clients {
    pub(super) anywhere: OnceCell<Pooled>,
    pub(super) public: OnceCell<Pooled>,
}

impl Pooled {
    pub(super) fn new(dialer: Dialer, tls: Arc<rustls::ClientConfig>) -> Self {
        let connector = Connector { dialer, tls, timeout: Duration::MAX };
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE);
        builder.http1_max_buf_size(READ_BUFFER).http1_max_headers(MAX_HEADERS);
        // Browsers and curl read such heads, so servers go on sending them.
        builder
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true);
        let reusing = builder.build(connector.clone());
        builder.pool_max_idle_per_host(0);
        Self { connector, unpooled: builder, reusing }
    }

    pub(super) async fn send_fresh(
        &self,
        request: Request<Replayable>,
        timeout: Duration,
    ) -> Result<Response<Incoming>, legacy::Error> {
        self.unpooled.build(Connector { timeout, ..self.connector.clone() }).request(request).await
    }

    /// A request that meets a stale connection is sent once more on a new one, as curl and browsers do.
    /// One that may not be repeated gets a new connection to begin with, which cannot be stale.
    pub(super) async fn send(
        &self,
        request: Request<WasiBody>,
        may_repeat: bool,
    ) -> Result<Response<Incoming>, legacy::Error> {
        let request = request.map(Replayable::new);
        if !may_repeat {
            return self.send_fresh(request, Duration::MAX).await;
        }
        let (head, body) = request.clone().into_parts();
        let response = match self.reusing.request(request).await {
            Err(error) if connection::was_stale(&error) => {
                self.send_fresh(Request::from_parts(head, body.rewound().ok_or(error)?), Duration::MAX).await?
            }
            response => response?,
        };
        connection::note_response(response.extensions());
        Ok(response)
    }
}
