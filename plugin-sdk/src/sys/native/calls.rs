//! Background calls under test. A fake answers as soon as a call starts, and the reply is kept for `finish`.

use super::{Result, sql, try_with, with};
use crate::sql::{Rows, Value};
use crate::{HostError, http, redis};

pub enum Reply {
    Http(http::Response),
    Query(Rows),
    Execute(u64),
    Begin(sql::Transaction),
    Commit,
    Redis(redis::Reply),
}

fn keep(reply: Result<Reply>) -> u32 {
    let id = super::poll::new_id();
    with(|run| run.replies.insert(id, reply));
    id
}

pub fn start_http(request: http::Request) -> u32 {
    keep(super::http(request).map(Reply::Http))
}

pub fn start_query(database: &str, statement: &str, parameters: &[Value]) -> u32 {
    keep(sql::query(database, statement, parameters).map(Reply::Query))
}

pub fn start_execute(database: &str, statement: &str, parameters: &[Value]) -> u32 {
    keep(sql::execute(database, statement, parameters).map(Reply::Execute))
}

pub fn start_begin(database: &str) -> u32 {
    keep(sql::begin(database).map(Reply::Begin))
}

pub fn start_query_in(transaction: &sql::Transaction, statement: &str, parameters: &[Value]) -> u32 {
    keep(transaction.query(statement, parameters).map(Reply::Query))
}

pub fn start_execute_in(transaction: &sql::Transaction, statement: &str, parameters: &[Value]) -> u32 {
    keep(transaction.execute(statement, parameters).map(Reply::Execute))
}

pub fn start_commit(transaction: &sql::Transaction) -> u32 {
    keep(transaction.commit().map(|()| Reply::Commit))
}

pub fn start_redis(server: &str, words: &[Vec<u8>]) -> u32 {
    keep(super::redis(server, words).map(Reply::Redis))
}

pub fn finish(id: u32) -> Result<Reply> {
    with(|run| run.replies.remove(&id)).unwrap_or_else(|| Err(HostError::Invalid("the call has ended".into())))
}

pub fn cancel(id: u32) {
    // A transaction in the reply records its rollback when it is dropped, so that happens outside `try_with`.
    drop(try_with(|run| run.replies.remove(&id)));
}

pub fn redis_reply(reply: redis::Reply) -> redis::Reply {
    reply
}
