//! Compiles plugins and runs their jobs, with limits on time, memory and access.

mod cache;
mod command;
mod compiler;
mod digest;
mod engine;
mod error;
mod files;
mod format;
mod guest;
mod handlers;
mod idle;
mod imports;
mod instance;
mod intercept;
mod ledger;
mod lendable;
mod memory;
mod node_memory;
mod outcome;
mod plugin;
mod runtime;
mod sections;
mod signature;
mod stack;
mod symlinks;
mod template;
#[cfg(test)]
pub mod tests;
mod ticker;
mod timing;

pub use self::compiler::run_if_compiler;
pub use self::digest::digest;
pub use self::error::LoadError;
pub use self::node_memory::MemoryUsage;
pub use self::outcome::{Attempt, Outcome};
pub use self::plugin::Plugin;
pub use self::runtime::Sandbox;
pub use self::sections::record_commit;
pub use self::signature::{Signers, SigningKey};
pub use self::stack::concise;
pub use crate::capability::{Call, Gate, Grants};
