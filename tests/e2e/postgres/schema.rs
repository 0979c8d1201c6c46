//! Who creates the schema, and what is refused.

use super::*;
use crate::harness::{assert_fails, until};

#[test]
fn nodes_that_start_together_create_the_schema_once_with_no_superuser() {
    let server = PostgresServer::start();
    let site = Site::at(&new_role(&server, "app"));
    server.query(
        "GRANT CREATE ON DATABASE postgres TO app; ALTER ROLE app SET default_transaction_isolation = serializable",
    );
    site.plugin("probe", "probe-wasip1");
    site.configure("namespace = 'user'");
    // Each has found no store, and waits to create it.
    let lock = server.begin("SELECT pg_advisory_xact_lock(hashtext('Thallo'), hashtext('user'))");
    let mut nodes = ["a", "b", "c"].map(|name| site.start(&["run", "--name", name]));
    until("all wait", || server.query("SELECT count(*) FROM pg_locks WHERE NOT granted") == "3");
    lock.commit();
    nodes.iter_mut().for_each(|node| node.await_log(" ready "));
    let id = server.query(&enqueue_sql(echo(1)).replace("thallo.", "\"user\"."));
    site.await_state(&id, "succeeded");
    assert_eq!(server.query("SELECT count(*) FROM pg_extension WHERE extname <> 'plpgsql'"), "0");
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
fn a_team_runs_the_printed_schema_and_grants_what_the_manual_says() {
    let server = PostgresServer::start();
    let (site, application) = (Site::at(&new_role(&server, "worker")), new_role(&server, "shop"));
    site.plugin("probe", "probe-wasip1");
    assert_fails(&site.run(&["status"]), 1, "create it with `thallo store migrate`");
    assert_fails(&site.run(&["run"]), 1, "`thallo store schema`");
    assert!(site.run(&["check"]).stdout.contains("under a role that has `CREATE`"));

    server.query(&site.ok(&["store", "schema"]));
    assert_fails(&site.run(&["run"]), 1, "permission denied");
    let manual = std::fs::read_to_string(crate::harness::root().join("docs/reference/postgres.md")).unwrap();
    manual.lines().filter(|line| line.starts_with("GRANT ")).for_each(|grant| _ = server.query(grant));
    let id = server.try_psql(&application, &enqueue_sql(echo(1))).unwrap();
    assert_eq!(server.try_psql(&application, "SELECT * FROM thallo.intake"), None);
    site.drain();
    assert_eq!(site.job(&id)["state"], "succeeded");

    server.query("REVOKE USAGE ON SEQUENCE thallo.key FROM worker");
    assert_fails(&site.run(&["run"]), 1, "the role lacks USAGE on key");
    assert_fails(&site.run(&["check"]), 1, "1 of the checks failed");
}

#[test]
fn the_schema_of_a_given_namespace_is_printed_without_the_configurations_variables() {
    let site = Site::at("${THALLO_UNSET_URL}");
    assert!(site.ok(&["store", "schema", "--namespace", "jobs"]).starts_with("CREATE SCHEMA IF NOT EXISTS \"jobs\""));
}

#[test]
fn a_node_goes_on_after_a_test_suite_empties_or_drops_the_schema() {
    let site = site("");
    let (server, _node) = (server(&site), site.node("a"));
    let tables =
        server.query("SELECT string_agg('thallo.' || tablename, ', ') FROM pg_tables WHERE schemaname = 'thallo'");
    for reset in [format!("TRUNCATE {tables} RESTART IDENTITY"), "DROP SCHEMA thallo CASCADE".into()] {
        // It may deadlock with a request of the node.
        until("the store is reset", || server.try_psql(&site.url, &reset).is_some());
        until("the node has joined again", || site.run(&["status", "--json"]).stdout.contains(r#""name":"a""#));
        site.await_state(&server.query(&enqueue_sql(echo(1))), "succeeded");
    }
}

#[test]
fn what_cannot_hold_a_store_is_refused_with_the_cause_and_left_as_it_is() {
    let site = Site::new(Store::Postgres);
    let server = server(&site);
    server.query("CREATE TABLE task (mine integer)");
    server.query("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0");
    for (settings, code, cause) in [
        ("namespace = 'public'", 1, "\"task\" already exists"),
        ("namespace = 'Shop.jobs'", 2, "names a schema"),
        ("tls = {}", 2, "`sslmode`"),
        ("min_replicas = 1", 2, "synchronous_standby_names"),
    ] {
        site.configure(settings);
        assert_fails(&site.run(&["run"]), code, cause);
    }
    assert_eq!(server.query("SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'"), "task");
    site.configure("");
    for (url, code, cause) in [
        (site.url.replace("/postgres", "/latin"), 2, "needs UTF8"),
        (site.url.replace("/postgres", "/absent"), 1, "does not exist"),
        (site.url.replace(PostgresServer::PASSWORD, "hunter3"), 1, "password authentication failed"),
    ] {
        let ran = site.run(&["run", "--store", &url]);
        assert_fails(&ran, code, cause);
        assert!(!ran.stderr.contains("hunter"), "{ran:?}");
    }
}

#[test]
fn check_passes_before_the_store_exists_and_warns_of_risky_settings() {
    let site = Site::new(Store::Postgres);
    assert!(site.ok(&["check"]).contains("will create it"));
    assert_eq!(server(&site).query("SELECT count(*) FROM pg_namespace WHERE nspname = 'thallo'"), "0");
    site.ok(&["store", "migrate"]);
    assert!(site.ok(&["check"]).contains("fsync = off"));
}
