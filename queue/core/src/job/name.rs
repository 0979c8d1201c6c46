//! Validated names.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Invalid, MAX_NAME};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl FromStr for $name {
            type Err = Invalid;
            fn from_str(text: &str) -> Result<Self, Invalid> {
                sized($what, text)?;
                $check(text).map_err(|why: &str| Invalid(format!("{} {text:?} {why}", $what)))?;
                Ok(Self(text.into()))
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Text;
                impl de::Visitor<'_> for Text {
                    type Value = $name;
                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str(concat!("a string for the ", $what))
                    }
                    fn visit_str<E: de::Error>(self, text: &str) -> Result<$name, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }
    };
}

fn sized(what: &str, text: &str) -> Result<(), Invalid> {
    match text.len() {
        0 => Err(Invalid(format!("the {what} is empty"))),
        1..=MAX_NAME => Ok(()),
        len => Err(Invalid(format!("the {what} is {len} bytes, past the limit of {MAX_NAME} for a name or key"))),
    }
}

/// Stores use control characters to separate names, so a name may hold none.
fn printable(text: &str) -> Result<(), &'static str> {
    if text.contains(char::is_control) { Err("holds a control character") } else { Ok(()) }
}

fn plugin(text: &str) -> Result<(), &'static str> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    if !text.is_empty() && text.chars().all(allowed) {
        Ok(())
    } else {
        Err("may hold only letters, digits, `_` and `-`")
    }
}

fn task(text: &str) -> Result<(), &'static str> {
    text.split('.').try_for_each(plugin).map_err(|_| "is not `plugin.task`, made of letters, digits, `_` and `-`")
}

name!(
    /// Names one job within its store.
    JobId, "job id", printable
);
name!(
    /// Where producers put jobs.
    Queue, "queue", printable
);
name!(
    /// The key shared by jobs of one queue that run one at a time, in order. Any text.
    Group, "group", |_| Ok(())
);
name!(
    /// A key that one job of a queue holds at a time. Any text.
    UniqueKey, "unique key", |_| Ok(())
);
name!(
    /// Whose job it is: a customer, an account, or whatever else should get a fair share of a queue.
    Tenant, "tenant", printable
);
name!(
    /// A key of a plugin's state. Any text.
    StateKey, "state key", |_| Ok(())
);
name!(
    /// Names one step of a job.
    StepName, "step name", printable
);

impl StepName {
    /// A job's recording is stored as its step of this name, so that it goes wherever the job goes. No handler can use
    /// the name, and lists of steps leave it out.
    #[doc(hidden)]
    pub fn recording() -> Self {
        Self("\u{1}recording".into())
    }

    /// A name that starts with a control character, and so is none of a handler's. `workflow_steps.rs` lists them.
    pub(crate) fn unchecked(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }
}

name!(
    /// Names one kind of signal of a job.
    SignalName, "signal name", printable
);

name!(
    /// A handler: `plugin.task`.
    Task, "task", task
);
name!(
    /// The stem of a `.wasm` file.
    PluginName, "plugin name", plugin
);
name!(
    /// Names a set of queues with a worker pool.
    PartitionName, "partition name", printable
);
name!(
    /// Names a schedule.
    ScheduleName, "schedule name", printable
);
name!(
    /// What operators call a node. It outlives restarts, and need not be unique.
    NodeName, "node name", printable
);

impl JobId {
    /// A new ULID.
    pub fn generate() -> Self {
        Self::from_ulid(ulid::Ulid::generate())
    }

    /// For the key of a wait, which is made of an id and a word.
    pub(super) fn unchecked(text: String) -> Self {
        Self(text.into())
    }

    pub(crate) fn from_ulid(ulid: ulid::Ulid) -> Self {
        Self((*ulid.array_to_str(&mut [0; ulid::ULID_LEN])).into())
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Default for PartitionName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl From<&PartitionName> for Queue {
    fn from(partition: &PartitionName) -> Self {
        Self(partition.0.clone())
    }
}

impl Task {
    /// The plugin's name.
    pub fn plugin(&self) -> &str {
        self.split_once('.').map_or(self, |(plugin, _)| plugin)
    }

    #[doc(hidden)]
    pub fn plugin_name(&self) -> PluginName {
        PluginName(self.plugin().into())
    }

    /// The handler's name within its plugin.
    pub fn handler(&self) -> &str {
        self.split_once('.').map_or("main", |(_, handler)| handler)
    }

    /// Whether this, used as a filter, matches `task`: it is that task, or the name of its plugin.
    pub(crate) fn covers(&self, task: &Self) -> bool {
        self == task || **self == *task.plugin()
    }

    /// Stands for the task of a job whose record cannot be read. No node has it, so such a job stays parked.
    #[doc(hidden)]
    pub fn unreadable() -> Self {
        Self("thallo.unreadable".into())
    }

    /// The same task with `.main` spelled out, as stores keep it.
    #[doc(hidden)]
    pub fn in_full(self) -> Result<Self, Invalid> {
        if self.contains('.') { Ok(self) } else { format!("{self}.main").parse() }
    }
}

/// The SHA-256 of a plugin file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Its first 12 digits.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

/// A digest is hexadecimal in JSON, and plain bytes in a record.
impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        let text = String::deserialize(deserializer)?;
        let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..text.len()).step_by(2).map(byte).collect();
        let digest = bytes.and_then(|bytes| bytes.try_into().ok());
        digest.map(Self).ok_or_else(|| de::Error::custom("a digest is 64 hexadecimal digits"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
