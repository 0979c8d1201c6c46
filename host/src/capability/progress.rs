//! `thallo:plugin/progress`: how far the job has come.

use thallo_core::job::Progress;

use super::Capabilities;
use super::bindings::thallo::plugin::progress::Host;
use crate::clock::uptime;

impl Host for Capabilities {
    fn report(&mut self, done: u64, total: u64) {
        if let Some(call) = &self.call {
            *call.progress.lock() = Some((Progress { done, total }, uptime()));
        }
    }
}
