//! The spans of an attempt, of its steps, and of its calls to servers.

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use parking_lot::Mutex;
use thallo_core::job::{JobId, Spec};

use super::call::TRACE_HEADERS;
use super::{Call, Error};
use crate::telemetry::{Span, messaging_attributes};

pub struct AttemptTrace {
    attempt: Span,
    /// The steps whose work is running, the innermost last.
    steps: Mutex<Vec<(String, Span)>>,
}

impl AttemptTrace {
    /// Gives none if no spans are exported.
    pub fn start(id: &JobId, spec: &Spec, attempt: u32) -> Option<Box<Self>> {
        let span =
            Span::for_job(&spec.options.headers, SpanKind::Consumer, || messaging_attributes("process", &spec.queue))?;
        span.set("messaging.message.id", id.to_string());
        span.set("thallo.task", spec.task.to_string());
        span.set("thallo.attempt", i64::from(attempt));
        Some(Box::new(Self { attempt: span, steps: Mutex::default() }))
    }

    /// Ends the attempt's span, and those of any steps that it failed in. `outcome` is what became of the job.
    pub fn end(&self, outcome: &'static str, error: Option<&str>) {
        self.attempt.set("thallo.outcome", outcome);
        let steps = std::mem::take(&mut *self.steps.lock());
        for span in steps.iter().map(|(_, span)| span).chain([&self.attempt]) {
            error.inspect(|error| span.fail(outcome, error));
        }
        drop(steps);
        self.attempt.end();
    }

    pub(super) fn enter_step(&self, name: &str) {
        let description = (format!("step {name}"), vec![KeyValue::new("thallo.step", name.to_owned())]);
        let span = self.child(SpanKind::Internal, description);
        self.steps.lock().extend(span.map(|span| (name.to_owned(), span)));
    }

    pub(super) fn leave_step(&self, name: &str) {
        self.steps.lock().retain(|(running, _)| running != name);
    }

    fn child(&self, kind: SpanKind, description: (String, Vec<KeyValue>)) -> Option<Span> {
        self.with_innermost(|parent| parent.child(kind, description))
    }

    fn with_innermost<T>(&self, read: impl FnOnce(&Span) -> T) -> T {
        read(self.steps.lock().last().map_or(&self.attempt, |(_, span)| span))
    }
}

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
