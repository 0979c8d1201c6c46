//! `thallo job signal`

use anyhow::{Context as _, bail};
use clap::Args;
use thallo_core::admin::{Admin, no_such_job};
use thallo_core::job::{JobId, SignalName, signal_value};
use thallo_core::store::SignalOutcome;

use super::context::Context;
use super::output;
use crate::config::UsageError;

#[derive(Args)]
pub struct Signal {
    id: JobId,
    name: SignalName,
    /// Any JSON but null
    #[arg(value_name = "JSON", default_value = "true", allow_negative_numbers = true)]
    value: String,
    /// Add nothing if the job has a signal of this name with this key
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
}

impl Signal {
    pub(super) async fn run(self, context: &Context, admin: &Admin) -> anyhow::Result<()> {
        let Self { id, name, value, key } = self;
        // An empty argument is most likely a variable that was not set, and must not count as an approval.
        if value.trim().is_empty() {
            bail!(UsageError("the signal's value is empty: give JSON, or leave it out to send `true`".into()));
        }
        let value = value.trim_start_matches('\u{feff}').to_owned();
        let value =
            signal_value(value.into(), context.config.limits.payload).map_err(|why| UsageError(why.to_string()))?;
        let job = admin.job(&id).await?.with_context(|| no_such_job(&id))?;
        let outcome = admin.signal(&job, name.clone(), key.as_deref(), value).await?;
        if let Some(why) = outcome.refusal(&id) {
            bail!(why);
        }
        let duplicate = outcome == SignalOutcome::Duplicate;
        if context.json {
            return output::print_json(&serde_json::json!({ "id": id, "name": name, "duplicate": duplicate }));
        } else if duplicate {
            tracing::info!("the job had this signal already");
        }
        Ok(output::print(id)?)
    }
}
