//! `thallo:plugin/steps`: results that are saved at once, for the job's later attempts.

use thallo_core::job::StepName;

use super::bindings::thallo::plugin::steps::Host;
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn load(&mut self, name: String) -> Result<Option<Vec<u8>>, Error> {
        self.refuse_in_batch("use steps or waits")?;
        let (call, name): (_, StepName) = (self.running()?, name.parse()?);
        // This is checked before the step runs, since its work would be in vain if its result could not be saved.
        call.effects.edit(&self.grants.plugin, |pending| pending.steps.check_room())?;
        let read = call.read_store(|store| {
            let (id, name) = (call.id.clone(), name.clone());
            async move { store.read_step(&id, &name).await }
        });
        let mut value = read.await?.map(Vec::from);
        if let Some(tape) = &self.tape {
            value = tape.step(&name, value);
        }
        value.map(|value| self.count_step(value.len()).map(|()| value)).transpose()
    }

    async fn save(&mut self, name: String, value: Vec<u8>) -> Result<(), Error> {
        self.refuse_in_batch("use steps or waits")?;
        let (call, name): (_, StepName) = (self.running()?, name.parse()?);
        let value = call.bounded("the step's result", value)?;
        self.count_step(value.len())?;
        let saved = call.ask_store(|store, member| {
            let (member, call, name, value) = (member.clone(), call.clone(), name.clone(), value.clone());
            async move { store.save_step(&member, &call.spec.queue, &call.id, &name, value).await }
        });
        saved.await
    }
}

impl Capabilities {
    /// Counts a result that this attempt has found or saved toward its limits.
    fn count_step(&self, bytes: usize) -> Result<(), Error> {
        self.running()?.effects.edit(&self.grants.plugin, |pending| {
            pending.steps.check_room()?;
            pending.spend(bytes, 0).map(|()| pending.steps.count_result())
        })
    }
}
