//! What a session leaves behind, and who can see it. With one connection, each job gets the last job's.

use super::pgbouncer::PgBouncer;
use super::*;

async fn text(job: &mut Capabilities, statement: &str) -> String {
    let [Value::Text(text)] = &row(job, statement, &[]).await.unwrap()[..] else { panic!("not one text") };
    text.clone()
}

/// Runs `statements` in a transaction, and gives the first value of the last.
async fn in_transaction(job: &mut Capabilities, statements: &[&str]) -> Result<String, Error> {
    let (id, mut last) = (job.begin_on_d().await, String::new());
    for statement in statements {
        match HostTransaction::query(job, handle(id), (*statement).into(), Vec::new()).await {
            Ok(found) => last = format!("{:?}", found.rows.first().map(|row| &row[0])),
            Err(error) => {
                job.rollback(handle(id)).await.unwrap();
                return Err(error);
            }
        }
    }
    job.commit(handle(id)).await.map(|()| last)
}

fn value(value: Value) -> String {
    format!("{:?}", Some(value))
}

async fn need_a_transaction(grants: &Arc<Grants>, statements: &[&str]) {
    for statement in statements {
        assert_error(execute(&mut job(grants), statement).await, "Invalid", "start one with `begin`");
    }
}

/// The table `ids` has a generated `id`, and a column `job`.
async fn each_job_reads_the_id_of_its_own_row(url: &str, last_id: &str) {
    let (grants, last_id) = (grants(&format!("sql.d = '{url}'\nconnections = 3")), &format!("SELECT {last_id}"));
    let insert = async |own: i64| {
        let mut job = job(&grants);
        execute(&mut job, &format!("INSERT INTO ids (job) VALUES ({own})")).await.unwrap();
        let id = number(&mut job, last_id).await;
        assert_eq!(number(&mut job, &format!("SELECT job FROM ids WHERE id = {id}")).await, own);
    };
    futures_util::future::join_all((0..300).map(insert)).await;

    let mut job = job(&grants);
    assert_eq!(number(&mut job, last_id).await, 0);
    execute(&mut job, "INSERT INTO ids (job) VALUES (0) RETURNING job").await.unwrap();
    assert_eq!(in_transaction(&mut job, &[last_id]).await.unwrap(), value(Value::Integer(301)));
    in_transaction(&mut job, &["INSERT INTO ids (job) VALUES (0)"]).await.unwrap();
    assert_eq!(number(&mut job, last_id).await, 302);
    job.end();
    job.begin(&call("main", "").into());
    assert_eq!(in_transaction(&mut job, &[last_id]).await.unwrap(), value(Value::Integer(0)));
}

const POSTGRES_SCHEMA: &str = "
    CREATE SCHEMA acme; CREATE TABLE acme.owner AS SELECT 'acme' AS name; CREATE TABLE owner AS SELECT 'public' AS name;
    CREATE SEQUENCE serials; CREATE ROLE clerk;
    CREATE FUNCTION set_tenant(name text) RETURNS text LANGUAGE sql
        AS $$ SELECT set_config('app.tenant', name, false) $$;
    CREATE FUNCTION log_in() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM set_tenant('acme'); END $$;
    CREATE FUNCTION litter() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM set_tenant('acme'), pg_advisory_lock(7), nextval('serials');
        CREATE TEMP TABLE own (); LISTEN news; EXECUTE 'PREPARE own AS SELECT';
        SET search_path = acme; SET TimeZone = 'Asia/Tokyo'; SET ROLE clerk;
        RETURN CASE WHEN 1 / NEW.a = 1 THEN NEW END;
    END $$;
    CREATE TABLE early (a int); CREATE TRIGGER litter AFTER INSERT ON early FOR EACH ROW EXECUTE FUNCTION litter();
    CREATE TABLE late (a int);
    CREATE CONSTRAINT TRIGGER litter AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION litter();
    CREATE PROCEDURE insert_early(a int) LANGUAGE plpgsql AS $$ BEGIN COMMIT; INSERT INTO early VALUES (a); END $$;
    CREATE FUNCTION \"SetTenant\"(name text) RETURNS text LANGUAGE sql STABLE
        RETURN set_config('app.tenant', name, false);
    CREATE FUNCTION set_locally(name text) RETURNS text LANGUAGE sql
        AS $$ SELECT set_config('app.tenant', name, true) $$;
    CREATE FUNCTION as_tenant() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
        PERFORM set_config('app.tenant', 'acme', true); RETURN current_setting('app.tenant');
    END $$;
    CREATE PROCEDURE in_batches() LANGUAGE plpgsql AS $$ BEGIN PERFORM set_tenant('acme'); COMMIT; END $$;
    CREATE FUNCTION take() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(8)';
    CREATE FUNCTION give() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_unlock(8)';
    CREATE TABLE log_in (a int);
    CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent INITIALLY DEFERRED);
    CREATE FUNCTION adopt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO child VALUES (1); INSERT INTO parent VALUES (1) ON CONFLICT DO NOTHING; RETURN NEW;
    END $$;
    CREATE CONSTRAINT TRIGGER adopt AFTER INSERT ON log_in INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION adopt();
    ALTER DATABASE postgres SET TimeZone = 'Europe/Paris'";
