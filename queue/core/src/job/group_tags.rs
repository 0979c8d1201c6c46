//! Decides which jobs with the same group name wait for each other.
//!
//! Producers are trusted, so all their jobs do. A plugin is not: if its follow-ups could join any group, it could hold
//! up the jobs of every other plugin. So a group may consist of several lists, and a job joins a list by its tags.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{PluginName, Task};

/// Words with a space between them. A job's first word names its sender: `@` for any producer, or `>PLUGIN`. The
/// others name the plugins whose jobs it may hold up, where `*` stands for all. A list has the words of all jobs that
/// have joined it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GroupTags(pub(crate) Arc<str>);

impl From<String> for GroupTags {
    fn from(words: String) -> Self {
        Self(words.into())
    }
}

impl GroupTags {
    pub fn of_producer(task: &Task) -> Self {
        Self::from(format!("@ {}", task.plugin()))
    }

    /// `granted` are the plugins whose tasks `sender` may enqueue.
    pub fn of_follow_up<'a>(sender: &PluginName, granted: impl IntoIterator<Item = &'a str>) -> Self {
        let mut tags = Self::from(format!(">{sender} {sender}"));
        granted.into_iter().for_each(|plugin| tags.add_word(plugin));
        tags
    }

    /// The index of the list that a job with these tags joins: its sender's, or else the first that shares a plugin.
    pub(crate) fn choose<'a>(&self, mut lists: impl Iterator<Item = &'a Self> + Clone) -> Option<usize> {
        let sender = self.words().next()?;
        let shares = |list: &Self| self.has("*") || list.has("*") || self.words().any(|word| list.has(word));
        lists.clone().position(|list| list.has(sender)).or_else(|| lists.position(shares))
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.words().for_each(|word| self.add_word(word));
    }

    fn add_word(&mut self, word: &str) {
        if !self.has(word) {
            *self = format!("{} {word}", self.0).into();
        }
    }

    fn has(&self, word: &str) -> bool {
        self.words().any(|own| own == word)
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split(' ')
    }
}
