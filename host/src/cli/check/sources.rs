//! What `thallo check` finds at each source.

use thallo_core::Result;
use thallo_core::job::Queue;
use thallo_core::source::{Source, SourceConfig};

use super::finding::Level;
use crate::config::Config;

/// Checks the source of each queue that has one. A warning that applies to several queues is given only for the first.
pub(super) async fn check(config: &Config) -> Vec<(Queue, Level, String)> {
    let mut fed = Vec::new();
    for (name, partition) in &config.partitions {
        let Some(source) = &partition.source else { continue };
        fed.extend(partition.queues_or(name).into_iter().map(|queue| (source, queue)));
    }
    let mut findings: Vec<(Queue, Level, String)> = Vec::new();
    for (source, queue) in &fed {
        let location = |source: &SourceConfig| (source.to_string(), source.outbox_table());
        let same_location =
            fed.iter().filter(|(other, _)| location(other) == location(source)).map(|(_, queue)| queue.clone());
        match inspect(source, queue, &same_location.collect::<Vec<_>>()).await {
            Ok((waiting, mut warnings)) => {
                warnings.retain(|warning| !findings.iter().any(|(.., message)| message == warning));
                findings.push((queue.clone(), Level::Ok, format!("{source} answers, and has {waiting} messages")));
                findings.extend(warnings.into_iter().map(|warning| (queue.clone(), Level::Warning, warning)));
            }
            Err(error) => findings.push((queue.clone(), Level::Error, error.to_string())),
        }
    }
    findings
}

/// Gives how many messages wait for `queue`, and any warnings. `fed` lists every queue that is fed from the same server
/// and table.
async fn inspect(config: &SourceConfig, queue: &Queue, fed: &[Queue]) -> Result<(u64, Vec<String>)> {
    let mut source = Source::open(config, queue).await?;
    let found = async {
        let (mut warnings, table) = (source.check().await?, config.outbox_table().unwrap_or_default());
        for (other, rows) in source.leftovers(fed).await?.other_queues {
            warnings.push(format!(
                "rows in table {table} for queue {other:?}, which no partition here feeds from it: {rows}"
            ));
        }
        Ok((source.waiting().await?, warnings))
    };
    let found = found.await;
    source.close().await;
    found
}
