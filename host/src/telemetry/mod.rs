//! OpenTelemetry traces. With no collector configured, a span costs one check of a static.

mod collector;
mod enqueue;
mod export;
mod span;

pub use self::enqueue::{SendSpans, trace_follow_up};
pub use self::export::Exporter;
pub use self::span::{Span, messaging_attributes};
