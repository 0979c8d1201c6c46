//! Runs handlers natively, under `cargo test`, with no node and no WebAssembly.
//!
//! ```
//! use thallo_sdk::testing::TestJob;
//! use thallo_sdk::{Context, Result};
//!
//! fn greet(ctx: &Context, name: String) -> Result<String> {
//!     thallo_sdk::info!("attempt {}", ctx.job().attempt);
//!     Ok(format!("Hello, {name}"))
//! }
//!
//! let report = TestJob::new(r#""Ada""#).attempt(3).run(greet);
//! assert_eq!(report.result.unwrap(), "Hello, Ada");
//! assert_eq!(report.log[0].1, "attempt 3");
//! ```
//!
//! A [`TestNode`] adds grants, and keeps state from one run to the next.
//!
//! ```
//! use thallo_sdk::testing::{TestJob, TestNode};
//! use thallo_sdk::{Context, Result, http::Response};
//!
//! fn check(ctx: &Context, url: String) -> Result {
//!     let status = ctx.http().get(url).send()?.status;
//!     Ok(ctx.state().set("status", status)?)
//! }
//!
//! let mut node = TestNode::new().http(|_| Ok(Response::new(204, "")));
//! let report = node.run(&mut TestJob::new(r#""https://example.com""#), check);
//! assert_eq!(report.requests[0].method, "GET");
//! assert_eq!(node.get("status"), Some(204));
//! ```
//!
//! `run` takes a function or a closure that returns the SDK's `Result`. `run_any` also takes an
//! `async fn`, and a handler with another type of error. [`TestNode::run_to_end`] runs a job with its
//! retries, waits, children and follow-ups.
//!
//! It jumps to the timeout of a wait for a signal, too. To send the signal in time, stop at the wait:
//!
//! ```
//! use std::time::Duration;
//! use thallo_sdk::testing::{TestJob, TestNode};
//! use thallo_sdk::{Context, Result};
//!
//! fn review(ctx: &Context, _: ()) -> Result<Option<bool>> {
//!     ctx.signal("approved", Duration::from_secs(86_400))
//! }
//!
//! let mut node = TestNode::new().task("orders.review", review);
//! node.add(TestJob::new("").id("order-7").task("orders.review"));
//! node.run_until_waiting();
//! node.signal("order-7", "approved", true);
//! node.run_all();
//! assert_eq!(node.job("order-7").result::<Option<bool>>(), Some(true));
//! ```

#[cfg(test)]
mod async_tests;
mod batch;
mod call_record;
#[cfg(test)]
mod child_tests;
mod connection;
#[cfg(test)]
mod flow_tests;
mod inbox;
mod job;
mod node;
#[cfg(test)]
mod once_tests;
mod operator;
mod queue;
mod record;
mod report;
pub(crate) mod rules;
#[cfg(test)]
mod signal_tests;
mod states;
#[cfg(test)]
mod tests;
mod turns;
mod worker;

pub use connection::Connection;
pub use job::TestJob;
pub use node::{SqlReply, TestNode};
pub use record::{JobRecord, JobState};
pub use report::{FollowUp, Report, SentSignal};

pub(crate) use call_record::CallRecord;
pub(crate) use queue::Submission;
pub(crate) use report::Activity;
