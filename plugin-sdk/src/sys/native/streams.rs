//! Streams under test. Each ends at a closure, which is called whenever the handler has done something to it.

use super::{try_with, with};
use crate::net::{TlsSession, Verification};
use crate::testing::Connection;

type Result<T> = std::result::Result<T, StreamError>;

#[allow(dead_code, reason = "it mirrors the WIT, and a fake fails in fewer ways")]
pub enum ErrorKind {
    Denied,
    Invalid,
    TooLarge,
    UnknownHost,
    Refused,
    TimedOut,
    Certificate,
    Tls,
    Reset,
    Closed,
}

pub struct StreamError {
    pub kind: ErrorKind,
    pub message: String,
}

#[allow(dead_code, reason = "it mirrors the WIT, and a fake has no certificate to check")]
pub struct TlsOptions {
    pub server_name: Option<String>,
    pub verification: Verification,
    pub authorities: Option<String>,
    pub identity: Option<String>,
    pub alpn: Vec<String>,
}

fn closed() -> StreamError {
    StreamError { kind: ErrorKind::Closed, message: "the stream is closed".into() }
}

/// Applies `change` to the connection, and lets its server react.
fn serve(id: u32, change: impl FnOnce(&mut Connection)) -> Result<()> {
    let mut connection = with(|run| run.connections.remove(&id)).ok_or_else(closed)?;
    change(&mut connection);
    if let Some(server) = with(|run| run.node.tcp.get(&connection.address).cloned()) {
        server.borrow_mut()(&mut connection);
    }
    with(|run| run.connections.insert(id, connection));
    Ok(())
}

pub fn connect(host: &str, port: u16) -> Result<u32> {
    let (id, address) = (super::poll::new_id(), format!("{host}:{port}"));
    if !with(|run| run.node.tcp.contains_key(&address)) {
        return Err(StreamError { kind: ErrorKind::Denied, message: super::denied(&address, "tcp").to_string() });
    }
    with(|run| run.connections.insert(id, Connection::new(address)));
    serve(id, |_| {}).map(|()| id)
}

pub fn start_tls(id: u32, _: &TlsOptions) -> Result<()> {
    serve(id, |connection| connection.is_tls = true)
}

pub fn is_connected(_: u32) -> Result<bool> {
    Ok(true)
}

pub fn session(id: u32) -> Option<TlsSession> {
    with(|run| run.connections.get(&id).is_some_and(|connection| connection.is_tls)).then(|| TlsSession {
        version: "TLSv1.3".into(),
        cipher: "TLS13_AES_256_GCM_SHA384".into(),
        alpn: None,
        certificate: Vec::new(),
    })
}

pub fn read(id: u32, limit: u32) -> Result<Option<Vec<u8>>> {
    Ok(with(|run| match run.connections.get_mut(&id) {
        Some(connection) if connection.is_silent() => None,
        Some(connection) => Some(connection.unread.drain(..connection.unread.len().min(limit as usize)).collect()),
        None => Some(Vec::new()),
    }))
}

pub fn write(id: u32, bytes: &[u8]) -> Result<u32> {
    if with(|run| run.connections.get(&id).is_none_or(|connection| connection.is_closed || connection.is_shut_down)) {
        return Err(closed());
    }
    serve(id, |connection| connection.received.extend(bytes)).map(|()| bytes.len() as u32)
}

pub fn shutdown(id: u32) {
    // As on a node, a stream that is closed already needs no shutting down.
    let _ = serve(id, |connection| connection.is_shut_down = true);
}

pub fn close(id: u32) {
    try_with(|run| run.connections.remove(&id));
}
