//! What holds on every database. A server takes seconds to start, so each runs all of it in one test.

#[path = "../../../../tests/support/pgbouncer.rs"]
mod pgbouncer;
mod sessions;
mod urls;

use wasmtime::component::Resource;

use super::mysql::MysqlServer;
use super::postgres::PostgresServer;
use super::*;
use crate::capability::bindings::thallo::plugin::sql::{Host, HostTransaction, Transaction, Value};

pub async fn execute(job: &mut Capabilities, statement: &str) -> Result<u64, Error> {
    Host::execute(job, "d".into(), statement.into(), Vec::new()).await
}

/// Runs a query, and gives its first row.
pub async fn row(job: &mut Capabilities, statement: &str, parameters: &[Value]) -> Result<Vec<Value>, Error> {
    Ok(Host::query(job, "d".into(), statement.into(), parameters.into()).await?.rows.remove(0))
}

async fn number(job: &mut Capabilities, statement: &str) -> i64 {
    let [Value::Integer(number)] = row(job, statement, &[]).await.unwrap()[..] else { panic!("not one integer") };
    number
}

async fn count(job: &mut Capabilities) -> i64 {
    number(job, "SELECT count(*) FROM t").await
}

fn handle(id: u32) -> Resource<Transaction> {
    Resource::new_borrow(id)
}

async fn within(job: &mut Capabilities, id: u32, statement: &str) -> Result<u64, Error> {
    HostTransaction::execute(job, handle(id), statement.into(), Vec::new()).await
}

/// Begins a transaction that inserts `value`.
async fn begin(job: &mut Capabilities, value: u32) -> u32 {
    let id = job.begin_on_d().await;
    assert_eq!(within(job, id, &format!("INSERT INTO t VALUES ({value})")).await.unwrap(), 1);
    id
}

impl Capabilities {
    async fn begin_on_d(&mut self) -> u32 {
        Host::begin(self, "d".into()).await.unwrap().rep()
    }
}

/// Grants a pool of one connection, so that each job gets the connection of the job before it.
fn one_connection(url: &str) -> Arc<Grants> {
    grants(&format!("sql.d = '{url}'\nconnections = 1\nmax_reply = '64KiB'"))
}

async fn the_contract_holds(grants: &Arc<Grants>) {
    execute(&mut job(grants), "CREATE TABLE t (a INT PRIMARY KEY)").await.unwrap();
    statements_give_columns_counts_and_typed_errors(&mut job(grants)).await;
    only_a_commit_keeps_a_transaction(grants).await;
    a_failed_statement_leaves_only_a_rollback(&mut job(grants)).await;
    a_bare_begin_is_refused(&mut job(grants)).await;
    rows_are_refused_as_they_pass_the_limit(&mut job(grants)).await;
    a_job_that_waits_for_a_connection_sends_nothing_once_suspended(grants).await;
}

async fn statements_give_columns_counts_and_typed_errors(job: &mut Capabilities) {
    let none = Host::query(job, "d".into(), "SELECT a, a AS b FROM t".into(), Vec::new()).await.unwrap();
    assert_eq!((none.columns.join(" "), none.rows.len()), ("a b".into(), 0));
    assert_eq!(execute(job, "INSERT INTO t VALUES (1), (2);").await.unwrap(), 2);
    assert_eq!(execute(job, "CREATE INDEX i ON t (a)").await.unwrap(), 0);
    assert_error(execute(job, "INSERT INTO t VALUES (1)").await, "Failed", "database \"d\": ");
    assert_error(execute(job, "SELECT * FROM absent").await, "Failed", "absent");
    assert_error(execute(job, "SELEC 1").await, "Invalid", "syntax");
    assert_error(execute(job, "SELECT 1; DELETE FROM t").await, "Invalid", "");
    assert_error(row(job, "SELECT 1", &[Value::Null]).await, "Invalid", "takes 0 parameters, and was given 1");
    assert_eq!(execute(job, "DELETE FROM t").await.unwrap(), 2);
}

