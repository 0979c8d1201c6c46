//! SQL outboxes, written to as an application does.

use sqlx::{AssertSqlSafe, Connection};

use super::{echoed, site_for};
use crate::harness::{Feed, Kind, Server, Site, Store, block_on, until};

/// One connection of the application.
enum Session {
    Postgres(sqlx::PgConnection),
    Mysql(sqlx::MySqlConnection),
    Sqlite(rusqlite::Connection),
}

impl Session {
    /// Begins a transaction, and inserts a job that returns `number`.
    fn insert(feed: &Feed, number: u64) -> Self {
        let mut session = match feed.server {
            Server::Postgres(_) => Self::Postgres(block_on(sqlx::PgConnection::connect(&feed.url)).unwrap()),
            Server::Mysql(_) => Self::Mysql(block_on(sqlx::MySqlConnection::connect(&feed.url)).unwrap()),
            _ => Self::Sqlite(rusqlite::Connection::open(&feed.url["sqlite:".len()..]).unwrap()),
        };
        let job = format!(r#"{{"task": "probe.echo", "payload": {number}}}"#);
        session.run(&format!("BEGIN; INSERT INTO {0} (queue, job) VALUES ('{0}', '{job}')", feed.queue));
        session
    }

    fn run(&mut self, sql: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Postgres(connection) => _ = block_on(query.execute(connection)).unwrap(),
            Self::Mysql(connection) => _ = block_on(query.execute(connection)).unwrap(),
            Self::Sqlite(connection) => connection.execute_batch(sql).unwrap(),
        }
    }
}

fn a_job_runs_after_its_commit_and_never_after_a_rollback(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "");
    Session::insert(&feed, 1).run("ROLLBACK");
    let mut open = Session::insert(&feed, 2);
    site.drain();
    assert_eq!(site.jobs(&[]).len(), 0);
    open.run("COMMIT");
    site.drain();
    assert_eq!((echoed(&site), feed.left()), (vec![2], 0));
}

fn the_queue_is_the_columns_or_the_jobs_or_default(feed: Feed) {
    let (site, table) = (Site::new(Store::Sqlite), &feed.queue);
    site.plugin("probe", "probe-wasip1");
    site.configure(&(feed.partition("") + "queues = ['default', 'mail', 'Mail']"));
    // It takes the table and the database from the configuration, and changes nothing the second time.
    feed.sql(&site.ok(&["outbox", "schema"]));
    feed.sql(&format!(
        r#"INSERT INTO {table} (job) VALUES ('{{"task": "probe.main", "id": "plain"}}'), ('no "queue" {{'),
               ('{{"task": "probe.main", "id": "json", "queue": "mail"}}'),
               ('{{"task": "probe.main", "id": "null", "queue": null, "payload": {{"queue": "mail"}}}}'),
               ('{{"task": "probe.main", "queue": "unserved"}}');
           INSERT INTO {table} (job, queue) VALUES ('{{"task": "probe.main", "id": "column"}}', 'Mail')"#
    ));
    site.drain();
    let queues = ["plain", "json", "null", "column"].map(|id| site.job(id)["queue"].clone());
    assert_eq!(queues, ["default", "mail", "default", "Mail"]);
    assert_eq!((site.count("succeeded"), site.count("dead")), (4, 1));
}

fn a_table_that_is_made_again_has_new_jobs_under_its_old_ids(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "");
    for _ in 0..2 {
        Session::insert(&feed, 1).run("COMMIT");
        site.drain();
        feed.sql(&format!("DROP TABLE {}", feed.queue));
        assert!(site.run(&["check"]).stdout.contains("`thallo outbox schema` prints"));
        feed.sql(&site.ok(&["outbox", "schema"]));
    }
    assert_eq!(echoed(&site), [1, 1]);
}

on_sources!(
    [postgres: Postgres, mysql: Mysql, sqlite: Sqlite],
    [
        a_job_runs_after_its_commit_and_never_after_a_rollback,
        the_queue_is_the_columns_or_the_jobs_or_default,
        a_table_that_is_made_again_has_new_jobs_under_its_old_ids,
    ]
);

/// SQLite has one writer at a time, so its ids commit in order.
#[test]
fn transactions_that_commit_out_of_order_all_count() {
    for feed in [Kind::Postgres, Kind::Mysql].into_iter().filter_map(Feed::new) {
        let site = site_for(Store::Sqlite, &feed, "", "");
        let node = site.node("a");
        let mut sessions = [1, 2, 3, 4].map(|number| Session::insert(&feed, number));
        for (session, end, expected) in
            [(3, "COMMIT", &[4][..]), (1, "COMMIT", &[2, 4]), (2, "ROLLBACK", &[2, 4]), (0, "COMMIT", &[1, 2, 4])]
        {
            sessions[session].run(end);
            until("the committed jobs have run, and their rows are gone", || {
                echoed(&site) == expected && feed.left() == 0
            });
        }
        assert!(!node.stop().stderr.contains("cannot feed"));
    }
}
