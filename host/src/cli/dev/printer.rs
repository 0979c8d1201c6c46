//! Prints each build, and each job's log and end, as they happen.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::{Value, json};
use thallo_core::job::{AttemptHistory, JobId, LogLine, PluginName};
use thallo_core::store::{Settlement, Transition};
use thallo_core::time::{Period, Timestamp};

use crate::capability::{Call, Observer};
use crate::cli::output;
use crate::cli::output::log_line;
use crate::cli::plugin::Built;

/// How many characters of a result are shown as text. `job show` has the rest.
const MAX_RESULT_CHARS: usize = 2000;

pub struct Printer {
    json: bool,
    /// The jobs that were last reported as parked. An app task's job is parked anew every few seconds.
    parked: Mutex<HashSet<JobId>>,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self { json, parked: Mutex::default() }
    }

    pub fn built(&self, plugin: &PluginName, built: anyhow::Result<Built>) {
        match built {
            Ok(Built { digest, tasks, .. }) => self.print(
                &format!("built {plugin}, with the tasks {}", tasks.join(", ")),
                json!({ "event": "built", "plugin": plugin, "digest": digest, "tasks": tasks }),
            ),
            Err(error) => {
                let error = format!("{error:#}");
                self.print(
                    &format!("{plugin} did not build, so it stays as it was until the next save:{}", indented(&error)),
                    json!({ "event": "build_failed", "plugin": plugin, "error": error }),
                );
            }
        }
    }

    fn print_for_job(&self, call: &Call, text: &str, mut fields: Value) {
        (fields["id"], fields["task"]) = (json!(call.id), json!(call.spec.task));
        fields["attempt"] = call.attempt().into();
        self.print(&format!("{} {} {text}", call.spec.task, output::line(&call.id)), fields);
    }

    fn print(&self, text: &str, mut fields: Value) {
        fields["at"] = json!(Timestamp::now());
        let printed = match self.json {
            true => output::print(fields),
            false => output::print(format_args!("{} {text}", jiff::ZonedDateTime::now().strftime("%T"))),
        };
        if let Err(error) = printed {
            tracing::warn!("{error}");
        }
    }
}

impl Observer for Printer {
    fn logged(&self, call: &Call, line: &LogLine) {
        let (first, rest) = line.message.split_once('\n').unwrap_or((&line.message, ""));
        let text = log_line(&LogLine { message: first.into(), ..*line }) + &indented(rest);
        self.print_for_job(call, &text, json!({ "event": "log", "level": line.level, "message": line.message }));
    }

    fn ended(&self, call: &Call, settlement: &Settlement) {
        if !matches!(settlement.transition, Transition::Park(_)) {
            self.parked.lock().remove(&call.id);
        } else if !self.parked.lock().insert(call.id.clone()) {
            return;
        }
        let empty_history = AttemptHistory::default();
        let history = settlement.record.as_deref().map_or(&empty_history, |(_, history)| history);
        let error = indented(history.error.as_deref().unwrap_or_default());
        let attempt = format!("attempt {} of {}", call.attempt(), call.max_attempts);
        let text = match settlement.transition {
            Transition::Succeed => {
                let took = history.started_at.map_or(0, |started| (settlement.at - started).as_millis());
                format!("succeeded in {took} ms{}", result_suffix(history.result.as_deref().unwrap_or_default()))
            }
            Transition::Retry(delay) => format!("failed in {attempt}, and runs again in {delay:.1?}:{error}"),
            Transition::Die { .. } => format!("is dead after {attempt}:{error}"),
            Transition::Snooze(delay) | Transition::Postpone(delay) => format!("is snoozed for {}", Period(delay)),
            Transition::Throttle(delay, _) => format!("is throttled for {}", Period(delay)),
            Transition::Wait(ref wait) => format!("waits for {}", wait.subject()),
            Transition::Expire => "has expired".into(),
            Transition::Park(_) => format!("is parked:{error}"),
            Transition::Release => "was stopped".into(),
        };
        let mut fields = json!({ "event": settlement.transition.name(), "error": history.error });
        if let Some(result) = &history.result {
            // As text, since parsing JSON into a `Value` would round its large numbers.
            fields["result_text"] = String::from_utf8_lossy(result).into();
        }
        self.print_for_job(call, &text, fields);
    }
}

/// The end of the line for a job that succeeded: a colon and its result, or nothing if it has none.
fn result_suffix(result: &[u8]) -> String {
    match str::from_utf8(result) {
        Ok("" | "null") => String::new(),
        Ok(text) => format!(": {}", output::short(text, MAX_RESULT_CHARS)),
        Err(_) => format!(": {} bytes", result.len()),
    }
}

/// Puts each line of `text` on a line of its own. The indent keeps a job's text from passing for another job's line.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!("\n    {}", output::line(line))).collect()
}
