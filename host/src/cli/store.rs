//! `thallo store`

use std::sync::Arc;

use anyhow::Context as _;
use clap::Subcommand;
use serde_json::json;
use thallo_core::config::StoreConfig;
use thallo_core::job::Queue;
use thallo_core::store::{IfMissing, Store, postgres_ddl};
use thallo_core::time::Timestamp;

use super::context::Context;
use super::output;
use super::transfer::{Export, Import};
use crate::daemon::migration;

#[derive(Subcommand)]
pub enum Command {
    /// Create the stores, or upgrade them to this release's format, ahead of the nodes
    Migrate,
    /// Print the SQL that creates a store in PostgreSQL, for your own migrations. It connects to nothing
    Schema {
        /// The schema's name [default: `store.namespace`]
        #[arg(long)]
        namespace: Option<String>,
    },
    /// Write all that a store holds to a file, as a backup or to move it to another kind of store
    Export(Export),
    /// Fill an empty store from an export
    Import(Import),
    /// Let a queue leave its partition's own store. The jobs that it has there are left behind
    Detach { queue: Queue },
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Migrate => migrate_all(context).await,
            Self::Schema { namespace } => {
                print_schema(namespace.as_deref().unwrap_or(context.config.store.namespace()))
            }
            Self::Export(export) => export.run(context).await,
            Self::Import(import) => import.run(context).await,
            Self::Detach { queue } => detach(context, &queue).await,
        }
    }
}

pub(super) fn print_schema(namespace: &str) -> anyhow::Result<()> {
    Ok(output::print(format_args!("{}", postgres_ddl(namespace)?.trim_end()))?)
}

/// Migrates the configured stores, and those that nodes with another configuration have published.
async fn migrate_all(context: &Context) -> anyhow::Result<()> {
    let (main, mut stores) = (&context.config.store, context.config.other_shards());
    for route in migrate(context, main).await?.snapshot().await?.cluster.routes.into_values() {
        if !route.same_shard(main) && !stores.iter().any(|store| store.same_shard(&route)) {
            stores.push(route.with_credentials_of(main)?);
        }
    }
    for store in &stores {
        migrate(context, store).await?;
    }
    Ok(())
}

async fn migrate(context: &Context, config: &StoreConfig) -> anyhow::Result<Arc<Store>> {
    let migrate = async {
        let store = Store::open_lazily(config, IfMissing::Create, Arc::new(Timestamp::now)).await?;
        let has_migrated = migration::run(config, &store).await?;
        store.snapshot().await.map(|_| (store, has_migrated))
    };
    let (store, has_migrated) = migrate.await.with_context(|| format!("cannot migrate {config}"))?;
    if context.json {
        output::print_json(&json!({ "store": config.to_string(), "migrated": has_migrated }))?;
    } else {
        output::print(format_args!("{config} {}", if has_migrated { "is migrated" } else { "is up to date" }))?;
    }
    Ok(store)
}

async fn detach(context: &Context, queue: &Queue) -> anyhow::Result<()> {
    let store = context.admin().await?.detach(queue).await?;
    let store = store.with_context(|| format!("queue {queue} has no store of its own"))?;
    if context.json {
        return output::print_json(&json!({ "queue": queue, "store": store }));
    }
    Ok(output::print(format_args!("queue {queue} no longer lives in {store}, and its jobs there are out of view"))?)
}
