//! Calls in the background.

use wasmtime::component::Resource;

use super::http::{allowing, get, server};
use super::redis::RedisServer;
use super::streams::{assert_fails, read_until, readable, wait};
use super::*;
use crate::capability::bindings::thallo::plugin::calls::{Download, Host, Item, Redirects, Reply, Request, Value};
use crate::capability::bindings::thallo::plugin::poll::Host as _;
use crate::capability::streams::ErrorKind;

pub async fn download(job: &mut Capabilities, request: Request, redirects: Redirects) -> Download {
    let id = job.start_download(request, redirects);
    let Ok(Reply::Download(download)) = job.finish(id).await else { panic!("it is no download") };
    download
}

#[tokio::test]
async fn requests_overlap_and_a_wait_names_those_that_have_ended() {
    let server = server();
    let mut job = job(&allowing(&server, ""));
    let ids = ["/held", "/held", "/"].map(|path| job.start_http(get(server.url() + path)));
    assert_eq!(wait(&mut job, ids.map(readable).into()).await, [ids[2]]);
    until("all have come", || server.requests().len() == 3).await;
    for timeout in [0, 1_000_000] {
        assert!(job.wait(vec![readable(ids[0])], Some(timeout)).await.is_empty());
    }
    job.cancel(ids[1]);
    until("the cancelled one hangs up", || server.open_connections() < server.connections()).await;
    server.release();
    assert!(matches!(job.finish(ids[0]).await, Ok(Reply::Http(response)) if response.body == b"late"));
    assert_error(job.finish(ids[0]).await, "Invalid", "has ended");

    job.end();
    job.begin(&call("main", "").into());
    assert_error(job.finish(ids[2]).await, "Invalid", "has ended");
}

#[tokio::test]
async fn a_refusal_comes_from_finish() {
    let mut job = job(&grants(""));
    let server = server();
    for (id, key) in [
        (job.start_http(get(server.url())), "`plugin.p.http`"),
        (job.start_query("d".into(), "SELECT 1".into(), Vec::new()), "`plugin.p.sql`"),
        (job.start_redis("r".into(), vec!["PING".into()]), "`plugin.p.redis`"),
    ] {
        assert_error(job.finish(id).await, "Denied", key);
    }
}

#[tokio::test]
async fn replies_that_the_guest_has_not_taken_count_toward_its_memory() {
    let server = WebServer::start(|_| WebReply::new(200, vec![0; 600_000]));
    let mut job = job(&allowing(&server, "memory = '1MiB'"));
    let first = job.start_http(get(server.url()));
    wait(&mut job, vec![readable(first)]).await;
    let second = job.start_http(get(server.url()));
    assert_error(job.finish(second).await, "TooLarge", "`plugin.p.memory`");
    job.finish(first).await.unwrap();
    let third = job.start_http(get(server.url()));
    job.finish(third).await.unwrap();
}

#[tokio::test]
async fn a_download_streams_its_body_and_follows_redirects_as_it_is_told() {
    let server = server();
    let mut job = job(&allowing(&server, "max_reply = '1MiB'"));
    let post =
        |status| Request { method: "POST".into(), body: "x".into(), ..get(format!("{}/{status}?/", server.url())) };
    for (status, redirects, expected) in [
        (307, Redirects::Manual, (307, false, "")),
        (307, Redirects::Follow, (418, true, "x")),
        (302, Redirects::Follow, (302, false, "")),
        (302, Redirects::FollowAsBrowser, (418, true, "")),
    ] {
        let Download { head, body, redirected } = download(&mut job, post(status), redirects).await;
        assert_eq!((head.status, redirected, &*read_until(&mut job, body, "").await.unwrap()), expected);
    }
    let endless = download(&mut job, get(server.url() + "/endless"), Redirects::Follow).await;
    assert_fails(read_until(&mut job, endless.body, "").await, ErrorKind::TooLarge, "max_reply");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transactions_statements_run_in_the_order_they_were_started() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = job(&grants(&format!("sql.d = 'sqlite:{}/d.db'", folder.path().display())));
    sql::execute(&mut job, "CREATE TABLE t (a)").await.unwrap();
    let begin = job.start_begin("d".into());
    let Ok(Reply::Begin(transaction)) = job.finish(begin).await else { panic!("it has not begun") };
    let handle = || Resource::new_borrow(transaction.rep());
    for number in 1..=300 {
        job.start_execute_in(handle(), "INSERT INTO t VALUES (?)".into(), vec![Value::Integer(number)]);
    }
    let commit = job.start_commit(handle());
    assert!(matches!(job.finish(commit).await, Ok(Reply::Commit)));
    let in_place = sql::row(&mut job, "SELECT count(*) FROM t WHERE a = rowid", &[]).await.unwrap();
    assert!(matches!(in_place[..], [Value::Integer(300)]), "{in_place:?}");
}

#[test]
fn a_transaction_does_not_commit_without_a_statement_that_was_cancelled_or_refused() {
    // SQLite runs on blocking threads. The test occupies the only one, so that no statement ends before the cancel.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let folder = tempfile::tempdir().unwrap();
        let mut job = job(&grants(&format!("sql.d = 'sqlite:{}/d.db'\nmemory = '1MiB'", folder.path().display())));
        sql::execute(&mut job, "CREATE TABLE t (a)").await.unwrap();
        for size in [1, 2 << 20] {
            let begin = job.start_begin("d".into());
            let Ok(Reply::Begin(transaction)) = job.finish(begin).await else { panic!("it has not begun") };
            let handle = || Resource::new_borrow(transaction.rep());
            let (release, held) = std::sync::mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || held.recv());
            let [_, second] = [1, size].map(|size| {
                job.start_execute_in(handle(), "INSERT INTO t VALUES (?)".into(), vec![Value::Bytes(vec![0; size])])
            });
            job.cancel(second);
            drop(release);
            let commit = job.start_commit(handle());
            assert_error(job.finish(commit).await, "Failed", "can only roll back");
            assert_eq!(sql::execute(&mut job, "DELETE FROM t").await.unwrap(), 0);
        }
    });
}

#[tokio::test]
async fn the_rest_of_a_redis_transaction_fails_once_a_command_of_it_is_cancelled() {
    let server = RedisServer::start(&[]);
    let mut job = job(&grants(&format!("redis.r = '{}'", server.url())));
    let mut start = |command: &str| job.start_redis("r".into(), command.split(' ').map(Into::into).collect());
    let [_, _, read, _, blocked, write] =
        ["SET a 1", "INCR a", "GET a", "WATCH a", "BLPOP empty 0", "SET a 9"].map(&mut start);
    assert!(
        matches!(job.finish(read).await, Ok(Reply::Redis(items)) if matches!(&items[..], [Item::Bytes(a)] if a == b"2"))
    );
    until("it blocks", || server.query::<String>(&["INFO"]).contains("blocked_clients:1")).await;
    job.cancel(blocked);
    assert_error(job.finish(write).await, "Failed", "the connection was lost");
    assert_eq!(server.query::<u32>(&["GET", "a"]), 2);
}
