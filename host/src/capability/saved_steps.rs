//! The steps that a job had when its attempt first asked for one. A handler that has waited goes through all of them
//! again, so they are read in one request.

use bytes::Bytes;
use foldhash::HashMap;
use thallo_core::job::StepName;

#[derive(Default)]
pub(super) enum SavedSteps {
    #[default]
    NotRead,
    /// They do not fit in one reply, so each is read by itself.
    TooMany,
    /// `None` marks a step that the store may have by now.
    All { steps: HashMap<StepName, Option<Bytes>>, bytes: usize },
}

impl SavedSteps {
    pub fn new(steps: Option<Vec<(StepName, Bytes)>>) -> Self {
        steps.map_or(Self::TooMany, |steps| Self::All {
            bytes: steps.iter().map(|(name, value)| name.len() + value.len()).sum(),
            steps: steps.into_iter().map(|(name, value)| (name, Some(value))).collect(),
        })
    }

    /// The step if it has one, or `None` if only the store can tell.
    pub fn get(&self, name: &StepName) -> Option<Option<Bytes>> {
        let Self::All { steps, .. } = self else { return None };
        steps.get(name).map_or(Some(None), |known| known.clone().map(Some))
    }

    /// Has the next read of this step go to the store.
    pub fn forget(&mut self, name: StepName) {
        if let Self::All { steps, .. } = self {
            steps.insert(name, None);
        }
    }

    pub fn bytes(&self) -> usize {
        if let Self::All { bytes, .. } = self { *bytes } else { 0 }
    }
}
