//! `thallo:plugin/steps`: results that are saved at once, for the job's later attempts.

use thallo_core::job::StepName;

use super::bindings::thallo::plugin::steps::Host;
use super::{Capabilities, Error};

const MAX_STEPS: usize = 1000;

impl Host for Capabilities {
    async fn load(&mut self, name: String) -> Result<Option<Vec<u8>>, Error> {
        let (call, name): (_, StepName) = (self.running()?, name.parse()?);
        // Before the step runs: its work would be in vain if it could not be saved.
        self.count_steps(0, 0)?;
        let read = call.ask(|store, _| {
            let (id, name) = (call.id.clone(), name.clone());
            async move { store.read_step(&id, &name).await }
        });
        read.await?.map(|value| self.count_steps(1, value.len()).map(|()| value.into())).transpose()
    }

    async fn save(&mut self, name: String, value: Vec<u8>) -> Result<(), Error> {
        let (call, name): (_, StepName) = (self.running()?, name.parse()?);
        let value = call.bounded("the step's result", value)?;
        self.count_steps(1, value.len())?;
        let saved = call.ask(|store, member| {
            let (member, call, name, value) = (member.clone(), call.clone(), name.clone(), value.clone());
            async move { store.save_step(&member, &call.spec.queue, &call.id, &name, value).await }
        });
        saved.await
    }
}

impl Capabilities {
    /// Counts steps that this attempt has found or saved.
    fn count_steps(&self, steps: usize, bytes: usize) -> Result<(), Error> {
        self.running()?.effects.edit(&self.grants.plugin, |pending| {
            if pending.steps >= MAX_STEPS {
                return Err(Error::TooLarge(format!("the job is past the limit of {MAX_STEPS} steps")));
            }
            pending.spend(bytes, 0).map(|()| pending.steps += steps)
        })
    }
}
