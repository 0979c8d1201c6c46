//! SQL that commits once.

use super::*;

long_on_every_store!(a_balance_is_credited_once_wherever_its_node_is_killed, Redis);

/// A database with 200 empty accounts.
fn bank() -> PostgresServer {
    let bank = PostgresServer::start();
    bank.query("CREATE TABLE accounts AS SELECT id::bigint, 0::bigint AS balance FROM generate_series(0, 199) id");
    bank
}

fn grant(url: &str) -> String {
    format!("{SHORT_LEASE}[plugin.flow]\nsql.main = {url:?}")
}

/// Each round kills the node one message later in its talk with the database, until a job ends before that message. The
/// message that was on its way then arrives or is lost, so both are tried.
fn a_balance_is_credited_once_wherever_its_node_is_killed(store: Store) {
    let bank = bank();
    let proxy = Proxy::to(bank.port());
    let site = site(store, &grant(&bank.url().replace(&bank.port().to_string(), &proxy.port().to_string())));
    let (mut node, mut account, mut committed_unsaved) = (site.node("a"), 0, 0);
    // The first job makes the table. Each later one finds a node that has just run one, so their messages are alike.
    result(&site, &site.enqueue(job("credit", json!(199))));
    'points: for point in 0.. {
        for flow in [Flow::Open, Flow::Cut] {
            proxy.delay_after(point);
            let id = site.enqueue(job("credit", json!(account)));
            until("the job is held up or has ended", || {
                proxy.flow() == Flow::Delayed || site.job(&id)["state"] == "succeeded"
            });
            if site.job(&id)["state"] == "succeeded" {
                break 'points;
            }
            node.kill();
            let is_committed = bank.query(&format!("SELECT balance FROM accounts WHERE id = {account}")) == "10";
            committed_unsaved += usize::from(is_committed && !site.job(&id)["steps"].to_string().contains("credit"));
            proxy.set(flow);
            proxy.set(Flow::Open);
            node = site.node("a");
            assert_eq!(result(&site, &id), json!([10, 10]), "at point {point}, {flow:?}");
            account += 1;
        }
    }
    println!("{account} kills, {committed_unsaved} of them after the commit and before the step was saved");
    assert!(committed_unsaved > 0, "no kill came between the commit and the saving of the step");
    assert_eq!(bank.query(&format!("SELECT DISTINCT balance FROM accounts WHERE id <= {account}")), "10");
}

#[test]
fn an_attempt_waits_for_a_commit_that_a_lost_one_has_sent() {
    let bank = bank();
    // This trigger holds each commit up inside the server, for as long as the test has the lock.
    bank.query(
        "CREATE FUNCTION hold() RETURNS trigger AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END' LANGUAGE plpgsql;
         CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON accounts INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()",
    );
    let lock = bank.begin("SELECT pg_advisory_xact_lock(1)");
    let waiting = || bank.query("SELECT count(*) FROM pg_locks WHERE NOT granted");
    let site = site(Store::Sqlite, &grant(&bank.url()));
    let (node, id) = (site.node("a"), site.enqueue(job("credit", json!(0))));
    until("the commit waits", || waiting() == "1");
    site.freeze(&node);
    let _other = site.node("b");
    until("the second attempt waits too", || waiting() == "2");
    lock.commit();
    assert_eq!(result(&site, &id), json!([10, 10]));
}

#[test]
fn a_job_from_a_backup_does_not_commit_again() {
    let bank = bank();
    let [first, restored] = [Store::Sqlite, Store::Redis].map(|store| site(store, &grant(&bank.url())));
    let (id, backup) = (first.enqueue(job("credit", json!(0))), first.path("backup").display().to_string());
    first.ok(&["store", "export", &backup]);
    restored.ok(&["store", "import", &backup]);
    for site in [first, restored] {
        site.drain();
        assert_eq!(result(&site, &id), json!([10, 10]));
    }
}

#[test]
fn rows_are_pruned_once_their_jobs_are_gone_and_a_reused_id_is_a_new_job() {
    let bank = bank();
    let site = site(Store::Sqlite, &grant(&bank.url()));
    let credit = |id: &str| result(&site, &site.enqueue(with(job("credit", json!(0)), "id", id)))[0].take();
    let node = site.node("a");
    assert_eq!(["kept", "gone", "reused"].map(credit), [10, 20, 30]);
    site.ok(&["job", "delete", "gone"]);
    site.ok(&["job", "delete", "reused"]);
    assert_eq!(credit("reused"), 40);
    bank.query("UPDATE thallo_once SET checked_at = now() - interval '25 hours'");
    node.stop();
    let _node = site.node("a");
    assert_eq!(credit("new"), 50);
    until("the old rows are pruned", || {
        bank.query("SELECT string_agg(job, ' ' ORDER BY job) FROM thallo_once") == "kept new reused"
    });
}

#[test]
fn a_role_that_may_not_create_the_table_is_told_so_and_can_use_the_one_from_the_guide() {
    let bank = bank();
    bank.query("CREATE ROLE app LOGIN PASSWORD 'app'; GRANT ALL ON accounts TO app");
    let site = site(Store::Sqlite, &grant(&format!("postgres://app:app@127.0.0.1:{}/postgres", bank.port())));
    let _node = site.node("a");
    let id = site.enqueue(json!({"task": "flow.credit", "payload": 0, "max_attempts": 1}));
    assert!(error(&site, &id).contains("cannot create the table thallo_once"));
    snippets("guides/workflows", "sql", "thallo_once").iter().for_each(|sql| drop(bank.query(sql)));
    site.ok(&["job", "retry", &id]);
    assert_eq!(result(&site, &id), json!([10, 10]));
}

#[test]
fn another_kind_of_database_is_refused() {
    let site = site(Store::Sqlite, &grant("sqlite:app.db"));
    let _node = site.node("a");
    assert!(error(&site, &site.enqueue(job("credit", json!(0)))).contains("`once` needs PostgreSQL"));
}
