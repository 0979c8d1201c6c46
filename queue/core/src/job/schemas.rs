//! OpenAPI schemas of the types that serialize by hand. Every other type derives its own.

use std::borrow::Cow;

use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::shown::ShownJob;
use super::{
    Counts, Digest, Group, Job, JobId, MAX_NAME, NodeName, PartitionName, PluginName, Queue, Rate, ScheduleName,
    SignalName, State, StateKey, StepName, Task, Tenant, UniqueKey,
};
use crate::time::{Period, Timestamp};

/// Gives each type on the left the schema on the right.
macro_rules! describe {
    ($($($type:ident),+ => $schema:expr;)*) => {$($(
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $type {}
    )+)*};
}

describe! {
    JobId, Queue, PartitionName, NodeName, ScheduleName, SignalName, StepName, Tenant => name().pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]+$"));
    Group, UniqueKey, StateKey => name();
    Task => name().description(Some("`plugin.task`, made of letters, digits, `_` and `-`")).examples(["mailer.send"]);
    PluginName => name().description(Some("Letters, digits, `_` and `-`")).pattern(Some(r"^[\w\xaa-\uffff-]+$")).examples(["mailer"]);
    Digest => string().pattern(Some("^[0-9a-f]{64}$"));
    Timestamp => string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)));
    Period => string().description(Some("A duration with its unit")).examples(["10s", "1h 30m"]);
    Rate => string().description(Some("Units for each period")).examples(["100/m", "5/10s"]);
    Counts => State::ALL.iter().fold(ObjectBuilder::new(), |all, it| all.property(it.name(), u64::schema()).required(it.name()));
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn name() -> ObjectBuilder {
    string().min_length(Some(1)).max_length(Some(MAX_NAME))
}

/// A job serializes as a [`ShownJob`].
impl PartialSchema for Job {
    fn schema() -> RefOr<Schema> {
        ShownJob::schema()
    }
}

impl ToSchema for Job {
    fn name() -> Cow<'static, str> {
        "Job".into()
    }

    fn schemas(all: &mut Vec<(String, RefOr<Schema>)>) {
        ShownJob::schemas(all);
    }
}
