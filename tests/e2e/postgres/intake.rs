//! `thallo.enqueue`, and the table behind it.

use super::*;
use crate::harness::{RedisServer, until};

/// What PostgreSQL says when it refuses the statement.
fn refusal(site: &Site, sql: &str) -> String {
    let ran = server(site).command("psql").args(["-X", "-c", sql, &site.url]).output().unwrap();
    assert!(!ran.status.success(), "{sql}");
    String::from_utf8(ran.stderr).unwrap()
}

#[test]
fn a_job_commits_with_its_row_and_an_open_transaction_holds_up_no_other() {
    let site = site("");
    let (server, _node) = (server(&site), site.node("a"));
    server.query(
        "CREATE TABLE orders (id integer);
        CREATE FUNCTION confirm() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM thallo.enqueue(jsonb_build_object('task', 'probe.echo', 'id', NEW.id, 'payload', NEW));
            RETURN NULL;
        END $$;
        CREATE TRIGGER confirm AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION confirm()",
    );
    let (slow, rolled_back) = (server.begin(&enqueue_sql(echo("slow"))), server.begin("INSERT INTO orders VALUES (1)"));
    server.query(
        "BEGIN; SAVEPOINT s; INSERT INTO orders VALUES (2); ROLLBACK TO s; INSERT INTO orders VALUES (3); COMMIT",
    );
    // Counting looks no job up, so only the node can have taken it in.
    site.await_count("succeeded", 1);
    assert_eq!(site.job("3")["result"], json!({"id": 3}));

    let id = slow.output[0].clone();
    drop(rolled_back);
    slow.commit();
    site.await_count("succeeded", 2);
    assert_eq!((&site.job(&id)["result"], id.len(), site.jobs(&[]).len()), (&json!("slow"), 26, 2));
    assert_eq!(server.query("SELECT count(*) FROM thallo.intake"), "0");
}

#[test]
fn an_applications_commit_waits_for_no_node_and_notifies_nobody() {
    let site = site("");
    let server = server(&site);
    let _locked = server.begin("SELECT pg_advisory_xact_lock(thallo.lock_class(), hashtext('queue default'))");
    let locks = "SELECT DISTINCT mode FROM pg_locks WHERE pid = pg_backend_pid() AND mode <> 'AccessShareLock' \
        AND locktype IN ('relation', 'advisory')";
    assert_eq!(server.begin(&format!("{}; {locks}", enqueue_sql(echo(1)))).output[1..], ["RowExclusiveLock"]);
    // PostgreSQL refuses to prepare a transaction that has sent a NOTIFY, and says so before it looks at this setting.
    let prepared = refusal(&site, &format!("BEGIN; {}; PREPARE TRANSACTION 'x'", enqueue_sql(echo(1))));
    assert!(prepared.contains("max_prepared_transactions"), "{prepared}");
}

