//! `thallo:plugin/log`: the job's log.

use thallo_core::job::LogLevel;

use super::Capabilities;
use super::bindings::thallo::plugin::log::{Host, Level};

impl Host for Capabilities {
    fn write(&mut self, level: Level, message: String) {
        let level = match level {
            Level::Error => LogLevel::Error,
            Level::Warn => LogLevel::Warn,
            Level::Info => LogLevel::Info,
            Level::Debug => LogLevel::Debug,
            Level::Trace => LogLevel::Trace,
        };
        self.log.push(level, message);
    }
}
