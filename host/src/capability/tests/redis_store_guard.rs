//! A `redis` grant on a server that holds a store.

use super::redis::RedisServer;
use super::redis_commands::ask;
use super::*;
use crate::config::{PluginConfig, RedisStore};

/// A server whose database 0 has the keys of a store.
fn start() -> RedisServer {
    let server = RedisServer::start(&[]);
    server.query::<()>(&["HSET", "{shop}:meta", "format", "1"]);
    server.query::<()>(&["HSET", "{shop}:jobs", "a", "payload"]);
    server
}

fn job_on(url: &str) -> Capabilities {
    let mut config: PluginConfig = toml::from_str(&format!("redis.r = '{url}'")).unwrap();
    config.redis_stores = vec![RedisStore { db: 0, namespace: "shop".into(), hosts: Vec::new() }];
    job(&Grants::new("p".parse().unwrap(), config))
}

#[tokio::test]
async fn no_command_reaches_the_store_from_any_database() {
    let server = start();
    let anywhere = "HGETALL {shop}:jobs;del mine {shop}:jobs;RENAME mine {shop}:jobs;\
        COPY mine {shop}:jobs DB 0 REPLACE;MOVE {shop}:state 0;SET {shop.bulk}:jobs x;\
        SORT mine STORE {shop}:jobs;PUBLISH {shop}:meta c;flushall;SWAPDB 0 1;\
        CONFIG SET maxmemory 1;EVAL return 0;EVALSHA a 0;FCALL f 0;SCRIPT FLUSH;FUNCTION FLUSH;SLOWLOG GET;\
        ACL SETUSER default off;DEBUG RELOAD;REPLICAOF no one;SHUTDOWN NOSAVE";
    let beside = "FLUSHDB;RANDOMKEY;SORT mine BY nosort GET *->a;SORT_RO mine GET {sh*:jobs->a";
    for (db, commands) in [(0, anywhere), (1, anywhere), (0, beside)] {
        let mut job = job_on(&format!("{}/{db}", server.url()));
        for command in commands.split(';') {
            assert_error(ask(&mut job, command).await, "Denied", "the store");
        }
    }
    assert_eq!(server.query::<u32>(&["DBSIZE"]), 2);
}

#[tokio::test]
async fn other_keys_work_and_the_stores_are_not_listed() {
    let server = start();
    let mut job = job_on(&server.url());
    for (command, reply) in [
        ("RPUSH {shopping}:list 1", ":1"),
        ("KEYS *", "*1 {shopping}:list"),
        ("SCAN 0 COUNT 100", "*2 0 *1 {shopping}:list"),
        ("SORT {shopping}:list GET weight:*", "*1 nil"),
        ("PUBLISH news hello", ":0"),
        ("MULTI", "OK"),
    ] {
        assert_eq!(ask(&mut job, command).await.unwrap(), reply, "{command}");
    }
    assert_error(ask(&mut job, "KEYS *").await, "Denied", "another database");
    ask(&mut job, "INCR n").await.unwrap();
    assert_eq!(ask(&mut job, "EXEC").await.unwrap(), "*1 :1");

    // Looking for the store leaves the connection in its own database.
    let mut job = job_on(&format!("{}/1", server.url()));
    assert_eq!(ask(&mut job, "DBSIZE").await.unwrap(), ":0");
}

#[tokio::test]
async fn scripts_run_beside_the_store_only_for_a_user_whose_acl_keeps_them_from_it() {
    let server = start();
    for (rules, runs) in [("~app:* +@all -@dangerous", true), ("~app:* +@all", false), ("~* +@all -@dangerous", false)]
    {
        let words: Vec<_> = "ACL SETUSER app reset on >pw".split(' ').chain(rules.split(' ')).collect();
        server.query::<()>(&words);
        let mut job = job_on(&server.url().replace("//", "//app:pw@"));
        match ask(&mut job, "EVAL return(7) 0").await {
            reply if runs => assert_eq!(reply.unwrap(), ":7"),
            reply => assert_error(reply, "Denied", "whose ACL"),
        }
    }
}