async fn only_a_commit_keeps_a_transaction(grants: &Arc<Grants>) {
    let mut warm = job(grants);
    let id = begin(&mut warm, 1).await;
    warm.rollback(handle(id)).await.unwrap();
    let id = begin(&mut warm, 1).await;
    HostTransaction::drop(&mut warm, handle(id)).await.unwrap();
    // A trap, a timeout and a cancellation each drop the instance.
    begin(&mut job(grants), 1).await;

    let forgotten = begin(&mut warm, 1).await;
    warm.end();
    assert!(logged(&warm).contains("was still open, and is rolled back"));
    warm.begin(&call("main", "").into());
    let id = begin(&mut warm, 1).await;
    assert_error(warm.commit(handle(forgotten)).await, "Invalid", "has ended");
    warm.commit(handle(id)).await.unwrap();
    assert_error(within(&mut warm, id, "DELETE FROM t").await, "Invalid", "has ended");
    assert_eq!(execute(&mut warm, "DELETE FROM t").await.unwrap(), 1);
}

async fn a_failed_statement_leaves_only_a_rollback(job: &mut Capabilities) {
    let id = begin(job, 1).await;
    within(job, id, "INSERT INTO t VALUES (1)").await.unwrap_err();
    assert_error(within(job, id, "INSERT INTO t VALUES (2)").await, "Failed", "can only roll back");
    assert_error(job.commit(handle(id)).await, "Failed", "can only roll back");
    assert_eq!(count(job).await, 0);

    let id = begin(job, 1).await;
    within(job, id, "SAVEPOINT s").await.unwrap();
    within(job, id, "INSERT INTO t VALUES (2), (1)").await.unwrap_err();
    within(job, id, "ROLLBACK TO SAVEPOINT s").await.unwrap();
    assert_error(within(job, id, "COMMIT").await, "Invalid", "its `commit`");
    job.commit(handle(id)).await.unwrap();
    assert_eq!(execute(job, "DELETE FROM t").await.unwrap(), 1);
}

async fn a_bare_begin_is_refused(job: &mut Capabilities) {
    for statement in ["BEGIN", "/* a */ start transaction", "SAVEPOINT s", "COMMIT"] {
        assert_error(execute(job, statement).await, "Invalid", "with `begin`");
    }
    let temporary = "CREATE TEMPORARY TABLE own (a INT)";
    assert_error(execute(job, temporary).await, "Invalid", "with `begin`");
    let id = job.begin_on_d().await;
    within(job, id, temporary).await.unwrap();
    within(job, id, "SELECT * FROM own").await.unwrap();
    job.commit(handle(id)).await.unwrap();
    assert_error(execute(job, "SELECT * FROM own").await, "Failed", "own");
}

async fn rows_are_refused_as_they_pass_the_limit(job: &mut Capabilities) {
    let hundred = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)";
    let a_trillion = format!("{hundred} SELECT a.i FROM n a, n b, n c, n d, n e, n f");
    assert_error(row(job, &a_trillion, &[]).await, "TooLarge", "`plugin.p.max_reply`");
    assert_eq!(number(job, &format!("{hundred} SELECT count(*) FROM n")).await, 100);
}

async fn a_job_that_waits_for_a_connection_sends_nothing_once_suspended(grants: &Arc<Grants>) {
    let (mut holder, mut waiter) = (job(grants), job(grants));
    let (id, gate) = (begin(&mut holder, 1).await, waiter.running().unwrap().gate.clone());
    let mut insert = Box::pin(execute(&mut waiter, "INSERT INTO t VALUES (2)"));
    stays_pending(&mut insert).await;
    gate.open_until(Duration::ZERO);
    holder.rollback(handle(id)).await.unwrap();
    stays_pending(&mut insert).await;
    drop(insert);
    assert_eq!(count(&mut holder).await, 0);
}

/// Checks that jobs work after `restart`. The pool pings a connection that has been idle for a second.
async fn work_goes_on_after(restart: impl FnOnce(), grants: &Arc<Grants>) {
    count(&mut job(grants)).await;
    restart();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(count(&mut job(grants)).await, 0);
}

