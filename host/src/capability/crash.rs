//! `thallo:plugin/crash`: why the guest is about to trap.

use super::Capabilities;
use super::bindings::thallo::plugin::crash::Host;

impl Host for Capabilities {
    fn panicked(&mut self, message: String) {
        self.panic = Some(message);
    }
}
