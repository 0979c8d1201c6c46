//! The options of a job, and the checks of their values.
//!
//! To add an option, add a row to the table, with the next free tag. That gives it a place in the JSON form, the
//! builder, the stored record, `job show` and the OpenAPI description. `declare.rs` explains the columns.

use std::collections::BTreeMap;

use super::declare::declare_options;
use super::{Group, GroupTags, Invalid, JobId, MAX_HEADERS, MAX_NAME, Scope, UniqueKey};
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
        /// Nothing else runs in this scope while the job does.
        exclusive: Option<Scope> { tag: 5, value: Scope, argument: Scope }
        /// How many attempts the job gets. The partition's `max_attempts` if unset.
        max_attempts: Option<u32> {
            tag: 2, value: u32, argument: u32, request: #[cfg_attr(feature = "openapi", schema(minimum = 1))]
        }
        /// How long one attempt may take. The partition's `timeout` if unset.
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
