//! SQL outboxes, written to as an application does.

use std::collections::BTreeMap;

use mysql_async::prelude::Queryable;
use serde_json::json;
use thallo_core::database;

use super::{echoed, echoes, site_for};
use crate::harness::{Feed, Kind, Server, Site, Store, block_on, root, until};

/// One connection of the application.
enum Session {
    Postgres(database::postgres::Connection),
    Mysql(mysql_async::Conn),
    Sqlite(rusqlite::Connection),
}

impl Session {
    fn open(feed: &Feed) -> Self {
        let url = &feed.url;
        match feed.server {
            Server::Postgres(_) => {
                Self::Postgres(block_on(database::postgres::Config::parse(url).unwrap().connect(1 << 30)).unwrap())
            }
            Server::Mysql(_) => {
                Self::Mysql(block_on(database::mysql::Config::parse(url).unwrap().connect(1 << 30)).unwrap())
            }
            _ => Self::Sqlite(rusqlite::Connection::open(&url["sqlite:".len()..]).unwrap()),
        }
    }

    /// Begins a transaction, and inserts a job that returns `number`.
    fn insert(feed: &Feed, number: u64) -> Self {
        let mut session = Self::open(feed);
        let job = format!(r#"{{"task": "probe.echo", "payload": {number}}}"#);
        session.run(&format!("BEGIN; INSERT INTO {0} (queue, job) VALUES ('{0}', '{job}')", feed.queue));
        session
    }

    /// Inserts a job with no `queue` column.
    fn add(&mut self, feed: &Feed, job: &str) {
        let job = if matches!(self, Self::Mysql(_)) { job.replace('\\', "\\\\") } else { job.into() };
        self.run(&format!("INSERT INTO {} (job) VALUES ('{job}')", feed.queue));
    }

    fn run(&mut self, sql: &str) {
        match self {
            Self::Postgres(connection) => block_on(connection.batch_execute(sql)).unwrap(),
            Self::Mysql(connection) => block_on(connection.query_drop(sql)).unwrap(),
            Self::Sqlite(connection) => connection.execute_batch(sql).unwrap(),
        }
    }
}

/// The one integer that a query gives.
fn number(feed: &Feed, sql: &str) -> i64 {
    match Session::open(feed) {
        Session::Postgres(connection) => block_on(connection.query_one(sql, &[])).unwrap().get(0),
        Session::Mysql(mut connection) => block_on(connection.query_first(sql)).unwrap().unwrap(),
        Session::Sqlite(connection) => connection.query_row(sql, [], |row| row.get(0)).unwrap(),
    }
}

fn rows(feed: &Feed) -> i64 {
    number(feed, &format!("SELECT count(*) FROM {}", feed.queue))
}

/// Replaces the feed's table with the one that Thallo 0.1 made.
pub fn make_released_table(feed: &Feed) {
    let database = match feed.server {
        Server::Postgres(_) => "postgres",
        Server::Mysql(_) => "mysql",
        _ => "sqlite",
    };
    let schema = std::fs::read_to_string(root().join(format!("tests/fixtures/outbox-1/{database}.sql"))).unwrap();
    feed.sql(&format!("DROP TABLE {}", feed.queue));
    feed.sql(&schema.replace("thallo_outbox", &feed.queue));
}

/// A job of one group, which returns when it ran. `extra` is JSON that the handler ignores.
fn in_order(number: usize, queue: &str, extra: &str) -> String {
    let payload = format!(r#"{{"steps": 1, "ms": 1, "extra": {extra}}}"#);
    format!(
        r#"{{"id": "{queue}-{number:02}", "task": "probe.pace", "group": "g", "payload": {payload}, "queue": "{queue}"}}"#
    )
}

fn a_job_runs_after_its_commit_and_never_after_a_rollback(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "");
    Session::insert(&feed, 1).run("ROLLBACK");
    let mut open = Session::insert(&feed, 2);
    site.drain();
    assert_eq!(site.jobs(&[]).len(), 0);
    open.run("COMMIT");
    site.drain();
    assert_eq!((echoed(&site), feed.remaining()), (vec![2], 0));
}

fn the_queue_is_the_columns_or_the_jobs_or_default(feed: Feed) {
    let (site, table) = (Site::new(Store::Sqlite), &feed.queue);
    site.plugin("probe", "probe-wasip1");
    site.configure(&(feed.partition("") + "queues = ['default', 'mail', 'Mail']"));
    // The command takes the table and the database from the configuration. Applying its schema again changes nothing.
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

fn the_released_table_works_before_and_after_the_current_schema_is_applied(feed: Feed) {
    make_released_table(&feed);
    let site = site_for(Store::Sqlite, &feed, "", "");
    for number in [1, 2] {
        site.ok(&["check"]);
        site.ok(&["enqueue", "probe.echo", &number.to_string(), "--source", &feed.queue]);
        site.drain();
        Session::insert(&feed, number + 10).run("COMMIT");
        feed.sql(&site.ok(&["outbox", "schema"]));
    }
    site.drain();
    assert_eq!((echoed(&site), rows(&feed)), (vec![1, 2, 11, 12], 0));
}

fn a_table_of_a_newer_format_is_refused_and_keeps_its_rows(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "");
    let schema = site.ok(&["outbox", "schema"]);
    feed.sql(&format!("DROP TABLE {}", feed.queue));
    feed.sql(&schema.replace("format 1", "format 12"));
    feed.sql(&schema);
    Session::insert(&feed, 1).run("COMMIT");

    let refusal = format!("table {} has format 12, and this Thallo reads formats up to 1: upgrade", feed.queue);
    let (check, enqueue) = (site.run(&["check"]), site.run(&["enqueue", "probe.echo", "--source", &feed.queue]));
    assert!(check.code == Some(1) && check.stdout.contains(&refusal), "{check:?}");
    assert!(enqueue.code != Some(0) && enqueue.stderr.contains(&refusal), "{enqueue:?}");
    assert!(site.drain().contains(&refusal));
    assert_eq!((rows(&feed), site.jobs(&[]).len()), (1, 0));
}

fn json_that_the_database_cannot_parse_reaches_its_queue_in_order(feed: Feed) {
    make_released_table(&feed);
    let (site, mut session) = (Site::new(Store::Sqlite), Session::open(&feed));
    site.plugin("probe", "probe-wasip1");
    let deep = format!("{}{}", "[".repeat(110), "]".repeat(110));
    let extras = ["0", r#""a\u0000b""#, "0", r#""\ud83d""#, r#""\uDE00\\ud""#, &deep, "0"];
    let mut numbers = 0..;
    let mail = || {
        // This type leaves out the payload, which a `Value` cannot hold.
        #[derive(serde::Deserialize)]
        struct FinishedJob {
            id: String,
            result: [u64; 2],
        }
        let jobs = site.ok(&["job", "list", "--queue", "mail", "--state", "succeeded", "--json"]);
        jobs.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .map(|FinishedJob { id, result }| (id, result))
            .collect::<BTreeMap<_, _>>()
    };
    // A row that the database cannot parse seems to belong to `default`. The first round does not feed that queue.
    for queues in ["['mail']", "['mail', 'default']"] {
        site.configure(&format!("{}queues = {queues}", feed.partition(", ahead = 2")));
        for (extra, number) in extras.iter().zip(&mut numbers) {
            ["mail", "default"].iter().for_each(|queue| session.add(&feed, &in_order(number, queue, extra)));
        }
        session.add(&feed, &format!("\u{feff}{}", in_order(numbers.next().unwrap(), "mail", "0")));
        site.drain();
        assert_eq!(mail().len(), numbers.start);
    }
    assert_eq!((site.count("succeeded"), site.count("dead"), rows(&feed)), (30, 0, 0));
    assert!(mail().into_values().is_sorted());
}

fn rows_that_no_feeder_takes_show_in_status_and_check(feed: Feed) {
    let (site, mut session, table) = (Site::new(Store::Sqlite), Session::open(&feed), &feed.queue);
    let other = feed.partition("").replacen(&format!("partition.{table}"), "partition.paused", 1);
    site.configure(&format!("{}queues = ['default']\n{other}", feed.partition("")));
    site.drain();
    site.ok(&["queue", "pause", "paused"]);
    feed.sql(&format!("INSERT INTO {table} (queue, job) VALUES ('mial', ''), ('mial', ''), ('', ''), ('paused', '')"));
    let check = site.ok(&["check"]);
    assert!(
        check.contains("for queue \"mial\", which no partition here feeds from it: 2")
            && !check.contains("for queue \"paused\""),
        "{check}"
    );

    session.add(&feed, &in_order(0, "absent", r#""\u0000\ud83d""#));
    let _node = site.node("a");
    let unfed = || {
        let status = site.status();
        json!(status["unfed"].as_array().unwrap().iter().map(|it| [&it["queue"], &it["rows"]]).collect::<Vec<_>>())
    };
    until("they are counted", || unfed() == json!([["", 1], ["absent", 1], ["mial", 2]]));
    assert!(site.ok(&["status"]).contains("for queue \"mial\", which no node feeds from it: 2"));
    feed.sql(&format!("DELETE FROM {table}"));
    until("they are gone", || unfed() == json!([]));
}

fn a_row_too_large_to_read_stays_whole_and_blocks_nothing(feed: Feed) {
    const SIZE: i64 = 40 << 20;
    let (site, table) = (site_for(Store::Sqlite, &feed, ", task = 'probe.main', ahead = 1", ""), &feed.queue);
    let text = match feed.server {
        Server::Sqlite(_) => format!("hex(zeroblob({SIZE} / 2))"),
        _ => format!("repeat('x', {SIZE})"),
    };
    if let Server::Mysql(_) = feed.server {
        feed.sql("SET GLOBAL max_allowed_packet = 67108864");
    }
    feed.sql(&format!("INSERT INTO {table} (queue, job) VALUES ('{table}', {text})"));
    feed.push(echoes(0..3));
    assert!(site.drain().contains("outbox row 1 has 41943040 bytes"));
    assert_eq!((site.count("succeeded"), site.jobs(&[]).len()), (3, 3));
    assert_eq!(number(&feed, &format!("SELECT sum(octet_length(job)) FROM {table}")), SIZE);

    let _node = site.node("a");
    until("status has it", || site.ok(&["status"]).contains(&format!("stay in the outbox of queue {}: 1", feed.queue)));
    feed.sql(&format!("UPDATE {table} SET job = 'corrected'"));
    site.await_count("succeeded", 4);
    until("it is gone", || feed.status(&site)["oversized"] == 0 && rows(&feed) == 0);
}

fn a_new_row_under_a_held_rows_id_is_not_deleted_in_its_place(feed: Feed) {
    let schema = site_for(Store::Sqlite, &feed, "", "").ok(&["outbox", "schema"]);
    feed.push(["old"]);
    let mut source = block_on(feed.take_over());
    let old = block_on(source.receive(1, Default::default())).unwrap().remove(0);
    feed.sql(&format!("DROP TABLE {}", feed.queue));
    feed.sql(&schema);
    feed.push(["new"]);
    block_on(source.acknowledge(&[old.tag])).unwrap();
    assert_eq!(block_on(source.receive(1, Default::default())).unwrap()[0].body, "new");
}

on_sources!(
    [postgres: Postgres, mysql: Mysql, sqlite: Sqlite],
    [
        a_job_runs_after_its_commit_and_never_after_a_rollback,
        the_queue_is_the_columns_or_the_jobs_or_default,
        a_table_that_is_made_again_has_new_jobs_under_its_old_ids,
        the_released_table_works_before_and_after_the_current_schema_is_applied,
        a_table_of_a_newer_format_is_refused_and_keeps_its_rows,
        json_that_the_database_cannot_parse_reaches_its_queue_in_order,
        rows_that_no_feeder_takes_show_in_status_and_check,
        a_row_too_large_to_read_stays_whole_and_blocks_nothing,
        a_new_row_under_a_held_rows_id_is_not_deleted_in_its_place,
    ]
);

/// SQLite has one writer at a time, so its ids commit in order.
#[test]
fn transactions_that_commit_out_of_order_all_count() {
    for feed in [Kind::Postgres, Kind::Mysql].into_iter().map(Feed::new) {
        let site = site_for(Store::Sqlite, &feed, "", "");
        let node = site.node("a");
        let mut sessions = [1, 2, 3, 4].map(|number| Session::insert(&feed, number));
        for (session, end, expected) in
            [(3, "COMMIT", &[4][..]), (1, "COMMIT", &[2, 4]), (2, "ROLLBACK", &[2, 4]), (0, "COMMIT", &[1, 2, 4])]
        {
            sessions[session].run(end);
            until("the committed jobs have run, and their rows are gone", || {
                echoed(&site) == expected && feed.remaining() == 0
            });
        }
        // A row that commits late also counts when the database could not find its queue.
        let mut sessions = [(); 2].map(|()| Session::open(&feed));
        sessions[0].run("BEGIN");
        for (number, session) in sessions.iter_mut().enumerate() {
            session.add(&feed, &in_order(number, &feed.queue, r#""\ud83d""#));
        }
        site.await_count("succeeded", 4);
        sessions[0].run("COMMIT");
        site.await_count("succeeded", 5);
        assert!(!node.stop().stderr.contains("cannot feed"));
    }
}
