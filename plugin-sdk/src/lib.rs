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
//! whether the job runs again. The [`Context`] gives follow-up jobs, state, steps, signals,
//! children, HTTP, SQL, Redis and streams. An `async fn` takes an [`AsyncContext`], whose calls overlap.
//! The [`log`] macros and `tracing`'s events write to the job's log. Under `cargo test`, the `testing`
//! module runs handlers natively.

#![warn(missing_docs)]

mod batch;
mod capability;
mod codec;
mod context;
mod dispatch;
mod error;
mod executor;
mod host_error;
mod json;
mod logger;
mod outcome;
mod sys;
mod task;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
#[cfg(any(feature = "tracing-spans", not(target_family = "wasm")))]
mod tracing_log;

pub use batch::{BatchHandler, Item};
pub use capability::{
    Call, Child, ChildError, ChildState, Ends, Exclusive, NewJob, Results, State, http, net, redis, sql,
};
pub use codec::{Bincode, CodecError, Decode, Encode, Raw};
pub use context::{Async, AsyncContext, Blocking, Context, Job};
pub use dispatch::Handler;
pub use error::{Error, Result};
pub use host_error::HostError;
pub use log::{self, debug, error, info, trace, warn};
pub use task::Task;

/// What [`plugin!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::batch::{serve_batch, serve_declared_batch};
    pub use crate::capability::sql::parameter::{Parameter, SerializedParameter};
    pub use crate::dispatch::{Export, serve, serve_declared};
    #[cfg(target_family = "wasm")]
    pub use crate::sys::{bindings, run, tasks};
}
