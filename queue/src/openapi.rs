//! Schemas of the types that serialize by hand. Every other type derives its own.

#![expect(dead_code, reason = "these structs only describe")]

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::admin::{SavedStep, StateEntry};
use crate::job::*;
use crate::time::{Period, Timestamp};

/// Gives types the schema of a string, or of a struct below.
macro_rules! describe {
    ($($($type:ident),+ => $schema:expr $(, with $twin:ident)?;)*) => {$(
        describe!(@each [$($type),+] $schema, { |_all| { $(<$twin>::schemas(_all))? } });
    )*};
    (@each [$($type:ident),+] $schema:expr, $more:block) => {$(
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $type {
            fn name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn schemas(all: &mut Vec<(String, RefOr<Schema>)>) {
                let more: fn(&mut Vec<(String, RefOr<Schema>)>) = $more;
                more(all);
            }
        }
    )+};
}

describe! {
    JobId, Queue, PartitionName, NodeName, ScheduleName, StepName => name().pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]+$"));
    Group, UniqueKey, StateKey => name();
    Task => name().description(Some("`plugin.task`, made of letters, digits, `_` and `-`")).examples(["mailer.send"]);
    PluginName => name().description(Some("Letters, digits, `_` and `-`")).pattern(Some(r"^[\w\xaa-\uffff-]+$")).examples(["mailer"]);
    Digest => string().pattern(Some("^[0-9a-f]{64}$"));
    Timestamp => string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)));
    Period => string().description(Some("A duration with its unit")).examples(["10s", "1h 30m"]);
    Counts => State::ALL.iter().fold(ObjectBuilder::new(), |all, it| all.property(it.name(), u64::schema()).required(it.name()));
    Job => ShownJob::schema(), with ShownJob;
    SavedStep => ShownStep::schema(), with ShownStep;
    StateEntry => ShownEntry::schema(), with ShownEntry;
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn name() -> ObjectBuilder {
    string().min_length(Some(1)).max_length(Some(MAX_NAME))
}

/// A stored job. Bytes stand in one of three fields: as JSON, else as text, else as base64.
#[derive(ToSchema)]
struct ShownJob {
    id: JobId,
    task: Task,
    queue: Queue,
    state: State,
    /// The attempt that is running, or else the last one spent.
    attempt: u32,
    payload: Option<Value>,
    payload_text: Option<String>,
    payload_base64: Option<String>,
    #[schema(inline)]
    #[serde(flatten)]
    result: ShownResult,
    /// Why it last failed or was parked.
    error: Option<String>,
    group: Option<Group>,
    priority: i32,
    unique: Option<UniqueKey>,
    unique_for: Option<Period>,
    exclusive: Option<Scope>,
    max_attempts: Option<u32>,
    timeout: Option<Period>,
    headers: BTreeMap<String, String>,
    node: Option<NodeName>,
    plugin_digest: Option<Digest>,
    parent: Option<JobId>,
    follow_ups: Option<Offspring>,
    awaited: Option<Ends>,
    progress: Option<Progress>,
    enqueued_at: Timestamp,
    /// When it is due, if it waits for a time.
    run_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    failures: Vec<Failure>,
    log: Vec<LogLine>,
}

#[derive(ToSchema)]
struct ShownResult {
    result: Option<Value>,
    result_text: Option<String>,
    result_base64: Option<String>,
}

/// A result that a handler saved for later attempts.
#[derive(ToSchema)]
struct ShownStep {
    name: StepName,
    #[schema(inline)]
    #[serde(flatten)]
    result: ShownResult,
}

/// A key of a plugin's state, with its value as JSON, else as text, else as base64.
#[derive(ToSchema)]
struct ShownEntry {
    key: StateKey,
    value: Option<Value>,
    value_text: Option<String>,
    value_base64: Option<String>,
}
