//! What the chaos run tells the witness to do, and what it answers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    /// Names the job. Unlike an id, the name is the same in each copy of a follow-up, which shows duplicates.
    pub name: String,
    /// How long each attempt takes.
    pub ms: u64,
    /// How many attempts fail.
    pub failures: u32,
    /// Whether the attempt after the failed ones ends the job as dead.
    pub fatal: bool,
    /// The key in state to which the job adds 1.
    pub counter: String,
    /// How many follow-ups the job makes. If it makes any, it makes a `then` job too.
    pub children: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunResult {
    /// Names the run in the journal.
    pub run: String,
    /// In a `then` job, how many follow-ups succeeded and how many died.
    pub awaited: Option<(u64, u64)>,
}

impl Script {
    /// The scripts of the job's follow-ups. The second needs a retry and the third dies. All add to one counter, so
    /// they often conflict.
    pub fn follow_ups(&self) -> impl Iterator<Item = Self> {
        (1..=self.children).map(|nth| Self { failures: u32::from(nth == 2), fatal: nth == 3, ..self.child(nth) })
    }

    pub fn then(&self) -> Option<Self> {
        (self.children > 0).then(|| self.child("then"))
    }

    fn child(&self, suffix: impl std::fmt::Display) -> Self {
        Self { name: format!("{}/{suffix}", self.name), counter: self.counter.clone(), ..Self::default() }
    }
}