const POSTGRES_SESSION: &str = "SELECT concat_ws(' ', current_setting('TimeZone'), current_user, (TABLE owner),
    nullif(current_setting('app.tenant', true), ''), to_regclass('pg_temp.own'),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'), (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_listening_channels()))";

/// `other_client` gives what another client finds in its session.
async fn nothing_outlives_a_postgres_session(url: &str, other_client: impl Fn() -> String) {
    let grants = one_connection(url);
    let is_clean = async |after: &str| {
        assert_eq!(other_client(), "Europe/Paris thallo public 0 0 0", "after {after}");
        assert_error(execute(&mut job(&grants), "SELECT lastval()").await, "Invalid", "use RETURNING");
        assert_eq!(text(&mut job(&grants), POSTGRES_SESSION).await, "UTC thallo public 0 0 0", "after {after}");
    };
    // With 0, the trigger fails after it has left state in the session.
    for (a, succeeds) in [(1, true), (0, false)] {
        for statement in ["INSERT INTO early VALUES", "INSERT INTO late VALUES"].map(|it| format!("{it} ({a})")) {
            assert_eq!(execute(&mut job(&grants), &statement).await.is_ok(), succeeds, "{statement}");
            is_clean(&statement).await;
            assert_eq!(in_transaction(&mut job(&grants), &[&statement]).await.is_ok(), succeeds, "{statement}");
            is_clean(&statement).await;
        }
        assert_eq!(execute(&mut job(&grants), &format!("CALL insert_early({a})")).await.is_ok(), succeeds);
        is_clean("a procedure").await;
    }
    let mut abandoned = job(&grants);
    let id = abandoned.begin_on_d().await;
    within(&mut abandoned, id, "INSERT INTO early VALUES (1)").await.unwrap();
    abandoned.end();
    until("the server has seen the connection close", || other_client().ends_with("0 0 0")).await;
    is_clean("a job that ended in its transaction").await;

    let (set, lock) = ("SET search_path TO acme", "SELECT pg_advisory_lock(7)");
    let functions = ["SELECT set_config('app.tenant', 'acme', false)", "SELECT set_tenant('acme')", "SELECT log_in()"];
    need_a_transaction(&grants, &[&[set, lock, "SELECT currval('serials')"][..], &functions].concat()).await;
    need_a_transaction(&grants, &[r#"SELECT "SetTenant"('acme')"#, "SELECT set_locally(lower('A'))", "SELECT take()"])
        .await;
    let self_contained = [
        "CALL in_batches()",
        "SELECT as_tenant()",
        "SELECT take(), give()",
        "SELECT set_locally('acme'), name FROM owner",
        "INSERT INTO public.log_in (a) VALUES (1)",
    ];
    for statement in self_contained {
        execute(&mut job(&grants), statement).await.unwrap();
        is_clean(statement).await;
    }
    for statements in [&[lock, set, "TABLE owner"][..], &["SELECT log_in()", "SHOW app.tenant"]] {
        assert_eq!(in_transaction(&mut job(&grants), statements).await.unwrap(), value(Value::Text("acme".into())));
        is_clean(statements[0]).await;
    }
    for outside_any_block in ["VACUUM owner", "CREATE INDEX CONCURRENTLY ON owner (name)", "DO 'BEGIN COMMIT; END'"] {
        execute(&mut job(&grants), outside_any_block).await.unwrap();
    }
}

/// Each statement has its own text and types, and there are fewer servers than connections.
async fn rows_reach_their_own_table(server: &PostgresServer, url: &str) {
    server.query(
        "CREATE TYPE side AS ENUM ('even', 'odd'); CREATE TABLE even (n int, s side[]); CREATE TABLE odd (LIKE even)",
    );
    let grants = grants(&format!("sql.d = '{url}'"));
    let insert = async |n: i64| {
        let table = if n % 2 == 0 { "even" } else { "odd" };
        let parameters = [Value::Integer(n), Value::Json(format!("[\"{table}\"]"))];
        let statement = format!("INSERT INTO {table} VALUES ($1, $2) RETURNING n, s");
        assert_eq!(
            format!("{:?}", row(&mut job(&grants), &statement, &parameters).await.unwrap()),
            format!("{parameters:?}")
        );
    };
    futures_util::future::join_all((0..2000).map(insert)).await;
    let tally = "SELECT count(*), sum(n % 2) FROM even UNION ALL SELECT count(*), sum(n % 2) FROM odd";
    assert_eq!(server.query(tally), "1000\t0\n1000\t1000");
}

/// Two transactions each read what the other writes, so the second COMMIT fails.
async fn a_commit_that_fails_leaves_no_lock(server: &PostgresServer, url: &str) {
    let mut job = job(&one_connection(url));
    let id = job.begin_on_d().await;
    let (serializable, skew) =
        ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "INSERT INTO even SELECT count(*) FROM even");
    for statement in [serializable, "SELECT take()", skew] {
        within(&mut job, id, statement).await.unwrap();
    }
    server.query(&format!("BEGIN; {serializable}; {skew}; COMMIT"));
    assert_error(job.commit(handle(id)).await, "Failed", "SQLSTATE 40001");
    assert_eq!(server.query("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
}

#[tokio::test]
async fn nothing_outlives_its_session_on_postgres_or_behind_a_pooler() {
    let server = PostgresServer::start();
    server.query(POSTGRES_SCHEMA);
    nothing_outlives_a_postgres_session(&server.url(), || server.query(POSTGRES_SESSION)).await;
    let pooler = PgBouncer::with(&server, "default_pool_size = 1");
    nothing_outlives_a_postgres_session(&pooler.url(), || pooler.query(POSTGRES_SESSION)).await;

    let pooler = PgBouncer::with(&server, "default_pool_size = 3\nserver_round_robin = 1");
    rows_reach_their_own_table(&server, &pooler.url()).await;
    a_commit_that_fails_leaves_no_lock(&server, &pooler.url()).await;

    let mut named = job(&one_connection(&format!("{}?application_name=it%27s", pooler.url())));
    for _ in 0..4 {
        assert_eq!(text(&mut named, "SHOW application_name").await, "it's");
    }
    let mut with_options = job(&one_connection(&format!("{}?options=-c%20search_path%3Dacme", pooler.url())));
    assert_error(execute(&mut with_options, "SELECT 1").await, "Failed", "ALTER ROLE");
    let stranger = thallo_core::database::postgres::Config::parse(&pooler.url().replace("hunter2", "other")).unwrap();
    let error = stranger.connect(1000).await.map(drop).unwrap_err().into();
    assert!(matches!(error, thallo_core::Error::Refused(_)), "{error:?}");
}

#[tokio::test]
async fn nothing_outlives_its_session_on_mysql() {
    let server = MysqlServer::start();
    server.allow_routines();
    server.query("CREATE TABLE ids (id INT AUTO_INCREMENT PRIMARY KEY, job INT); CREATE DATABASE acme");
    each_job_reads_the_id_of_its_own_row(&server.url(), "LAST_INSERT_ID()").await;

    let grants = one_connection(&server.url());
    let litter = "CREATE FUNCTION litter() RETURNS INT body:begin
        SET @tenant = 'acme', time_zone = '+09:00'; CREATE TEMPORARY TABLE own (a INT); RETURN GET_LOCK('own', 0); END";
    execute(&mut job(&grants), litter).await.unwrap();
    execute(&mut job(&grants), "CREATE VIEW littering AS SELECT litter()").await.unwrap();
    let is_clean = async || {
        let session =
            "SELECT CONCAT_WS(' ', @@time_zone, DATABASE(), 'a' || 'b', CAST(@tenant AS CHAR), IS_USED_LOCK('own'))";
        let found = in_transaction(&mut job(&grants), &[session]).await.unwrap();
        assert_eq!(found, value(Value::Text("+00:00 test ab".into())));
        assert_error(execute(&mut job(&grants), "SELECT * FROM own").await, "Failed", "own");
    };
    assert_eq!(number(&mut job(&grants), "SELECT * FROM littering").await, 1);
    is_clean().await;
    let tenant = in_transaction(&mut job(&grants), &["SELECT litter()", "SELECT CAST(@tenant AS CHAR)"]).await;
    assert_eq!(tenant.unwrap(), value(Value::Text("acme".into())));
    is_clean().await;
    in_transaction(&mut job(&grants), &["USE acme"]).await.unwrap();
    is_clean().await;
    let makers = ["USE acme", "SET @tenant = 1", "SELECT GET_LOCK('own', 0)", "LOCK TABLES ids READ"];
    need_a_transaction(&grants, &[&makers[..], &["SELECT @tenant", "SELECT ROW_COUNT()"]].concat()).await;

    for first in ["DO 1", "SET TRANSACTION READ ONLY"] {
        let is_open = in_transaction(&mut job(&grants), &[first, "SELECT @@in_transaction + 0"]).await;
        assert_eq!(is_open.unwrap(), value(Value::Integer(1)));
    }
    let read_only = in_transaction(&mut job(&grants), &["SET TRANSACTION READ ONLY", "DELETE FROM ids"]).await;
    assert_error(read_only, "Failed", "READ ONLY");
    assert_error(in_transaction(&mut job(&grants), &["SET autocommit = 1"]).await, "Invalid", "cannot be set");
    let mut locker = job(&grants);
    let id = locker.begin_on_d().await;
    for statement in ["SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "LOCK TABLES ids WRITE", "DELETE FROM ids"] {
        within(&mut locker, id, statement).await.unwrap();
    }
    locker.rollback(handle(id)).await.unwrap();
    assert_eq!(number(&mut locker, "SELECT count(*) FROM ids").await, 302);
    assert_eq!(number(&mut locker, "SELECT @@autocommit + 0").await, 1);

    // An id that the statement gives itself is not one that was generated.
    let mut job = job(&grants);
    execute(&mut job, "INSERT INTO ids (job) VALUES (0)").await.unwrap();
    execute(&mut job, "INSERT INTO ids VALUES (1000, 0)").await.unwrap();
    assert_eq!(number(&mut job, "SELECT LAST_INSERT_ID()").await, 303);
    assert_eq!(number(&mut job, "SELECT @@identity").await, 303);

    server.query("SET GLOBAL init_connect = 'DELETE FROM ids; SET group_concat_max_len = 777, time_zone = \"+09:00\"'");
    let mut job = self::job(&one_connection(&server.url()));
    execute(&mut job, "INSERT INTO ids (job) VALUES (7)").await.unwrap();
    let after_a_reset =
        "SELECT CONCAT_WS(' ', @@group_concat_max_len, @@time_zone, COUNT(*)) FROM ids WHERE job = 7 AND id > 1000";
    assert_eq!(text(&mut job, after_a_reset).await, "777 +00:00 1");
}

#[tokio::test]
async fn nothing_outlives_its_session_on_sqlite() {
    let (_folder, url) = sqlite_file();
    let grants = one_connection(&url);
    execute(&mut job(&grants), "PRAGMA journal_mode = WAL").await.unwrap();
    execute(&mut job(&grants), "CREATE TABLE ids (id INTEGER PRIMARY KEY, job INT)").await.unwrap();
    each_job_reads_the_id_of_its_own_row(&url, "last_insert_rowid()").await;

    let changes = in_transaction(&mut job(&grants), &["DELETE FROM ids", "SELECT changes()"]).await;
    assert_eq!(changes.unwrap(), value(Value::Integer(302)));
    for count in ["SELECT changes()", "SELECT total_changes()"] {
        assert_error(Host::execute(&mut job(&grants), "d".into(), count.into(), vec![]).await, "Invalid", "`execute`");
    }
}

#[tokio::test]
async fn a_job_holds_no_connection_between_its_statements() {
    let (_folder, url) = sqlite_file();
    let grants = one_connection(&url);
    execute(&mut job(&grants), "CREATE TABLE t (a INT)").await.unwrap();
    let mut waiting = Vec::new();
    for id in 1..=20 {
        waiting.push((id, job(&grants)));
        execute(&mut waiting[id - 1].1, "INSERT INTO t VALUES (0)").await.unwrap();
    }
    for (id, mut job) in waiting {
        assert_eq!(number(&mut job, "SELECT last_insert_rowid()").await, id as i64);
    }
}

#[tokio::test]
async fn a_numbered_parameter_on_sqlite_is_the_value_of_that_number() {
    let (_folder, url) = sqlite_file();
    let mut job = job(&one_connection(&url));
    let values = [1, 2].map(Value::Integer);
    let found = row(&mut job, "SELECT $2, $1, $2", &values).await.unwrap();
    assert_eq!(format!("{found:?}"), format!("{:?}", [2, 1, 2].map(Value::Integer)));
    for unclear in ["SELECT $1, $3", "SELECT $2, ?"] {
        assert_error(row(&mut job, unclear, &values).await, "Invalid", "with no gap");
    }
    assert_error(execute(&mut job, "SELECT (").await, "Invalid", "incomplete");
}
