//! The spans of an attempt and of its steps.

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use parking_lot::Mutex;
use thallo_core::job::{JobId, Spec};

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

    /// The trace of the call that runs a batch of `size` jobs, of which this attempt's is the first.
    pub fn of_batch(&self, size: usize) -> Option<Box<Self>> {
        let attributes = vec![KeyValue::new("messaging.batch.message_count", size as i64)];
        let span = self.child(SpanKind::Internal, ("batch".into(), attributes))?;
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

    pub(super) fn child(&self, kind: SpanKind, description: (String, Vec<KeyValue>)) -> Option<Span> {
        self.with_innermost(|parent| parent.child(kind, description))
    }

    pub(super) fn with_innermost<T>(&self, read: impl FnOnce(&Span) -> T) -> T {
        read(self.steps.lock().last().map_or(&self.attempt, |(_, span)| span))
    }
}
