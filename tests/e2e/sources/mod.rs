//! Sources. `contract` and `conformance` run on every kind; the other files hold what one kind alone has.

use serde_json::{Value, json};

use crate::harness::{Feed, Site, Store};

/// Makes the test `KIND::NAME` of each `fn NAME(feed: Feed)`, for each of the kinds. A kind that is followed by
/// `(ignore = "REASON")` has its tests marked with that attribute.
macro_rules! on_sources {
    ([$($module:ident: $kind:ident $((ignore = $reason:literal))?),* $(,)?], $names:tt) => {
        $(on_sources!($module, $kind, [$(#[ignore = $reason])?], $names);)*
    };
    ($module:ident, $kind:ident, $attributes:tt, [$($name:ident),* $(,)?]) => {
        mod $module {
            $(on_sources!(@test $kind, $attributes, $name);)*
        }
    };
    (@test $kind:ident, [$($attribute:tt)*], $name:ident) => {
        #[test]
        $($attribute)*
        fn $name() {
            super::$name($crate::harness::Feed::new($crate::harness::Kind::$kind));
        }
    };
}

macro_rules! on_every_source {
    ($($name:ident),* $(,)?) => {
        on_sources!(
            [
                rabbitmq: Rabbitmq,
                disque: Disque (ignore = "needs a disque-server on PATH"),
                list: List,
                postgres: Postgres,
                mysql: Mysql,
                sqlite: Sqlite,
            ],
            [$($name),*]
        );
    };
}

mod conformance;
mod contract;
mod disque;
mod feeder;
mod list;
mod outbox;
mod outbox_postgres;
mod rabbitmq;
mod rabbitmq_queues;
mod together;

/// A site that has the probe, and the feed's partition as the last table of its configuration.
pub fn site_for(store: Store, feed: &Feed, source: &str, partition: &str) -> Site {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip1");
    site.configure(&format!("{}{}{partition}", crate::harness::SHORT_LEASE, feed.partition(source)));
    site
}

/// Jobs that return their numbers.
pub fn echoes(numbers: impl IntoIterator<Item = u64>) -> impl Iterator<Item = Value> {
    numbers.into_iter().map(|number| json!({"task": "probe.echo", "payload": number}))
}

/// The numbers that jobs have returned, sorted.
pub fn echoed(site: &Site) -> Vec<u64> {
    let jobs = site.jobs(&["--state", "succeeded", "--task", "probe.echo"]);
    let mut numbers: Vec<_> = jobs.iter().map(|job| job["result"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

/// A job that returns when it began and ended.
fn paced(id: &str, ms: u64, mut fields: Value) -> Value {
    (fields["id"], fields["task"]) = (id.into(), "probe.pace".into());
    fields["payload"] = json!({"steps": 1, "ms": ms});
    fields
}

/// When each paced job began and ended, by id.
fn spans(site: &Site) -> std::collections::BTreeMap<String, [u64; 2]> {
    let span =
        |job: Value| (job["id"].as_str().unwrap().into(), [0, 1].map(|end| job["result"][end].as_u64().unwrap()));
    site.jobs(&["--state", "succeeded", "--task", "probe.pace"]).into_iter().map(span).collect()
}
