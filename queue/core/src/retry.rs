//! Sends a request again while its store or source cannot be reached.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, Result};

/// Long enough for a failover.
pub(crate) const RETRY_PERIOD: Duration = Duration::from_secs(30);

/// Sends a request that is safe to repeat until it gets through, for up to [`RETRY_PERIOD`].
pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(request: impl FnMut() -> F) -> Result<T> {
    retry_for(RETRY_PERIOD, request).await
}

pub(crate) async fn retry_for<T, F: Future<Output = Result<T>>>(
    period: Duration,
    mut request: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + period;
    let mut pause = Duration::from_millis(20);
    loop {
        match request().await {
            Err(Error::Unavailable(_)) if Instant::now() < deadline => tokio::time::sleep(pause).await,
            reply => return reply,
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
