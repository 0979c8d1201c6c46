//! The folders that exist only in the node's memory: those that a plugin's file carries, `/tmp` and `/dev`.
//!
//! A guest finds them through WASI, beside the folders of its `dirs` grant.

mod descriptor;
mod packed;
mod packed_file;
mod volume;
mod wasi;

use std::sync::{Arc, LazyLock};

pub use self::packed::Packed;
use self::volume::{Content, Volume};
pub use self::wasi::link;
use super::Grants;
use crate::capability::Budget;

/// An instance that ends a job with more than this in `/tmp` is dropped, so that leftovers cannot fail a later job.
const MOST_LEFT_OVER: usize = 8 << 20;

/// It holds only `null`, where libraries send output that they do not want.
static DEV: LazyLock<Arc<Volume>> = LazyLock::new(|| {
    let volume = Volume::new(Budget::new(usize::MAX), false);
    volume.add_with_parents("null", Some(Content::Null)).expect("an empty volume has room");
    Arc::new(volume)
});

/// One instance's view of them.
pub struct Files {
    grants: Arc<Grants>,
    packed: Option<Arc<Packed>>,
    /// Made when the guest first asks for its folders.
    scratch: Option<Scratch>,
}

struct Scratch {
    tmp: Arc<Volume>,
    /// For what `/tmp` holds.
    space: Budget,
    /// For the packed files and the listings that are open.
    budget: Budget,
}

impl Files {
    pub fn new(grants: Arc<Grants>, packed: Option<Arc<Packed>>) -> Self {
        Self { grants, packed, scratch: None }
    }

    pub fn is_spent(&self) -> bool {
        let most = MOST_LEFT_OVER.min(self.grants.config.memory / 2);
        self.scratch.as_ref().is_some_and(|scratch| scratch.space.used() > most)
    }

    /// Each folder with its path in the guest. A granted folder keeps its place.
    fn roots(&mut self) -> Vec<(descriptor::Descriptor, String)> {
        let config = &self.grants.config;
        let Scratch { tmp, budget, .. } = self.scratch.get_or_insert_with(|| {
            let space = Budget::new(config.memory);
            Scratch { tmp: Arc::new(Volume::new(space.clone(), true)), space, budget: Budget::new(config.memory) }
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
