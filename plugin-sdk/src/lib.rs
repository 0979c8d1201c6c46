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
//! whether the job runs again. The [`Context`] gives follow-up jobs, state, steps, HTTP, SQL and
//! Redis. The [`log`] macros write to the job's log. Under `cargo test`, the `testing` module runs
//! handlers natively.

#![warn(missing_docs)]

mod capability;
mod codec;
mod context;
mod dispatch;
mod error;
mod host_error;
mod json;
mod logger;
mod sys;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use capability::{Ends, Exclusive, NewJob, State, http, redis, sql};
pub use codec::{Bincode, CodecError, Decode, Encode, Raw};
pub use context::{Context, Job};
pub use error::{Error, Result};
pub use host_error::HostError;
pub use log::{self, debug, error, info, trace, warn};

/// What [`plugin!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::dispatch::{Task, serve};
    #[cfg(target_family = "wasm")]
    pub use crate::sys::{bindings, run, tasks};
}
