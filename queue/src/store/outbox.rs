//! What a transaction leaves for a queue that it cannot touch, and how that gets there.
//!
//! Letters have rising numbers. A shard remembers the last that it took from each origin for each
//! address, so any number of relays may deliver the same ones, and each counts once.

use serde::{Deserialize, Serialize};

use super::Result;
use super::effects::Batch;
use crate::job::{Ends, JobId, Queue};

/// A parcel takes no further letter once it holds this many bytes.
pub(super) const PARCEL_BYTES: usize = 256 << 10;

#[async_trait::async_trait]
pub trait Outbox {
    /// The addresses for which letters wait.
    async fn addresses(&self) -> Result<Vec<Address>>;

    /// The oldest letters for `to`.
    async fn outgoing(&self, to: &Address) -> Result<Parcel>;

    /// Applies the letters that this shard has not had yet.
    async fn deliver(&self, parcel: &Parcel) -> Result<()>;

    /// Drops delivered letters from the outbox that they came from.
    async fn discard(&self, parcel: &Parcel) -> Result<()>;
}

/// The shard of a queue, or else the main shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address(pub Option<Queue>);

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self> {
        Ok(Self((!text.is_empty()).then(|| text.parse()).transpose()?))
    }

    pub(super) fn text(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Parcel {
    /// Names the shard that it comes from.
    pub(super) origin: String,
    pub(super) to: Address,
    pub(super) letters: Vec<(i64, Letter)>,
}

impl Parcel {
    pub fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }

    /// Its letters that release `then` jobs. They do nothing on a shard that lacks the job.
    pub fn releases(&self) -> Self {
        let letters = self.letters.iter().filter(|(_, letter)| matches!(letter, Letter::Release { .. }));
        Self { origin: self.origin.clone(), to: self.to.clone(), letters: letters.cloned().collect() }
    }

    pub(super) fn last(&self) -> i64 {
        self.letters.last().map_or(0, |(number, _)| *number)
    }
}

/// Stored as bincode, so the order of variants is part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Letter {
    Jobs(Batch),
    /// A follow-up has ended away from the shard that counts it.
    Ended {
        wait: JobId,
        end: End,
    },
    /// All that this job waited for has ended.
    Release {
        id: JobId,
        ends: Ends,
    },
}

/// How a follow-up ended, as the fields of [`Ends`] are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum End {
    Succeeded,
    Dead,
    Cancelled,
    Duplicate,
}
