//! Passes the caller's OpenTelemetry trace on to a job.

use thallo_core::job::NewJob;

/// Gives `job` the W3C trace context of the current span, unless it has one of its own.
#[cfg(feature = "opentelemetry")]
pub fn in_current_trace(mut job: NewJob) -> NewJob {
    use opentelemetry::trace::TraceContextExt;
    use thallo_core::job::trace_parent;

    let span = opentelemetry::Context::map_current(|context| context.span().span_context().clone());
    if span.is_valid() && trace_parent(&job.spec().options.headers).is_none() {
        let parent = format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags());
        let mut trace = vec![("traceparent".into(), parent), ("tracestate".into(), span.trace_state().header())];
        trace.retain(|(_, value)| !value.is_empty());
        job.set_trace(&trace);
    }
    job
}

#[cfg(not(feature = "opentelemetry"))]
pub fn in_current_trace(job: NewJob) -> NewJob {
    job
}
