//! `thallo:plugin/tenant`: whose job is running.

use super::Capabilities;
use super::bindings::thallo::plugin::tenant::Host;
use super::capabilities::SnoozeKind;

impl Host for Capabilities {
    fn current(&mut self) -> Option<String> {
        self.call.as_ref()?.spec.options.tenant.as_deref().map(Into::into)
    }

    fn throttle(&mut self) {
        self.snooze_kind = SnoozeKind::Throttle;
    }
}
