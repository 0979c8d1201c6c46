//! Why a plugin did not load, and why a guest did not finish.

use std::time::Duration;

use thallo_core::job::Invalid;
use thallo_core::time::Period;
use wasmtime::{Trap, WasmBacktrace};

use super::compiler::CompileError;
use super::engine::MAX_FRAMES;
use super::memory::OutOfMemory;
use super::signature::SignatureError;
use crate::capability::recording::Halt;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not a WebAssembly file")]
    NotWasm,
    #[error("it is damaged or not yet whole: {}", .0.message())]
    Malformed(wasmparser::BinaryReaderError),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("it is not yet whole: it ends after its code, where its data should begin")]
    Truncated,
    #[error("it exports neither tasks (`thallo_sdk::plugin!`) nor the entry point of a WASI command")]
    NoEntry,
    #[error("it does not fit the world `thallo:plugin`: {0:#}")]
    World(anyhow::Error),
    #[error("the files that it carries cannot be read: {0:#}")]
    Files(anyhow::Error),
    #[error("it has {count} functions, past the limit of {max}")]
    FunctionCount { count: u64, max: u64 },
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error("its compiled code does not load: {0:#}")]
    Deserialize(wasmtime::Error),
    #[error("its imports or exports are not those that this node knows: {0:#}")]
    Link(wasmtime::Error),
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
    #[error("it did not list its tasks: {0}")]
    Listing(#[from] Fault),
    #[error("it lists {count} tasks; a plugin has from 1 to {max}")]
    TaskCount { count: usize, max: usize },
    #[error(transparent)]
    TaskName(#[from] Invalid),
    #[error("the compiler stopped: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

/// With `#[from]`, the parser's error would be the source too, and a chain of causes would repeat its message.
impl From<wasmparser::BinaryReaderError> for LoadError {
    fn from(error: wasmparser::BinaryReaderError) -> Self {
        Self::Malformed(error)
    }
}

/// An end that the guest did not choose. Its instance is not used again.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("timed out after {}", Period(*.0))]
    Timeout(Duration),
    #[error(transparent)]
    Memory(OutOfMemory),
    /// The message that the guest reported as it panicked.
    #[error("{0}")]
    Panic(String),
    #[error("trapped: {}", .0.root_cause())]
    Trap(wasmtime::Error),
    #[error("trapped: stack overflow, or an access outside its memory")]
    StackOverflow,
    #[error(transparent)]
    Replay(Halt),
    #[error("could not be instantiated: {}", .0.root_cause())]
    Instantiation(wasmtime::Error),
}

impl Fault {
    pub(super) fn while_instantiating(error: wasmtime::Error) -> Self {
        error.downcast().map_or_else(Self::Instantiation, Self::Memory)
    }

    pub(super) fn while_running(error: wasmtime::Error, panic: Option<String>) -> Self {
        // Compiled code keeps a second stack at the start of its memory. When that overflows, the guest only traps as it
        // would for any wrong address.
        let is_deep = error.downcast_ref::<WasmBacktrace>().is_some_and(|trace| trace.frames().len() == MAX_FRAMES);
        if is_deep && error.downcast_ref() == Some(&Trap::MemoryOutOfBounds) {
            return Self::StackOverflow;
        }
        if let Some(halt) = error.downcast_ref::<Halt>() {
            return Self::Replay(halt.clone());
        }
        error.downcast().map_or_else(|error| panic.map_or(Self::Trap(error), Self::Panic), Self::Memory)
    }
}
