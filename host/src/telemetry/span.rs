//! A span, and the W3C trace context by which it finds its parent.

use std::collections::{BTreeMap, HashMap};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer as _};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use thallo_core::job::Queue;

use super::export::tracer;

/// It ends when it is dropped.
pub struct Span(Box<Context>);

impl Span {
    /// Starts a span in the trace that a job's `headers` name, or else in a new one. `describe` gives its name and
    /// attributes. With no collector there is no span.
    pub fn for_job(
        headers: &BTreeMap<String, String>,
        kind: SpanKind,
        describe: impl FnOnce() -> (String, Vec<KeyValue>),
    ) -> Option<Self> {
        tracer()?;
        let headers: HashMap<_, _> = headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        Self::start(&TraceContextPropagator::new().extract_with_context(&Context::new(), &headers), kind, describe())
    }

    pub fn child(&self, kind: SpanKind, description: (String, Vec<KeyValue>)) -> Option<Self> {
        Self::start(&self.0, kind, description)
    }

    fn start(parent: &Context, kind: SpanKind, (name, attributes): (String, Vec<KeyValue>)) -> Option<Self> {
        let builder = tracer()?.span_builder(name).with_kind(kind).with_attributes(attributes);
        Some(Self(Box::new(Context::new().with_span(builder.start_with_context(tracer()?, parent)))))
    }

    pub fn set(&self, key: &'static str, value: impl Into<opentelemetry::Value>) {
        self.0.span().set_attribute(KeyValue::new(key, value));
    }

    /// `kind` is one of a few short words, by which a viewer can count errors.
    pub fn fail(&self, kind: impl Into<String>, message: &str) {
        self.set("error.type", kind.into());
        self.0.span().set_status(Status::error(message.to_owned()));
    }

    /// Ends a span that others still hold.
    pub fn end(&self) {
        self.0.span().end();
    }

    /// The headers that make this span the parent of whatever gets them.
    pub fn trace_headers(&self) -> Vec<(String, String)> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.0, &mut headers);
        headers.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// The name and the attributes that the conventions for messaging give to an `operation` on a queue.
pub fn messaging_attributes(operation: &'static str, queue: &Queue) -> (String, Vec<KeyValue>) {
    let attributes = vec![
        KeyValue::new("messaging.system", "thallo"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.operation.type", operation),
        KeyValue::new("messaging.destination.name", queue.to_string()),
    ];
    (format!("{operation} {queue}"), attributes)
}
