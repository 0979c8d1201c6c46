//! The ready jobs of a test node. Tenants take turns, and priority orders each one's own jobs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

/// A queue and a tenant. All jobs with no tenant share one line.
pub type LineKey = Option<(String, String)>;
/// A job's priority, and then a number that counts up.
pub type Rank = (Reverse<i32>, u64);

pub struct Turns<T> {
    /// None of them is empty.
    lines: BTreeMap<LineKey, BTreeMap<Rank, T>>,
    /// Whose turn comes next.
    order: VecDeque<LineKey>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { lines: BTreeMap::new(), order: VecDeque::new() }
    }
}

impl<T> Turns<T> {
    pub fn push(&mut self, key: LineKey, rank: Rank, job: T) {
        if !self.lines.contains_key(&key) {
            self.order.push_back(key.clone());
        }
        self.lines.entry(key).or_default().insert(rank, job);
    }

    /// The first job of the line whose turn it is.
    pub fn pop(&mut self) -> Option<T> {
        let key = self.order.pop_front()?;
        let line = self.lines.get_mut(&key)?;
        let (_, job) = line.pop_first()?;
        if line.is_empty() {
            self.lines.remove(&key);
        } else {
            self.order.push_back(key);
        }
        Some(job)
    }

    /// Takes up to `count` chosen jobs out of one line, whatever its turn.
    pub fn take(&mut self, key: &LineKey, count: usize, chosen: impl Fn(&T) -> bool) -> Vec<T> {
        let Some(line) = self.lines.get_mut(key) else { return Vec::new() };
        let ranks: Vec<_> = line.iter().filter(|(_, job)| chosen(job)).take(count).map(|(rank, _)| *rank).collect();
        let taken = ranks.iter().filter_map(|rank| line.remove(rank)).collect();
        if line.is_empty() {
            self.lines.remove(key);
            self.order.retain(|other| other != key);
        }
        taken
    }
}
