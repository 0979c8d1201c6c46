//! The imports and exports of the world `thallo:plugin`.

use std::sync::Once;
use std::time::Duration;

use log::Level;

use self::bindings::thallo::plugin as host;
use self::bindings::{Failure, Retry};
use crate::dispatch::Task;
use crate::{Error, Job, logger};

#[allow(missing_docs, clippy::undocumented_unsafe_blocks)]
pub mod bindings {
    wit_bindgen::generate!({ world: "plugin", pub_export_macro: true });
}

pub fn job() -> Job {
    let host::job::Info { id, task, queue, attempt, max_attempts, group, headers } = host::job::current();
    Job { id, task, queue, attempt, max_attempts, group, headers: headers.into_iter().collect() }
}

pub fn progress(done: u64, total: u64) {
    host::progress::report(done, total);
}

pub fn log(level: Level, message: &str) {
    let level = match level {
        Level::Error => host::log::Level::Error,
        Level::Warn => host::log::Level::Warn,
        Level::Info => host::log::Level::Info,
        Level::Debug => host::log::Level::Debug,
        Level::Trace => host::log::Level::Trace,
    };
    host::log::write(level, message);
}

/// The export `tasks`.
pub fn tasks(tasks: &[Task]) -> Vec<String> {
    tasks.iter().map(|task| name(task).to_owned()).collect()
}

/// The export `run`.
pub fn run(tasks: &[Task], wanted: &str, payload: Vec<u8>) -> Result<Vec<u8>, Failure> {
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        logger::install();
        std::panic::set_hook(Box::new(|panic| host::crash::panicked(&panic.to_string())));
    });
    let task = tasks.iter().find(|task| name(task) == wanted);
    let task = task.ok_or_else(|| Failure::Fatal(format!("the plugin has no task {wanted:?}")))?;
    let result = (task.run)(payload);
    // Otherwise an unfinished line would turn up in the log of this instance's next job.
    #[cfg(target_os = "wasi")]
    let _ = std::io::Write::flush(&mut std::io::stdout());
    result.map_err(failure)
}

fn name(task: &Task) -> &'static str {
    task.name.strip_prefix("r#").unwrap_or(task.name)
}

fn failure(error: Error) -> Failure {
    let millis = |delay: Duration| delay.as_millis().try_into().unwrap_or(u64::MAX);
    match error {
        Error::Retry { message, after } => Failure::Retry(Retry { message, after_ms: after.map(millis) }),
        Error::Fatal(message) => Failure::Fatal(message),
        Error::Snooze(delay) => Failure::Snooze(millis(delay)),
    }
}
