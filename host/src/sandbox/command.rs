//! Runs WASI commands: the payload on stdin, the result on stdout, the log on stderr.

use std::pin::pin;
use std::sync::Arc;

use thallo_core::job::LogLine;
use wasmtime::component::Component;
use wasmtime::{InstancePre, Module, Store, TypedFunc};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::bindings::{self as preview2, CommandPre};
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};

use super::error::Fault;
use super::guest::Guest;
use super::template::Template;
use super::timing::run_timed;
use super::{Attempt, Call, LoadError, Outcome, Sandbox};
use crate::capability::{JobLog, Tape};

/// `EX_DATAERR` of sysexits.h: the input is wrong, so a retry would not help.
const FATAL_STATUS: i32 = 65;
/// How many of stderr's last lines explain a failure.
const STDERR_TAIL_LINES: usize = 3;

#[derive(Clone)]
pub enum Command {
    Preview1(InstancePre<Guest>),
    Preview2(CommandPre<Guest>),
}

enum Entry {
    Preview1(TypedFunc<(), ()>),
    Preview2(preview2::Command),
}

impl Command {
    pub fn link_module(sandbox: &Sandbox, module: &Module) -> Result<Self, LoadError> {
        let start = module.get_export("_start");
        let start = start.as_ref().and_then(|export| export.func());
        if start.is_none_or(|start| start.params().len() + start.results().len() > 0) {
            return Err(LoadError::NoEntry);
        }
        sandbox.modules.instantiate_pre(module).map(Self::Preview1).map_err(LoadError::Link)
    }

    pub fn link_component(sandbox: &Sandbox, component: &Component) -> Result<Self, LoadError> {
        sandbox
            .components
            .instantiate_pre(component)
            .and_then(CommandPre::new)
            .map(Self::Preview2)
            .map_err(LoadError::Link)
    }

    pub async fn run(&self, template: &Template, call: &Arc<Call>, tape: Option<&Tape>) -> Attempt {
        if let (Self::Preview1(_), Some(tape)) = (self, tape) {
            tape.keep_all_files().await;
        }
        let log = JobLog::default();
        // The extra byte tells a result that is too large from one that just fits.
        let stdout = MemoryOutputPipe::new(call.max_result.saturating_add(1));
        let work = pin!(async {
            let instantiate = || async { self.instantiate(store(template, call, tape, &log, &stdout).await?).await };
            let (store, entry) =
                template.sandbox.retry_while_full(instantiate).await.map_err(Fault::while_instantiating)?;
            entry.exit_status(store, call).await
        });
        let (status, usage) = run_timed(call, work).await;
        let (result, log) = (stdout.contents(), log.take());
        let outcome = match status {
            // A command whose stdout was cut off may fail in any way. Report the size of its result, which is the
            // cause.
            _ if result.len() > call.max_result => Outcome::returned(result, call.max_result),
            Ok(0) => Outcome::Succeeded(result),
            Ok(FATAL_STATUS) => Outcome::fatal(explain(format!("exited with status {FATAL_STATUS}"), &log)),
            Ok(status) => Outcome::failed(explain(format!("exited with status {status}"), &log)),
            Err(trap @ (Fault::Trap(_) | Fault::StackOverflow)) => Outcome::failed(explain(trap.to_string(), &log)),
            Err(fault) => fault.into(),
        };
        Attempt { usage, ..Attempt::new(outcome, log) }
    }

    async fn instantiate(&self, mut store: Store<Guest>) -> wasmtime::Result<(Store<Guest>, Entry)> {
        let entry = match self {
            Self::Preview1(linked) => {
                let instance = linked.instantiate_async(&mut store).await?;
                Entry::Preview1(instance.get_typed_func(&mut store, "_start")?)
            }
            Self::Preview2(linked) => Entry::Preview2(linked.instantiate_async(&mut store).await?),
        };
        Ok((store, entry))
    }
}

impl Entry {
    async fn exit_status(self, mut store: Store<Guest>, call: &Call) -> Result<i32, Fault> {
        let returned = match self {
            Self::Preview1(start) => start.call_async(&mut store, ()).await.map(|()| 0),
            Self::Preview2(command) => command.wasi_cli_run().call_run(&mut store).await.map(|run| run.is_err().into()),
        };
        returned
            .or_else(|error| error.downcast().map(|I32Exit(status)| status))
            .inspect_err(|error| call.probe.set_failure_stack(store.data().stack_of_trap(error)))
            .map_err(|error| Fault::while_running(error, store.data_mut().capabilities.end()))
    }
}

async fn store(
    template: &Template,
    call: &Arc<Call>,
    tape: Option<&Tape>,
    log: &JobLog,
    stdout: &MemoryOutputPipe,
) -> wasmtime::Result<Store<Guest>> {
    template.store(template.admit(Some(call)).await, log, Some(call), tape, |wasi| {
        wasi.stdin(MemoryInputPipe::new(call.spec.payload.clone())).stdout(stdout.clone());
        wasi.env("THALLO_JOB_ID", &*call.id).env("THALLO_ATTEMPT", call.attempt().to_string());
        if let Some(group) = call.spec.options.group.as_deref() {
            wasi.env("THALLO_GROUP", group);
        }
    })
}

/// Adds the last lines of the command's stderr to `ending`.
fn explain(ending: String, log: &[LogLine]) -> String {
    let last = log[log.len().saturating_sub(STDERR_TAIL_LINES)..].iter().map(|line| line.message.as_str());
    match last.collect::<Vec<_>>().join("\n").trim() {
        "" => ending,
        message => format!("{ending}: {message}"),
    }
}
