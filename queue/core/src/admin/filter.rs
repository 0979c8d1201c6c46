//! Which jobs an operator means.

use std::collections::BTreeSet;

use crate::job::{Group, Job, JobId, Queue, State, Task, Tenant};
use crate::time::{Period, Timestamp};

/// How much of an error tells one cause from another.
const CAUSE_CHARS: usize = 200;

/// Selects jobs. A job must match every part that is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// The job is in one of these states. If there are none, any state matches.
    pub states: Vec<State>,
    pub queue: Option<Queue>,
    /// A task, or a plugin's name for all its tasks.
    pub task: Option<Task>,
    /// Any of these, which are named in the same way. It bounds what a caller may see, whatever that asks for.
    pub permitted_tasks: Option<Vec<Task>>,
    pub group: Option<Group>,
    pub tenant: Option<Tenant>,
    /// One of these jobs has enqueued or called it. If there are none, any job matches.
    pub parents: BTreeSet<JobId>,
    /// The start of the digest of the plugin that made the last attempt.
    pub digest: Option<String>,
    /// The job was enqueued, started or ended at this time or later.
    pub since: Option<Timestamp>,
    /// Text in its id, payload, result or error.
    pub contains: Option<String>,
    /// The [`cause`] of its error.
    pub cause: Option<String>,
}

impl Filter {
    /// Reads `since`: a time, or an age.
    pub fn since(text: &str) -> Result<Timestamp, String> {
        let age = text.parse::<Period>().map(|age| Timestamp::now() - age.0);
        age.or_else(|_| text.parse())
            .map_err(|_: String| "expected an age such as 2h, or a time such as 2027-01-31T09:00:00Z".into())
    }

    pub(super) fn matches(&self, job: &Job) -> bool {
        let ran_on = |start: &String| {
            job.history.digest.is_some_and(|digest| digest.to_string().starts_with(&start.to_lowercase()))
        };
        let error = job.history.error.as_deref().unwrap_or_default();
        let contains_text = |text: &String| {
            let parts = [job.id.as_bytes(), &job.spec.payload, job.history.result.as_deref().unwrap_or_default()];
            error.contains(text) || parts.into_iter().any(|part| String::from_utf8_lossy(part).contains(text))
        };
        self.task.as_ref().is_none_or(|task| task.covers(&job.spec.task))
            && self.permitted_tasks.as_ref().is_none_or(|tasks| tasks.iter().any(|task| task.covers(&job.spec.task)))
            && self.group.as_ref().is_none_or(|group| job.spec.options.group.as_ref() == Some(group))
            && self.tenant.as_ref().is_none_or(|tenant| job.spec.options.tenant.as_ref() == Some(tenant))
            && (self.parents.is_empty() || job.spec.options.parent.as_ref().is_some_and(|it| self.parents.contains(it)))
            && self.digest.as_ref().is_none_or(ran_on)
            && self.since.is_none_or(|since| job.last_changed() >= since)
            && self.cause.as_ref().is_none_or(|wanted| *wanted == cause(error))
            && self.contains.as_ref().is_none_or(contains_text)
    }
}

/// The start of an error, without what differs from job to job: a word with a digit in it becomes
/// `#`, unless it is a status or an exit code.
pub(super) fn cause(error: &str) -> String {
    // The same timeout can strike at many places, so a stack is no part of the cause.
    let message = error.split_once("\n    at ").map_or(error, |(message, _)| message);
    let start: String = message.chars().take(CAUSE_CHARS * 10).collect();
    let (mut cause, mut before) = (String::new(), "");
    for piece in start.split_whitespace() {
        for part in piece.split_inclusive(|c: char| !c.is_alphanumeric() && c != '-') {
            let word = part.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '-');
            let follows = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(before));
            let is_code = follows(&["http", "status", "code", "exit"])
                || follows(&["answered", "responded", "returned", "got"]) && matches!(word.parse(), Ok(300..600));
            cause += if !is_code && word.contains(|c: char| c.is_ascii_digit()) { "#" } else { word };
            cause += &part[word.len()..];
            before = if word.is_empty() { before } else { word };
        }
        cause.push(' ');
    }
    cause.trim_end().chars().take(CAUSE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_that_differ_only_in_ids_have_one_cause() {
        assert_eq!(cause("user 17 has no\n  order \"01JB-x9\"."), "user # has no order \"#\".");
        assert_eq!(cause("GET /users/17/orders: HTTP 503"), "GET /users/#/orders: HTTP 503");
        assert_eq!(cause("it answered 410, and returned 12 rows"), "it answered 410, and returned # rows");
        assert_eq!(cause("timed out after 1s\n    at spin (src/lib.rs:7)"), "timed out after #");
        assert_eq!(cause("exit status: 65"), "exit status: 65");
        assert_eq!(cause(&"é".repeat(5000)), "é".repeat(CAUSE_CHARS));
    }
}
