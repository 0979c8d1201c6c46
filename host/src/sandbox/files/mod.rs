//! The folders that exist only in the node's memory: those that a plugin's file carries, `/tmp` and `/dev`.
//!
//! A guest finds them through WASI, beside the folders of its `dirs` grant.

mod descriptor;
mod packed;
mod packed_file;
mod taped;
mod volume;
mod wasi;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

pub use self::packed::Packed;
use self::volume::{Content, Volume};
pub use self::wasi::link;
use super::Grants;
use crate::capability::Budget;

/// An instance that ends a job with more than this in `/tmp` is dropped, so that leftovers cannot fail a later job.
const MAX_TMP_LEFTOVER: usize = 8 << 20;

/// `/dev` holds only `null`, where libraries send output that they do not want.
static DEV: LazyLock<Arc<Volume>> = LazyLock::new(|| {
    let volume = Volume::new(Budget::new(usize::MAX), false);
    volume.add_with_parents("null", Some(Content::Null)).expect("an empty volume has room");
    Arc::new(volume)
});

/// The folders in memory that one instance sees.
pub struct Files {
    grants: Arc<Grants>,
    packed: Option<Arc<Packed>>,
    /// Made when the guest first asks for its folders.
    scratch: Option<Scratch>,
    /// While there is a tape: for each handle in a granted folder, that folder's number and the path in it.
    granted_paths: HashMap<u32, (usize, PathBuf)>,
}

struct Scratch {
    tmp: Arc<Volume>,
    /// The budget for the files in `/tmp`.
    tmp_budget: Budget,
    /// The budget for open packed files and open listings.
    budget: Budget,
}

impl Files {
    pub fn new(grants: Arc<Grants>, packed: Option<Arc<Packed>>) -> Self {
        Self { grants, packed, scratch: None, granted_paths: HashMap::new() }
    }

    pub fn should_retire(&self) -> bool {
        let limit = MAX_TMP_LEFTOVER.min(self.grants.config.memory / 2);
        self.scratch.as_ref().is_some_and(|scratch| scratch.tmp_budget.used() > limit)
    }

    /// How much of the node's memory `/tmp`, open packed files and open listings take.
    pub fn held_bytes(&self) -> usize {
        self.scratch.as_ref().map_or(0, |scratch| scratch.tmp_budget.used() + scratch.budget.used())
    }

    /// Whether `/tmp` can take so many more bytes.
    fn has_space_for(&self, bytes: usize) -> bool {
        let used = self.scratch.as_ref().map_or(0, |scratch| scratch.tmp_budget.used());
        used.saturating_add(bytes) <= self.grants.config.memory
    }

    /// Gives each folder with its path in the guest. Where a granted folder has that path, the one in memory is left
    /// out.
    fn roots(&mut self) -> Vec<(descriptor::Descriptor, String)> {
        let config = &self.grants.config;
        let Scratch { tmp, budget, .. } = self.scratch.get_or_insert_with(|| {
            let tmp_budget = Budget::new(config.memory);
            Scratch {
                tmp: Arc::new(Volume::new(tmp_budget.clone(), true)),
                tmp_budget,
                budget: Budget::new(config.memory),
            }
        });
        let is_granted = |path: &str| config.dirs.iter().any(|folder| folder.guest == path);
        let standard = [("/tmp", &*tmp), ("/dev", &*DEV)].into_iter().filter(|_| !is_granted("/"));
        let packed = self.packed.iter().flat_map(|packed| packed.folders()).map(|(path, volume)| (&**path, volume));
        let shown = standard.chain(packed).filter(|(path, _)| !is_granted(path));
        shown
            .map(|(path, volume)| (descriptor::Descriptor::root(volume.clone(), budget.clone()), path.into()))
            .collect()
    }
}
