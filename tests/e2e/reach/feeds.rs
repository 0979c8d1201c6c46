//! The example `feeds`.

use super::*;
use crate::harness::{PostgresServer, root, until};

/// Member 10,000 and those after it wait for as long as `hold` has a row. A crash empties that table.
const DATA: &str = "
    INSERT INTO members SELECT id, 12 + id / 20001 FROM generate_series(1, 20100) id;
    INSERT INTO posts VALUES (7, 12);
    CREATE UNLOGGED TABLE hold AS SELECT 1;
    CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1000) FROM hold; RETURN NEW; END';
    CREATE TRIGGER wait BEFORE INSERT ON feed FOR EACH ROW WHEN (NEW.member >= 10000) EXECUTE FUNCTION wait();";

fn every_member_gets_the_post_once_though_the_database_stops_midway(store: Store) {
    let (site, mut postgres) = (Site::new(store), PostgresServer::start());
    postgres.query(&(std::fs::read_to_string(root().join("plugins/feeds/schema.sql")).unwrap() + DATA));
    site.plugin("feeds", "feeds");
    let retries = "[partition.default]\nbackoff = { initial = '1s', max = '2s' }\nmax_attempts = 1000";
    site.configure(&format!("[plugin.feeds]\nsql.main = '{}'\n{retries}", postgres.url()));
    let node = site.node("a");
    let post = site.enqueue(json!({"task": "feeds.post", "payload": {"post": 7}}));
    assert_eq!(site.await_state(&post, "succeeded")["result"], 20_000);

    await_in_stages("have succeeded", 9900, || site.count("succeeded") as usize);
    postgres.stop();
    until("deliveries fail", || site.count("retrying") > 0);
    postgres.restart();
    await_in_stages("have succeeded", 20_002, || site.count("succeeded") as usize);
    assert_eq!(postgres.query("SELECT delivered, undelivered FROM posts"), "20000\t0");
    assert_eq!(postgres.query("SELECT count(*), min(member), max(member) FROM feed WHERE post = 7"), "20000\t1\t20000");
    assert!(!node.stop().stderr.contains(PostgresServer::PASSWORD));
}

long_on_every_store!(every_member_gets_the_post_once_though_the_database_stops_midway, Postgres);
