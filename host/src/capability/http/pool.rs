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
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// The most bytes that a connection buffers. This bounds a response's head, at the size that curl allows.
const MAX_READ_BUFFER: usize = 300 << 10;

pub(super) struct PooledClient {
    pub(super) connector: Connector,
    /// Makes clients that keep no connection.
    unpooled: legacy::Builder,
    pooled: Client<Connector, Replayable>,
}

/// One client for each [`AddressScope`], so that a connection to a named host never serves a request that only
/// `"public"` allowed.
#[derive(Default)]
pub struct Clients {
    pub(super) anywhere: OnceCell<PooledClient>,
    pub(super) public: OnceCell<PooledClient>,
}

impl PooledClient {
    pub(super) fn new(dialer: Dialer, tls: Arc<rustls::ClientConfig>) -> Self {
        let connector = Connector { dialer, tls, timeout: Duration::MAX };
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        builder.http1_max_buf_size(MAX_READ_BUFFER).http1_max_headers(MAX_HEADERS);
        // Accept malformed headers. Browsers and curl do, so servers go on sending them.
        builder
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true);
        let pooled = builder.build(connector.clone());
        builder.pool_max_idle_per_host(0);
        Self { connector, unpooled: builder, pooled }
    }

    pub(super) async fn send_fresh(
        &self,
        request: Request<Replayable>,
        timeout: Duration,
    ) -> Result<Response<Incoming>, legacy::Error> {
        self.unpooled.build(Connector { timeout, ..self.connector.clone() }).request(request).await
    }

    /// Sends the request. If it meets a stale connection, it is sent once more on a new one, as curl and browsers do.
    /// Unless `may_repeat` is set, it gets a new connection from the start, which cannot be stale.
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
        let response = match self.pooled.request(request).await {
            Err(error) if connection::was_stale(&error) => {
                self.send_fresh(Request::from_parts(head, body.rewound().ok_or(error)?), Duration::MAX).await?
            }
            response => response?,
        };
        connection::note_response(response.extensions());
        Ok(response)
    }
}
