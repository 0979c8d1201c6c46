//! The names of Redis keys. They share the namespace as their hash tag, so a shard is one slot.
//!
//! A key is `{namespace}:kind`, then `:name` for a queue, a member, a request or a blob. No kind
//! holds a colon, so no name can reach another kind's key.

/// The version of the layout of keys and values.
pub(super) const FORMAT: u8 = 1;

/// The shard's keys, which Lua knows as `S`.
pub(super) const SHARD: [&str; 16] = [
    "meta",
    "jobs",
    "status",
    "queues",
    "watches",
    "leases",
    "stances",
    "reports",
    "events",
    "state",
    "state_keys",
    "steps",
    "awaited",
    "waits",
    "outbox",
    "blobs",
];

/// One queue's keys, which Lua knows as `Q`.
pub(super) const QUEUE: [&str; 19] = [
    "counts",
    "ready",
    "ready_skips",
    "lanes",
    "parked",
    "scheduled",
    "retrying",
    "seats",
    "held",
    "doomed",
    "done",
    "done_skips",
    "dead",
    "tails",
    "links",
    "marks",
    "uniques",
    "unique_keys",
    "lapses",
];

/// What the scripts call a kind of key. Its stored name is part of the format, and so cannot be made clearer.
pub(super) fn name_in_lua(kind: &str) -> &str {
    match kind {
        "stances" => "member_statuses",
        "lanes" => "classes",
        "seats" => "positions",
        "held" => "claimed",
        "doomed" => "cancel_requested",
        "marks" => "tombstones",
        "lapses" => "unique_key_expiries",
        other => other,
    }
}

pub(super) struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(namespace: &str) -> Self {
        Self { prefix: format!("{{{namespace}}}:") }
    }

    pub fn of_shard(&self, kind: &str) -> String {
        [&self.prefix, kind].concat()
    }

    pub fn named(&self, kind: &str, name: &str) -> String {
        [&self.prefix, kind, ":", name].concat()
    }

    /// Where scripts publish notifications.
    pub fn channel(&self) -> String {
        self.of_shard("meta")
    }
}
