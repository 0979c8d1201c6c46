//! Where a node's versions come from, and what it compiles them with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use thallo_core::Error;
use thallo_core::admin::Admin;
use thallo_core::cluster::Pushed;
use thallo_core::job::{Digest, PluginName};
use tokio::task::spawn_blocking;

use super::archive::Archive;
use super::folder;
use crate::config::{PluginConfig, ProbationConfig};
use crate::sandbox::{self, Grants, Plugin, Sandbox, Signers};

pub type AllGrants = BTreeMap<PluginName, Arc<Grants>>;

pub struct LoadContext {
    pub sandbox: Arc<Sandbox>,
    pub signers: Arc<Signers>,
    pub dir: PathBuf,
    pub archive: Archive,
    /// Set if the node accepts pushed versions.
    pub store: Option<Admin>,
    /// Set if the node rolls back by itself.
    pub probation: Option<ProbationConfig>,
    /// Each plugin's grants. They outlive its versions, so that a reload keeps its connections.
    pub grants: ArcSwap<AllGrants>,
}

/// Why a version could not be found or compiled.
pub struct LoadFailure {
    pub why: String,
    /// Trying again is of no use until something changes.
    pub is_permanent: bool,
}

impl From<String> for LoadFailure {
    fn from(why: String) -> Self {
        Self { why, is_permanent: true }
    }
}

impl LoadContext {
    /// The grants for `configs`. A plugin keeps its grants if its settings are the same and name no file to open anew.
    pub fn grants_for(&self, configs: BTreeMap<PluginName, PluginConfig>) -> AllGrants {
        let current = self.grants.load();
        let grant = |(name, config): (PluginName, PluginConfig)| {
            let same = current.get(&name).filter(|grants| grants.config == config && !config.names_files()).cloned();
            (name.clone(), same.unwrap_or_else(|| Grants::new(name, config)))
        };
        configs.into_iter().map(grant).collect()
    }

    pub fn grants_of(&self, name: &PluginName) -> Arc<Grants> {
        grants_of(&self.grants.load(), name)
    }

    /// Compiles a file, and meanwhile writes a copy to the archive.
    pub async fn load(&self, name: &PluginName, digest: Digest, bytes: Vec<u8>) -> Result<Arc<Plugin>, String> {
        let kept = self.archive.keep(name, digest, bytes.clone());
        let ((), loaded) =
            tokio::join!(kept, self.sandbox.load_signed(self.grants_of(name), bytes, self.signers.clone()));
        loaded.map(Arc::new).map_err(|error| error.to_string())
    }

    /// Loads a version from the archive, the folder or the store.
    pub async fn obtain(
        &self,
        name: &PluginName,
        digest: Digest,
        pushed: Option<&Pushed>,
    ) -> Result<Arc<Plugin>, LoadFailure> {
        let bytes = match self.archive.read(name, digest).await {
            Some(bytes) => bytes,
            None => match folder::read_with_digest(self.dir.join(format!("{name}.wasm"))).await {
                Ok((bytes, found)) if found == digest => bytes,
                _ => self.fetch(pushed).await?,
            },
        };
        Ok(self.load(name, digest, bytes).await?)
    }

    async fn fetch(&self, pushed: Option<&Pushed>) -> Result<Vec<u8>, LoadFailure> {
        let (store, pushed) =
            self.store.as_ref().zip(pushed).ok_or_else(|| "this node has no copy of it".to_owned())?;
        pull(store, pushed).await.map_err(|error| LoadFailure {
            is_permanent: matches!(error, Error::Unreadable(_)),
            why: error.to_string(),
        })
    }
}

/// Reads a pushed version from the store, and checks its digest.
pub async fn pull(store: &Admin, pushed: &Pushed) -> thallo_core::Result<Vec<u8>> {
    let (bytes, digest) = (store.fetch_plugin(pushed).await?, pushed.digest);
    let whole = spawn_blocking(move || (sandbox::digest(&bytes) == digest).then_some(bytes)).await;
    whole.ok().flatten().ok_or_else(|| Error::Unreadable("the store's copy has another digest: push it again".into()))
}

/// The grants of one plugin. A plugin with no settings is granted nothing.
pub fn grants_of(all: &AllGrants, name: &PluginName) -> Arc<Grants> {
    all.get(name).cloned().unwrap_or_else(|| Grants::new(name.clone(), PluginConfig::default()))
}
