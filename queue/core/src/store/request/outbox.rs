//! The outbox: messages that a transaction leaves for a queue that it cannot touch.
//!
//! Messages have rising numbers. A shard remembers the last one that it took from each origin for each address. So any
//! number of nodes may deliver the same messages, and each is applied once.
//!
//! Messages are stored as bincode, so the order of fields and variants is part of the format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{IncomingJob, MAX_REQUEST_JOBS, Signal};
use crate::Result;
use crate::job::{End, EndReport, Ends, JobId, Queue};
use crate::store::codec::encode_record;

/// A batch takes no further message once it holds this many bytes.
pub const MAX_OUTBOX_BATCH_BYTES: usize = 256 << 10;

/// Names the shard that holds a queue. With no queue, it names the main shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardAddress(pub Option<Queue>);

impl ShardAddress {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Ok(Self((!text.is_empty()).then(|| text.parse()).transpose()?))
    }

    pub(crate) fn text(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

/// The oldest messages of one shard's outbox for one address.
#[derive(Clone, Debug)]
pub struct OutboxBatch {
    /// A random name of the shard that they come from.
    pub(crate) origin: String,
    pub(crate) to: ShardAddress,
    /// Each with its number.
    pub(crate) messages: Vec<(i64, OutboxMessage)>,
}

impl OutboxBatch {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether the outbox may have had more. Stores encode messages in their own ways, so this errs toward yes.
    pub(crate) fn may_be_full(&self) -> bool {
        self.messages.len() >= MAX_REQUEST_JOBS || 2 * encode_record(&self.messages).len() >= MAX_OUTBOX_BATCH_BYTES
    }

    /// The stored jobs that its messages are for.
    pub(crate) fn addressees(&self) -> impl Iterator<Item = &JobId> {
        self.messages.iter().filter_map(|(_, message)| message.addressee())
    }

    /// Those of its messages that are for stored jobs which pass `is_wanted`. They do nothing on a shard that lacks the job.
    pub(crate) fn for_jobs(&self, is_wanted: impl Fn(&JobId) -> bool) -> Self {
        let messages = self.messages.iter().filter(|(_, message)| message.addressee().is_some_and(&is_wanted));
        Self { origin: self.origin.clone(), to: self.to.clone(), messages: messages.cloned().collect() }
    }

    pub(crate) fn last_number(&self) -> i64 {
        self.messages.last().map_or(0, |(number, _)| *number)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OutboxMessage {
    /// Follow-ups to store.
    Jobs(JobList),
    /// A follow-up has ended on another shard than the one that counts it.
    Ended {
        wait: JobId,
        end: End,
    },
    /// All that the `then` job `id` waited for has ended.
    Release {
        id: JobId,
        ends: Ends,
    },
    /// Like `Ended`, for a wait that collects results.
    Reported {
        wait: JobId,
        report: EndReport,
    },
    /// A step of the job `id`, which holds the end of a job that it waits for.
    Step {
        id: JobId,
        name: String,
        value: Bytes,
    },
    Signal(Signal),
}

impl OutboxMessage {
    /// The stored job that it is for.
    pub(crate) fn addressee(&self) -> Option<&JobId> {
        match self {
            Self::Release { id, .. } | Self::Step { id, .. } | Self::Signal(Signal { id, .. }) => Some(id),
            Self::Jobs(_) | Self::Ended { .. } | Self::Reported { .. } => None,
        }
    }
}

/// As many follow-ups for one queue as fit in a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobList {
    /// Set if a `then` job waits for them.
    pub link: Option<WaitLink>,
    pub jobs: Vec<IncomingJob>,
}

/// Says where a follow-up's end is counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitLink {
    /// The key of the wait.
    pub wait: JobId,
    /// The shard that has the wait.
    pub home: ShardAddress,
}
