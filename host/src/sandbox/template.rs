//! Makes the store of a new instance, with every limit that binds it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtxBuilder, WasiView};
use wasmtime_wasi_http::WasiHttpCtx;

use super::files::{Files, Packed};
use super::guest::{GateHook, Guest};
use super::lendable::Lendable;
use super::memory::{Cap, InstanceMemory, OutOfMemory};
use super::node_memory::RegisteredCap;
use super::stack::Symbols;
use super::{Call, Grants, Sandbox};
use crate::capability::{Capabilities, JobLog, Tape};

/// Bounds an instance's handles, such as streams and timers, since they take the node's memory and not the guest's.
const MAX_HANDLES: usize = 10_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What every instance of one plugin is made from, beside its code.
pub struct Template {
    pub sandbox: Arc<Sandbox>,
    pub grants: Arc<Grants>,
    pub packed: Option<Arc<Packed>>,
    pub symbols: Arc<Symbols>,
    /// The size that an instance's memory starts with.
    pub initial_memory: usize,
    cap: Cap,
    _registered_cap: RegisteredCap,
}

impl Template {
    /// Fails if no instance could start within its cap.
    pub fn new(
        sandbox: Arc<Sandbox>,
        grants: Arc<Grants>,
        packed: Option<Arc<Packed>>,
        symbols: Arc<Symbols>,
        initial_memory: usize,
    ) -> Result<Self, OutOfMemory> {
        let registered = sandbox.memory.register_cap(grants.config.memory);
        let is_own = registered.bytes == grants.config.memory;
        let key = if is_own { format!("plugin.{}.memory", grants.plugin).into() } else { "node.memory".into() };
        let cap = Cap { bytes: registered.bytes, key };
        cap.check(initial_memory)?;
        Ok(Self { sandbox, grants, packed, symbols, initial_memory, cap, _registered_cap: registered })
    }

    /// Waits until the node has room for another instance.
    pub async fn admit(&self, call: Option<&Arc<Call>>) -> InstanceMemory {
        InstanceMemory::admit(self.cap.clone(), self.initial_memory, self.sandbox.memory.allocation(), call).await
    }

    /// Makes a store that has none of WASI's sockets. The granted folders are opened only if there is a `call`. Output
    /// goes to `log` unless `customize` redirects it.
    pub fn store(
        &self,
        memory: InstanceMemory,
        log: &JobLog,
        call: Option<&Arc<Call>>,
        tape: Option<&Tape>,
        customize: impl FnOnce(&mut WasiCtxBuilder),
    ) -> wasmtime::Result<Store<Guest>> {
        let mut wasi = WasiCtxBuilder::new();
        wasi.arg(&*self.grants.plugin).stdout(log.clone()).stderr(log.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        self.grants.set_environment(&mut wasi);
        let mut capabilities = Capabilities::new(self.grants.clone(), log.clone());
        capabilities.monotonic = memory.clock.clone();
        wasi.monotonic_clock(capabilities.monotonic.clone());
        if let Some(tape) = tape {
            tape.attach_to(&mut wasi, capabilities.monotonic.clone());
            capabilities.tape = Some(tape.clone());
        }
        if let Some(call) = call {
            self.grants.open_folders(&mut wasi)?;
            // A guest's start-up code can make host calls, so the job's gate binds it too.
            capabilities.begin(call);
        }
        customize(&mut wasi);
        let mut wasi = wasi.build_p1();
        wasi.ctx().table.set_max_capacity(MAX_HANDLES);

        let files = Files::new(self.grants.clone(), self.packed.clone());
        let guest = Guest {
            wasi,
            http: WasiHttpCtx::new(),
            capabilities: Lendable::new(capabilities),
            files,
            memory,
            symbols: self.symbols.clone(),
            memory_address: None,
            stack_at_refusal: None,
            locating_ticks: 0,
        };
        let mut store = Store::new(&self.sandbox.engine, guest);
        store.limiter_async(|guest| &mut guest.memory);
        store.set_max_component_handles(MAX_HANDLES);
        // One call makes the node copy no more than the guest itself may hold.
        store.set_hostcall_fuel(self.cap.bytes);
        store.call_hook_async(GateHook);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            let guest = store.data_mut();
            // A guest that was woken to find its futures must not yield, since a timeout polls it only once more.
            if guest.locating_ticks > 0 {
                guest.locating_ticks -= 1;
                return Ok(UpdateDeadline::Continue(1));
            }
            guest.capabilities.call.iter().for_each(|call| call.probe.has_yielded.store(true, Relaxed));
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        Ok(store)
    }
}
