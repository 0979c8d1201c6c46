//! Accepts connections up to a limit, and closes those that are idle or stalled.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::default_port;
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
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How many connections past the limit may be getting a 503 at one time. Any more are closed with no answer.
const MAX_REJECTIONS: usize = 16;
const REJECT_TIMEOUT: Duration = Duration::from_secs(1);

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
            tracing::info!("the dashboard and the API are at http://{}", listener.local_addr()?);
            Ok(Some(listener))
        }
    }
}

/// Connections may take half of the process's file descriptors. The rest stay free for its stores and plugins.
pub(super) fn max_connections() -> usize {
    getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| MAX_CONNECTIONS.min(files / 2)) as usize
}

pub(super) async fn serve(mut listener: TcpListener, router: Router, limit: usize, stopping: CancellationToken) {
    let (mut connections, mut rejections) = (JoinSet::new(), JoinSet::new());
    while let Some((stream, _)) = stopping.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await {
        // Clears out the tasks that have ended. If one panicked, the panic hook has logged that.
        while connections.try_join_next().or_else(|| rejections.try_join_next()).is_some() {}
        if connections.len() < limit {
            connections.spawn(handle_connection(stream, router.clone(), stopping.clone()));
        } else if rejections.len() < MAX_REJECTIONS {
            rejections.spawn(reject_as_busy(stream, limit));
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn handle_connection(mut stream: TcpStream, router: Router, stopping: CancellationToken) {
    if answer_requests(&mut stream, router, &stopping).await {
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
async fn answer_requests(stream: &mut TcpStream, router: Router, stopping: &CancellationToken) -> bool {
    // These two calls fail only if the caller has already hung up.
    let _ = stream.set_nodelay(true);
    let Ok(peer) = Peer::of(stream) else { return false };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(WriteTimeout::new(stream, TRANSFER_TIMEOUT)), service);
    let mut connection = std::pin::pin!(connection);
    if let Some(ended) = stopping.run_until_cancelled(connection.as_mut()).await {
        return ended.is_ok();
    }
    connection.as_mut().graceful_shutdown();
    connection.await.is_ok()
}

/// Answers a connection past the limit with a 503, without parsing its request.
async fn reject_as_busy(mut stream: TcpStream, limit: usize) {
    let body = format!(r#"{{"error":{{"code":"busy","message":"this node is at its limit of {limit} connections"}}}}"#);
    let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close";
    let answer = async {
        stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
        // Closing with the request unread would reset the connection, and lose the answer.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    // The connection is closed whether or not the caller takes the answer.
    let _ = tokio::time::timeout(REJECT_TIMEOUT, answer).await;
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
