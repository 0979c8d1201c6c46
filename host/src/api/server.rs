//! Accepts connections up to a limit, and closes those that are idle or stalled.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt::set_socket_send_buffer_size;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::answer_budget::Disconnect;
use super::default_port;
use super::guard::Access;
use super::peer::Peer;
use super::write_timeout::WriteTimeout;
use crate::config::{Config, Listen};

const MAX_CONNECTIONS: u64 = 4096;
/// How long a connection may wait for the whole head of its next request. Load balancers keep an idle
/// connection for 60 seconds, and answer 502 if the server closes it just as they use it again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a caller may take to send a body, or leave an answer unread.
pub(super) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the rest of a refused request is read and thrown away.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Left to itself, the kernel would keep megabytes of each unread answer, outside the budget for answers.
const SEND_BUFFER_BYTES: usize = 256 << 10;
/// There is room past the limit for one connection for this many within it.
const OVERFLOW_DIVISOR: usize = 8;
/// How long a connection past the limit has for its one request.
const OVERFLOW_TIMEOUT: Duration = Duration::from_secs(5);

/// Gives `None` if the listener is turned off, or the default address is taken.
pub(super) async fn bind(config: &Config) -> anyhow::Result<Option<TcpListener>> {
    let listen = config.http.listen;
    let (Listen::At(address) | Listen::IfFree(address)) = listen else { return Ok(None) };
    match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse && listen == Listen::IfFree(address) => {
            // A node on a spool skips the check. The port may well belong to its own project's node, whose store is
            // the real one and so differs from the spool.
            if !config.is_on_spool {
                default_port::refuse_other_store(address, &config.store).await?;
            }
            tracing::warn!("{address} is taken, perhaps by another node, so this one serves no HTTP; see `--listen`");
            Ok(None)
        }
        bound => {
            let listener = bound.with_context(|| format!("cannot listen on {address}"))?;
            let scheme = if config.http.server_tls.is_some() { "https" } else { "http" };
            tracing::info!("the dashboard and the API are at {scheme}://{}", listener.local_addr()?);
            Ok(Some(listener))
        }
    }
}

/// Connections may take half of the process's file descriptors. The rest stay free for its stores and plugins.
pub(super) fn max_connections() -> usize {
    getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| MAX_CONNECTIONS.min(files / 2)) as usize
}

/// Serves `limit` connections with `router`, and a few more with `busy_router`.
pub(super) async fn serve(
    mut listener: TcpListener,
    access: Access,
    [router, busy_router]: [Router; 2],
    limit: usize,
    stopping: CancellationToken,
) {
    let (mut connections, mut overflow) = (JoinSet::new(), Overflow::default());
    while let Some((stream, _)) = stopping.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await {
        // Clears out the tasks that have ended. If one panicked, the panic hook has logged that.
        while connections.try_join_next().is_some() {}
        if connections.len() < limit {
            connections.spawn(handle_connection(stream, access.tls(), router.clone(), stopping.clone()));
        } else {
            overflow.make_room(limit.div_ceil(OVERFLOW_DIVISOR)).await;
            overflow.add(handle_connection(stream, access.tls(), busy_router.clone(), stopping.clone()));
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// The connections past the limit.
#[derive(Default)]
struct Overflow {
    tasks: JoinSet<()>,
    oldest_first: VecDeque<AbortHandle>,
}

impl Overflow {
    /// Closes the oldest connection if there are `limit` of them. Connections that send nothing can then never keep out
    /// a health probe, which sends its request at once.
    async fn make_room(&mut self, limit: usize) {
        while self.tasks.try_join_next().is_some() {}
        self.oldest_first.retain(|task| !task.is_finished());
        if self.tasks.len() >= limit {
            self.oldest_first.pop_front().inspect(|oldest| oldest.abort());
            // An aborted task keeps its socket until it has ended.
            self.tasks.join_next().await;
        }
    }

    fn add(&mut self, connection: impl Future<Output = ()> + Send + 'static) {
        // The connection is closed whether or not the caller has taken its answer by then.
        let task = self.tasks.spawn(async { _ = tokio::time::timeout(OVERFLOW_TIMEOUT, connection).await });
        self.oldest_first.push_back(task);
    }
}

async fn handle_connection(
    stream: TcpStream,
    tls: Option<Arc<rustls::ServerConfig>>,
    router: Router,
    stopping: CancellationToken,
) {
    // These calls fail only if the caller has already hung up.
    let _ = stream.set_nodelay(true);
    let _ = set_socket_send_buffer_size(&stream, SEND_BUFFER_BYTES);
    let Ok(peer) = Peer::of(&stream) else { return };
    let Some(tls) = tls else { return serve_stream(stream, peer, router, stopping).await };
    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream));
    match stopping.run_until_cancelled(handshake).await {
        // Boxed, so that a connection with no TLS does not pay for its state.
        Some(Ok(Ok(stream))) => Box::pin(serve_stream(stream, peer, router, stopping)).await,
        Some(Ok(Err(error))) => tracing::debug!("a caller's TLS handshake failed: {error}"),
        Some(Err(_)) | None => {}
    }
}

async fn serve_stream(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    router: Router,
    stopping: CancellationToken,
) {
    let disconnect = Disconnect::default();
    let served = answer_requests(&mut stream, peer, router, disconnect.clone(), &stopping);
    if disconnect.0.run_until_cancelled(served).await == Some(true) {
        // A caller whose request was refused early may still be sending its body. Closing with that unread would
        // reset the connection, and the caller would lose the answer that names the cause.
        let mut sink = tokio::io::sink();
        stopping
            .run_until_cancelled(tokio::time::timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink)))
            .await;
    }
}

/// Serves the connection's requests. Gives whether it ended cleanly, with every answer sent. Its errors are not
/// logged, since callers cause them all the time by hanging up, idling or sending something that is not HTTP.
async fn answer_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    router: Router,
    disconnect: Disconnect,
    stopping: &CancellationToken,
) -> bool {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(disconnect.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        // Otherwise hyper copies each answer to a buffer of its own, which the budget for answers does not count.
        .writev(true)
        .serve_connection(TokioIo::new(WriteTimeout::new(stream, TRANSFER_TIMEOUT)), service);
    let mut connection = std::pin::pin!(connection);
    if let Some(ended) = stopping.run_until_cancelled(connection.as_mut()).await {
        return ended.is_ok();
    }
    connection.as_mut().graceful_shutdown();
    connection.await.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_address_is_an_error_only_if_somebody_chose_it() {
        let (holder, mut config) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Config::default());
        let address = holder.local_addr().unwrap();
        let _not_thallo = JoinSet::from_iter([async move {
            drop(holder.accept().await);
            std::future::pending::<()>().await
        }]);
        config.http.listen = Listen::IfFree(address);
        assert!(bind(&config).await.unwrap().is_none());
        config.http.listen = Listen::At(address);
        let error = bind(&config).await.unwrap_err();
        assert_eq!(error.to_string(), format!("cannot listen on {address}"));
    }
}
