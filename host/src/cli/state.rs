//! `thallo state`

use anyhow::{Context as _, ensure};
use clap::{Args, Subcommand};
use serde::de::IgnoredAny;
use thallo_core::admin::PluginState;
use thallo_core::job::{PluginName, Queue, StateKey};

use super::context::Context;
use super::output;
use crate::config::UsageError;

#[derive(Subcommand)]
pub enum Command {
    /// Print a value
    Get {
        #[command(flatten)]
        scope: StateScope,
        key: StateKey,
    },
    /// Write a value. Running jobs that have read the key run again
    Set {
        #[command(flatten)]
        scope: StateScope,
        key: StateKey,
        /// JSON, as handlers read it unless they ask for raw bytes
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// The value is plain text, not JSON
        #[arg(long)]
        text: bool,
    },
    /// Remove a key
    Delete {
        #[command(flatten)]
        scope: StateScope,
        key: StateKey,
    },
    /// List keys and values, in the order of the keys
    List {
        #[command(flatten)]
        scope: StateScope,
        /// Only keys that start so
        prefix: Option<String>,
    },
}

#[derive(Args)]
pub struct StateScope {
    plugin: PluginName,
    /// The state that this queue's jobs see, if its partition has a store of its own
    #[arg(long)]
    queue: Option<Queue>,
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (Self::Get { scope, .. } | Self::Set { scope, .. } | Self::Delete { scope, .. } | Self::List { scope, .. }) =
            &self;
        let (plugin, limit) = (scope.plugin.clone(), context.config.limits.payload);
        let state = context.admin().await?.state(plugin.clone(), scope.queue.as_ref()).await?;
        let missing = |key: &StateKey| format!("the state of {plugin} has no key {key:?}");
        match self {
            Self::Get { key, .. } => {
                let entry = state.get(key.clone()).await?.with_context(|| missing(&key))?;
                if context.json { output::print_json(&entry)? } else { output::print_result(&entry.value)? }
            }
            Self::Set { key, value, text, .. } => {
                if let Some(error) = serde_json::from_str::<IgnoredAny>(&value).err().filter(|_| !text) {
                    return Err(
                        UsageError(format!("the value is not JSON ({error}); for plain text add --text")).into()
                    );
                }
                ensure!(
                    value.len() <= limit,
                    UsageError(format!("the value is past the limit of {limit} bytes (`limits.payload`)"))
                );
                state.write(&key, Some(value.into())).await?;
            }
            Self::Delete { key, .. } => ensure!(state.write(&key, None).await?, missing(&key)),
            Self::List { prefix, .. } => list(context, &state, &prefix.unwrap_or_default()).await?,
        }
        Ok(())
    }
}

async fn list(context: &Context, state: &PluginState, prefix: &str) -> anyhow::Result<()> {
    let mut page = state.list(prefix, None).await?;
    while let Some(last) = page.last() {
        for entry in &page {
            if context.json {
                output::print_json(entry)?;
            } else {
                let value = output::short(&String::from_utf8_lossy(&entry.value), 200);
                output::print(format_args!("{}\t{value}", output::line(&entry.key)))?;
            }
        }
        page = state.list(prefix, Some(&last.key)).await?;
    }
    Ok(())
}
