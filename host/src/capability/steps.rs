//! `thallo:plugin/steps`: results that are saved at once, for the job's later attempts.

use bytes::Bytes;
use thallo_core::job::StepName;

use super::bindings::thallo::plugin::steps::Host;
use super::effects::Pending;
use super::saved_steps::SavedSteps;
use super::{Capabilities, Error};

impl Host for Capabilities {
    async fn load(&mut self, name: String) -> Result<Option<Vec<u8>>, Error> {
        self.refuse_in_batch("use steps or waits")?;
        let name: StepName = name.parse()?;
        // This is checked before the step runs, since its work would be in vain if its result could not be saved.
        self.edit_pending(|pending| pending.steps.check_room())?;
        let value = self.read_step(&name).await?;
        value.map(|value| self.count_step(value.len()).map(|()| value.into())).transpose()
    }

    async fn save(&mut self, name: String, value: Vec<u8>) -> Result<(), Error> {
        self.refuse_in_batch("use steps or waits")?;
        let (call, name): (_, StepName) = (self.running()?, name.parse()?);
        let value = call.bounded("the step's result", value)?;
        self.count_step(value.len())?;
        self.write_step(name, value).await
    }
}

impl Capabilities {
    pub(super) fn edit_pending<T>(&self, edit: impl FnOnce(&mut Pending) -> Result<T, Error>) -> Result<T, Error> {
        self.running()?.effects.edit(&self.grants.plugin, edit)
    }

    /// Counts a result that this attempt has found or saved toward its limits.
    pub(super) fn count_step(&self, bytes: usize) -> Result<(), Error> {
        self.edit_pending(|pending| {
            pending.steps.check_room()?;
            pending.spend(bytes, 0).map(|()| pending.steps.count_result())
        })
    }

    /// Whether all the job's steps are in memory. The first call reads them.
    pub(super) async fn has_all_steps(&mut self) -> Result<bool, Error> {
        let call = self.running()?;
        if self.edit_pending(|pending| Ok(matches!(pending.saved, SavedSteps::NotRead)))? {
            let read = call.read_store(|store| {
                let id = call.id.clone();
                async move { store.all_steps(&id).await }
            });
            let saved = SavedSteps::new(read.await?);
            call.effects.edit(&self.grants.plugin, |pending| pending.saved = saved);
        }
        self.edit_pending(|pending| Ok(matches!(pending.saved, SavedSteps::All { .. })))
    }

    /// Reads a step, or one of `workflow_steps`. One that somebody else writes may be missed until it is forgotten.
    pub(super) async fn read_step(&mut self, name: &StepName) -> Result<Option<Bytes>, Error> {
        // A rerun reads all its earlier steps, nearly all from memory. The other case is boxed, to keep those reads cheap.
        let value = match self.edit_pending(|pending| Ok(pending.saved.get(name)))? {
            Some(value) => value,
            None => Box::pin(self.fetch_step(name)).await?,
        };
        Ok(match &self.tape {
            Some(tape) => tape.step(name, value.map(Vec::from)).map(Bytes::from),
            None => value,
        })
    }

    async fn fetch_step(&mut self, name: &StepName) -> Result<Option<Bytes>, Error> {
        let call = self.running()?;
        self.has_all_steps().await?;
        if let Some(value) = self.edit_pending(|pending| Ok(pending.saved.get(name)))? {
            return Ok(value);
        }
        let read = call.read_store(|store| {
            let (id, name) = (call.id.clone(), name.clone());
            async move { store.read_step(&id, &name).await }
        });
        read.await
    }

    pub(super) async fn write_step(&mut self, name: StepName, value: Bytes) -> Result<(), Error> {
        let call = self.running()?;
        call.effects.edit(&self.grants.plugin, |pending| pending.saved.forget(name.clone()));
        let saved = call.ask_store(|store, member| {
            let (member, call, name, value) = (member.clone(), call.clone(), name.clone(), value.clone());
            async move { store.save_step(&member, &call.spec.queue, &call.id, &name, value).await }
        });
        saved.await
    }
}
