//! The tasks that a node can run, and so the parked jobs that it claims.

use crate::job::{PluginName, Task};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskSet {
    pub named: Vec<Task>,
    /// Every task of these plugins is in the set too, unless it is in `except`. None of `named` belongs to them.
    pub plugins: Vec<PluginName>,
    pub except: Vec<Task>,
}

impl TaskSet {
    pub fn contains(&self, task: &Task) -> bool {
        self.named.contains(task)
            || self.plugins.iter().any(|plugin| task.plugin() == &**plugin) && !self.except.contains(task)
    }
}

impl FromIterator<Task> for TaskSet {
    fn from_iter<I: IntoIterator<Item = Task>>(tasks: I) -> Self {
        Self { named: tasks.into_iter().collect(), ..Self::default() }
    }
}
