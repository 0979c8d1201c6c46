//! `thallo:plugin/workflow`: the rules of steps and waits, for every SDK.

use thallo_core::job::StepName;

use super::bindings::thallo::plugin::workflow::Host;
use super::bindings::thallo::plugin::{clock, steps};
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn begin_step(&mut self, name: String) -> Result<Option<Vec<u8>>, Error> {
        let step: StepName = name.parse()?;
        self.running()?.effects.edit(&self.grants.plugin, |pending| pending.steps.begin(step))?;
        steps::Host::load(self, name).await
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
