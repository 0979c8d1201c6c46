//! `thallo tenant`

use std::num::NonZeroU32;

use clap::{ArgGroup, Subcommand};
use thallo_core::admin::{TenantList, TenantStatus};
use thallo_core::job::{Queue, Rate, Tenant};
use thallo_core::store::{TenantChange, TenantLimits, TenantOverrides};
use thallo_core::time::{Period, Timestamp};

use super::context::Context;
use super::output;

const HEADER: [&str; 10] =
    ["QUEUE", "TENANT", "BACKLOG", "READY", "RUNNING", "WAITING SINCE", "CONCURRENCY", "RATE", "WEIGHT", "HELD"];

#[derive(Subcommand)]
pub enum Command {
    /// List tenants with their jobs and limits, the largest backlog first
    List {
        /// [default: every queue]
        queue: Option<Queue>,
        /// Only this one
        #[arg(long)]
        tenant: Option<Tenant>,
        /// Stop after this many
        #[arg(long, default_value_t = 50)]
        limit: usize,
        /// List every tenant
        #[arg(long, conflicts_with = "limit")]
        all: bool,
    },
    /// Give a tenant limits of its own, in place of the partition's `per_tenant`
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Limit {
        queue: Queue,
        tenant: Tenant,
        /// How many of its jobs may run at once, over all nodes
        #[arg(long, value_name = "COUNT", group = "change", value_parser = count)]
        concurrency: Option<NonZeroU32>,
        /// How many may start in a period, such as 100/m
        #[arg(long, group = "change")]
        rate: Option<Rate>,
        /// How many jobs it gets in each turn
        #[arg(long, value_name = "COUNT", group = "change", value_parser = count)]
        weight: Option<NonZeroU32>,
        /// Remove what was set before
        #[arg(long, group = "change")]
        reset: bool,
    },
    /// Start no more of a tenant's jobs. Running ones finish
    Pause {
        queue: Queue,
        tenant: Tenant,
        /// Resume by itself after this long
        #[arg(long = "for", value_name = "DURATION")]
        period: Option<Period>,
    },
    /// Start a tenant's jobs again
    Resume { queue: Queue, tenant: Tenant },
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let admin = context.admin().await?;
        let (queue, tenant, change) = match self {
            Self::List { queue, tenant, limit, all } => {
                let limit = if all { usize::MAX } else { limit };
                return print_list(context, admin.tenants(queue.as_ref(), tenant.as_ref(), limit).await?);
            }
            Self::Limit { queue, tenant, concurrency, rate, weight, reset } => {
                let overrides = TenantOverrides { limits: TenantLimits { concurrency, rate }, weight };
                (queue, tenant, TenantChange::Limit { overrides, reset })
            }
            Self::Pause { queue, tenant, period } => (queue, tenant, TenantChange::Pause(period.map(|it| it.0))),
            Self::Resume { queue, tenant } => (queue, tenant, TenantChange::Resume),
        };
        let obeyed = admin.change_tenant(&queue, &tenant, change).await?;
        obeyed.warning.iter().for_each(|warning| tracing::warn!("{warning}"));
        if context.json { output::print_json(&obeyed) } else { Ok(output::print(obeyed.done)?) }
    }
}

fn print_list(context: &Context, TenantList { tenants, total }: TenantList) -> anyhow::Result<()> {
    if context.json {
        tenants.iter().try_for_each(output::print_json)?;
    } else if total == 0 {
        tracing::info!("no tenant has jobs, limits of its own or a pause");
    } else {
        output::print_table(HEADER, tenants.iter().map(|tenant| row(tenant, Timestamp::now())))?;
    }
    if total > tenants.len() {
        tracing::info!("there are {total} tenants: use --limit or --all");
    }
    Ok(())
}

fn row(status: &TenantStatus, now: Timestamp) -> [String; 10] {
    let paused = status.paused.then(|| status.paused_until.map_or("paused".into(), |at| format!("paused until {at}")));
    let throttled = status.throttled_until.map(|at| format!("throttled until {at}"));
    [
        status.queue.to_string(),
        status.tenant.to_string(),
        status.backlog.to_string(),
        status.ready.to_string(),
        status.running.to_string(),
        output::or_dash(status.waiting_since.map(|since| output::ago(now, since))),
        output::or_dash(status.concurrency),
        output::or_dash(status.rate),
        status.weight.to_string(),
        output::or_dash(paused.or(throttled)),
    ]
}

fn count(text: &str) -> Result<NonZeroU32, &'static str> {
    text.parse().map_err(|_| "expected a whole number from 1 up to 4 billion")
}
