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
use super::memory::MemoryBudget;
use crate::capability::Capabilities;

/// The node's side of one instance.
pub struct Guest {
    /// Serves both previews of WASI.
    pub wasi: WasiP1Ctx,
    pub http: WasiHttpCtx,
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

/// Holds a guest at its gate before each host call. wasmtime counts the epoch callback as one, so
/// a guest that only computes is held within a tick.
pub struct GateHook;

impl CallHookHandler<Guest> for GateHook {
    // The signature is written by hand, since `async_trait` would allocate on every call between guest and node.
    fn handle_call_event<'hook: 'future, 'store: 'future, 'future>(
        &'hook self,
        store: StoreContextMut<'store, Guest>,
        event: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>> {
        if matches!(event, CallHook::CallingHost)
            && let Some(gate) = store.data().capabilities.closed_gate()
        {
            return Box::pin(async move {
                gate.passed().await;
                Ok(())
            });
        }
        // This future has no size, so boxing it allocates nothing.
        Box::pin(poll_fn(|_| Poll::Ready(Ok(()))))
    }
}

/// Runs `work` once `gate` is open, and drops it when the gate has been open for `timeout`.
pub async fn run_with_timeout<T>(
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
