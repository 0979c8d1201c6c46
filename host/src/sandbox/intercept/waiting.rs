//! Answers a job's probe while its guest waits in a host call.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use wasmtime::StoreContextMut;

use crate::capability::{Call, Capabilities, ProbeRequest, StackFrame};
use crate::sandbox::guest::{Guest, current_stack, stop};

/// Runs `work` on the guest's capabilities. `function` is the import's name.
pub async fn with_capabilities<T>(
    store: StoreContextMut<'_, Guest>,
    function: &'static str,
    work: impl for<'a> FnOnce(&'a mut Capabilities) -> BoxFuture<'a, T>,
) -> wasmtime::Result<T> {
    with_part(store, function, |guest| &mut guest.capabilities, |capabilities| work(capabilities)).await
}

/// Runs `work` on a part of the store's data, which is taken out of the store meanwhile.
pub async fn with_part<P: Default, T>(
    mut store: StoreContextMut<'_, Guest>,
    function: &'static str,
    place: fn(&mut Guest) -> &mut P,
    work: impl for<'a> FnOnce(&'a mut P) -> BoxFuture<'a, T>,
) -> wasmtime::Result<T> {
    let call = store.data().capabilities.call.clone();
    let mut loan = Loan { part: std::mem::take(place(store.data_mut())), store, place };
    let Loan { store, part, .. } = &mut loan;
    answering(call, function, move || current_stack(&mut *store, Some(function)), work(part)).await
}

/// Runs `work`, and meanwhile gives `stack` to whoever asks. It fails if the guest is to be stopped.
pub async fn answering<T>(
    call: Option<Arc<Call>>,
    function: &'static str,
    mut stack: impl FnMut() -> Vec<StackFrame>,
    work: impl Future<Output = T>,
) -> wasmtime::Result<T> {
    let Some(call) = call else { return Ok(work.await) };
    let mut work = pin!(work);
    loop {
        tokio::select! {
            biased;
            output = &mut work => return Ok(output),
            request = call.probe.requested() => match request {
                ProbeRequest::Stack => call.probe.answer(&stack()),
                ProbeRequest::Stop => return Err(stop(&call, Some(function))),
            },
        }
    }
}

/// Puts the part back when it is dropped, also if the call is cancelled.
struct Loan<'a, P: Default> {
    store: StoreContextMut<'a, Guest>,
    part: P,
    place: fn(&mut Guest) -> &mut P,
}

impl<P: Default> Drop for Loan<'_, P> {
    fn drop(&mut self) {
        *(self.place)(self.store.data_mut()) = std::mem::take(&mut self.part);
    }
}
