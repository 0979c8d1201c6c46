//! Tells a process that has stopped while it holds a lock from one that moves a large message over a slow network.
//!
//! The server cannot: it sees only that it waits for its client. So a transaction says beforehand how long it may need.

use std::time::Duration;

use super::statement::Statement;
use crate::store::machine::Lock;

/// The slowest rate at which a network is expected to carry a message.
const MIN_BYTES_PER_SECOND: usize = 256 << 10;

/// In whole seconds, so that it is zero for all but large messages.
pub(super) fn transfer_time(bytes: usize) -> Duration {
    Duration::from_secs((bytes / MIN_BYTES_PER_SECOND) as u64)
}

/// Gives the rest of the transaction this much more time for each message. The server counts receiving one as being idle,
/// and other processes read the time from the session's name.
pub(super) fn allowance_statement(time: Duration) -> Statement {
    let sql = "SELECT set_config('idle_in_transaction_session_timeout', $1 + 1 || 's', true),
        set_config('application_name', 'thallo transfer of ' || $1 || ' s', true)";
    Statement::new(sql).with(time.as_secs() as usize)
}

/// Ends the sessions that hold one of the store's locks while the server waits for their clients. The server does that
/// by itself between two statements, but not for a client that has stopped halfway through sending or receiving one.
///
/// It is for a request with the lock `waiter` that has waited in vain. A heartbeat waits only for a member whose lease has
/// ended. It grants no allowance, since its own lease would end meanwhile.
pub(super) fn end_stalled_statement(waiter: Option<&Lock>) -> Statement {
    let sql = "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND classid = thallo.lock_class()::oid AND datname = current_database()
        AND wait_event_type = 'Client' AND state_change < now() - interval '1s' * (
            2 + $1 * coalesce(substring(application_name FROM '^thallo transfer of ([0-9]{1,9}) s$')::bigint, 0))";
    Statement::new(sql).with(waiter != Some(&Lock::Cluster))
}