/// The server's answer is cut off after a megabyte, so a client that waited for the whole row would wait forever.
async fn a_huge_row_is_refused_by_its_header(server: &PostgresServer) {
    use tokio::io::{AsyncReadExt, copy};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut job = job(&one_connection(&format!("{}?port={port}", server.url())));
    let relay = async {
        let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
        let (from_server, mut to_server) =
            tokio::net::TcpStream::connect(("127.0.0.1", server.port())).await.unwrap().into_split();
        let mut from_server = from_server.take(1 << 20);
        tokio::join!(copy(&mut from_client, &mut to_server), copy(&mut from_server, &mut to_client))
    };
    tokio::select! {
        result = row(&mut job, "SELECT repeat('a', 10000000)", &[]) => assert_error(result, "TooLarge", "max_reply"),
        ended = tokio::time::timeout(TEST_TIMEOUT, relay) => panic!("the row was not refused: {ended:?}"),
    }
}

#[tokio::test]
async fn postgres() {
    let mut server = PostgresServer::start();
    let grants = one_connection(&server.url());
    the_contract_holds(&grants).await;
    sql_types::postgres(&mut job(&grants)).await;

    let mut job = job(&grants);
    let backend = number(&mut job, "SELECT pg_backend_pid()").await;
    let id = job.begin_on_d().await;
    within(&mut job, id, "SET LOCAL search_path = nowhere").await.unwrap();
    job.commit(handle(id)).await.unwrap();
    assert_eq!(number(&mut job, "SELECT pg_backend_pid()").await, backend);

    let sleeps = || server.query("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1";
    cut_short(execute(&mut job, "INSERT INTO t SELECT 1 FROM pg_sleep(1000)"), sleeps).await;
    until("the statement stops", || !sleeps()).await;
    let pooler = pgbouncer::PgBouncer::start(&server);
    for url in [server.url(), pooler.url()] {
        cut_short(execute(&mut self::job(&one_connection(&url)), "DO 'BEGIN PERFORM pg_sleep(1000); END'"), sleeps)
            .await;
        until("the block stops", || !sleeps()).await;
    }
    a_huge_row_is_refused_by_its_header(&server).await;

    let mut stranger = self::job(&one_connection(&server.url().replace("hunter2", "hunter22")));
    assert_error(execute(&mut stranger, "SELECT 1").await, "Failed", "cannot connect: password authentication failed");
    work_goes_on_after(|| server.restart(), &grants).await;
}

#[tokio::test]
async fn mysql() {
    let mut server = MysqlServer::start();
    server.allow_routines();
    let grants = one_connection(&server.url());
    the_contract_holds(&grants).await;
    sql_types::mysql(&mut job(&grants)).await;

    let mut job = job(&grants);
    for refused in ["SET autocommit = 0", "/*! BEGIN */"] {
        assert_error(execute(&mut job, refused).await, "Invalid", "with `begin`");
    }
    execute(&mut job, "CREATE PROCEDURE opens() BEGIN SET autocommit = 0; START TRANSACTION; END").await.unwrap();
    for disguised in ["CALL opens()", "EXECUTE IMMEDIATE 'BEGIN'"] {
        execute(&mut job, disguised).await.unwrap();
        execute(&mut job, "INSERT INTO t VALUES (1)").await.unwrap();
        assert_eq!(server.query("SELECT count(*) FROM t; DELETE FROM t"), "1", "{disguised}");
    }

    let results =
        "CREATE PROCEDURE results(fails BOOL) BEGIN SELECT 1; SELECT 2; IF fails THEN SELECT absent; END IF; END";
    execute(&mut job, results).await.unwrap();
    assert_eq!(number(&mut job, "CALL results(false)").await, 1);
    assert_error(execute(&mut job, "CALL results(true)").await, "Failed", "absent");

    server.query("SET GLOBAL max_allowed_packet = 64 * 1024 * 1024");
    let mut roomy = self::job(&one_connection(&server.url()));
    let sent = row(&mut roomy, "SELECT LENGTH(?)", &[Value::Bytes(vec![1; 20 << 20])]).await.unwrap();
    assert!(matches!(sent[..], [Value::Integer(length)] if length == 20 << 20));
    // `execute` keeps no rows, so only the connection's own bound can refuse this one.
    assert_error(execute(&mut roomy, "SELECT REPEAT('a', 40000000)").await, "TooLarge", "max_reply");

    let endless = "DO BENCHMARK(1e15, md5(1))";
    let runs = || server.query("SHOW PROCESSLIST").contains(endless);
    cut_short(execute(&mut job, endless), runs).await;
    until("the statement stops", || !runs()).await;
    work_goes_on_after(|| server.restart(), &grants).await;
}

fn sqlite_file() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/app.db", folder.path().display());
    (folder, url)
}

