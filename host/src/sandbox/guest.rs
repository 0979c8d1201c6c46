//! The data in an instance's store, and how a running guest is suspended and timed out.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use wasmtime::{CallHook, CallHookHandler, StoreContextMut};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::Gate;
use super::error::Fault;
use super::files::Files;
use super::memory::InstanceMemory;
use crate::capability::{Capabilities, MemoryWait};

/// The least time between two looks at the timeout of a job that waits for memory.
const WAITING_POLL_PERIOD: Duration = Duration::from_millis(100);

/// The node's side of one instance.
pub struct Guest {
    /// Serves both previews of WASI.
    pub wasi: WasiP1Ctx,
    pub http: WasiHttpCtx,
    pub capabilities: Capabilities,
    pub files: Files,
    pub memory: InstanceMemory,
}

impl Guest {
    /// How much memory the node holds for the instance, outside its own memories.
    pub fn held_bytes(&self) -> usize {
        self.files.held_bytes() + self.capabilities.held_bytes()
    }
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

/// Before each host call, charges a guest for what its earlier calls have left in the node's memory, and holds it at its
/// gate. wasmtime counts the epoch callback as a host call, so a guest that only computes is held within a tick.
pub struct GateHook;

impl CallHookHandler<Guest> for GateHook {
    // The signature is written by hand, since `async_trait` would allocate on every call between guest and node.
    fn handle_call_event<'hook: 'future, 'store: 'future, 'future>(
        &'hook self,
        mut store: StoreContextMut<'store, Guest>,
        event: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>> {
        if matches!(event, CallHook::CallingHost) {
            let guest = store.data();
            let held = guest.held_bytes();
            if !guest.memory.holds(held) || guest.capabilities.closed_gate().is_some() {
                return Box::pin(async move {
                    store.data_mut().memory.hold(held).await;
                    // The gate comes last, since it may close during a wait for memory.
                    if let Some(gate) = store.data().capabilities.closed_gate() {
                        gate.passed().await;
                    }
                    Ok(())
                });
            }
        }
        // This future has no size, so boxing it allocates nothing.
        Box::pin(poll_fn(|_| Poll::Ready(Ok(()))))
    }
}

/// Runs `work` once `gate` is open, and drops it when it has run for `timeout`. The time when the gate
/// is closed does not count, nor does the time in `memory_wait`.
pub async fn run_with_timeout<T>(
    gate: &Gate,
    memory_wait: &MemoryWait,
    timeout: Duration,
    work: impl Future<Output = Result<T, Fault>> + Unpin,
) -> Result<T, Fault> {
    gate.passed().await;
    tokio::select! {
        // Most jobs end in their first poll, and so never set a timer.
        biased;
        result = work => result,
        () = time_out(gate, memory_wait, timeout) => Err(Fault::Timeout(timeout)),
    }
}

async fn time_out(gate: &Gate, memory_wait: &MemoryWait, timeout: Duration) {
    let end = memory_wait.time_running(gate).saturating_add(timeout);
    while let Some(left) = end.checked_sub(memory_wait.time_running(gate)) {
        // The job's clock stands still while it waits, so a job with little time left would otherwise spin here.
        gate.sleep(if memory_wait.is_waiting() { left.max(WAITING_POLL_PERIOD) } else { left }).await;
    }
}
