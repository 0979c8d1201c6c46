//! `thallo outbox`

use clap::Subcommand;
use thallo_core::source::{Dialect, Kind, Table, outbox};

use super::context::Context;
use super::output;
use crate::config::UsageError;

#[derive(Subcommand)]
pub enum Command {
    /// Print the SQL that creates an outbox
    Schema {
        /// postgres, mysql, mariadb or sqlite [default: that of the configuration's outbox]
        database: Option<Dialect>,
        /// [default: that of the configuration's outbox, or thallo_outbox]
        #[arg(long, value_name = "NAME")]
        table: Option<Table>,
    },
}

impl Command {
    pub(super) fn run(self, context: &Context) -> anyhow::Result<()> {
        let Self::Schema { database, table } = self;
        let mut outboxes = Vec::new();
        for source in context.config.partitions.values().filter_map(|partition| partition.source.as_ref()) {
            if let Kind::Outbox(dialect) = source.kind()? {
                let outbox = (dialect, table.clone().or(source.table.clone()).unwrap_or_default());
                if database.is_none_or(|wanted| wanted == dialect) && !outboxes.contains(&outbox) {
                    outboxes.push(outbox);
                }
            }
        }
        let (dialect, table) = match (&outboxes[..], database) {
            ([only], _) => only.clone(),
            ([], Some(dialect)) => (dialect, table.unwrap_or_default()),
            ([], None) => return Err(UsageError("name the database: postgres, mysql, mariadb or sqlite".into()).into()),
            _ => {
                return Err(
                    UsageError("several outboxes are configured: name the database and the `--table`".into()).into()
                );
            }
        };
        Ok(output::print(outbox::schema(dialect, &table).trim_end())?)
    }
}
