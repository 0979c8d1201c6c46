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

    /// Gives the call's outcome and, if it has run a batch, the outcome of each job.
    pub async fn run(&mut self, call: &Arc<Call>) -> Result<(Outcome, Vec<Outcome>), Fault> {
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
        let of_items = std::mem::take(&mut capabilities.batch_outcomes);
        let failed = |failure| Ok((Outcome::of_failure(failure, capabilities.snooze_kind), Vec::new()));
        match (returned, memory.refusal()) {
            (Ok(Ok(result)), _) => {
                let mut each: Vec<_> = of_items.into_iter().map(|it| Outcome::of_item(it, call.max_result)).collect();
                // A job that is a batch by itself has no call but its own.
                let own = each.pop_if(|_| call.batch.is_empty());
                Ok((own.unwrap_or_else(|| Outcome::returned(result.into(), call.max_result)), each))
            }
            (Ok(Err(Failure::Retry(mut retry))), Some(refusal)) => {
                call.probe.set_failure_stack(stack_at_refusal.unwrap_or_default());
                retry.message = format!("{refusal}\n{}", retry.message);
                failed(Failure::Retry(retry))
            }
            (Ok(Err(failure)), _) => failed(failure),
            (Err(_), Some(refusal)) => Err(Fault::Memory(refusal.clone())),
            (Err(error), None) => Err(Fault::while_running(error, panic)),
        }
    }
}
