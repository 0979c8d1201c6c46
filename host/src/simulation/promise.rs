//! The promises that the simulation checks.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// A node that has lost a job neither runs nor settles it, and one that has not loses no outcome.
    OneSettlement,
    /// A group's jobs are claimed one at a time, in the order in which they were enqueued.
    GroupOrder,
    /// An exclusive job overlaps nothing in its scope.
    Exclusive,
    /// The store accepts one leader's writes, and one node at a time holds each duty.
    OneLeader,
    /// Once faults stop, a node leads and every job ends, in spite of any flood, also that of a tenant.
    Progress,
    /// A tenant's concurrency, its rate and a throttle hold over all nodes together.
    TenantLimits,
    /// A job gets each of its signals once and in order, is woken by it, and gets the same on every run.
    NoSignalLost,
    /// Faults cost a job neither attempts nor its priority class, and those of the store cost no node its lease.
    NoHarm,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub promise: Promise,
    pub how: String,
}

pub type Verdict = Result<(), Violation>;

impl Promise {
    pub fn broken(self, how: String) -> Violation {
        Violation { promise: self, how }
    }
}

macro_rules! require {
    ($promise:ident, $holds:expr, $($how:tt)*) => {
        if !$holds {
            return Err(super::promise::Promise::$promise.broken(format!($($how)*)));
        }
    };
}
pub(super) use require;
