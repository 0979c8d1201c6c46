//! `thallo plugin pull`

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;
use thallo_core::job::PluginName;

use super::file::write_atomically;
use crate::cli::context::Context;
use crate::cli::output;
use crate::config::UsageError;
use crate::registry;

#[derive(Args)]
pub struct Pull {
    plugin: PluginName,
    /// The version whose digest starts with this [default: the pinned one, or else the newest that was not rolled back]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    digest: Option<String>,
    /// The file to write, which is replaced if it exists [default: PLUGIN.wasm, unless that is another file]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Pull {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let admin = context.admin().await?;
        let pushed = admin.find_pushed(&self.plugin, self.digest.as_deref()).await?.map_err(|why| anyhow!(why))?;
        let file = registry::pull(&admin, &pushed).await?;
        let path = self.output.clone().unwrap_or_else(|| format!("{}.wasm", self.plugin).into());
        if self.output.is_none() && std::fs::read(&path).is_ok_and(|existing| existing != file) {
            let path = path.display();
            return Err(UsageError(format!("{path} is another version: name the file to write with `--output`")).into());
        }
        write_atomically(&path, &file)?;
        if context.json {
            let path = path.to_string_lossy();
            return output::print_json(&json!({ "name": self.plugin, "path": path, "digest": pushed.digest }));
        }
        Ok(output::print(path.display())?)
    }
}
