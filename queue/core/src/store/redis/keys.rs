//! The names of Redis keys. They share the namespace as their hash tag, so a shard is one slot.
//!
//! A key is `{namespace}:kind`, then `:name` for a queue, a page, a job or the like. No kind holds a colon, so no name
//! can reach another kind's key. docs/architecture.md lists the kinds.

/// The version of the layout of keys and values.
pub(super) const FORMAT: u8 = 2;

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
