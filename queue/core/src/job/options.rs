//! The options of a job, and the checks of their values.
//!
//! To add an option, add a row to the table, with the next free tag. That gives it a place in the JSON form, the
//! builder, the stored record, `job show` and the OpenAPI description. `declare.rs` explains the columns.

use std::collections::BTreeMap;

use super::declare::declare_options;
use super::{Caller, Group, GroupTags, Invalid, JobId, MAX_HEADERS, MAX_NAME, Scope, Tenant, UniqueKey};
use crate::time::{Period, Timestamp};

declare_options! {
    set by producers {
        /// Jobs of one queue with the same group run one at a time, in order.
        group: Option<Group> {
            tag: 0, value: Group, argument: &str, request: #[serde(deserialize_with = "super::json::name_or_number")]
        }
        /// Higher goes first, never within a group.
        priority: i32 { tag: 1, value: i32, argument: i32 }
        /// The job's queue takes no other job with this key until this one ends.
        unique: Option<UniqueKey> {
            tag: 6, value: UniqueKey, argument: &str, request: #[serde(deserialize_with = "super::json::name_or_number")]
        }
        /// The `unique` key stays taken for this long after the job is stored, even if the job has ended.
        unique_for: Option<Period> { tag: 7, value: Period, argument: Duration }
        /// The job starts this long after the last enqueue of its `unique` key, with the last payload.
        debounce: Option<Period> { tag: 15, value: Period, argument: Duration }
        /// The longest that `debounce` puts off the first enqueue.
        debounce_max: Option<Period> { tag: 16, value: Period, argument: Duration }
        /// Whose job it is. A queue's tenants take turns.
        tenant: Option<Tenant> {
            tag: 13, value: Tenant, argument: &str, request: #[serde(deserialize_with = "super::json::name_or_number")]
        }
        /// How many units of a `rate` each start spends. 1 if unset.
        cost: Option<u32> {
            tag: 14, value: u32, argument: u32, request: #[cfg_attr(feature = "openapi", schema(minimum = 1))]
        }
        /// No attempt starts once the job has been stored for this long.
        expires_in: Option<Period> { tag: 17, value: Period, argument: Duration }
        /// No attempt starts from this time on.
        expires_at: Option<Timestamp> { tag: 18, value: Timestamp, argument: Timestamp }
        /// Nothing else runs in this scope while the job does.
        exclusive: Option<Scope> { tag: 5, value: Scope, argument: Scope }
        /// How many attempts the job gets. Its task's or its partition's `max_attempts` if unset.
        max_attempts: Option<u32> {
            tag: 2, value: u32, argument: u32, request: #[cfg_attr(feature = "openapi", schema(minimum = 1))]
        }
        /// How long one attempt may take. Its task's or its partition's `timeout` if unset.
        timeout: Option<Period> { tag: 3, value: Period, argument: Duration }
        /// Text for the handler, beside the payload.
        headers: BTreeMap<String, String> {
            tag: 4, value: BTreeMap<String, String>, request: #[serde(deserialize_with = "super::json::headers")]
        }
    }

    set by thallo {
        /// The job that enqueued this one.
        parent: Option<JobId> { tag: 8 }
        /// Set if this job stands for a source's message that is not a job. It dies with this text as its error.
        #[serde(skip)]
        malformed: Option<String> { tag: 9 }
        /// When the job was first due, if it was stored with a delay or a time.
        #[serde(skip)]
        due: Option<Timestamp> { tag: 10 }
        /// Set if its sender chose its id, and so may send it again.
        #[serde(skip)]
        has_chosen_id: Option<()> { tag: 11 }
        /// For a follow-up with a group or a unique key: the plugin that sent it, and those that it may enqueue for.
        #[serde(skip)]
        sender: Option<GroupTags> { tag: 12 }
        /// Set if its parent has called it, and waits for its result.
        #[serde(skip)]
        caller: Option<std::sync::Arc<Caller>> { tag: 19 }
        /// Set if it is a `then` job that gets the results of the jobs that it waits for.
        #[serde(skip)]
        gets_results: Option<()> { tag: 20 }
    }
}

impl Options {
    /// Refuses options that contradict each other, or are past a limit.
    pub(super) fn check(&self) -> Result<(), Invalid> {
        let refuse = |why: &str| Err(Invalid(why.into()));
        if self.exclusive.is_some() && self.group.is_some() {
            return refuse("an exclusive job has no group: give `exclusive` or `group`, not both");
        }
        if self.unique_for.is_some() && self.unique.is_none() {
            return refuse("`unique_for` needs a `unique` key");
        }
        match (self.debounce, self.debounce_max) {
            (Some(_), _) if self.unique.is_none() => {
                return refuse("`debounce` needs a `unique` key, which says what counts as the same job");
            }
            (Some(_), _) if self.unique_for.is_some() => {
                return refuse("give `debounce` or `unique_for`, not both: `unique_for` would drop later updates");
            }
            (None, Some(_)) => return refuse("`debounce_max` needs `debounce`"),
            (Some(debounce), Some(max)) if max.0 < debounce.0 => {
                return refuse("`debounce_max` must be at least as long as `debounce`");
            }
            _ => {}
        }
        if self.expires_in.is_some() && self.expires_at.is_some() {
            return refuse("give `expires_in` or `expires_at`, not both");
        }
        if self.expires_in.is_some_and(|period| period.0.is_zero()) {
            return refuse("`expires_in` must be longer than zero");
        }
        if self.cost == Some(0) {
            return refuse("`cost` must be at least 1");
        }
        if self.max_attempts == Some(0) {
            return refuse("`max_attempts` must be at least 1");
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return refuse("`timeout` must be longer than zero");
        }
        if self.headers.keys().any(|name| name.len() > MAX_NAME) {
            return refuse(&format!("a header's name is past the limit of {MAX_NAME} bytes for a name or key"));
        }
        let size = self.header_bytes();
        if size > MAX_HEADERS {
            return refuse(&format!("the headers are {size} bytes, past the limit of {MAX_HEADERS}"));
        }
        Ok(())
    }

    pub(super) fn header_bytes(&self) -> usize {
        self.headers.iter().map(|(name, value)| name.len() + value.len()).sum()
    }
}
