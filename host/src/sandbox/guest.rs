//! The data in an instance's store, and the hook by which the node steps in while a guest runs.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use thallo_core::job::Frame;
use wasmtime::{AsContext, CallHook, CallHookHandler, StoreContextMut, WasmBacktrace};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::files::Files;
use super::lendable::Lendable;
use super::memory::InstanceMemory;
use super::stack::{MemoryAddress, Symbols};
use crate::capability::{Call, Capabilities, ProbeRequest, StackFrame, Whose};

/// The node's side of one instance.
pub struct Guest {
    /// Serves both previews of WASI.
    pub wasi: WasiP1Ctx,
    pub http: WasiHttpCtx,
    pub capabilities: Lendable<Capabilities>,
    pub files: Files,
    pub memory: InstanceMemory,
    pub symbols: Arc<Symbols>,
    /// Known for an interpreter, once it is instantiated.
    pub memory_address: Option<MemoryAddress>,
    /// Where the guest was when it was first refused memory. An interpreter has unwound its stack by the time it says so.
    pub stack_at_refusal: Option<Vec<StackFrame>>,
    /// Above zero, the guest has been woken to poll its futures again, and the node waits for so many more ticks for one
    /// of those to say where it is.
    pub locating_ticks: u8,
}

impl Guest {
    /// How much memory the node holds for the instance, outside its own memories.
    pub fn held_bytes(&self) -> usize {
        self.files.held_bytes() + self.capabilities.held_bytes()
    }

    /// The stack of a guest that has trapped with `error`.
    pub fn stack_of_trap(&self, error: &wasmtime::Error) -> Vec<StackFrame> {
        if let Some(stack) = self.stack_at_refusal.as_ref().filter(|stack| !stack.is_empty() && !error.is::<Stopped>())
        {
            return stack.clone();
        }
        let compiled = || Some(self.symbols.compiled_stack(error.downcast_ref()?));
        let stack = self.interpreted_stack().or_else(compiled).unwrap_or_default();
        with_wait(error.downcast_ref::<Stopped>().and_then(|stopped| stopped.0), stack)
    }

    fn interpreted_stack(&self) -> Option<Vec<StackFrame>> {
        let (address, size) = self.memory_address.as_ref().zip(self.memory.size_of_only_memory())?;
        // SAFETY: the store that owns `self` owns the instance too, and cannot run it while `self` is borrowed. The
        // instance has only one memory, so that is the one at the address.
        self.symbols.interpreted_stack(unsafe { address.bytes(size) })
    }
}

/// The trap of a guest that the node has stopped, with the function that it was waiting in.
#[derive(Debug, thiserror::Error)]
#[error("the node stopped it")]
struct Stopped(Option<&'static str>);

/// The error that makes a guest trap, as its probe asks.
pub fn stop(call: &Call, waiting_in: Option<&'static str>) -> wasmtime::Error {
    call.probe.confirm_stop();
    Stopped(waiting_in).into()
}

/// The stack of the guest that is calling the node now. `waiting_in` is the function, if the guest waits in it.
pub fn current_stack(store: impl AsContext<Data = Guest>, waiting_in: Option<&str>) -> Vec<StackFrame> {
    let guest = store.as_context().data();
    let compiled = || guest.symbols.compiled_stack(&WasmBacktrace::capture(&store));
    with_wait(waiting_in, guest.interpreted_stack().unwrap_or_else(compiled))
}

fn with_wait(waiting_in: Option<&str>, stack: Vec<StackFrame>) -> Vec<StackFrame> {
    let note =
        |function| StackFrame { frame: Frame::note(format_args!("waiting in {function}")), whose: Whose::Project };
    waiting_in.map(note).into_iter().chain(stack).collect()
}

/// Does what the job's probe asks for, and stops a replay that cannot go on. An error must trap the guest.
pub fn check_in(store: impl AsContext<Data = Guest>, waiting_in: Option<&'static str>) -> wasmtime::Result<()> {
    let Capabilities { call: Some(call), tape, .. } = &*store.as_context().data().capabilities else { return Ok(()) };
    if let Some(halt) = tape.as_ref().and_then(|tape| tape.halt()) {
        return Err(halt.into());
    }
    match call.probe.request() {
        Some(ProbeRequest::Stack) => call.probe.answer(&current_stack(&store, waiting_in)),
        Some(ProbeRequest::Stop) => return Err(stop(call, waiting_in)),
        None => {}
    }
    Ok(())
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut *self.capabilities, table: self.wasi.ctx().table, ctx: &mut self.http }
    }
}

/// Before each host call, charges a guest for what its earlier calls have left in the node's memory, and holds it at its
/// gate. After the call, answers the job's probe. wasmtime counts the epoch callback and the growth of a memory as host
/// calls, so this reaches a guest that only computes within a tick.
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
        } else if matches!(event, CallHook::ReturningFromHost)
            && let Err(error) = after_host_call(&mut store)
        {
            return Box::pin(async { Err(error) });
        }
        // This future has no size, so boxing it allocates nothing.
        Box::pin(poll_fn(|_| Poll::Ready(Ok(()))))
    }
}

fn after_host_call(store: &mut StoreContextMut<'_, Guest>) -> wasmtime::Result<()> {
    if std::mem::take(&mut store.data_mut().memory.is_newly_refused) && store.data().stack_at_refusal.is_none() {
        store.data_mut().stack_at_refusal = Some(current_stack(&*store, None));
    }
    if store.data().locating_ticks > 0 { Ok(()) } else { check_in(&*store, None) }
}