#[tokio::test]
async fn sqlite() {
    let (_folder, url) = sqlite_file();
    let grants = one_connection(&url);
    the_contract_holds(&grants).await;
    sql_types::sqlite(&mut job(&grants)).await;
    assert_error(row(&mut job(&grants), "SELECT randomblob(1e9)", &[]).await, "TooLarge", "max_reply");

    let mut reader = job(&one_connection(&format!("{url}?mode=ro")));
    assert_eq!(count(&mut reader).await, 0);
    assert_error(execute(&mut reader, "INSERT INTO t VALUES (1)").await, "Failed", "readonly");
}

#[tokio::test]
async fn an_sqlite_statement_that_is_cut_short_stops_and_frees_its_lock() {
    let (folder, url) = sqlite_file();
    let mut job = job(&one_connection(&url));
    execute(&mut job, "CREATE TABLE t (a INT)").await.unwrap();
    let other = rusqlite::Connection::open(folder.path().join("app.db")).unwrap();
    other.busy_timeout(Duration::ZERO).unwrap();
    let is_locked = || other.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_err();
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) INSERT INTO t SELECT count(*) FROM n";
    cut_short(execute(&mut job, endless), is_locked).await;
    until("the statement stops", || !is_locked()).await;
    assert_eq!(count(&mut job).await, 0);
}

#[test]
fn an_sqlite_write_that_is_cut_short_while_it_waits_for_the_lock_is_not_made() {
    let (folder, url) = sqlite_file();
    let other = rusqlite::Connection::open(folder.path().join("app.db")).unwrap();
    other.execute_batch("CREATE TABLE t (a INT); BEGIN IMMEDIATE").unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(stays_pending(execute(&mut job(&one_connection(&url)), "INSERT INTO t VALUES (1)")));
    other.execute_batch("ROLLBACK").unwrap();
    // This waits for the statement's thread.
    drop(runtime);
    assert_eq!(other.query_row("SELECT count(*) FROM t", [], |row| row.get(0)), Ok(0));
}

#[tokio::test]
async fn sqlite_reaches_no_other_file() {
    let (folder, url) = sqlite_file();
    let mut job = job(&one_connection(&url));
    execute(&mut job, "PRAGMA user_version = 3").await.unwrap();
    let other = folder.path().join("other.db").display().to_string();
    for (statement, parameters) in [
        (format!("ATTACH '{other}' AS o"), vec![]),
        ("ATTACH ? AS o".into(), vec![Value::Text(other.clone())]),
        ("VACUUM INTO ?".into(), vec![Value::Text(other.clone())]),
        (format!("PRAGMA Temp_Store_Directory = '{}'", folder.path().display()), vec![]),
        ("PRAGMA hard_heap_limit".into(), vec![]),
        ("SELECT * FROM pragma_database_list".into(), vec![]),
        ("SELECT Load_Extension(?)".into(), vec![Value::Text(other.clone())]),
        ("SELECT FTS3_TOKENIZER(?)".into(), vec![Value::Text("simple".into())]),
    ] {
        assert_error(Host::execute(&mut job, "d".into(), statement, parameters).await, "Invalid", "are refused");
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(number(&mut job, "PRAGMA user_version").await, 3);
}
