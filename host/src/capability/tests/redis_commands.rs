use super::redis::RedisServer;
use super::*;
use crate::capability::bindings::thallo::plugin::redis::{Host, Item};

/// Gives the reply's items with spaces between them.
pub async fn ask(job: &mut Capabilities, command: &str) -> Result<String, Error> {
    let items = job.command("r".into(), command.split_whitespace().map(Into::into).collect()).await?;
    let shown = items.into_iter().map(|item| match item {
        Item::Nil => "nil".into(),
        Item::Integer(number) => format!(":{number}"),
        Item::Bytes(bytes) => bytes.escape_ascii().to_string(),
        Item::Array(length) => format!("*{length}"),
    });
    Ok(shown.collect::<Vec<_>>().join(" "))
}

async fn script(job: &mut Capabilities, commands: &str) -> String {
    let mut last = String::new();
    for command in commands.split(';') {
        last = ask(job, command).await.unwrap();
    }
    last
}

/// Starts a server, and grants a pool of one connection, so that each job gets the connection of the job before it.
fn start() -> (RedisServer, Arc<Grants>) {
    let server = RedisServer::start(&[]);
    let grants = grants(&format!("redis.r = '{}'\nconnections = 1\nmax_reply = '64KiB'", server.url()));
    (server, grants)
}

fn has(server: &RedisServer, line: &str) -> bool {
    server.query::<String>(&["INFO"]).lines().any(|it| it == line)
}

#[tokio::test]
async fn replies_keep_their_shape_and_bytes() {
    let (server, grants) = start();
    let mut job = job(&grants);
    job.command("r".into(), vec!["set".into(), "a".into(), b"\xff\r\n\0".into()]).await.unwrap();
    assert_eq!(ask(&mut job, "MGET a b").await.unwrap(), r"*2 \xff\r\n\x00 nil");
    assert_eq!(ask(&mut job, "EVAL return{-1,{},{'',{2}}} 0").await.unwrap(), "*3 :-1 *0 *2  *1 :2");
    assert_error(ask(&mut job, "LPUSH a 1").await, "Failed", "Redis \"r\": WRONGTYPE");
    assert_error(ask(&mut job, "GET").await, "Invalid", "wrong number of arguments");
    assert_error(ask(&mut job, "").await, "Invalid", "empty");
    assert!(has(&server, "total_connections_received:2"));
}

#[tokio::test]
async fn the_url_gives_the_password_and_the_database() {
    let server = RedisServer::start(&["--requirepass", "hunter2"]);
    let at = |password, db| job(&grants(&format!("redis.r = 'redis://:{password}@127.0.0.1:{}/{db}'", server.port())));
    assert_eq!(script(&mut at("hunter2", 3), "SET a 1; INFO keyspace").await.matches("db3:keys=1").count(), 1);
    assert_error(ask(&mut at("hunter22", 3), "PING").await, "Failed", "refuses the user or password");
    assert_error(ask(&mut at("hunter2", 99), "PING").await, "Failed", "out of range");
}

#[tokio::test]
async fn a_blocking_command_keeps_no_job_out_and_takes_nothing_once_cut_short() {
    let (server, grants) = start();
    let (mut waiter, mut other) = (job(&grants), job(&grants));
    let mut waiting = Box::pin(ask(&mut waiter, "blpop list 0"));
    cut_short(&mut waiting, || has(&server, "blocked_clients:1")).await;
    script(&mut other, "RPUSH list a").await;
    assert_eq!(waiting.await.unwrap(), "*2 list a");

    cut_short(ask(&mut waiter, "BLPOP list 0"), || has(&server, "blocked_clients:1")).await;
    until("it has hung up", || has(&server, "blocked_clients:0")).await;
    assert_eq!(script(&mut other, "RPUSH list b; LPOP list").await, "b");
}

#[tokio::test]
async fn no_job_changes_the_connection_of_the_next() {
    let (_server, grants) = start();
    let mut job = job(&grants);
    for command in ["select 1", "SUBSCRIBE a", "MONITOR", "CLIENT REPLY OFF", "HELLO 3", "script debug yes", "QUIT"] {
        assert_error(ask(&mut job, command).await, "Invalid", "is refused");
    }
    assert_eq!(script(&mut job, "MULTI; SET a 1").await, "QUEUED");
    job.end();
    job.begin(&call("main", "").into());
    assert_eq!(script(&mut job, "GET a").await, "nil");
}

#[tokio::test]
async fn a_job_keeps_its_connection_from_watch_until_exec() {
    let (server, grants) = start();
    let (mut first, mut second) = (job(&grants), job(&grants));
    assert_eq!(script(&mut first, "WATCH a; GET a; MULTI; INCR a; INCR a; EXEC").await, "*2 :1 :2");
    script(&mut second, "WATCH a").await;
    stays_pending(ask(&mut first, "PING")).await;
    server.query::<()>(&["SET", "a", "7"]);
    assert_eq!(script(&mut second, "MULTI; INCR a; EXEC").await, "nil");
    script(&mut first, "MULTI; LPUSH a 1; INCR a").await;
    assert_error(ask(&mut first, "EXEC").await, "Failed", "WRONGTYPE");
    assert_eq!(script(&mut second, "GET a").await, "8");
}

#[tokio::test]
async fn wait_runs_only_on_the_connection_that_wrote() {
    let (_server, grants) = start();
    let mut job = job(&grants);
    script(&mut job, "SET a 1").await;
    assert_error(ask(&mut job, "wait 0 0").await, "Invalid", "WATCH");
    assert_eq!(script(&mut job, "WATCH a; SET a 2; WAIT 0 0").await, ":0");
}

#[tokio::test]
async fn a_lost_transaction_runs_none_of_its_commands() {
    let (mut server, grants) = start();
    let mut job = job(&grants);
    script(&mut job, "MULTI").await;
    server.restart();
    assert_error(ask(&mut job, "SET a 1").await, "Failed", "");
    assert_error(ask(&mut job, "SET a 2").await, "Failed", "was lost");
    assert_error(ask(&mut job, "EXEC").await, "Failed", "was lost");
    assert_eq!(script(&mut job, "GET a").await, "nil");
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused_and_the_next_is_its_own() {
    let (_server, grants) = start();
    let mut job = job(&grants);
    script(&mut job, "SETRANGE big 70000 a; SETRANGE half 40000 a").await;
    for command in ["GET big", "MGET half half", "SRANDMEMBER set -5000"] {
        script(&mut job, "SADD set a").await;
        assert_error(ask(&mut job, command).await, "TooLarge", "`plugin.p.max_reply`");
        assert_eq!(script(&mut job, "ECHO next").await, "next");
    }
}
