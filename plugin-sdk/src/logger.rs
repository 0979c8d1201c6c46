//! Routes the `log` macros to the job's log.

use log::{LevelFilter, Log, Metadata, Record};

use crate::sys;

struct JobLogger;

impl Log for JobLogger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        sys::log(record.level(), &record.args().to_string());
    }

    fn flush(&self) {}
}

/// Leaves a logger that is already set in place.
pub fn install() {
    if log::set_logger(&JobLogger).is_ok() {
        // Libraries trace so much that it would push a handler's own lines out of the log.
        log::set_max_level(LevelFilter::Debug);
    }
}
