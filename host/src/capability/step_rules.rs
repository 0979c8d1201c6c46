//! What one attempt has done with its steps, and what it may therefore not do.

use std::collections::HashSet;

use thallo_core::job::StepName;

use super::Error;

/// How many steps an attempt may find or save.
const MAX_STEPS: usize = 1000;
/// A step that fails is not counted above, but its name is kept. This bounds those names.
const MAX_NAMES: usize = 100 * MAX_STEPS;

#[derive(Default)]
pub(super) struct StepRules {
    begun: HashSet<StepName>,
    /// The steps whose work is running, the innermost last.
    running: Vec<StepName>,
    /// How many results it has found or saved.
    results: usize,
}

impl StepRules {
    pub fn begin(&mut self, name: StepName) -> Result<(), Error> {
        if self.begun.contains(&name) {
            return Err(Error::Invalid(format!("the step name {name:?} is used twice: give each step its own")));
        }
        if self.begun.len() == MAX_NAMES {
            return Err(too_many());
        }
        self.begun.insert(name);
        Ok(())
    }

    /// Ignores a step that has not begun, and one that is running already. Gives false for those.
    pub fn enter(&mut self, name: &str) -> bool {
        let step = self.begun.get(name).filter(|name| !self.running.contains(name)).cloned();
        step.map(|step| self.running.push(step)).is_some()
    }

    pub fn leave(&mut self, name: &str) {
        self.running.retain(|running| **running != *name);
    }

    /// Guards an effect that commits with the job's success, or a read that is checked then. An attempt that skips the
    /// step would lose the effect, or commit with a stale value and no conflict. `effect` completes "cannot ...".
    pub fn refuse_inside(&self, effect: &str) -> Result<(), Error> {
        self.running.last().map_or(Ok(()), |step| {
            Err(Error::Invalid(format!(
                "cannot {effect} inside the step {step:?}: a later attempt would skip it. Do that outside the step"
            )))
        })
    }

    /// Fails if the attempt has no room for another result.
    pub fn check_room(&self) -> Result<(), Error> {
        if self.results < MAX_STEPS { Ok(()) } else { Err(too_many()) }
    }

    pub fn count_result(&mut self) {
        self.results += 1;
    }
}

fn too_many() -> Error {
    Error::TooLarge(format!("the job is past the limit of {MAX_STEPS} steps"))
}
