//! Ties a transaction to its node's lease, so that its locks cannot block the node that takes its job over.
//!
//! A node that is suspended rolls the transaction back itself. One that is frozen or cut off cannot, so the server is
//! told to end a transaction that has been idle for a lease. While the gate is open, pings keep that from happening.

use std::sync::Weak;
use std::time::Duration;

use tokio::sync::Mutex;

use super::transaction::Transaction;
use crate::capability::gate::GateWatch;

/// A node is suspended once it has stalled for nine tenths of its lease. With a ping in each tenth, the server ends no
/// transaction after a shorter stall.
const PINGS_PER_LEASE: u32 = 10;

/// Pings until the transaction ends, or until the gate closes and it is rolled back.
pub(super) async fn run(transaction: Weak<Mutex<Option<Transaction>>>, gate: GateWatch, lease: Duration) {
    let half_period = lease / (2 * PINGS_PER_LEASE);
    let ping_while_idle = async {
        loop {
            tokio::time::sleep(half_period).await;
            let Some(shared) = transaction.upgrade() else { return };
            let mut locked = shared.lock().await;
            let Some(transaction) = locked.as_mut() else { return };
            transaction.ping_if_idle_for(half_period).await;
        }
    };
    // A running statement watches the same gate, so it gives up the lock by itself.
    if gate.run_until_closed(ping_while_idle).await.is_none()
        && let Some(shared) = transaction.upgrade()
        && let Some(transaction) = shared.lock().await.as_mut()
    {
        tracing::warn!("a job's SQL transaction is rolled back, because this node's lease is in doubt");
        transaction.close();
    }
}
