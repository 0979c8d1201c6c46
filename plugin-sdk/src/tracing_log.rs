//! Routes the events of the `tracing` crate to the job's log, as `outer{id=7}:inner: message key="value"`.
//!
//! This is about 40 KB of WebAssembly, so it needs the feature `tracing-spans`, which `thallo plugin build`
//! turns on where `tracing` is used. Without it, events go by way of the `log` crate, and name no spans.

use std::fmt::{Debug, Write as _};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing_core::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::subscriber::{Interest, NoSubscriber};
use tracing_core::{Event, Level, Metadata, Subscriber};

use crate::{Error, sys};

/// Takes this thread's events until the guard is dropped, unless the plugin has set a subscriber of its own.
///
/// Each job gets a new subscriber, so a span that one job leaks does not show in the next job's log.
pub fn install() -> Option<DefaultGuard> {
    let has_none = dispatcher::get_default(Dispatch::is::<NoSubscriber>);
    has_none.then(|| dispatcher::set_default(&Dispatch::new(JobSubscriber::default())))
}

#[derive(Default)]
struct JobSubscriber(Mutex<Spans>);

/// A job has one thread. The lock exists only because a subscriber must be `Sync`.
fn lock(spans: &Mutex<Spans>) -> MutexGuard<'_, Spans> {
    spans.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Spans {
    /// By id, less one.
    slots: Vec<Option<Span>>,
    /// Indexes of the empty slots.
    free: Vec<usize>,
    /// The innermost is last.
    entered: Vec<Id>,
}

struct Span {
    metadata: &'static Metadata<'static>,
    /// The spans around it, as they read when it was made.
    outer: String,
    fields: Fields,
    handles: usize,
}

impl Spans {
    fn get(&mut self, id: &Id) -> Option<&mut Span> {
        self.slots.get_mut(slot_of(id))?.as_mut()
    }

    /// Names the parent of a new span or event, and the spans around that. Each ends with a colon.
    fn path(&mut self, parent: Option<&Id>, is_contextual: bool) -> String {
        let parent = if is_contextual { self.entered.last() } else { parent }.cloned();
        match parent.and_then(|id| self.get(&id)) {
            None => String::new(),
            Some(span) if span.fields.0.is_empty() => format!("{}{}:", span.outer, span.metadata.name()),
            Some(span) => format!("{}{}{{{}}}:", span.outer, span.metadata.name(), span.fields.text().trim_start()),
        }
    }
}

fn slot_of(id: &Id) -> usize {
    (id.into_u64() - 1) as usize
}

/// Each field's name, and its text after a space.
#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    /// A span's field may be recorded again, and then has only its last value.
    fn set(&mut self, name: &'static str, text: String) {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, text));
    }

    fn text(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let mut text = String::new();
        // Only a value's own `Debug` can fail here, and then the line has as much as it wrote.
        let _ = match field.name() {
            "message" => write!(text, " {value:?}"),
            name => write!(text, " {name}={value:?}"),
        };
        self.set(field.name(), text);
    }

    fn record_error(&mut self, field: &Field, error: &(dyn std::error::Error + 'static)) {
        self.record_debug(field, &format_args!("{}", Error::from_chain(error)));
    }
}

// Fields are formatted before the lock is taken, since a value's `Debug` may emit events of its own.
impl Subscriber for JobSubscriber {
    /// `log::set_max_level` can change the answer at any time, so it must not be cached.
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        level_of(metadata) <= log::max_level()
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let path = lock(&self.0).path(event.parent(), event.is_contextual());
        sys::log(level_of(event.metadata()), (path + &fields.text()).trim_start_matches(' '));
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let mut spans = lock(&self.0);
        let outer = spans.path(attributes.parent(), attributes.is_contextual());
        let slot = spans.free.pop().unwrap_or_else(|| {
            spans.slots.push(None);
            spans.slots.len() - 1
        });
        spans.slots[slot] = Some(Span { metadata: attributes.metadata(), outer, fields, handles: 1 });
        Id::from_u64(slot as u64 + 1)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        let mut fields = Fields::default();
        values.record(&mut fields);
        if let Some(span) = lock(&self.0).get(id) {
            fields.0.into_iter().for_each(|(name, text)| span.fields.set(name, text));
        }
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, id: &Id) {
        lock(&self.0).entered.push(id.clone());
    }

    fn exit(&self, id: &Id) {
        let entered = &mut lock(&self.0).entered;
        if let Some(index) = entered.iter().rposition(|other| other == id) {
            entered.remove(index);
        }
    }

    fn current_span(&self) -> Current {
        let mut spans = lock(&self.0);
        let Some(id) = spans.entered.last().cloned() else { return Current::none() };
        spans.get(&id).map_or_else(Current::none, |span| Current::new(id, span.metadata))
    }

    fn clone_span(&self, id: &Id) -> Id {
        if let Some(span) = lock(&self.0).get(id) {
            span.handles += 1;
        }
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut spans = lock(&self.0);
        let Some(span) = spans.get(&id) else { return false };
        span.handles -= 1;
        let is_closed = span.handles == 0;
        if is_closed {
            spans.slots[slot_of(&id)] = None;
            spans.free.push(slot_of(&id));
        }
        is_closed
    }
}

fn level_of(metadata: &Metadata<'_>) -> log::Level {
    match *metadata.level() {
        Level::ERROR => log::Level::Error,
        Level::WARN => log::Level::Warn,
        Level::INFO => log::Level::Info,
        Level::DEBUG => log::Level::Debug,
        Level::TRACE => log::Level::Trace,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use log::Level::{Debug, Info, Warn};
    use tracing::field::Empty;

    use crate::testing::TestJob;
    use crate::{AsyncContext, Result};

    #[test]
    fn an_event_has_its_fields_and_spans_and_no_span_reaches_the_next_job() {
        let report = TestJob::new("").run(|_, ()| {
            let order = tracing::info_span!("order", id = 7, total = Empty).entered();
            order.record("total", 1).record("total", 12.5);
            tracing::debug_span!("charge").in_scope(|| tracing::warn!(card = "visa", tries = 2, "declined {}", 51));
            tracing::info!(parent: None, "alone");
            tracing::trace!("off by default");
            std::mem::forget(order);
            Ok(())
        });
        let declined = r#"order{id=7 total=12.5}:charge: declined 51 card="visa" tries=2"#;
        assert_eq!(report.log, [(Warn, declined.into()), (Info, "alone".into())]);

        let next = TestJob::new("").run(|_, ()| {
            let error = anyhow::anyhow!("inner").context("outer");
            tracing::debug!(n = 1, error = &*error as &dyn std::error::Error);
            Ok(())
        });
        assert_eq!(next.log, [(Debug, "n=1 error=outer: inner".into())]);
    }

    #[test]
    fn futures_that_overlap_keep_their_own_spans() {
        #[tracing::instrument(skip(ctx))]
        async fn nap(ctx: &AsyncContext, seconds: u64) {
            ctx.sleep(Duration::from_secs(seconds)).await;
            tracing::info!("awake");
        }
        let handler = async |ctx: &AsyncContext, ()| -> Result<_> { Ok(futures_util::join!(nap(ctx, 2), nap(ctx, 1))) };
        let log = TestJob::new("").run_any(handler).log;
        assert_eq!(log, [(Info, "nap{seconds=1}: awake".into()), (Info, "nap{seconds=2}: awake".into())]);
    }
}
