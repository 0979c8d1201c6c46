//! wasmtime's settings.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, ProfilingStrategy};

/// Each instance reserves over 4 GiB of the 128 TiB that a process can address.
const MAX_INSTANCES: usize = 16_384;
const MAX_TABLE_ELEMENTS: usize = 200_000;
/// The limits on memories and tables keep one instance from taking the whole pool.
const MAX_MEMORIES: u32 = 8;
const MAX_TABLES: u32 = 16;
/// Up to this much of a used slot is reset by copying, which is cheaper than faulting it in again.
const KEEP_RESIDENT: usize = 256 << 10;
/// The guest's stack is large, so that an interpreter reaches its own limit on recursion and raises an exception before
/// the stack overflows and traps. Only the pages that a guest touches take memory.
const GUEST_STACK: usize = 16 << 20;
/// Extra stack for the node's own functions, which run on the guest's stack.
const HOST_STACK: usize = 2 << 20;
const KEEP_STACK_RESIDENT: usize = 32 << 10;
/// A stack that is shown has at most this many of its innermost frames.
pub const MAX_FRAMES: usize = 256;

/// Builds an engine with a pool for `instances`. If the address space is too small for that, it has no pool.
/// With `perf_map`, it writes the names of all functions that it loads to the file in which `perf` looks for them.
pub fn build(instances: usize, perf_map: bool) -> wasmtime::Result<Engine> {
    let mut config = config();
    config.profiler(if perf_map { ProfilingStrategy::PerfMap } else { ProfilingStrategy::None });
    Engine::new(config.clone().allocation_strategy(pool(instances))).or_else(|error| {
        tracing::warn!("no room for an instance pool, so new instances will start more slowly: {error:#}");
        Engine::new(&config)
    })
}

/// Builds an engine that makes the same machine code as one with a pool.
pub fn without_pool() -> wasmtime::Result<Engine> {
    Engine::new(&config())
}

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Zeroing gives a used stack's pages back to the system. Otherwise one runaway recursion would keep them for good.
    config.max_wasm_stack(GUEST_STACK).async_stack_size(GUEST_STACK + HOST_STACK).async_stack_zeroing(true);
    // Guests run one call at a time, and support for more slows every call.
    config.concurrency_support(false);
    config.wasm_backtrace_max_frames(MAX_FRAMES.try_into().ok());
    // The node keeps the address of an interpreter's memory, to read its stack there.
    config.memory_may_move(false);
    config
}

fn pool(instances: usize) -> PoolingAllocationConfig {
    let instances = instances.min(MAX_INSTANCES) as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_memories(instances)
        .total_stacks(instances)
        // A component has a table of its own beside its module's, and many small core instances.
        .total_tables(instances * 3)
        .total_core_instances(instances * 64)
        .max_core_instances_per_component(256)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(KEEP_RESIDENT)
        .async_stack_keep_resident(KEEP_STACK_RESIDENT)
        .pagemap_scan(Enabled::Auto);
    pool
}
