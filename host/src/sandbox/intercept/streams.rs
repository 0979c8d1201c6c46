//! The imports of an event loop: streams, and the wait on them.

use std::time::Duration;

use futures_util::FutureExt;
use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use super::imports::{Imports, describe_id};
use super::waiting::with_capabilities;
use crate::capability::bindings::thallo::plugin::poll::{self, Events};
use crate::capability::bindings::thallo::plugin::streams::{Host, StreamError, TlsOptions};
use crate::capability::recording::{CallText, Pending, Replayed};
use crate::capability::{Capabilities, ProbeRequest, Tape};
use crate::sandbox::guest::{Guest, check_in};

const WAIT: &str = "poll.wait";
/// One tick is often due as a guest wakes, and another may follow at once.
const LOCATING_TICKS: u8 = 3;

pub(super) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut imports = Imports(linker);
    imports.recorded(
        "streams.connect",
        |name, (host, port): &(String, u16)| CallText::new(format_args!("{name} {host}:{port}")),
        |host, (name, port)| host.connect(name, port),
    )?;
    // The options are left out, since they may hold a private key.
    imports.recorded(
        "streams.start-tls",
        |name, (id, _): &(u32, TlsOptions)| describe_id(name, &(*id,)),
        |host, (id, options)| host.start_tls(id, options),
    )?;
    imports.recorded("streams.is-connected", describe_id, |host, (id,)| host.is_connected(id))?;
    imports.recorded("streams.session", describe_id, |host, (id,)| host.session(id))?;
    imports
        .define("streams.read", |mut store, (id, limit)| Ok((read(&mut store.data_mut().capabilities, id, limit)?,)))?;
    imports.define("streams.write", |mut store, (id, bytes)| {
        Ok((write(&mut store.data_mut().capabilities, id, bytes)?,))
    })?;

    imports.define_async(WAIT, |store, (wanted, timeout)| {
        Box::new(async move { Ok((wait(store, wanted, timeout, false).await?.unwrap_or_default(),)) })
    })?;
    imports.define_async("awaiting.wait", |store, (wanted, timeout)| {
        Box::new(async move { Ok((wait(store, wanted, timeout, true).await?,)) })
    })?;
    imports.define("awaiting.here", |mut store, ()| answer_if_locating_futures(&mut store))
}

fn read(host: &mut Capabilities, id: u32, limit: u32) -> wasmtime::Result<Result<Option<Vec<u8>>, StreamError>> {
    let Some(tape) = host.tape.clone() else { return Ok(host.read(id, limit)) };
    let text = describe_id("streams.read", &(id,));
    if tape.is_replaying() {
        let Replayed::<Result<bool, _>> { answer, data } = tape.replay(text)?;
        return Ok(answer.map(|has_data| has_data.then_some(data)));
    }
    let (pending, read) = (tape.record(text), host.read(id, limit));
    pending.answer(&read.as_ref().map(Option::is_some));
    read.iter().flatten().for_each(|bytes| pending.add_data(id, bytes));
    Ok(read)
}

/// A recording has how many bytes were left, and not how many were taken. A secret's stand-in may be escaped to another
/// length, and a write that was taken whole must be so in the replay too.
fn write(host: &mut Capabilities, id: u32, bytes: Vec<u8>) -> wasmtime::Result<Result<u32, StreamError>> {
    let Some(tape) = host.tape.clone() else { return Ok(host.write(id, bytes)) };
    let (text, length) = (describe_id("streams.write", &(id,)).line(&bytes), bytes.len() as u32);
    if tape.is_replaying() {
        return Ok(tape.replay::<Result<u32, _>>(text)?.answer.map(|left| length.saturating_sub(left)));
    }
    let (pending, taken) = (tape.record(text), host.write(id, bytes));
    pending.answer(&taken.as_ref().map(|taken| length - taken));
    Ok(taken)
}

/// Waits as `poll.wait` does. With `has_futures`, it gives none as soon as the guest's stack is wanted.
async fn wait(
    mut store: StoreContextMut<'_, Guest>,
    wanted: Vec<Events>,
    timeout: Option<u64>,
    has_futures: bool,
) -> wasmtime::Result<Option<Vec<Events>>> {
    // If no future has said where it waits, the event loop's own stack must do.
    answer_if_locating_futures(&mut store)?;
    let Capabilities { tape, call, .. } = &*store.data().capabilities;
    let pending = match tape {
        Some(tape) if tape.is_replaying() => {
            return match replay_wait(tape, &wanted, timeout) {
                // The tape keeps the error, and the guest stops with it once it has found its futures.
                Err(_) if has_futures => Ok(locate_futures(&mut store)),
                replayed => replayed.map(Some),
            };
        }
        tape => tape.as_ref().map(|tape| tape.record(describe_wait(&wanted, timeout))),
    };
    let ready = if let Some(call) = call.clone().filter(|_| has_futures) {
        tokio::select! {
            biased;
            ready = poll::Host::wait(&mut *store.data_mut().capabilities, wanted, timeout) => ready,
            request = call.probe.requested() => {
                // A guest that is to be stopped never waits again, so the recording keeps this as its last call.
                pending.into_iter().filter(|_| request == ProbeRequest::Stack).for_each(Pending::cancel);
                return Ok(locate_futures(&mut store));
            }
        }
    } else {
        with_capabilities(store, WAIT, |host| poll::Host::wait(host, wanted, timeout).boxed()).await?
    };
    match pending {
        Some(pending) if ready.is_empty() => pending.answer_optional(&ready),
        Some(pending) => pending.answer(&ready),
        None => {}
    }
    Ok(Some(ready))
}

/// Gives the answer that makes the guest poll its futures again.
fn locate_futures(store: &mut StoreContextMut<'_, Guest>) -> Option<Vec<Events>> {
    store.data_mut().locating_ticks = LOCATING_TICKS;
    None
}

fn answer_if_locating_futures(store: &mut StoreContextMut<'_, Guest>) -> wasmtime::Result<()> {
    if std::mem::take(&mut store.data_mut().locating_ticks) > 0 { check_in(&*store, Some(WAIT)) } else { Ok(()) }
}

/// A fixed build may sleep, or look for events without waiting, where the recorded one did not.
fn replay_wait(tape: &Tape, wanted: &[Events], timeout: Option<u64>) -> wasmtime::Result<Vec<Events>> {
    let sleep = timeout.filter(|timeout| wanted.is_empty() || *timeout == 0).map(Duration::from_nanos);
    if sleep.is_some_and(|sleep| tape.skip_unless_recorded(describe_wait(wanted, timeout), sleep)) {
        return Ok(Vec::new());
    }
    Ok(tape.replay(describe_wait(wanted, timeout))?.answer)
}

/// Only a sleep has its length in the text. Any other wait's timeout follows from clocks, and so varies with the build.
fn describe_wait(wanted: &[Events], timeout: Option<u64>) -> CallText {
    let event = |Events { id, readable, writable }: &Events| {
        format!("{id}{}{}", if *readable { " readable" } else { "" }, if *writable { " writable" } else { "" })
    };
    match (wanted, timeout) {
        ([], Some(timeout)) => CallText::new(format_args!("sleep for {} ms", timeout / 1_000_000)),
        _ => CallText::new(format_args!("wait for {}", wanted.iter().map(event).collect::<Vec<_>>().join(", "))),
    }
}
