//! Nodes' connections: through a pooler, to a pair of servers, and when one stops in mid-request.

use super::*;
use crate::harness::{Flow, PgBouncer, Process, Proxy, until};

#[test]
fn nodes_share_two_server_connections_through_a_pooler_and_leave_nothing_in_them() {
    let server = PostgresServer::start();
    let pooler = PgBouncer::with(&server, "default_pool_size = 2");
    let site = Site::at(&pooler.url());
    site.plugin("probe", "probe-wasip1");
    let _nodes = [site.node("a"), site.node("b")];
    site.enqueue_all((0..1500).map(|n| json!({"task": "probe.echo", "payload": n, "group": n % 100})));
    assert_eq!(site.json(&["enqueue", "probe.echo", "7", "--exclusive", "cluster", "--wait"])[0]["result"], 7);
    pooler.query(&enqueue_sql(echo(1)));
    site.await_count("succeeded", 1502);
    let leftovers =
        "SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels()),
        (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name ~ 'enable|timeout|commit|jit|plan')";
    (0..10).for_each(|_| assert_eq!(pooler.query(leftovers), "0\t0\t0"));
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
fn a_node_has_at_most_six_connections_however_many_queues_are_busy() {
    let queues: Vec<_> = (0..30).map(|n| format!("q{n}")).collect();
    let server = PostgresServer::start();
    let site = Site::at(&new_role(&server, "node"));
    server.query("GRANT CREATE ON DATABASE postgres TO node; ALTER ROLE node CONNECTION LIMIT 6");
    site.plugin("probe", "probe-wasip1");
    site.configure(&format!("[partition.default]\nqueues = {queues:?}"));
    site.ok(&["store", "migrate"]);
    let operator = Site::at(&server.url());
    operator.enqueue_all((0..1500).map(|n| json!({"task": "probe", "queue": queues[n % queues.len()]})));
    let _node = site.start(&["run"]);
    operator.await_count("succeeded", 1500);
    assert!(!server.log().contains("too many connections"), "{}", server.log());
}

#[test]
fn a_node_that_is_cut_off_in_mid_request_loses_its_lock_to_the_others() {
    let server = PostgresServer::start();
    // Through a pooler a request carries its text, by which the proxy knows it.
    let pooler = PgBouncer::start(&server);
    let (site, proxy) = (Site::at(&server.url()), Proxy::to(pooler.port()));
    site.plugin("probe", "probe-wasip1");
    let _stuck =
        site.node_with("a", &["--store", &pooler.url().replace(&pooler.port().to_string(), &proxy.port().to_string())]);
    proxy.delay_from("INSERT INTO thallo.run");
    let first = site.enqueue(echo(1));
    until("its session is ended", || server.log().contains("idle-in-transaction timeout"));
    let _other = site.node("b");
    assert_eq!(site.await_state(&first, "succeeded")["node"], "b");
    proxy.set(Flow::Open);
}

#[test]
fn a_url_with_two_hosts_follows_a_promotion() {
    let mut primary = PostgresServer::start();
    let standby = PostgresServer::standby_of(&primary, primary.port());
    let hosts = format!("{},127.0.0.1:{}", standby.port(), primary.port());
    let site = Site::at(&primary.url().replace(&primary.port().to_string(), &hosts));
    site.plugin("probe", "probe-wasip1");
    site.ok(&["store", "migrate"]);
    site.ok(&["queue", "pause", "default"]);
    let _node = site.node("a");
    let later = site.enqueue(echo(1));
    until("the standby has it", || {
        standby.try_psql(&standby.url(), "SELECT id FROM thallo.job_id") == Some(later.clone())
    });
    primary.stop();
    standby.query("SELECT pg_promote()");
    site.ok(&["queue", "resume", "default"]);
    site.await_state(&later, "succeeded");
}

#[test]
fn a_route_keeps_its_parameters_and_no_password_goes_to_another_server() {
    let (site, own) = (site(""), PostgresServer::start());
    let url = format!("{}?sslmode=disable&application_name=bulk&connect_timeout=7", own.url());
    site.configure(&format!("[partition.bulk]\nstore = {{ url = {url:?} }}"));
    site.drain();
    let state = server(&site).query("SELECT encode(state, 'escape') FROM thallo.cluster");
    assert!(
        state.contains("?sslmode=disable&application_name=bulk&connect_timeout=7") && !state.contains("hunter"),
        "{state}"
    );

    let (mut producer, enqueue) = (Site::at(&site.url), ["enqueue", "probe", "--queue", "bulk"]);
    producer.env.push(("PGPASSWORD", PostgresServer::PASSWORD.into()));
    crate::harness::assert_fails(&producer.run(&enqueue), 1, "give this program the partition's `store` table");
    producer.write("passwords", format!("*:{}:*:*:{}", own.port(), PostgresServer::PASSWORD));
    producer.env.push(("PGPASSFILE", "passwords".into()));
    let mut command = producer.command(&enqueue);
    let ran = Process::start(command.env("THALLO_LOG", "trace")).finish();
    assert!(ran.code == Some(0) && !ran.stderr.contains("hunter"), "{ran:?}");
    assert_eq!(own.query("SELECT count(*) FROM thallo.job_id"), "1");
}
