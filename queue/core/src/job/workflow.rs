//! What a job keeps of its signals and its children. These are stored, so their bytes are part of the format.

use bytes::{Buf, Bytes};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Group, Invalid, JobId, Queue};
use crate::time::Timestamp;

/// How a follow-up or a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Succeeded,
    Dead,
    Cancelled,
    /// It was never stored, because another job had its id or its unique key.
    Duplicate,
}

impl End {
    pub(crate) fn code(self) -> u8 {
        b"sdcu"[self as usize]
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        [Self::Succeeded, Self::Dead, Self::Cancelled, Self::Duplicate].into_iter().find(|end| end.code() == code)
    }
}

/// The end of a job, as it is copied to the job that waits for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndReport {
    pub id: JobId,
    pub end: End,
    /// The result of a job that has succeeded, or the error of a dead one.
    pub value: Bytes,
}

impl EndReport {
    /// The end's code, the id, a line break and the value. Redis's scripts write the same.
    pub fn encode(&self) -> Bytes {
        [&[self.end.code()], self.id.as_bytes(), b"\n", &self.value].concat().into()
    }

    pub fn decode(stored: &Bytes) -> Option<Self> {
        let line_end = stored.iter().position(|byte| *byte == b'\n')?;
        let id = str::from_utf8(stored.get(1..line_end)?).ok()?.parse().ok()?;
        Some(Self { id, end: End::from_code(stored[0])?, value: stored.slice(line_end + 1..) })
    }
}

/// What becomes of the ends that a wait counts. The start of the wait's key says that, since only the key travels with
/// each job that is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// A `then` job gets only their counts.
    Counts,
    /// A `then` job gets each end too.
    Results,
    /// The job that has called them gets each end, through the outbox.
    Call,
    /// The same, for children that are all in their parent's queue. Each end reaches the parent in its own transaction.
    LocalCall,
}

impl WaitKind {
    /// The kind for a call, given whether all its children are in their parent's queue.
    pub fn of_call(is_local: bool) -> Self {
        if is_local { Self::LocalCall } else { Self::Call }
    }

    pub(crate) fn of(key: &str) -> Self {
        let kinds = [Self::Results, Self::Call, Self::LocalCall];
        kinds.into_iter().find(|kind| key.starts_with(kind.prefix())).unwrap_or(Self::Counts)
    }

    /// The key of a wait of this kind. `id` is one that Thallo has made, so it has room for the prefix.
    pub fn key(self, id: &JobId) -> JobId {
        JobId::unchecked([self.prefix(), id].concat())
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Counts => "",
            Self::Results => "results-",
            Self::Call => "call-",
            Self::LocalCall => "local-",
        }
    }
}

/// What a child knows of the jobs that wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// Its parent's queue.
    pub queue: Queue,
    /// How many jobs wait for it: its parent, that one's caller, and so on.
    pub depth: u32,
    /// The groups whose heads are its waiting ancestors. A descendant in one of those would never start.
    pub held_groups: Vec<(Queue, Group)>,
}

/// A call whose children have been started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    /// The key of the wait that collects their ends.
    pub wait: JobId,
    /// Their ids in order. Neighbours in one queue share an entry.
    pub children: Vec<(Queue, Vec<JobId>)>,
    /// How often an operator had retried the parent when it last looked for `later_ends`.
    pub operator_retries: u32,
    /// The ends of children that an operator has retried. They replace those children's first ends.
    pub later_ends: Vec<EndReport>,
}

impl CallRecord {
    pub fn ids(&self) -> impl Iterator<Item = &JobId> {
        self.children.iter().flat_map(|(_, ids)| ids)
    }
}

/// A signal that a job has got.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceivedSignal {
    /// When the store took it.
    pub at: Timestamp,
    pub value: Bytes,
}

impl ReceivedSignal {
    /// Eight bytes of time, and the value. Redis's scripts write the same.
    pub(crate) fn encode(&self) -> Bytes {
        [&self.at.0.to_be_bytes(), &*self.value].concat().into()
    }

    pub fn decode(mut stored: Bytes) -> Option<Self> {
        Some(Self { at: Timestamp(stored.try_get_i64().ok()?), value: stored })
    }
}

/// Checks what a sender gives as a signal's value. Nothing at all means `true`.
pub fn signal_value(bytes: Bytes, max_payload: usize) -> Result<Bytes, Invalid> {
    let size = bytes.len();
    if size > max_payload {
        return Err(Invalid(format!("the signal is {size} bytes, past the limit of {max_payload} (`limits.payload`)")));
    } else if bytes.trim_ascii().is_empty() {
        return Ok("true".into());
    }
    match str::from_utf8(&bytes).map(serde_json::from_str::<Option<IgnoredAny>>) {
        Ok(Ok(Some(_))) => Ok(bytes),
        Ok(Ok(None)) => Err(Invalid("a signal's value cannot be `null`, which a handler gets for a timeout".into())),
        Ok(Err(error)) => Err(Invalid(format!("a signal's value must be JSON: {error}"))),
        Err(error) => Err(Invalid(format!("a signal's value must be JSON: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signals_value_is_any_json_but_null_and_keeps_its_bytes() {
        let checked = |bytes: &'static [u8]| signal_value(bytes.into(), 12).map_err(|invalid| invalid.0);
        assert_eq!([checked(b""), checked(b"\r\n")], [Ok("true".into()), Ok("true".into())]);
        assert_eq!([checked(b"false"), checked(b"[ null ]\n")], [Ok("false".into()), Ok("[ null ]\n".into())]);
        let refused: [(&[u8], _); 4] =
            [(b" null\n", "timeout"), (b"yes", "JSON"), (b"\"\xff\"", "JSON"), (b"1234567890123", "limits.payload")];
        for (bytes, word) in refused {
            assert!(checked(bytes).is_err_and(|why| why.contains(word)), "{word}");
        }
    }
}
