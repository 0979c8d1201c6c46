//! The choices of whoever opens a store, and the steps that bring it to the current format.

use crate::cluster::{Member, MemberId};
use crate::time::Timestamp;

/// What to do if an embedded store's file, or a PostgreSQL store's schema, does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

/// A lease, with the end that it has in the store.
pub type LeaseEnd = (MemberId, Timestamp);

/// What one step of a migration has come to.
#[derive(Debug)]
pub enum MigrationStep {
    /// The store has the current format, and nothing was changed.
    NothingToDo,
    /// Nothing was changed, because these members hold leases under the older format.
    Blocked(Vec<Member>),
    /// The step converted this many jobs, and another step is due.
    Converted(u64),
}
