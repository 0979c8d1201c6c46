//! Opens the TCP connections of the HTTP client: to the server itself, or through the plugin's `proxy`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::address::{AddressScope, Resolver};
use crate::config::PluginConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// These are never sent to the proxy, which would take them for its own machine.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Gives a TCP connector that resolves a name, and tries its addresses as browsers do.
pub fn connector(resolver: Resolver) -> HttpConnector<Resolver> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

#[derive(Clone)]
pub struct Dialer {
    /// Gives only the addresses that the grant allows.
    resolver: Resolver,
    proxy: Option<Arc<Matcher>>,
}

impl Dialer {
    pub fn new(resolver: Resolver, config: &PluginConfig) -> Self {
        let direct: Vec<_> = LOOPBACK.into_iter().chain(config.no_proxy.iter().map(String::as_str)).collect();
        let matcher = |url: &str| Arc::new(Matcher::builder().all(url.to_owned()).no(direct.join(",")).build());
        Self { resolver, proxy: config.proxy.as_ref().map(|proxy| matcher(&proxy.0.0)) }
    }

    /// Whether requests for `uri` are sent to the proxy itself, and not through a tunnel. Plain HTTP is forwarded,
    /// since most proxies open tunnels only to port 443. Under `"public"` it is not, since the proxy would then resolve
    /// the name, perhaps to a private address.
    pub fn is_forwarded(&self, uri: &Uri) -> bool {
        uri.scheme() == Some(&Scheme::HTTP) && self.resolver.scope == AddressScope::Any && self.proxy_for(uri).is_some()
    }

    /// The `Proxy-Authorization` header that a request for `uri` must carry.
    pub fn authorization(&self, uri: &Uri) -> Option<HeaderValue> {
        self.proxy_for(uri).filter(|_| self.is_forwarded(uri))?.basic_auth().cloned()
    }

    fn proxy_for(&self, uri: &Uri) -> Option<Intercept> {
        self.proxy.as_ref()?.intercept(uri)
    }

    async fn dial(self, uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
        let Some(proxy) = self.proxy_for(&uri) else { return Ok(connector(self.resolver).call(uri).await?) };
        // The operator named the proxy, so it may be at any address.
        let mut to_proxy = connector(self.resolver.with_scope(AddressScope::Any));
        if self.is_forwarded(&uri) {
            return Ok(to_proxy.call(proxy.uri().clone()).await?);
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(tokio::time::timeout(CONNECT_TIMEOUT, tunnel.call(self.tunnel_target(&uri).await?)).await??)
    }

    /// Gives the host and port to ask the proxy for. Under `"public"` the host is an address that was checked here, so
    /// that the proxy cannot resolve the name to a private one.
    async fn tunnel_target(&self, uri: &Uri) -> Result<Uri, BoxError> {
        let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 });
        let host = uri.host().unwrap_or_default();
        if self.resolver.scope == AddressScope::Any {
            return Ok(format!("{host}:{port}").parse()?);
        }
        let addresses = self.resolver.resolve(host.trim_matches(['[', ']']).into()).await?;
        // Prefer IPv4, which every proxy can reach.
        let address = addresses.iter().min_by_key(|address| address.is_ipv6()).ok_or("the name has no address")?;
        Ok(SocketAddr::new(address.ip(), port).to_string().parse()?)
    }
}

impl Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().dial(uri))
    }
}
