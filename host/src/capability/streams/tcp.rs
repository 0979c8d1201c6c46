//! A stream under the `tcp` grant: a socket that carries any bytes, with or without TLS.

use std::future::{pending, poll_fn};
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::pipe::Outgoing;
use super::{ErrorKind, Pipe, StreamError, TlsOptions, handshake};
use crate::capability::{Grants, http};
use crate::config::Endpoint;

/// The timeout for connecting, and again for the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const READ_SIZE: usize = 32 << 10;

pub async fn run(grants: Arc<Grants>, endpoint: Endpoint, pipe: Arc<Pipe>) -> Result<(), StreamError> {
    let subject = format!("TCP to {endpoint}");
    let mut socket = with_connect_timeout(&subject, connect(&grants, &endpoint, &subject)).await?;
    pipe.set_connected(None);
    let Some(options) = relay(&mut socket, &pipe, &subject).await else { return Ok(()) };
    if pipe.has_unread() {
        return Err(StreamError::new(ErrorKind::Tls, format!("{subject}: the server sent plain text in place of TLS")));
    }
    let handshake = Box::pin(handshake::start(&grants, &endpoint, *options, socket, &subject));
    let (mut socket, session) = with_connect_timeout(&subject, handshake).await?;
    pipe.set_connected(Some(session));
    relay(&mut socket, &pipe, &subject).await;
    Ok(())
}

async fn with_connect_timeout<T>(
    subject: &str,
    work: impl Future<Output = Result<T, StreamError>>,
) -> Result<T, StreamError> {
    let timed_out = |_| StreamError::new(ErrorKind::TimedOut, format!("{subject}: no answer in {CONNECT_TIMEOUT:?}"));
    tokio::time::timeout(CONNECT_TIMEOUT, work).await.map_err(timed_out)?
}

async fn connect(grants: &Grants, endpoint: &Endpoint, subject: &str) -> Result<TcpStream, StreamError> {
    let mut connector = http::connector(grants.resolver.clone());
    let uri = format!("tcp://{endpoint}").parse().map_err(|error| StreamError::caused_by(subject, error))?;
    let connected = tower_service::Service::call(&mut connector, uri).await;
    let socket = connected.map_err(|error| StreamError::caused_by(subject, error))?.into_inner();
    // Check the address that was really reached, so that a name cannot change between the check and its use.
    let peer = socket.peer_addr().map_err(|error| StreamError::caused_by(subject, error))?;
    refuse_own_servers(grants, peer, subject).await?;
    Ok(socket)
}

/// The node cannot see what a socket carries, so it keeps sockets away from the stores and its own API altogether.
async fn refuse_own_servers(grants: &Grants, peer: SocketAddr, subject: &str) -> Result<(), StreamError> {
    let deny = |why: &str| Err(StreamError::new(ErrorKind::Denied, format!("{subject} is denied, since {why}")));
    if grants.config.node_api.is_some_and(|api| is_same_server(api, peer)) {
        return deny("that is the node's own API: grant it in `http`");
    }
    let configured = grants.config.redis_stores.iter().flat_map(|store| store.hosts.iter().cloned());
    if is_among(grants, peer, configured.chain(thallo_core::store::redis_primaries()).collect()).await {
        return deny("that server holds a store: use another server, or a `redis` grant and `ctx.redis`");
    }
    if !grants.config.trusted && is_among(grants, peer, grants.config.postgres_servers.clone()).await {
        let trusted = grants.connection_settings.key("trusted");
        return deny(&format!("that server holds a store: use an `sql` grant and `ctx.sql`, or set {trusted} to true"));
    }
    Ok(())
}

async fn is_among(grants: &Grants, peer: SocketAddr, servers: Vec<(String, u16)>) -> bool {
    for (host, port) in servers.into_iter().filter(|(_, port)| *port == peer.port()) {
        // A failed lookup counts as no match. The name of a seed node or a former primary disappears with its
        // container, and that must not block every connection to the port.
        let addresses = grants.resolver.resolve(host).await.unwrap_or_default();
        if addresses.iter().any(|address| is_same_server(SocketAddr::new(address.ip(), port), peer)) {
            return true;
        }
    }
    false
}

/// Whether two addresses lead to one server. A server may listen on every address of this machine, so those all count
/// as one.
fn is_same_server(a: SocketAddr, b: SocketAddr) -> bool {
    let is_local = |address: IpAddr| address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    let (a_ip, b_ip) = (a.ip().to_canonical(), b.ip().to_canonical());
    a.port() == b.port() && (a_ip == b_ip || (is_local(a_ip) && is_local(b_ip)))
}

/// Moves bytes both ways, until the guest closes the stream or asks for TLS.
async fn relay(
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    pipe: &Pipe,
    subject: &str,
) -> Option<Box<TlsOptions>> {
    let (reader, writer) = tokio::io::split(socket);
    let receiving = async {
        pipe.end_input(receive(reader, pipe, subject).await);
        pending().await
    };
    let sending = async {
        match send(writer, pipe).await {
            Ok(Some(options)) => return Some(options),
            Ok(None) => {}
            // The server may have said why before it closed, so reading goes on.
            Err(error) => pipe.refuse_writes(StreamError::caused_by(subject, error)),
        }
        pipe.closed().await;
        None
    };
    tokio::select! {
        biased;
        options = sending => options,
        never = receiving => never,
    }
}

async fn send(mut writer: impl AsyncWrite + Unpin, pipe: &Pipe) -> io::Result<Option<Box<TlsOptions>>> {
    loop {
        match poll_fn(|cx| pipe.poll_outgoing(usize::MAX, cx)).await {
            Outgoing::Bytes(bytes) => {
                writer.write_all(&bytes).await?;
                writer.flush().await?;
            }
            Outgoing::StartTls(options) => return Ok(Some(options)),
            Outgoing::Shutdown => return writer.shutdown().await.map(|()| None),
        }
    }
}

async fn receive(mut reader: impl AsyncRead + Unpin, pipe: &Pipe, subject: &str) -> Result<(), StreamError> {
    let mut buffer = Vec::with_capacity(READ_SIZE);
    loop {
        poll_fn(|cx| pipe.poll_capacity(cx)).await;
        buffer.clear();
        match reader.read_buf(&mut buffer).await {
            Ok(0) => return Ok(()),
            Ok(_) => pipe.push(&buffer)?,
            // Many servers close TLS without `close_notify`, and Python and Node.js take that for the end.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(StreamError::caused_by(subject, error)),
        }
    }
}
