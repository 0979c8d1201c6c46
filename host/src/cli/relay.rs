//! `thallo relay`, and the flags that say where it and `enqueue` send jobs.

use std::path::PathBuf;

use anyhow::{Context as _, bail};
use clap::Args;
use thallo_core::job::Queue;
use thallo_core::producer::{Producer, Publisher, Spool};
use thallo_core::redact;
use thallo_core::shards::Shards;
use thallo_core::source::SourceConfig;
use thallo_core::store::IfMissing;

use super::context::Context;
use crate::config::{UsageError, check_source};
use crate::daemon::StopSignals;

#[derive(Args)]
pub struct Destination {
    /// Send jobs to this source, and not to the store: a URL, or the name of a partition that has one
    #[arg(long, value_name = "URL")]
    source: Option<String>,
    /// The local file that keeps jobs while the store or source cannot be reached
    #[arg(long, value_name = "FILE")]
    pub spool: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("spool", |spool| spool.required(true)))]
pub struct Relay {
    #[command(flatten)]
    destination: Destination,
    /// Forward what the spool holds and exit, with status 1 if that cannot be done now
    #[arg(long)]
    once: bool,
    /// Forward the jobs here, though they were spooled for another store or source
    #[arg(long)]
    redirect: bool,
}

impl Destination {
    /// Opens a publisher to the destination. If that is the store, it also gives the producer, which can wait for jobs.
    /// `adjust` applies the command's own flags to the spool.
    pub(super) async fn open(
        &self,
        context: &Context,
        adjust: impl FnOnce(Spool) -> Spool,
        if_missing: IfMissing,
    ) -> anyhow::Result<(Publisher, Option<Producer>)> {
        self.spool.iter().try_for_each(|path| context.config.check_spool(path))?;
        let spool = self.spool.as_ref().map(|path| adjust(Spool::at(path).if_missing(if_missing)));
        let producer = match (self.source(context)?, spool) {
            (Some(source), Some(spool)) => return Ok((Publisher::with_spool(source, spool).await?, None)),
            (Some(source), None) => return Ok((Publisher::new(source)?, None)),
            (None, Some(spool)) => {
                let config = &context.config;
                let shards = Shards::open_lazily(config.store.clone(), config.other_shards(), if_missing).await?;
                Producer::with_spool(shards, spool).await?
            }
            (None, None) => Producer::new(context.shards(if_missing).await?),
        };
        Ok((producer.publisher.clone(), Some(producer)))
    }

    /// The queues that are read from the source, if `--source` names a partition and not a URL.
    pub(super) fn fed_queues(&self, context: &Context) -> Option<Vec<Queue>> {
        let (name, partition) = context.config.partitions.get_key_value(self.source.as_deref()?)?;
        partition.source.is_some().then(|| partition.queues_or(name))
    }

    fn source(&self, context: &Context) -> Result<Option<SourceConfig>, UsageError> {
        let Some(name) = self.source.as_deref() else { return Ok(None) };
        match context.config.partitions.get(name).and_then(|partition| partition.source.clone()) {
            Some(source) => Ok(Some(source)),
            None if name.contains(':') => check_source(&name.into()).map(|()| Some(name.into())).map_err(UsageError),
            None => Err(UsageError(format!(
                "--source: {:?} is neither a URL nor a partition that has a source",
                redact::url(name)
            ))),
        }
    }
}

impl Relay {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut signals = StopSignals::install()?;
        if let Some(spool) = self.destination.spool.as_ref().filter(|spool| !spool.exists()) {
            bail!(UsageError(format!("there is no spool at {}: `thallo enqueue --spool` creates it", spool.display())));
        }
        let (publisher, _) =
            self.destination.open(context, |spool| spool.redirect(self.redirect), IfMissing::Fail).await?;
        if self.once {
            let count = publisher.flush().await.context("jobs stay in the spool")?;
            tracing::info!("forwarded {count} jobs from the spool");
            return Ok(());
        }
        tracing::info!("forwarding the spool's jobs until stopped");
        signals.next().await;
        Ok(())
    }
}