#[test]
fn a_lookup_finds_a_committed_job_while_no_node_runs_and_a_payload_keeps_its_bytes() {
    let site = site("");
    let payloads = [
        r#"{"b": 1.50,  "a":[ 9007199254740993 ], "a": 2}"#,
        r#""\u0000 \ud83d \udc00 \\u0000 \ud83d\ude00 é""#,
        "null",
    ];
    for payload in payloads {
        let id =
            server(&site).query(&enqueue_sql(format!("\u{feff} {{\"payload\": {payload},\r\n\"task\": \"probe\"}}\n")));
        let shown = site.ok(&["job", "show", &id, "--json"]);
        assert!(shown.contains(&format!("\"payload\":{payload}")) && shown.contains("\"ready\""), "{shown}");
    }
    for (written, id) in [(r#""\ud83d\ude00 \\u0000""#, r"😀 \u0000"), ("12", "12")] {
        assert_eq!(
            server(&site).query(&enqueue_sql(format!(r#"{{"task": "probe", "id": {written}, "group": null}}"#))),
            id
        );
        assert_eq!(site.job(id)["state"], "ready");
    }
}

#[test]
fn a_job_that_is_plainly_wrong_fails_its_statement() {
    let site = site("");
    for (job, cause) in [
        ("", "invalid input syntax for type json"),
        (r#"{"task": "a.b""#, "invalid input syntax for type json"),
        (r#"[{"task": "a.b"}]"#, "a JSON object with a `task`"),
        (r#"{"payload": 1}"#, "missing field `task`"),
        (r#"{"task": null}"#, "missing field `task`"),
        (r#"{"task": "a b"}"#, "is not `plugin.task`"),
        (r#"{"task": "a.b\n"}"#, "is not `plugin.task`"),
        (r#"{"task": "a.b", "paylaod": 1}"#, "unknown field `paylaod`"),
        (r#"{"task": "a.b", "payload": null, "payload_text": ""}"#, "only one of"),
        (r#"{"task": "a.b", "queue": ""}"#, "`queue` must be text of 1 to 256 bytes"),
        (r#"{"task": "a.b", "group": {}}"#, "`group` must be text"),
    ] {
        let said = refusal(&site, &enqueue_sql(job));
        assert!(said.contains(cause), "{job}: {said}");
    }
    assert!(refusal(&site, "SELECT thallo.enqueue(NULL)").contains("a JSON object"));
    assert_eq!(server(&site).query("SELECT count(*) FROM thallo.intake"), "0");
}

#[test]
fn any_other_row_that_is_no_job_becomes_a_dead_one_and_stops_none() {
    let site = site("[partition.default]\nqueues = ['default', 'mail']\n[limits]\npayload = '1KiB'");
    site.drain();
    let server = server(&site);
    let texts = [
        (json!({"task": "probe", "delay": "soon"}), "duration"),
        (json!({"task": "probe", "queue": "mail", "payload": "x".repeat(2000)}), "past the limit of 1024"),
    ];
    let ids = texts.each_ref().map(|(job, _)| server.query(&enqueue_sql(job)));
    // A lookup goes by the nodes' limit, whatever its own configuration says.
    Site::at(&site.url).job(&ids[1]);
    server.query(
        r#"INSERT INTO thallo.intake (queue, job) VALUES ('mail', 'not JSON'), ('', '{"task": "probe"}'),
            ('mail', '{"task": "probe", "queue": "other"}'), ('mail', '{"task": "probe", "id": "taken"}'),
            (NULL, '{"task": "probe", "id": "taken"}'), (NULL, '{"task": "probe.echo", "id": "taken"}')"#,
    );
    site.drain();
    for ((job, cause), id) in texts.iter().zip(&ids) {
        let dead = site.job(id);
        assert_eq!((&dead["state"], &dead["payload"]), (&json!("dead"), job));
        assert!(dead["error"].as_str().unwrap().contains(cause), "{dead}");
    }
    assert_eq!(site.job(&ids[1])["queue"], "mail");
    let errors = json!(site.jobs(&["--state", "dead"])).to_string();
    for cause in ["expected a job", "the queue is empty", "its column names", "belongs to a job of another task"] {
        assert!(errors.contains(cause), "{cause}: {errors}");
    }
    assert_eq!((site.count("dead"), site.count("succeeded")), (6, 1));
}

#[test]
fn a_payload_may_come_from_encode_which_breaks_its_lines() {
    let site = site("");
    let job = "json_build_object('task', 'probe', 'payload_base64', encode(repeat('x', 100)::bytea, 'base64'))";
    assert_eq!(
        site.job(&server(&site).query(&format!("SELECT thallo.enqueue({job})")))["payload_text"],
        "x".repeat(100)
    );
}

#[test]
fn a_lookup_before_any_node_has_run_kills_no_job_for_its_size() {
    let site = site("[limits]\npayload = '8MiB'");
    let large = "SELECT thallo.enqueue(json_build_object('task', 'probe', 'payload', repeat('x', 5000000)))";
    assert_eq!(site.job(&server(&site).query(large))["state"], "ready");
}

#[test]
fn nodes_that_take_in_at_once_store_each_row_once_and_keep_a_groups_order() {
    let site = site("");
    let _nodes = [site.node("a"), site.node("b")];
    let job = "json_build_object('task', 'probe.echo', 'payload', n, 'group', n % 50)";
    let last = server(&site).query(&format!("SELECT max(thallo.enqueue({job})) FROM generate_series(0, 2499) AS n"));
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| site.job(&last))));
    site.await_count("succeeded", 2500);
    let mut next = Vec::from_iter(0..50);
    for job in site.jobs(&[]).iter().rev() {
        let number = job["result"].as_u64().unwrap();
        assert_eq!(std::mem::replace(&mut next[number as usize % 50], number + 50), number);
    }
}

#[test]
fn a_job_for_a_queue_on_another_shard_goes_there_even_after_an_outage() {
    let mut own = RedisServer::start(&[]);
    let site = site(&format!("[partition.default]\n[partition.bulk]\nstore = {{ url = {:?} }}", own.url()));
    site.drain();
    let for_bulk = || server(&site).query(&enqueue_sql(json!({"task": "probe", "queue": "bulk"})));
    assert_eq!(site.job(&for_bulk())["queue"], "bulk");

    let _node = site.node("a");
    own.kill();
    let (late, near) = (for_bulk(), server(&site).query(&enqueue_sql(echo(1))));
    until("the intake is empty", || server(&site).query("SELECT count(*) FROM thallo.intake") == "0");
    site.await_state(&near, "succeeded");
    own.restart();
    site.await_state(&late, "succeeded");
    assert_eq!(server(&site).query("SELECT count(*) FROM thallo.job_id"), "1");
}

#[test]
fn a_partitions_own_store_has_an_intake_too() {
    let (site, own) = (Site::new(Store::Sqlite), PostgresServer::start());
    site.plugin("probe", "probe-wasip1");
    site.configure(&format!("[partition.default]\n[partition.bulk]\nstore = {{ url = {:?} }}", own.url()));
    site.drain();
    let ids = ["bulk", "default"].map(|queue| own.query(&enqueue_sql(json!({"task": "probe", "queue": queue}))));
    site.drain();
    assert_eq!(ids.map(|id| site.job(&id)["state"].clone()), ["succeeded"; 2]);
    assert_eq!(own.query("SELECT count(*) FROM thallo.job_id"), "1");
}
