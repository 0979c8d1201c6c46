//! Connections to PostgreSQL and MySQL, for the outbox and the `sql` grant.
//!
//! No error here quotes a URL or any value in it but a host, a port or a file's name.

mod error;
pub mod mysql;
pub mod postgres;
mod tls;
mod url;

use std::time::Duration;

pub use self::error::{Error, ServerError};

/// How long one address may take to accept a connection and its password.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may be silent before TCP probes it. Load balancers forget one after four minutes or more.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

type Result<T, E = Error> = std::result::Result<T, E>;

async fn with_timeout<T>(timeout: Duration, connect: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::Unavailable(format!("no answer in {timeout:?}"));
    tokio::time::timeout(timeout, connect).await.map_err(late)?
}

/// Runs `work` on a blocking thread. It is used to read certificates and passwords from files.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))?
}
