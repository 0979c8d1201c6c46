//! The HTTP client with which the exporter reaches the collector.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::Handle;

use crate::crypto::{SYSTEM_ROOTS, client_builder};

const MAX_RESPONSE: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct CollectorClient {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// The exporter calls from a thread of its own, which has no runtime.
    runtime: Handle,
    timeout: Duration,
    is_failing: AtomicBool,
}

impl CollectorClient {
    pub fn new(timeout: Duration) -> anyhow::Result<Self> {
        let tls = client_builder()?.with_root_certificates(SYSTEM_ROOTS.clone()).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { client, runtime: Handle::current(), timeout, is_failing: false.into() })
    }

    async fn exchange(&self, request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
        let (client, timeout) = (self.client.clone(), self.timeout);
        let exchange = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, MAX_RESPONSE).collect().await.map_err(anyhow::Error::from_boxed)?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let timed = self.runtime.spawn(async move { tokio::time::timeout(timeout, exchange).await });
        timed.await?.context("it does not answer")?
    }
}

#[async_trait::async_trait]
impl HttpClient for CollectorClient {
    /// Logs only the first failure in a row, and the success that ends them.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.exchange(request).await;
        let failure = match &response {
            Ok(response) => (!response.status().is_success()).then(|| format!("it answered {}", response.status())),
            Err(error) => Some(format!("{error:#}")),
        };
        match (self.is_failing.swap(failure.is_some(), Relaxed), failure) {
            (false, Some(why)) => tracing::warn!("spans are dropped while the OTLP collector takes none: {why}"),
            (true, None) => tracing::info!("the OTLP collector takes spans again"),
            _ => {}
        }
        Ok(response?)
    }
}
