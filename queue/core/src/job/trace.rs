//! The W3C trace context in a job's headers.

use std::collections::BTreeMap;

/// The headers of a trace context, which a job passes on to its requests and follow-ups.
pub const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// The value of the header `traceparent`, in whatever letter case.
pub fn trace_parent(headers: &BTreeMap<String, String>) -> Option<&str> {
    headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("traceparent")).map(|(_, value)| value.as_str())
}
