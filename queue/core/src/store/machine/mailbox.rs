//! What a job knows of the signals that it has got. It is stored as a line for each: its key, its size and its name.

use foldhash::{HashMap, HashSet};

use crate::store::request::{MAX_SIGNAL_BYTES, MAX_SIGNALS};

#[derive(Default)]
pub(super) struct Mailbox {
    pub lines: String,
    pub has_changed: bool,
    keys: HashSet<String>,
    counts_by_name: HashMap<String, usize>,
    bytes: usize,
}

impl Mailbox {
    pub fn parse(stored: &[u8]) -> Self {
        let mut mailbox = Self::default();
        for line in String::from_utf8_lossy(stored).lines() {
            if let Some((key, (size, name))) =
                line.split_once(' ').and_then(|(key, rest)| Some((key, rest.split_once(' ')?)))
            {
                mailbox.add(key, size.parse().unwrap_or(0), name);
            }
        }
        Self { has_changed: false, ..mailbox }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub fn has_room_for(&self, size: usize) -> bool {
        self.keys.len() < MAX_SIGNALS && self.bytes + size <= MAX_SIGNAL_BYTES
    }

    /// Gives the number of earlier signals of that name.
    pub fn add(&mut self, key: &str, size: usize, name: &str) -> usize {
        self.lines += &format!("{key} {size} {name}\n");
        self.keys.insert(key.into());
        (self.bytes, self.has_changed) = (self.bytes + size, true);
        let count = self.counts_by_name.entry(name.into()).or_default();
        std::mem::replace(count, *count + 1)
    }
}
