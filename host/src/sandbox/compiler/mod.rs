//! Compiles WebAssembly in a child process.
//!
//! A small file can make the compiler take any amount of memory and time, and a thread cannot be stopped. A process can.

mod child;
mod protocol;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::{Condvar, Mutex};
use thallo_core::time::Period;
use wasmtime::Engine;

pub use self::child::run_if_compiler;
use self::protocol::{ARGUMENT, INVALID, OUT_OF_MEMORY, OUT_OF_TIME};
pub use self::protocol::{CompileLimits, Product};

const MAX_CHILDREN: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("it does not compile: {0}")]
    Invalid(String),
    #[error("compiling it takes more than the {} that `loader.compile_memory` allows", ByteSize(*.0 as u64))]
    OutOfMemory(usize),
    #[error("compiling it takes longer than the {} that `loader.compile_timeout` allows", Period(*.0))]
    OutOfTime(Duration),
    #[error("the compiler's process ended with {0}")]
    Crashed(String),
    #[error("the compiler's process cannot be run: {0}")]
    Process(io::Error),
}

pub struct Compiler {
    /// None to compile in this process, with no limits.
    limits: Option<CompileLimits>,
    children: Mutex<usize>,
    child_ended: Condvar,
}

impl Compiler {
    pub fn in_children(limits: CompileLimits) -> Self {
        Self { limits: Some(limits), children: Mutex::new(0), child_ended: Condvar::new() }
    }

    /// For unit tests, whose program cannot act as the child.
    #[cfg(test)]
    pub fn in_process() -> Self {
        Self { limits: None, children: Mutex::new(0), child_ended: Condvar::new() }
    }

    /// Makes `product` of a module or a component. Machine code is for `engine` to deserialize. It blocks.
    pub fn compile(&self, product: Product, engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, CompileError> {
        let Some(limits) = self.limits else {
            return child::make(product, engine, wasm).map_err(|error| CompileError::Invalid(format!("{error:#}")));
        };
        let mut children = self.children.lock();
        self.child_ended.wait_while(&mut children, |children| *children >= MAX_CHILDREN);
        *children += 1;
        drop(children);
        let output = run_child(product, limits, wasm);
        *self.children.lock() -= 1;
        self.child_ended.notify_one();

        let Output { status, stdout, stderr } = output.map_err(CompileError::Process)?;
        let message = String::from_utf8_lossy(&stderr).trim().to_owned();
        match status.code() {
            Some(0) => Ok(stdout),
            Some(INVALID) => Err(CompileError::Invalid(message)),
            Some(OUT_OF_MEMORY) => Err(CompileError::OutOfMemory(limits.memory)),
            Some(OUT_OF_TIME) => Err(CompileError::OutOfTime(limits.time)),
            _ if message.is_empty() => Err(CompileError::Crashed(status.to_string())),
            _ => Err(CompileError::Crashed(format!("{status}: {message:.1000}"))),
        }
    }
}

fn run_child(product: Product, limits: CompileLimits, wasm: &[u8]) -> io::Result<Output> {
    // On Linux this path leads to the running program even after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    // In a process group of its own, the child does not get the signals that a terminal means for the node.
    command.arg0("thallo").arg(ARGUMENT).process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // The child ends when its stdin closes, so that stays open until the child has ended by itself.
    let mut stdin = child.stdin.take();
    if let Some(Err(error)) = stdin.as_mut().map(|stdin| protocol::write_request(stdin, product, limits, wasm)) {
        tracing::debug!("the compiler's process stopped reading, and its exit status tells why: {error}");
        stdin = None;
    }
    let output = child.wait_with_output();
    drop(stdin);
    output
}
