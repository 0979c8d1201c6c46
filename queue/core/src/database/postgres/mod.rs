//! PostgreSQL, by libpq's rules for URLs, variables, password files and TLS.
//!
//! A connection sends no startup parameter that the URL does not ask for, so a pooler accepts it.

mod config;
mod connect;
mod error;
mod passfile;
mod socket;
mod stream;
mod tls;

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use tokio::sync::broadcast;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_postgres::{AsyncMessage, Client};

pub use self::config::Config;
pub use self::connect::Canceller;
use self::error::classify;
pub use self::error::server_error;
pub use self::socket::Socket;
use self::stream::LastRead;
use super::{CONNECT_TIMEOUT, Error, Result, with_timeout};

/// How many payloads of NOTIFY are kept for a receiver that falls behind.
const SIGNAL_BUFFER: usize = 64;

/// A client, and the task that drives it. Dropping it closes the socket.
///
/// Behind a transaction pooler, use only the methods that name no statement: `query_typed`, `execute_typed`,
/// `simple_query` and their kin. Select only built-in types, since the client looks up others with a named statement.
pub struct Connection {
    client: Client,
    driver: JoinHandle<()>,
    failure: Arc<OnceLock<Error>>,
    process_id: Option<i32>,
    signals: broadcast::Sender<String>,
    last_read: LastRead,
}

impl Config {
    /// Connects. A row larger than `max_message` bytes closes the connection as soon as its length is read.
    pub async fn connect(&self, max_message: usize) -> Result<Connection> {
        let connect::Session { client, mut driver, stream, .. } = connect::first_suitable(self).await?;
        stream.limit_messages(max_message);
        let failure = Arc::new(OnceLock::new());
        let signals = broadcast::Sender::new(SIGNAL_BUFFER);
        let (cause, sender) = (failure.clone(), signals.clone());
        let driver = tokio::spawn(async move {
            // The cause is stored before the driver is dropped, which is what wakes the callers.
            while let Some(message) = std::future::poll_fn(|cx| driver.poll_message(cx)).await {
                match message {
                    // Sending fails only if nobody is listening.
                    Ok(AsyncMessage::Notification(signal)) => _ = sender.send(signal.payload().into()),
                    Ok(_) => {}
                    Err(error) => {
                        cause.get_or_init(|| classify(&error));
                        return;
                    }
                }
            }
        });
        Ok(Connection {
            client,
            driver,
            failure,
            process_id: stream.process_id(),
            signals,
            last_read: stream.last_read,
        })
    }

    /// A socket that is logged in and ready for a query, for a caller that writes the protocol's messages itself.
    pub async fn connect_socket(&self) -> Result<(Socket, Canceller)> {
        let connect::Session { client, driver, stream, canceller } = connect::first_suitable(self).await?;
        drop((driver, client));
        let socket = stream.into_socket().ok_or_else(|| Error::Unavailable("the driver kept its socket".into()))?;
        Ok((socket, canceller))
    }
}

impl Connection {
    /// Whether it has a session of the server to itself. A pooler makes up the process id that it gives at the login.
    pub async fn is_direct(&self) -> Result<bool> {
        let asked = async { self.query_typed_one("SELECT pg_backend_pid()", &[]).await.and_then(|row| row.try_get(0)) };
        let process_id = with_timeout(CONNECT_TIMEOUT, async { asked.await.map_err(|error| self.explain(error)) });
        Ok(self.process_id == Some(process_id.await?))
    }

    /// The payload of each NOTIFY on the channels that this session listens to.
    pub fn signals(&self) -> broadcast::Receiver<String> {
        self.signals.subscribe()
    }

    /// When the server was last heard from. It tells a large answer on a slow network from no answer.
    pub fn last_read(&self) -> Instant {
        *self.last_read.lock()
    }

    /// Closes the socket at once. Statements that are waiting for an answer fail.
    pub fn close(&self) {
        self.driver.abort();
        self.failure.get_or_init(|| Error::Unavailable("the connection was closed".into()));
    }

    pub fn is_closed(&self) -> bool {
        self.failure.get().is_some() || self.client.is_closed()
    }

    /// Classifies an error of the client. Where that says only "connection closed", this says why.
    pub fn explain(&self, error: tokio_postgres::Error) -> Error {
        self.failure.get().filter(|_| error.is_closed()).cloned().unwrap_or_else(|| classify(&error))
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
