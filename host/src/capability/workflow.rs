//! `thallo:plugin/workflow`: the rules of steps and waits, for every SDK.

use thallo_core::job::StepName;
use thallo_core::store::StepWait;

use super::bindings::thallo::plugin::workflow::Host;
use super::bindings::thallo::plugin::{clock, steps};
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn begin_step(&mut self, name: String) -> Result<Option<Vec<u8>>, Error> {
        let step: StepName = name.parse()?;
        self.running()?.effects.edit(&self.grants.plugin, |pending| pending.steps.begin(step))?;
        let saved = steps::Host::load(self, name).await?;
        if saved.is_none() {
            self.edit_pending(|pending| pending.waits.refuse_new_step())?;
        }
        Ok(saved)
    }

    // Work that a handler left behind may call these after its job has ended. That concerns no job, and is ignored.

    fn enter_step(&mut self, name: String) {
        if let Ok(call) = self.running()
            && call.effects.edit(&self.grants.plugin, |pending| pending.steps.enter(&name))
            && let Some(trace) = &call.trace
        {
            trace.enter_step(&self.grants.mask.mask(name));
        }
    }

    fn leave_step(&mut self, name: String) {
        if let Ok(call) = self.running() {
            call.effects.edit(&self.grants.plugin, |pending| pending.steps.leave(&name));
            call.trace.iter().for_each(|trace| trace.leave_step(&self.grants.mask.mask(name.clone())));
        }
    }

    async fn wait(&mut self, name: String, ms: u64) -> Result<u64, Error> {
        self.edit_pending(|pending| pending.waits.refuse_after_send())?;
        let end: u64 = match self.begin_step(name.clone()).await? {
            Some(saved) => serde_json::from_slice(&saved)
                .map_err(|error| Error::Invalid(format!("the result of the step {name:?} does not decode: {error}")))?,
            None => {
                let end = clock::Host::now_ms(self).saturating_add(ms);
                steps::Host::save(self, name, end.to_string().into()).await.map(|()| end)?
            }
        };
        Ok(end.saturating_sub(clock::Host::now_ms(self)))
    }
}

impl Capabilities {
    /// Checks that the handler may wait for a signal or for children here. Gives false if the job is about to wait for
    /// something else already. `what` completes "cannot ...".
    pub(super) fn may_begin_wait(&self, what: &str) -> Result<bool, Error> {
        self.refuse_in_batch(what)?;
        self.edit_pending(|pending| {
            pending.steps.refuse_inside(what)?;
            pending.waits.refuse_after_send()?;
            Ok(pending.waits.begun.is_none())
        })
    }

    /// Has the attempt end as `wait`.
    pub(super) fn begin_wait(&self, wait: StepWait) -> Result<(), Error> {
        self.running()?.effects.edit(&self.grants.plugin, |pending| pending.waits.begun = Some(wait.into()));
        Ok(())
    }
}

/// For one of `workflow_steps` that is not as Thallo writes it.
pub(super) fn damaged(what: &str) -> Error {
    Error::Failed(format!("the store's record of {what} is damaged"))
}
