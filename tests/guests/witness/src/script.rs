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
    /// How many signals the job waits for. Their values count up from 0.
    pub signals: u32,
    /// How many children the job calls.
    pub calls: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunResult {
    /// Names the run in the journal.
    pub run: String,
    /// In a `then` job, how many follow-ups succeeded and how many died.
    pub awaited: Option<(u64, u64)>,
    #[serde(flatten)]
    pub waits: WaitResults,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitResults {
    /// The values of the signals, in the order of the waits that gave them.
    pub received: Vec<u32>,
    /// Whether the first wait timed out: in this run, and in the first run that got past it.
    pub timed_out: (bool, bool),
    /// For each child that the job called, the run that gave its result. None if it died.
    pub called: Vec<Option<String>>,
}

impl Script {
    /// The scripts of the job's follow-ups. The second needs a retry and the third dies. All add to one counter, so
    /// they often conflict.
    pub fn follow_ups(&self) -> impl Iterator<Item = Self> {
        (1..=self.children).map(|nth| self.nth_child("", nth))
    }

    /// The scripts of the children that the job calls. They fail as its follow-ups do.
    pub fn called(&self) -> impl Iterator<Item = Self> {
        (1..=self.calls).map(|nth| self.nth_child("called-", nth))
    }

    pub fn then(&self) -> Option<Self> {
        (self.children > 0).then(|| self.child("then"))
    }

    fn nth_child(&self, prefix: &str, nth: u32) -> Self {
        Self { failures: u32::from(nth == 2), fatal: nth == 3, ..self.child(format!("{prefix}{nth}")) }
    }

    fn child(&self, suffix: impl std::fmt::Display) -> Self {
        Self { name: format!("{}/{suffix}", self.name), counter: self.counter.clone(), ..Self::default() }
    }
}
