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

use tokio::task::JoinHandle;
use tokio_postgres::Client;

pub use self::config::Config;
pub use self::connect::Canceller;
use self::error::classify;
pub use self::error::server_error;
pub use self::socket::Socket;
use super::{Error, Result};

/// A client, and the task that drives it. Dropping it closes the socket.
///
/// Behind a transaction pooler, use only the methods that name no statement: `query_typed`, `execute_typed`,
/// `simple_query` and their kin. Select only built-in types, since the client looks up others with a named statement.
pub struct Connection {
    client: Client,
    driver: JoinHandle<()>,
    failure: Arc<OnceLock<Error>>,
}

impl Config {
    /// Connects. A row larger than `max_message` bytes closes the connection as soon as its length is read.
    pub async fn connect(&self, max_message: usize) -> Result<Connection> {
        let connect::Session { client, mut driver, stream, .. } = connect::first_suitable(self).await?;
        stream.limit_messages(max_message);
        let failure = Arc::new(OnceLock::new());
        let cause = failure.clone();
        let driver = tokio::spawn(async move {
            // The cause is stored before the driver is dropped, which is what wakes the callers.
            if let Err(error) = (&mut driver).await {
                cause.get_or_init(|| classify(&error));
            }
        });
        Ok(Connection { client, driver, failure })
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
