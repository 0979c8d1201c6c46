//! The spans of a job's calls to servers, and the trace that it passes on.

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use thallo_core::job::TRACE_HEADERS;

use super::{Call, Error};
use crate::telemetry::Span;

impl Call {
    /// Starts the span of a call to a server. `describe` gives its name and attributes, which must hold none of the
    /// job's data.
    pub(super) fn client_span(&self, describe: impl FnOnce() -> (String, Vec<KeyValue>)) -> Option<Span> {
        self.trace.as_ref()?.child(SpanKind::Client, describe())
    }

    /// Starts the span of a call to a database or a Redis. `name` is its name in the plugin's table.
    pub(super) fn database_span(&self, system: &'static str, name: &str, operation: &str) -> Option<Span> {
        self.client_span(|| {
            let word = operation.split_whitespace().next().unwrap_or_default();
            let operation =
                word.chars().take_while(char::is_ascii_alphabetic).take(32).collect::<String>().to_uppercase();
            let attributes = vec![
                KeyValue::new("db.system.name", system),
                KeyValue::new("db.namespace", name.to_owned()),
                KeyValue::new("db.operation.name", operation.clone()),
            ];
            (format!("{operation} {name}").trim().into(), attributes)
        })
    }

    /// The W3C trace context that the job passes on to its requests and follow-ups: that of its running step or its
    /// attempt, or with no spans the one that it came with.
    pub(super) fn trace_headers(&self) -> Vec<(String, String)> {
        if let Some(trace) = &self.trace {
            return trace.with_innermost(Span::trace_headers);
        }
        let headers = self.spec.options.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value));
        headers
            .filter(|(name, _)| TRACE_HEADERS.contains(&&**name))
            .map(|(name, value)| (name, value.clone()))
            .collect()
    }
}

/// Ends `span` with the result of its call, and passes that on. It gives only the kind of an error, since a server's
/// message may quote data or secrets.
pub(super) fn end_span<T>(span: Option<Span>, result: Result<T, Error>) -> Result<T, Error> {
    if let (Some(span), Err(error)) = (span, &result) {
        let kind = match error {
            Error::Denied(_) => "denied",
            Error::Invalid(_) => "invalid",
            Error::TooLarge(_) => "too_large",
            Error::Failed(_) => "failed",
        };
        span.fail(kind, "");
    }
    result
}
