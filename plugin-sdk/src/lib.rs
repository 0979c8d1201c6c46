//! Write Thallo job handlers as WebAssembly plugins.
//!
//! ```
//! use thallo_sdk::{Context, Result};
//!
//! #[derive(serde::Deserialize)]
//! struct Pair { a: i64, b: i64 }
//!
//! fn add(_: &Context, pair: Pair) -> Result<i64> {
//!     Ok(pair.a + pair.b)
//! }
//!
//! thallo_sdk::plugin!(add);
//! ```
//!
//! Build it as a `cdylib` for `wasm32-wasip2`, `wasm32-wasip1` or `wasm32-unknown-unknown`. As
//! `math.wasm` in a node's plugin folder, it serves the task `math.add`.
//!
//! Payloads and results are JSON unless wrapped in [`Bincode`] or [`Raw`]. An [`Error`] says
//! whether the job runs again. The [`log`] macros write to the job's log. Under `cargo test`, the
//! `testing` module runs handlers natively.

#![warn(missing_docs)]

mod codec;
mod context;
mod dispatch;
mod error;
mod logger;
mod sys;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use codec::{Bincode, Decode, Encode, Raw};
pub use context::{Context, Job};
pub use error::{Error, Result};
pub use log::{self, debug, error, info, trace, warn};

/// What [`plugin!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::dispatch::{Task, call};
    #[cfg(target_family = "wasm")]
    pub use crate::sys::{bindings, run, tasks};
}
