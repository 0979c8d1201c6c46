//! What callers send to a store, and what it replies.

mod amend;
mod effects;
mod enqueue;
mod exchange;
mod expiry;
mod flow;
mod heartbeat;
mod intake;
mod keys;
mod limits;
mod listing;
mod notification;
mod opening;
mod outbox;
mod schedules;
mod signal;
mod task_set;
mod tenants;
mod values;

pub use amend::{Amended, Amendment, ID_MEMORY, Retention, Trimmed};
pub(super) use effects::Wait;
pub use effects::{Effects, FollowUps};
pub use enqueue::{DedupTombstones, Enqueue, EnqueueReply, REQUEST_MEMORY, debounced_enqueues};
pub(super) use enqueue::{IncomingJob, TOMBSTONE_MEMORY};
pub use exchange::{
    Claim, ClaimedJob, Exchange, ExchangeReply, Holder, PriorityClass, RATE_SLACK, Settlement, Transition,
};
pub use expiry::{EXPIRY_HORIZON, ExpiredJobs};
pub use flow::{Debounce, Expiry, FlowControl};
pub use heartbeat::{ClusterSnapshot, Heartbeat, LeaseAction, StateSwap};
pub use intake::{IntakeRow, IntakeWatch};
pub use keys::{GroupClaim, UniqueClaim, UniqueSlot};
pub use limits::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, split_into_requests};
pub(super) use listing::unreadable_record;
pub use listing::{Blocker, Cursor, GroupSummary, Page, StoredJob, TenantPage};
pub(super) use notification::KEPT_EVENT_BATCHES;
pub use notification::{EventCursor, Notification};
pub use opening::{IfMissing, LeaseEnd, MigrationStep};
pub(crate) use outbox::{JobList, MAX_OUTBOX_BATCH_BYTES, OutboxMessage};
pub use outbox::{OutboxBatch, ShardAddress, WaitLink};
pub use schedules::{DueCursor, DueSchedules, ScheduleSwap, StoredSchedule};
pub use signal::{
    MAX_SIGNAL_BYTES, MAX_SIGNALS, MAX_STEPS_READ_AT_ONCE, SIGNAL_DROPPED, Signal, SignalOutcome, StepWait,
};
pub use task_set::TaskSet;
pub use tenants::{
    MAX_THROTTLE, StoredTenant, TenantChange, TenantControls, TenantCounts, TenantDetails, TenantKey, TenantLimits,
    TenantOverrides, TenantTotals,
};
pub use values::{Blob, MAX_CHUNK_BYTES, Seniority, Version, Versioned};
