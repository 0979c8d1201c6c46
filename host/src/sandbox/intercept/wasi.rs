//! The functions of WASI in which a guest sleeps or waits.

use futures_util::FutureExt;
use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime::{AsContextMut, Caller, Extern};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::p1::wasi_snapshot_preview1;
use wasmtime_wasi::p2::bindings::io::poll::{Host, HostPollable};
use wasmtime_wasi::p2::bindings::io::streams::{self, HostInputStream};
use wasmtime_wasi::p2::{DynInputStream, DynPollable};

use super::waiting::{answering, with_part};
use crate::sandbox::guest::{Guest, current_stack};

/// The version that wasmtime defines its own functions under.
const IO_VERSION: &str = "0.2.12";
const POLL: &str = "wasi.poll";

pub(super) fn link(components: &mut Linker<Guest>, modules: &mut wasmtime::Linker<Guest>) -> wasmtime::Result<()> {
    let mut poll = components.instance(&format!("wasi:io/poll@{IO_VERSION}"))?;
    poll.func_wrap_async("poll", |store, (pollables,): (Vec<Resource<DynPollable>>,)| {
        Box::new(async { Ok((with_part(store, POLL, table, |table| Host::poll(table, pollables).boxed()).await??,)) })
    })?;
    poll.func_wrap_async("[method]pollable.block", |store, (pollable,): (Resource<DynPollable>,)| {
        Box::new(async { with_part(store, POLL, table, |table| table.block(pollable).boxed()).await? })
    })?;
    let mut streams = components.instance(&format!("wasi:io/streams@{IO_VERSION}"))?;
    streams.func_wrap_async("[method]input-stream.blocking-read", |store, (stream, limit)| {
        Box::new(async move {
            Ok((with_part(store, "wasi.read", table, |table| blocking_read(table, stream, limit).boxed()).await??,))
        })
    })?;
    modules.allow_shadowing(true).func_wrap_async("wasi_snapshot_preview1", "poll_oneoff", |caller, arguments| {
        Box::new(poll_oneoff(caller, arguments))
    })?;
    Ok(())
}

fn table(guest: &mut Guest) -> &mut ResourceTable {
    guest.ctx().table
}

async fn blocking_read(
    table: &mut ResourceTable,
    stream: Resource<DynInputStream>,
    limit: u64,
) -> wasmtime::Result<Result<Vec<u8>, streams::StreamError>> {
    match table.blocking_read(stream, limit).await {
        Ok(bytes) => Ok(Ok(bytes)),
        Err(error) => streams::Host::convert_stream_error(table, error).map(Err),
    }
}

/// This call needs the guest's memory, and so the store, until it ends. So the stack is taken beforehand.
async fn poll_oneoff(
    mut caller: Caller<'_, Guest>,
    (wanted, found, count, found_count): (i32, i32, i32, i32),
) -> wasmtime::Result<i32> {
    let (call, stack) = (caller.data().capabilities.call.clone(), current_stack(&caller, Some(POLL)));
    let Some(Extern::Memory(memory)) = caller.get_export("memory") else { wasmtime::bail!("it exports no memory") };
    let fuel = caller.as_context_mut().hostcall_fuel();
    let (bytes, guest) = memory.data_and_store_mut(&mut caller);
    wasi_snapshot_preview1::WasiSnapshotPreview1::set_hostcall_fuel(&mut guest.wasi, fuel);
    let mut memory = wiggle::GuestMemory::Unshared(bytes);
    let polled = wasi_snapshot_preview1::poll_oneoff(&mut guest.wasi, &mut memory, wanted, found, count, found_count);
    answering(call, POLL, || stack.clone(), polled).await?
}
