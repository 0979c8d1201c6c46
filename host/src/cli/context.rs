//! What every command is given.

use std::sync::Arc;

use thallo_core::admin::Admin;
use thallo_core::shards::Shards;
use thallo_core::store::IfMissing;

use crate::config::Config;

pub(super) struct Context {
    pub config: Config,
    /// Whether `--json` was given.
    pub json: bool,
}

impl Context {
    pub async fn shards(&self, if_missing: IfMissing) -> anyhow::Result<Arc<Shards>> {
        Ok(Shards::open(self.config.store.clone(), self.config.other_shards(), if_missing).await?)
    }

    /// Opens the store for an operator's command. If an embedded store does not exist, it fails and creates none.
    pub async fn admin(&self) -> anyhow::Result<Admin> {
        Ok(self.shards(IfMissing::Fail).await?.into())
    }
}
