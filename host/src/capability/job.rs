//! `thallo:plugin/job`: the job that is running.

use super::bindings::thallo::plugin::job::{Host, Info};
use super::{Call, Capabilities};

impl Host for Capabilities {
    fn current(&mut self) -> wasmtime::Result<Info> {
        let Some(call) = &self.call else { wasmtime::bail!("it asked for the current job while none was running") };
        Ok(info(call))
    }
}

pub(super) fn info(call: &Call) -> Info {
    let options = &call.spec.options;
    Info {
        id: call.id.to_string(),
        task: call.spec.task.to_string(),
        queue: call.spec.queue.to_string(),
        attempt: call.attempt(),
        max_attempts: call.max_attempts,
        group: options.group.as_deref().map(str::to_owned),
        headers: options.headers.clone().into_iter().collect(),
    }
}
