//! Sends jobs, each queue's in order and in bounded requests.

use std::sync::Arc;

use super::destination::Destination;
use super::outlet::{Outlet, Receipt, requests};
use crate::Result;
use crate::job::NewJob;
use crate::source::SourceConfig;

/// Sends jobs to a store or to a source. Clones share its connections.
#[derive(Clone)]
pub struct Publisher(pub(super) Arc<dyn Outlet>);

impl Publisher {
    /// For a source given as a URL or as a [`SourceConfig`]. It connects when it first sends.
    pub fn new(source: impl Into<SourceConfig>) -> Result<Self> {
        Ok(Self(Arc::new(Destination::source(source.into())?)))
    }

    /// For a source, with a spool for the times when the source cannot be reached.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(source: impl Into<SourceConfig>, spool: super::Spool) -> Result<Self> {
        spool.in_front_of(Destination::source(source.into())?).await.map(Self)
    }

    /// Sends one job. While there is no answer and no spool, it tries for 30 seconds.
    pub async fn enqueue(&self, job: NewJob) -> Result<Receipt> {
        Ok(self.enqueue_all([job]).await?.remove(0))
    }

    /// Sends jobs, each queue's in the order given, and gives their receipts in that order.
    ///
    /// After an error some may be kept. Sending clones of the same jobs again adds only the rest.
    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        let receipts = self.send_all(jobs).await?;
        Receipt::refuse_conflicts(&receipts).map(|()| receipts)
    }

    /// Like [`enqueue_all`](Self::enqueue_all), but a conflict shows only in its job's receipt.
    pub async fn send_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for (queue, request) in requests(jobs) {
            let (positions, jobs): (Vec<_>, _) = request.into_iter().unzip();
            receipts.extend(positions.into_iter().zip(self.0.send(queue, jobs).await?));
        }
        receipts.sort_by_key(|(position, _)| *position);
        Ok(receipts.into_iter().map(|(_, receipt)| receipt).collect())
    }

    /// Forwards all that the spool holds, now, and gives the number of jobs. It fails if they
    /// cannot be sent yet; they then stay in the spool. Call it before the program ends.
    pub async fn flush(&self) -> Result<u64> {
        self.0.flush().await
    }
}
