//! The compiler's process. It watches its own limits, since macOS enforces none on memory.

use std::io::{self, Write};
use std::process::exit;
use std::thread;
use std::time::{Duration, Instant};

use wasmparser::Parser;
use wasmtime::Engine;

use super::protocol::{self, ARGUMENT, CompileLimits, INVALID, OUT_OF_MEMORY, OUT_OF_TIME, Product};
use crate::sandbox::engine;
use crate::sandbox::stack::LineTable;

const WATCH_PERIOD: Duration = Duration::from_millis(10);

/// If this process was started as a compiler, compiles what its parent sends, and exits. Otherwise it does nothing.
pub fn run_if_compiler() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != ARGUMENT) {
        return;
    }
    match run() {
        Ok(()) => exit(0),
        Err(error) => fail(1, error),
    }
}

fn run() -> anyhow::Result<()> {
    // If the machine runs out of memory first, Linux should kill this process and not the node. Other systems have no
    // such file, and the limit below holds without it.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let (product, limits, wasm) = protocol::read_request(&mut io::stdin())?;
    thread::Builder::new().spawn(exit_with_parent)?;
    thread::Builder::new().spawn(move || exit_past(limits))?;
    let code = make(product, &engine::without_pool()?, &wasm).unwrap_or_else(|error| fail(INVALID, error));
    let mut stdout = io::stdout();
    stdout.write_all(&code)?;
    Ok(stdout.flush()?)
}

pub(super) fn make(product: Product, engine: &Engine, wasm: &[u8]) -> anyhow::Result<Vec<u8>> {
    match product {
        Product::MachineCode if Parser::is_component(wasm) => Ok(engine.precompile_component(wasm)?),
        Product::MachineCode => Ok(engine.precompile_module(wasm)?),
        Product::LineTable => LineTable::build(wasm),
    }
}

/// The parent keeps stdin open and sends no more, so the read ends only when the parent does, however it dies.
fn exit_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    exit(1)
}

fn exit_past(limits: CompileLimits) {
    let start = Instant::now();
    loop {
        if memory_stats::memory_stats().is_some_and(|memory| memory.physical_mem > limits.memory) {
            exit(OUT_OF_MEMORY);
        }
        if start.elapsed() > limits.time {
            exit(OUT_OF_TIME);
        }
        thread::sleep(WATCH_PERIOD);
    }
}

fn fail(status: i32, error: anyhow::Error) -> ! {
    // If stderr is closed, the parent is gone and nobody is left to tell.
    let _ = write!(io::stderr(), "{error:#}");
    exit(status)
}
