//! What only a database with many writers and old row versions can get wrong.

mod dead_rows;
mod locks;
mod runs;
mod slow_network;

use crate::harness::*;
use crate::postgres::PostgresServer;

async fn start() -> (PostgresServer, Shard) {
    let server = PostgresServer::start();
    let shard = Shard::at(&server.url()).await;
    (server, shard)
}

fn number(server: &PostgresServer, sql: &str) -> u64 {
    server.query(sql).parse().unwrap()
}
