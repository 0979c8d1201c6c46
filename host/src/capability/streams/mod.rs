//! `thallo:plugin/streams`: connections under the `tcp` and `http` grants.
//!
//! Each stream is a [`Pipe`] and a task. The guest reads and writes the pipe without blocking. The task moves
//! the bytes: to a socket (`tcp`), or to an HTTP server inside the node (`gateway`).

mod error;
mod gateway;
mod handshake;
mod pipe;
mod stream;
mod tcp;

use std::time::Duration;

use futures_util::future::join_all;
use opentelemetry::KeyValue;
use url::Host as HostName;

pub use self::error::UnknownHost;
pub use self::pipe::Pipe;
pub use self::stream::{Kind, Stream};
pub use super::bindings::thallo::plugin::streams::{ErrorKind, StreamError};
use super::bindings::thallo::plugin::streams::{Host, Id, TlsOptions, TlsSession};
use super::{Capabilities, Error, http};
use crate::config::Endpoint;

/// The most `tcp` streams that one job may have open. Each holds one of the node's sockets.
const MAX_SOCKETS: usize = 64;
/// The most `http` streams that one job may have open. These hold a socket only while a request is under way.
const MAX_HTTP_STREAMS: usize = 256;
/// DNS's limit on a name, with its trailing dot.
const MAX_HOST: usize = 254;
/// How long the end of a job waits for a server to take what the job wrote last.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

impl Host for Capabilities {
    fn connect(&mut self, host: String, port: u16) -> Result<Id, StreamError> {
        let (call, grants) = (self.running()?, self.grants.clone());
        let endpoint = Endpoint { host: parse_host(&host)?, port };
        let limits = self.pending.limits(&grants);
        let pipe = Pipe::new(&limits.buffers).map_err(|_| grants.buffers_full())?;
        let stream = if grants.config.tcp.iter().any(|rule| rule.covers(&endpoint)) {
            self.check_count(Kind::Socket, MAX_SOCKETS, "`tcp` connections")?;
            call.reach_outside();
            let span = call.client_span(|| {
                let address = KeyValue::new("server.address", endpoint.host.to_string());
                ("tcp".into(), vec![address, KeyValue::new("server.port", i64::from(port))])
            });
            Stream::spawn(Kind::Socket, pipe.clone(), call, async move {
                let ended = tcp::run(grants, endpoint, pipe).await;
                ended.inspect_err(|error| span.iter().for_each(|span| span.fail(error.kind.name(), "")))
            })
        } else if http::may_allow(&grants.config.http, &endpoint) {
            self.check_count(Kind::Gateway, MAX_HTTP_STREAMS, "HTTP connections")?;
            pipe.set_connected(None);
            let gateway = gateway::Gateway { grants, call: call.clone(), limits, endpoint, pipe: pipe.clone() };
            Stream::spawn(Kind::Gateway, pipe, call, gateway.run())
        } else {
            let denial = StreamError::from(gateway::deny_connection(&grants, &endpoint));
            self.log.warn(denial.message.clone());
            return Err(denial);
        };
        let id = self.pending.next_id();
        self.pending.streams.insert(id, stream);
        Ok(id)
    }

    fn start_tls(&mut self, id: Id, options: TlsOptions) -> Result<(), StreamError> {
        self.with_pipe(id, |pipe| pipe.start_tls(options)).unwrap_or_else(|| Err(StreamError::closed()))
    }

    fn is_connected(&mut self, id: Id) -> Result<bool, StreamError> {
        self.with_pipe(id, Pipe::is_connected).unwrap_or(Ok(true))
    }

    fn session(&mut self, id: Id) -> Option<TlsSession> {
        self.pending.streams.get(&id)?.pipe.session()
    }

    fn read(&mut self, id: Id, limit: u32) -> Result<Option<Vec<u8>>, StreamError> {
        self.with_pipe(id, |pipe| pipe.read(limit as usize)).unwrap_or(Ok(Some(Vec::new())))
    }

    fn write(&mut self, id: Id, bytes: Vec<u8>) -> Result<u32, StreamError> {
        let taken = self.with_pipe(id, |pipe| pipe.write(&bytes)).unwrap_or_else(|| Err(StreamError::closed()))?;
        Ok(taken as u32)
    }

    fn shutdown(&mut self, id: Id) {
        if let Some(stream) = self.pending.streams.get(&id) {
            stream.pipe.shutdown();
        }
    }

    fn close(&mut self, id: Id) {
        let Some(stream) = self.pending.streams.remove(&id) else { return };
        if stream.kind == Kind::Socket && (stream.pipe.has_unsent() || matches!(stream.pipe.is_connected(), Ok(true))) {
            stream.pipe.close();
            self.pending.closing.retain(|stream| !stream.task.is_finished());
            self.pending.closing.push(stream);
        }
    }
}

impl Capabilities {
    pub fn has_unsent(&self) -> bool {
        self.sockets().any(|socket| socket.pipe.has_unsent())
    }

    /// Waits until what the job wrote to its sockets has been sent, as an operating system does after a program's exit.
    /// The job's other streams and calls are stopped first.
    pub async fn flush_streams(&mut self) {
        let Some(call) = self.call.clone() else { return };
        self.pending.calls.clear();
        self.pending.streams.retain(|_, stream| stream.kind == Kind::Socket);
        let pipes: Vec<_> = self.sockets().map(|socket| socket.pipe.clone()).collect();
        tokio::select! {
            _ = join_all(pipes.iter().map(|pipe| pipe.sent())) => {}
            () = call.gate.sleep(FLUSH_TIMEOUT) => {
                self.log.warn(format!("a server did not take the job's last bytes within {FLUSH_TIMEOUT:?}"));
            }
        }
    }

    fn sockets(&self) -> impl Iterator<Item = &Stream> {
        self.pending.streams.values().chain(&self.pending.closing).filter(|stream| stream.kind == Kind::Socket)
    }

    /// Runs `action` on a stream's pipe. Gives none if `id` names no stream.
    fn with_pipe<T>(
        &mut self,
        id: Id,
        action: impl FnOnce(&Pipe) -> Result<T, StreamError>,
    ) -> Option<Result<T, StreamError>> {
        let stream = self.pending.streams.get_mut(&id)?;
        let result = action(&stream.pipe);
        // Only an operator can fix these errors, and libraries often replace an error's text with their own. So the
        // first one goes to the job's log too.
        if let Err(error) = &result
            && matches!(error.kind, ErrorKind::Denied | ErrorKind::TooLarge | ErrorKind::Certificate)
            && !std::mem::replace(&mut stream.has_logged_error, true)
        {
            self.log.warn(error.message.clone());
        }
        Some(result)
    }

    fn check_count(&mut self, kind: Kind, limit: usize, what: &str) -> Result<(), Error> {
        let all = self.pending.streams.values().chain(&self.pending.closing);
        if all.filter(|stream| stream.kind == kind && !stream.task.is_finished()).count() >= limit {
            return Err(Error::TooLarge(format!("a job has at most {limit} {what} open at once")));
        }
        Ok(())
    }
}

/// Parses a name or an address. An IPv6 address may come with or without brackets.
fn parse_host(text: &str) -> Result<HostName, Error> {
    if text.len() > MAX_HOST {
        return Err(Error::Invalid(format!("a host's name has at most {MAX_HOST} bytes")));
    }
    let parsed = text.parse().map(HostName::Ipv6).or_else(|_| HostName::parse(text));
    parsed.map_err(|_| Error::Invalid(format!("{text:?} is neither a host's name nor an address")))
}
