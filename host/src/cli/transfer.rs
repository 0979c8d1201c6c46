//! `thallo store export` and `thallo store import`

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, bail};
use clap::Args;
use tempfile::NamedTempFile;
use thallo_core::config::StoreConfig;
use thallo_core::job::{PartitionName, State};
use thallo_core::shards::Shards;
use thallo_core::store::transfer::{self, Reader, SIGNATURE, Summary};
use thallo_core::store::{IfMissing, Store};
use thallo_core::time::Timestamp;

use super::context::Context;
use super::output;
use crate::config::UsageError;

/// As a file's name, it stands for the standard input or output.
const STANDARD_STREAM: &str = "-";

#[derive(Args)]
pub struct Export {
    /// The file to write, or `-` for the standard output
    file: PathBuf,
    /// Export this partition's own store, and not the main one
    #[arg(long)]
    partition: Option<PartitionName>,
}

#[derive(Args)]
pub struct Import {
    /// The export, or `-` for the standard input
    file: PathBuf,
    /// Import into this partition's own store, and not the main one
    #[arg(long)]
    partition: Option<PartitionName>,
    /// Only check that the file is whole, and say what it holds
    #[arg(long)]
    dry_run: bool,
}

fn store_of<'c>(context: &'c Context, partition: Option<&PartitionName>) -> Result<&'c StoreConfig, UsageError> {
    let Some(name) = partition else { return Ok(&context.config.store) };
    let own = context.config.partitions.get(name).and_then(|partition| partition.store.as_ref());
    own.ok_or_else(|| UsageError(format!("--partition: the configuration gives partition {name} no store of its own")))
}

impl Export {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (config, shards) = (store_of(context, self.partition.as_ref())?, context.shards(IfMissing::Fail).await?);
        let store = shards.open_route(config).await?;
        while shards.take_in(&store).await?.has_more {}
        if self.partition.is_none() {
            warn_of_other_stores(&shards).await?;
        }
        let is_piped = self.file == Path::new(STANDARD_STREAM);
        let summary = match is_piped {
            true if io::stdout().is_terminal() => bail!(UsageError("an export is not text: name a file".into())),
            true => transfer::export(&store, self.partition, io::stdout()).await.map_err(Into::into),
            false => export_to_file(&store, self.partition, &self.file).await,
        };
        let summary = summary.with_context(|| format!("cannot export {config} to {}", self.file.display()))?;
        if is_piped {
            tracing::info!("exported {}", describe(&summary));
            return Ok(());
        }
        report(context, "exported", &summary)
    }
}

async fn warn_of_other_stores(shards: &Shards) -> anyhow::Result<()> {
    for partition in shards.snapshot().await?.cluster.partition_origins.keys() {
        tracing::warn!("partition {partition} has a store of its own: export that too, with `--partition`");
    }
    Ok(())
}

/// An earlier export is replaced only once the new one is whole and on the disk. Only its owner can read the file.
async fn export_to_file(store: &Store, partition: Option<PartitionName>, path: &Path) -> anyhow::Result<Summary> {
    if let Ok(existing) = path.metadata() {
        if !existing.is_file() {
            return Ok(transfer::export(store, partition, File::options().write(true).open(path)?).await?);
        }
        let mut start = Vec::new();
        File::open(path)?.take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
        if !SIGNATURE.as_bytes().starts_with(&start) {
            bail!("that file exists and is not an export, so it was left as it is");
        }
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it has no folder")?;
    let file = NamedTempFile::new_in(folder)?;
    let summary = transfer::export(store, partition, file.reopen()?).await?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(summary)
}

impl Import {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let config = store_of(context, self.partition.as_ref())?;
        let copy = copy_of_stream(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let path = copy.as_ref().map_or(&*self.file, NamedTempFile::path);
        if self.dry_run {
            return report(context, "the export is whole, and holds", &transfer::check(path).await?);
        }
        let import = async {
            require_same_role(path, self.partition.as_ref())?;
            let store = Store::open_lazily(config, IfMissing::Create, Arc::new(Timestamp::now)).await?;
            anyhow::Ok(transfer::import(&store, path).await?)
        };
        let summary = import.await.with_context(|| format!("cannot import into {config}"))?;
        report(context, "imported", &summary)
    }
}

/// Nodes look for most queues only in the main store, so jobs that went into the wrong store would never run.
fn require_same_role(path: &Path, partition: Option<&PartitionName>) -> anyhow::Result<()> {
    let name = path.display().to_string();
    match (Reader::new(File::open(path)?, &name)?.summary().partition, partition) {
        (Some(exported), None) => bail!("{name} is an export of a partition's store: add `--partition {exported}`"),
        (None, Some(_)) => bail!("{name} is an export of a main store: leave out `--partition`"),
        (Some(exported), Some(given)) if exported != *given => {
            bail!("{name} is an export of partition {exported}: import it under that name")
        }
        _ => Ok(()),
    }
}

/// An import reads its file twice, first to check it. So what comes through a pipe is kept in a temporary file.
fn copy_of_stream(path: &Path) -> io::Result<Option<NamedTempFile>> {
    let mut stream: Box<dyn Read> = if path == Path::new(STANDARD_STREAM) {
        Box::new(io::stdin())
    } else if path.metadata()?.is_file() {
        return Ok(None);
    } else {
        Box::new(File::open(path)?)
    };
    let mut copy = NamedTempFile::with_prefix("piped-export-")?;
    io::copy(&mut stream, &mut copy)?;
    Ok(Some(copy))
}

fn report(context: &Context, verb: &str, summary: &Summary) -> anyhow::Result<()> {
    if context.json {
        output::print_json(summary)
    } else {
        Ok(output::print(format_args!("{verb} {}", describe(summary)))?)
    }
}

fn describe(summary: &Summary) -> String {
    let states = State::ALL.into_iter().filter(|state| summary.jobs[*state] > 0);
    let states: Vec<_> = states.map(|state| format!("{} {state}", summary.jobs[state])).collect();
    let states = if states.is_empty() { String::new() } else { format!(" ({})", states.join(", ")) };
    let counted = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
    format!(
        "{}{states}, {}, {}, {} and {}{}, as of {}",
        counted(summary.total_jobs(), "job", "jobs"),
        counted(summary.steps, "step", "steps"),
        counted(summary.state_keys, "key of state", "keys of state"),
        counted(summary.schedules, "schedule", "schedules"),
        counted(summary.pushed_files, "pushed file", "pushed files"),
        summary.partition.as_ref().map(|name| format!(" of partition {name}")).unwrap_or_default(),
        summary.exported_at,
    )
}
