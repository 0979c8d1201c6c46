//! The engine, the linkers and the other parts that all of a node's plugins share.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime::{Engine, PoolConcurrencyLimitError, component};

use super::cache::CodeCache;
use super::compiler::{CompileLimits, Compiler};
use super::guest::Guest;
use super::idle::IdlePools;
use super::instance::Instance;
use super::node_memory::{MemoryUsage, NodeMemory};
use super::ticker::Ticker;
use super::{engine, files, intercept, symlinks};
use crate::config::Config;

/// The least capacity of the instance pool. It is generous because an unused slot costs only address space, and the
/// node's worker pools may be scaled up while it runs.
const MIN_INSTANCES: usize = 1024;
/// How often a job tries again to get an instance while every one is busy.
const FULL_POOL_RETRY_PERIOD: Duration = Duration::from_millis(10);
/// How many plugins load at once. Each takes a blocking thread, of which the embedded store needs some too, and an
/// instance that does not wait for room in the budget.
const MAX_LOADS: usize = 8;

/// What all of a node's plugins share.
pub struct Sandbox {
    pub(super) engine: Engine,
    pub(super) cache: CodeCache,
    pub(super) components: component::Linker<Guest>,
    pub(super) modules: wasmtime::Linker<Guest>,
    pub(super) ticker: Ticker,
    pub(super) idle: Arc<IdlePools<Instance>>,
    pub(super) memory: Arc<NodeMemory>,
    pub(super) loads: Arc<Semaphore>,
}

impl Sandbox {
    /// `slots` is how many jobs are expected to run at once.
    pub fn new(config: &Config, slots: usize) -> anyhow::Result<Arc<Self>> {
        let (loader, instances) = (&config.loader, slots.saturating_mul(2).max(MIN_INSTANCES));
        let limits = CompileLimits { memory: loader.compile_memory(), time: loader.compile_timeout.0 };
        let engine = engine::build(instances, config.telemetry.perf_map)?;
        Self::build(loader.cache_dir().as_deref(), Compiler::in_children(limits), engine, config.node.memory())
    }

    pub(super) fn build(
        cache_dir: Option<&Path>,
        compiler: Compiler,
        engine: Engine,
        memory: usize,
    ) -> anyhow::Result<Arc<Self>> {
        let cache = CodeCache::new(engine.clone(), compiler, cache_dir);
        let mut components = component::Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut components)?;
        files::link(&mut components)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut components)?;
        crate::capability::link(&mut components, |guest: &mut Guest| &mut *guest.capabilities)?;
        let mut modules = wasmtime::Linker::new(&engine);
        wasmtime_wasi::p1::add_to_linker_async(&mut modules, |guest: &mut Guest| &mut guest.wasi)?;
        symlinks::forbid(&mut modules)?;
        intercept::link(&mut components, &mut modules)?;
        let ticker = Ticker::start(engine.clone())?;
        let (idle, loads) = (Arc::<IdlePools<Instance>>::default(), Arc::new(Semaphore::new(MAX_LOADS)));
        let evictable = idle.clone();
        let memory = NodeMemory::new(memory, move || evictable.evict_one());
        Ok(Arc::new(Self { engine, cache, components, modules, ticker, idle, memory, loads }))
    }

    pub fn memory_usage(&self) -> MemoryUsage {
        self.memory.usage()
    }

    /// Makes every running guest answer its probe now, and not at the next tick.
    pub fn interrupt_guests(&self) {
        self.engine.increment_epoch();
    }

    /// Drops the warm instances that no job has needed since the last call.
    pub fn evict_idle(&self) {
        self.idle.evict_unused();
    }

    /// Repeats `instantiate` for as long as wasmtime's instance pool is full. Between tries it evicts an idle instance,
    /// or waits if there is none.
    pub(super) async fn retry_while_full<T, F>(&self, instantiate: impl Fn() -> F) -> wasmtime::Result<T>
    where
        F: Future<Output = wasmtime::Result<T>>,
    {
        loop {
            match instantiate().await {
                Err(error) if error.is::<PoolConcurrencyLimitError>() => {}
                result => return result,
            }
            if !self.idle.evict_one() {
                tokio::time::sleep(FULL_POOL_RETRY_PERIOD).await;
            }
        }
    }
}
