//! The store in PostgreSQL, as a team's database has it: beside an application, with its roles and its pooler.

mod grants;
mod intake;
mod nodes;
mod schema;

use serde_json::{Value, json};

use crate::harness::{PostgresServer, Site, Store};

/// A site whose store has been created, with the plugin `probe`.
fn site(config: &str) -> Site {
    let site = Site::new(Store::Postgres);
    site.plugin("probe", "probe-wasip1");
    site.configure(config);
    site.ok(&["store", "migrate"]);
    site
}

fn server(site: &Site) -> &PostgresServer {
    site.postgres.as_ref().unwrap()
}

/// Creates a role with no rights, and gives its URL.
fn new_role(server: &PostgresServer, name: &str) -> String {
    server.query(&format!("CREATE ROLE {name} LOGIN PASSWORD '{}'", PostgresServer::PASSWORD));
    server.url().replacen("thallo", name, 1)
}

fn echo(payload: impl Into<Value>) -> Value {
    json!({"task": "probe.echo", "payload": payload.into()})
}

/// A call of `thallo.enqueue` with exactly this text.
fn enqueue_sql(job: impl std::fmt::Display) -> String {
    format!("SELECT thallo.enqueue($job${job}$job$)")
}
