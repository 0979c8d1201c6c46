//! `thallo:plugin/batch`: many jobs in one call.

use super::bindings::thallo::plugin::batch::{Host, Item, Outcome};
use super::job::info;
use super::{Capabilities, Error};

/// No plugin has more tasks than this, so further declarations are ignored.
const MAX_DECLARED: usize = 10_000;

impl Host for Capabilities {
    fn declare(&mut self, task: String) {
        if self.call.is_none() && self.batch_handlers.len() < MAX_DECLARED {
            self.batch_handlers.push(task);
        }
    }

    fn items(&mut self) -> Result<Vec<Item>, Error> {
        let call = self.running()?;
        self.is_in_batch = true;
        Ok(call.jobs().iter().map(|job| Item { job: info(job), payload: job.spec.payload.to_vec() }).collect())
    }

    fn enqueue(&mut self, index: u32, job: String, payload: Vec<u8>) -> Result<String, Error> {
        let call = self.running()?;
        let parent = call.jobs().get(index as usize);
        let parent = parent.ok_or_else(|| Error::Invalid(format!("the batch has no item {index}")))?;
        self.add_follow_up(parent, &job, payload)
    }

    fn finish(&mut self, outcomes: Vec<Outcome>) -> Result<(), Error> {
        let (given, wanted) = (outcomes.len(), self.running()?.jobs().len());
        if given != wanted {
            return Err(Error::Invalid(format!(
                "a batch handler gives one outcome for each item, and this one gave {given} for {wanted}"
            )));
        }
        self.batch_outcomes = outcomes;
        Ok(())
    }
}

impl Capabilities {
    /// Guards what belongs to one job. `effect` completes "cannot ...".
    pub(super) fn refuse_in_batch(&self, effect: &str) -> Result<(), Error> {
        if self.is_in_batch { Err(Error::Invalid(format!("a batch handler cannot {effect}"))) } else { Ok(()) }
    }
}
