//! SQL transactions on a node whose lease is in doubt.

use std::fs;
use std::time::Duration;

use super::job;
use crate::harness::{MysqlServer, PgBouncer, PostgresServer, Process, Signal, Site, Store, until};

const LEASE: Duration = Duration::from_secs(3);
const SCHEMA: &str = "CREATE TABLE counter (n INT); INSERT INTO counter VALUES (0)";
const UNLOCKED_ROWS: &str = "SELECT n FROM counter FOR UPDATE SKIP LOCKED";

/// A node whose jobs lock the one row of the table `counter`.
struct Holder<'a> {
    site: Site,
    node: Process,
    is_locked: &'a dyn Fn() -> bool,
}

impl<'a> Holder<'a> {
    fn start(url: &str, is_locked: &'a dyn Fn() -> bool) -> Self {
        let site = Site::new(Store::Redis);
        fs::create_dir(site.path("signals")).unwrap();
        site.plugin("reach", "reach");
        site.configure(&format!(
            "[node]\nheartbeat = \"200ms\"\nlease = \"{LEASE:?}\"\n[plugin.reach]\nsql.main = {url:?}\nconnections = 1\n\
             dirs = [{{ host = \"signals\", guest = \"/signals\" }}]"
        ));
        Self { node: site.node("a"), site, is_locked }
    }

    /// Calls `meanwhile` while a job with one attempt is in its transaction, and then lets the job succeed. Gives
    /// whether the job had to run again.
    fn hold(&self, name: &str, meanwhile: impl FnOnce()) -> bool {
        let id = self.site.enqueue(job("hold", format!("/signals/{name}")));
        until("the job holds the lock", self.is_locked);
        meanwhile();
        self.site.write(&format!("signals/{name}"), "");
        let job = self.site.await_state(&id, "succeeded");
        assert_eq!(job["attempt"], 1);
        job["log"].to_string().contains("a transaction was rolled back, because the node's lease was in doubt")
    }

    fn a_job_may_idle_in_its_transaction_for_longer_than_the_lease(&self) {
        // This sleep is the point of the test.
        assert!(!self.hold("idle", || std::thread::sleep(LEASE * 2)));
    }

    fn suspend_until_the_lock_is_free(&self) {
        let redis = self.site.redis.as_ref().unwrap();
        redis.query::<()>(&["CLIENT", "PAUSE", "600000", "WRITE"]);
        until("the lock is free", || !(self.is_locked)());
        redis.query::<()>(&["CLIENT", "UNPAUSE"]);
    }

    fn a_suspended_node_rolls_back_and_the_job_runs_again(&self) {
        assert!(self.hold("suspended", || self.suspend_until_the_lock_is_free()));
    }

    fn the_server_rolls_back_for_a_frozen_node_and_the_job_runs_again(&self) {
        assert!(self.hold("frozen", || {
            self.node.signal(Signal::STOP);
            until("the lock is free", || !(self.is_locked)());
            self.node.signal(Signal::CONT);
        }));
    }

    /// `setting` is a query for the session's idle timeout, as text.
    fn assert_every_case_on_a_server(&self, setting: &str) {
        let read_setting = || {
            let id = self.site.enqueue(job("query", setting));
            self.site.await_state(&id, "succeeded")["result"].clone()
        };
        let before = read_setting();
        self.a_job_may_idle_in_its_transaction_for_longer_than_the_lease();
        assert_eq!(read_setting(), before, "the timeout outlived its transaction");
        self.a_suspended_node_rolls_back_and_the_job_runs_again();
        self.the_server_rolls_back_for_a_frozen_node_and_the_job_runs_again();
    }
}

fn assert_every_case_on_postgres(server: &PostgresServer, url: &str) {
    server.query(SCHEMA);
    let is_locked = || server.query(UNLOCKED_ROWS).trim().is_empty();
    let holder = Holder::start(url, &is_locked);
    holder.assert_every_case_on_a_server("SHOW idle_in_transaction_session_timeout");

    // The job's UPDATE now runs for as long as the table `stall` has a row, so the server never sees it idle.
    server.query(
        "CREATE TABLE stall AS SELECT 1 AS a;
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN WHILE EXISTS (SELECT FROM stall) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NULL; END $$;
        CREATE TRIGGER stall AFTER UPDATE ON counter EXECUTE FUNCTION stall()",
    );
    assert!(holder.hold("running", || {
        holder.suspend_until_the_lock_is_free();
        server.query("DELETE FROM stall");
    }));
    assert_eq!(server.query("SELECT n FROM counter").trim(), "4");
}

#[test]
fn a_transaction_on_postgres_ends_with_the_lease() {
    let server = PostgresServer::start();
    assert_every_case_on_postgres(&server, &server.url());
}

#[test]
fn a_transaction_behind_pgbouncer_ends_with_the_lease() {
    let server = PostgresServer::start();
    let pooler = PgBouncer::start(&server);
    assert_every_case_on_postgres(&server, &pooler.url());
}

#[test]
fn a_transaction_on_mysql_ends_with_the_lease() {
    let server = MysqlServer::start();
    server.query(SCHEMA);
    let is_locked = || server.query(UNLOCKED_ROWS).trim().is_empty();
    Holder::start(&server.url(), &is_locked).assert_every_case_on_a_server("SELECT CAST(@@wait_timeout AS CHAR)");
    assert_eq!(server.query("SELECT n FROM counter").trim(), "3");
}

#[test]
fn a_transaction_on_sqlite_ends_when_the_node_is_suspended() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counter.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    database.execute_batch(SCHEMA).unwrap();
    database.busy_timeout(Duration::ZERO).unwrap();
    let is_locked = || database.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_err();
    let holder = Holder::start(&format!("sqlite:{}", path.display()), &is_locked);
    holder.a_suspended_node_rolls_back_and_the_job_runs_again();
    assert_eq!(database.query_row("SELECT n FROM counter", [], |row| row.get::<_, i64>(0)).unwrap(), 1);
}
