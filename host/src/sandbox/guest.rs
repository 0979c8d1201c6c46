//! An instance's store, with every limit that binds it.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::error::Fault;
use super::files::{Files, Packed};
use super::memory::MemoryBudget;
use super::{Call, Gate, Grants, Sandbox};
use crate::capability::{Capabilities, JobLog};

/// Streams, timers and the like, which live in the node's memory and not the guest's.
const MAX_HANDLES: usize = 10_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// The node's side of one instance.
pub struct Guest {
    /// Serves both previews of WASI.
    pub wasi: WasiP1Ctx,
    http: WasiHttpCtx,
    pub capabilities: Capabilities,
    pub files: Files,
    pub memory: MemoryBudget,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.capabilities, table: self.wasi.ctx().table, ctx: &mut self.http }
    }
}

/// What every instance of one plugin is made from, beside its code.
pub struct Template {
    pub sandbox: Arc<Sandbox>,
    pub grants: Arc<Grants>,
    pub packed: Option<Arc<Packed>>,
}

impl Template {
    pub fn memory(&self) -> MemoryBudget {
        MemoryBudget::new(self.grants.plugin.clone(), self.grants.config.memory)
    }

    /// A store with none of WASI's sockets, and with granted folders only for a `call`. Output goes to `log` unless `customize` redirects it.
    pub fn store(
        &self,
        log: &JobLog,
        call: Option<&Arc<Call>>,
        customize: impl FnOnce(&mut WasiCtxBuilder),
    ) -> wasmtime::Result<Store<Guest>> {
        let mut wasi = WasiCtxBuilder::new();
        wasi.arg(&*self.grants.plugin).stdout(log.clone()).stderr(log.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        self.grants.set_environment(&mut wasi);
        let mut capabilities = Capabilities::new(self.grants.clone(), log.clone());
        wasi.monotonic_clock(capabilities.monotonic.clone());
        if let Some(call) = call {
            self.grants.open_folders(&mut wasi)?;
            // A guest's start-up code can make host calls, so the job's gate binds it too.
            capabilities.begin(call);
        }
        customize(&mut wasi);
        let mut wasi = wasi.build_p1();
        wasi.ctx().table.set_max_capacity(MAX_HANDLES);

        let files = Files::new(self.grants.clone(), self.packed.clone());
        let guest = Guest { wasi, http: WasiHttpCtx::new(), capabilities, files, memory: self.memory() };
        let mut store = Store::new(&self.sandbox.engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_max_component_handles(MAX_HANDLES);
        // One call makes the node copy no more than the guest itself may hold.
        store.set_hostcall_fuel(self.grants.config.memory);
        store.call_hook_async(GateKeeper);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        Ok(store)
    }
}

/// Holds a guest at its gate before each host call. wasmtime counts the epoch callback as one, so
/// a guest that only computes is held within a tick.
struct GateKeeper;

impl CallHookHandler<Guest> for GateKeeper {
    // Spelled out, since `async_trait` would allocate on every crossing between guest and node.
    fn handle_call_event<'keeper: 'future, 'store: 'future, 'future>(
        &'keeper self,
        store: StoreContextMut<'store, Guest>,
        crossing: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>> {
        if matches!(crossing, CallHook::CallingHost)
            && let Some(gate) = store.data().capabilities.shut_gate()
        {
            return Box::pin(async move {
                gate.passed().await;
                Ok(())
            });
        }
        // This future has no size, so its box is free.
        Box::pin(poll_fn(|_| Poll::Ready(Ok(()))))
    }
}

/// Runs `work` once `gate` is open, and drops it when the gate has been open for `timeout`.
pub async fn within<T>(
    gate: &Gate,
    timeout: Duration,
    work: impl Future<Output = Result<T, Fault>> + Unpin,
) -> Result<T, Fault> {
    gate.passed().await;
    tokio::select! {
        // Most jobs end in their first poll, and so never set a timer.
        biased;
        result = work => result,
        () = gate.sleep(timeout) => Err(Fault::Timeout(timeout)),
    }
}
