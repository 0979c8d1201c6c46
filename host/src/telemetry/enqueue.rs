//! The spans of enqueues. Each job gets its span's context, so that its attempts are that span's children.

use std::collections::BTreeMap;
use std::fmt::Display;

use opentelemetry::trace::SpanKind;
use thallo_core::job::{NewJob, trace_parent};

use super::export::tracer;
use super::span::{Span, messaging_attributes};

/// The spans of one request. The jobs that share a queue and a trace context share a span.
pub struct SendSpans(Vec<Span>);

impl SendSpans {
    pub fn start(jobs: &mut [NewJob]) -> Self {
        if tracer().is_none() {
            return Self(Vec::new());
        }
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for job in jobs {
            let parent = trace_parent(&job.spec().options.headers).map(str::to_owned);
            batches.entry((job.spec().queue.clone(), parent)).or_default().push(job);
        }
        Self(batches.values_mut().filter_map(|batch| trace_batch("send", batch)).collect())
    }

    /// Ends the spans with the store's answer, and passes that on.
    pub fn end<T, E: Display>(self, sent: Result<T, E>) -> Result<T, E> {
        if let Err(error) = &sent {
            self.0.iter().for_each(|span| span.fail("not_stored", &error.to_string()));
        }
        sent
    }
}

/// A follow-up is stored only with its parent's success, so its span marks its creation and takes no time.
pub fn trace_follow_up(mut job: NewJob) -> NewJob {
    trace_batch("create", &mut [&mut job]);
    job
}

fn trace_batch(operation: &'static str, jobs: &mut [&mut NewJob]) -> Option<Span> {
    let spec = jobs.first()?.spec();
    let span =
        Span::for_job(&spec.options.headers, SpanKind::Producer, || messaging_attributes(operation, &spec.queue))?;
    if let [only] = jobs {
        span.set("messaging.message.id", only.id().to_string());
        span.set("thallo.task", only.spec().task.to_string());
    } else {
        span.set("messaging.batch.message_count", jobs.len() as i64);
    }
    let trace = span.trace_headers();
    jobs.iter_mut().for_each(|job| job.set_trace(&trace));
    Some(span)
}
