//! An outbox on PostgreSQL, beside the application's own work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use thallo_core::database::postgres;
use tokio_postgres::types::Type;

use super::outbox::make_released_table;
use super::{echoed, echoes, site_for};
use crate::harness::{Feed, Kind, PostgresServer, Server, Site, Store, block_on, until};

/// The application leaves an unnamed `INSERT` on each server connection. It takes one text, as the feeder's
/// statements do, so a feeder that bound its parameters in a trip of their own would run it.
#[test]
fn behind_a_pooler_each_statement_is_ours_and_runs_once() {
    let feed = Feed::behind_pooler("default_pool_size = 2");
    let (pooler, table) = (feed.pooler.as_ref().unwrap(), &feed.queue);
    feed.sql(&format!("CREATE TABLE {table}_orders (name text)"));
    let site = site_for(Store::Sqlite, &feed, ", task = 'probe.echo', ahead = 3", "queues = ['even', 'odd']");
    let node = site.node("a");

    let (is_done, connect) =
        (AtomicBool::new(false), || block_on(postgres::Config::parse(&feed.url).unwrap().connect(1 << 20)).unwrap());
    let orders = std::thread::scope(|scope| {
        let application = scope.spawn(|| {
            let (connection, insert) = (connect(), format!("INSERT INTO {table}_orders VALUES ($1)"));
            let order = |_| block_on(connection.execute_typed(&insert, &[(&"order", Type::TEXT)])).unwrap();
            (0..200_000).take_while(|_| !is_done.load(Relaxed)).map(order).sum::<u64>()
        });
        let producer = connect();
        for number in 0..600 {
            let insert =
                format!("INSERT INTO {table} (queue, job) VALUES ('{}', '{number}')", ["even", "odd"][number % 2]);
            block_on(producer.batch_execute(&insert)).unwrap();
        }
        site.await_count("succeeded", 600);
        is_done.store(true, Relaxed);
        application.join().unwrap()
    });

    assert!(!node.stop().stderr.contains("cannot feed"));
    assert!(echoed(&site).into_iter().eq(0..600));
    let odd = site.jobs(&["--queue", "odd"]);
    assert!(odd.len() == 300 && odd.iter().all(|job| job["result"].as_u64().unwrap() % 2 == 1));
    assert_eq!(
        pooler.query(&format!("SELECT name, count(*) FROM {table}_orders GROUP BY 1")),
        format!("order\t{orders}")
    );
    let session_state = "SELECT name FROM pg_prepared_statements UNION SELECT pg_listening_channels() \
                         UNION SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'";
    assert_eq!(pooler.query(session_state), "");
}

#[test]
fn check_prints_how_to_remove_the_released_trigger_and_a_prepared_transaction_then_works() {
    let mut feed = Feed::new(Kind::Postgres);
    let mut own = PostgresServer::start();
    own.query("ALTER SYSTEM SET max_prepared_transactions = 2");
    own.restart();
    (feed.url, feed.server) = (own.url(), Server::Postgres(own.into()));
    let site = site_for(Store::Sqlite, &feed, "", "");
    let (schema, table) = (site.ok(&["outbox", "schema"]), &feed.queue);
    let prepare = |number| {
        let job = echoes([number]).next().unwrap();
        let sql =
            format!("BEGIN; INSERT INTO {table} (queue, job) VALUES ('{table}', '{job}'); PREPARE TRANSACTION 'p'");
        block_on(async {
            postgres::Config::parse(&feed.url).unwrap().connect(1 << 20).await.unwrap().batch_execute(&sql).await
        })
    };
    let upgrade =
        || site.ok(&["check"]).lines().find_map(|line| Some(line.split_once("remove it with: ")?.1.to_owned()));

    feed.sql(&schema);
    assert_eq!(upgrade(), None);
    // Either `check`'s statement or the current schema removes it.
    for number in [1, 2] {
        make_released_table(&feed);
        assert!(prepare(0).is_err());
        let printed = upgrade().unwrap();
        feed.sql(if number == 1 { &printed } else { &schema });
        assert_eq!(upgrade(), None);
        prepare(number).unwrap();
        site.drain();
        assert_eq!(echoed(&site).len() as u64, number - 1);
        feed.sql("COMMIT PREPARED 'p'");
        site.drain();
    }
    assert_eq!(echoed(&site), [1, 2]);
}

#[test]
fn a_row_that_is_not_utf_8_in_a_sql_ascii_database_blocks_nothing() {
    let mut feed = Feed::new(Kind::Postgres);
    let (name, database) = (feed.queue.clone(), format!("/{}", feed.queue));
    feed.sql(&format!("CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0"));
    feed.url = feed.url.strip_suffix("/postgres").unwrap().to_owned() + &database;
    let site = site_for(Store::Sqlite, &feed, "", "");
    let rows = format!("INSERT INTO {name} (queue, job) VALUES ('{name}', E'caf\\xe9')");
    let connection = block_on(postgres::Config::parse(&feed.url).unwrap().connect(1 << 20)).unwrap();
    block_on(connection.batch_execute(&format!("{}{rows}", site.ok(&["outbox", "schema"])))).unwrap();
    feed.push(echoes([1]));
    site.drain();
    assert_eq!((echoed(&site), &site.jobs(&["--state", "dead"])[0]["payload_base64"]), (vec![1], &"Y2Fm6Q==".into()));
}

#[test]
fn a_user_that_cannot_delete_is_told_so_and_runs_no_row_twice() {
    let server = PostgresServer::start();
    let site = Site::new(Store::Sqlite);
    server.query(&site.ok(&["outbox", "schema", "postgres"]));
    server.query(
        "CREATE ROLE feeder LOGIN PASSWORD 'other'; GRANT SELECT ON thallo_outbox TO feeder;
         ALTER TABLE thallo_outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY reads ON thallo_outbox FOR SELECT USING (true);
         INSERT INTO thallo_outbox (job) VALUES ('1')",
    );
    // Only libpq's rules take a URL with several hosts.
    let address = server.url().rsplit_once('@').unwrap().1.to_owned();
    let url = format!("postgres://feeder:other@{},{address}", address.split('/').next().unwrap());
    site.configure(&format!("[partition.default]\nsource = {{ url = '{url}', task = 'probe.echo' }}"));
    site.plugin("probe", "probe-unknown");
    let ran = site.run(&["check"]);
    assert!(ran.code == Some(1) && ran.stdout.contains("permission denied"), "{ran:?}");

    server.query("GRANT DELETE ON thallo_outbox TO feeder");
    let mut node = site.node("a");
    node.await_log("DELETE leaves row 1");
    server.query("CREATE POLICY deletes ON thallo_outbox FOR DELETE USING (true)");
    until("the row is deleted", || server.query("SELECT count(*) FROM thallo_outbox") == "0");
    site.await_count("succeeded", 1);
    assert_eq!(site.jobs(&[]).len(), 1);
}
