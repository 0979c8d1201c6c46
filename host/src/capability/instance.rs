//! `thallo:plugin/instance`: lets a guest ask that its instance run no further job.

use super::Capabilities;
use super::bindings::thallo::plugin::instance::Host;

impl Host for Capabilities {
    fn retire(&mut self) {
        self.is_retired = true;
    }
}
