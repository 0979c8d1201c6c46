//! What a job under test keeps of one of its calls.

use crate::sys::children::{EndState, Ended};

/// The first end of each child, in the order of the call.
#[derive(Clone, Debug)]
pub struct CallRecord {
    ends: Vec<Option<Ended>>,
    /// How many of `ends` are `None`.
    running: usize,
}

impl CallRecord {
    pub fn started(count: usize) -> Self {
        Self { ends: vec![None; count], running: count }
    }

    pub fn ended(ends: impl Iterator<Item = Ended>) -> Self {
        Self { ends: ends.map(Some).collect(), running: 0 }
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn has_ended(&self) -> bool {
        self.running == 0
    }

    /// Gives nothing until all children have ended.
    pub fn ends(&self) -> Option<Vec<Ended>> {
        self.ends.iter().cloned().collect()
    }

    /// Notes how a child has ended, unless it has ended before.
    pub fn note_end(&mut self, place: usize, end: Ended) {
        if self.ends[place].is_none() {
            self.ends[place] = Some(end);
            self.running -= 1;
        }
    }

    /// Forgets a child's end, unless it was a success.
    pub fn forget_failure(&mut self, place: usize) {
        if self.ends[place].take_if(|end| end.state != EndState::Succeeded).is_some() {
            self.running += 1;
        }
    }
}
