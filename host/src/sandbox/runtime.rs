//! The engine, the linkers and the other parts that all of a node's plugins share.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::{Engine, PoolConcurrencyLimitError, component};

use super::cache::CodeCache;
use super::guest::Guest;
use super::idle::Shelves;
use super::instance::Instance;
use super::ticker::Ticker;
use super::{engine, files, symlinks};

/// Room costs only address space, and pools may be scaled up while the node runs.
const MIN_INSTANCES: usize = 1024;
/// How often a job looks for room while every instance is busy.
const FULL_POOL_PAUSE: Duration = Duration::from_millis(10);

/// What all of a node's plugins share.
pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) cache: CodeCache,
    pub(super) components: component::Linker<Guest>,
    pub(super) modules: wasmtime::Linker<Guest>,
    pub(super) ticker: Ticker,
    pub(super) idle: Shelves<Instance>,
}

impl Sandbox {
    /// `slots` is how many jobs are expected to run at once.
    pub fn new(cache_dir: Option<&Path>, slots: usize) -> anyhow::Result<Arc<Self>> {
        Self::with_room(cache_dir, slots.saturating_mul(2).max(MIN_INSTANCES))
    }

    pub(super) fn with_room(cache_dir: Option<&Path>, instances: usize) -> anyhow::Result<Arc<Self>> {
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

    /// Drops the warm instances that no job has needed since the last call.
    pub fn shed_idle(&self) {
        self.idle.shed();
    }

    /// Repeats `instantiate` for as long as it fails for want of room in the allocator's pool.
    pub(super) async fn find_room<T, F>(&self, instantiate: impl Fn() -> F) -> wasmtime::Result<T>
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
