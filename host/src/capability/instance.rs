//! `thallo:plugin/instance`: a guest's say in whether it runs another job.

use super::Capabilities;
use super::bindings::thallo::plugin::instance::Host;

impl Host for Capabilities {
    fn retire(&mut self) {
        self.is_retired = true;
    }
}
