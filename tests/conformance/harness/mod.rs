//! What the cases are written in. A list of ids is one string, such as `"a b c"`.

mod effects;
mod node;
mod shard;
mod workflow;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use serde_json::json;
use thallo_core::job::{DEFAULT_MAX_PAYLOAD, GroupTags, JobId, NewJob};
use thallo_core::store::{
    Amendment, Claim, ExchangeReply, GroupClaim, PriorityClass, Retention, Settlement, TaskSet, Transition,
};
use thallo_core::time::Timestamp;

pub use self::effects::{PLUGIN, relay};
pub use self::node::Node;
pub use self::shard::Shard;
pub use self::workflow::{awaiting_signal, ended_with, runtime_schedule};

pub const TASK: &str = "math.add";
/// Longer than any test.
pub const HOUR: Duration = Duration::from_secs(3600);
pub const KEEP_NONE: Retention = Retention { count: 0, age: HOUR };
/// Unlike [`KEEP_NONE`], it does not remember the jobs' ids either.
pub const FORGET_ALL: Retention = Retention { count: 0, age: Duration::ZERO };
/// For a job with no unique key.
pub const DELETE: Amendment = Amendment::Delete { unique: None };
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Parses a name of any kind.
pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn ids(list: &str) -> Vec<JobId> {
    list.split_whitespace().map(name).collect()
}

/// `"j0 j1 j2"` for `"j"` and 3.
pub fn numbered(prefix: &str, count: usize) -> String {
    (0..count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(" ")
}

pub fn listed<'a>(ids: impl IntoIterator<Item = &'a JobId>) -> String {
    ids.into_iter().map(|id| &**id).collect::<Vec<_>>().join(" ")
}

pub fn sorted(mut ids: Vec<JobId>) -> String {
    ids.sort();
    listed(&ids)
}

pub fn claimed(reply: &ExchangeReply) -> String {
    listed(reply.claimed.iter().map(|job| &job.id))
}

/// A job with these JSON fields. Its task is [`TASK`] unless they name another.
pub fn job(id: &str, mut fields: serde_json::Value) -> NewJob {
    fields["id"] = id.into();
    fields.as_object_mut().unwrap().entry("task").or_insert(TASK.into());
    NewJob::from_json(&fields.to_string(), 2 * DEFAULT_MAX_PAYLOAD).unwrap()
}

pub fn settlement(id: &JobId, transition: Transition) -> Settlement {
    Settlement::new(id.clone(), transition, Timestamp::now())
}

pub fn settlements(list: &str, transition: Transition) -> Vec<Settlement> {
    ids(list).iter().map(|id| settlement(id, transition.clone())).collect()
}

pub fn up_to(count: usize) -> Claim {
    Claim::UpTo { count, tasks: tasks(&[TASK]) }
}

pub fn tasks(names: &[&str]) -> Arc<TaskSet> {
    Arc::new(names.iter().map(|task| name(task)).collect())
}

pub fn retry_in(group: Option<&str>) -> Amendment {
    let group = group.map(|group| GroupClaim { name: name(group), tags: GroupTags::of_producer(&name(TASK)) });
    Amendment::Retry { class: PriorityClass::default(), group, unique: None, flow: Default::default(), caller: None }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
