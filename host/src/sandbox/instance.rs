//! One instance of a plugin of the world `thallo:plugin`. It runs one job at a time, and may be kept for the next.

use std::sync::Arc;

use wasmtime::Store;

use super::error::Fault;
use super::guest::Guest;
use super::{Call, Outcome};
use crate::capability::bindings::{Failure, Plugin};

pub struct Instance {
    pub store: Store<Guest>,
    pub exports: Plugin,
}

impl Instance {
    pub fn should_retire(&self) -> bool {
        let guest = self.store.data();
        guest.memory.is_half_used() || guest.capabilities.should_retire() || guest.files.should_retire()
    }

    pub async fn run(&mut self, call: &Arc<Call>) -> Result<Outcome, Fault> {
        self.store.data_mut().capabilities.begin(call);
        self.store.data_mut().memory.begin(call);
        self.store.set_epoch_deadline(1);
        let returned = self.exports.call_run(&mut self.store, call.spec.task.handler(), &call.spec.payload).await;
        if let Err(error) = &returned {
            call.probe.set_failure_stack(self.store.data().stack_of_trap(error));
        }
        let Guest { capabilities, files, memory, stack_at_refusal, .. } = self.store.data_mut();
        if returned.is_ok() && capabilities.has_unsent() {
            // Boxed, to keep its state out of every job's future.
            Box::pin(capabilities.flush_streams()).await;
        }
        let (panic, stack_at_refusal) = (capabilities.end(), stack_at_refusal.take());
        memory.end(files.held_bytes());
        match (returned, memory.refusal()) {
            (Ok(Ok(result)), _) => Ok(Outcome::returned(result.into(), call.max_result)),
            (Ok(Err(Failure::Retry(mut retry))), Some(refusal)) => {
                call.probe.set_failure_stack(stack_at_refusal.unwrap_or_default());
                retry.message = format!("{refusal}\n{}", retry.message);
                Ok(Failure::Retry(retry).into())
            }
            (Ok(Err(failure)), _) => Ok(failure.into()),
            (Err(_), Some(refusal)) => Err(Fault::Memory(refusal.clone())),
            (Err(error), None) => Err(Fault::while_running(error, panic)),
        }
    }
}
