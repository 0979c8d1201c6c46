//! An operator's access to a cluster. The other files of this module add its methods.

use std::sync::Arc;

use crate::shards::Shards;

#[derive(Clone)]
pub struct Admin {
    pub shards: Arc<Shards>,
}

impl From<Arc<Shards>> for Admin {
    fn from(shards: Arc<Shards>) -> Self {
        Self { shards }
    }
}
