//! Compiles plugins and runs their jobs, within limits of time, memory and reach.

mod cache;
mod command;
mod engine;
mod error;
mod files;
mod format;
mod guest;
mod handlers;
mod idle;
mod memory;
mod outcome;
mod plugin;
mod symlinks;
#[cfg(test)]
pub mod tests;
mod ticker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest as _, Sha256};
use thallo_core::job::Digest;
use wasmtime::{Engine, PoolConcurrencyLimitError, component};

use self::cache::CodeCache;
pub use self::error::LoadError;
use self::guest::Guest;
use self::idle::Shelves;
pub use self::outcome::{Attempt, Outcome};
pub use self::plugin::Plugin;
use self::ticker::Ticker;
pub use crate::capability::{Call, Gate, Grants};

/// Room costs only address space, and pools may be scaled up while the node runs.
const MIN_INSTANCES: usize = 1024;
/// How often a job looks for room while every instance is busy.
const FULL_POOL_PAUSE: Duration = Duration::from_millis(10);

/// What all of a node's plugins share.
pub struct Sandbox {
    engine: Engine,
    cache: CodeCache,
    components: component::Linker<Guest>,
    modules: wasmtime::Linker<Guest>,
    ticker: Ticker,
    idle: Shelves<handlers::Instance>,
}

impl Sandbox {
    /// `slots` is how many jobs are expected to run at once.
    pub fn new(cache_dir: Option<&Path>, slots: usize) -> anyhow::Result<Arc<Self>> {
        Self::with_room(cache_dir, slots.saturating_mul(2).max(MIN_INSTANCES))
    }

    fn with_room(cache_dir: Option<&Path>, instances: usize) -> anyhow::Result<Arc<Self>> {
        let engine = engine::build(instances)?;
        let cache = CodeCache::new(engine.clone(), cache_dir);
        let mut components = component::Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut components)?;
        files::link(&mut components)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut components)?;
        crate::capability::link(&mut components, |guest: &mut Guest| &mut guest.capabilities)?;
        let mut modules = wasmtime::Linker::new(&engine);
        wasmtime_wasi::p1::add_to_linker_async(&mut modules, |guest: &mut Guest| &mut guest.wasi)?;
        symlinks::forbid(&mut modules)?;
        let ticker = Ticker::start(engine.clone())?;
        Ok(Arc::new(Self { engine, cache, components, modules, ticker, idle: Shelves::default() }))
    }

    /// Compiles a plugin file and asks it for its tasks.
    pub async fn load(self: &Arc<Self>, grants: Arc<Grants>, bytes: Vec<u8>) -> Result<Plugin, LoadError> {
        Plugin::load(self.clone(), grants, bytes).await
    }

    /// Drops the warm instances that no job has needed since the last call.
    pub fn shed_idle(&self) {
        self.idle.shed();
    }

    /// Repeats `instantiate` for as long as it fails for want of room in the allocator's pool.
    async fn find_room<T, F>(&self, instantiate: impl Fn() -> F) -> wasmtime::Result<T>
    where
        F: Future<Output = wasmtime::Result<T>>,
    {
        loop {
            match instantiate().await {
                Err(error) if error.is::<PoolConcurrencyLimitError>() => {}
                result => return result,
            }
            if !self.idle.evict_one() {
                tokio::time::sleep(FULL_POOL_PAUSE).await;
            }
        }
    }
}

/// Identifies one version of a plugin file.
pub fn digest(bytes: &[u8]) -> Digest {
    Digest(Sha256::digest(bytes).into())
}
