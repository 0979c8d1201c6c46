//! One granted Redis server: its pool, and the commands and transactions that run on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::Item;
use super::connection::Connection;
use super::wire::Reply;
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::{Pool, PooledConnection};
use crate::config::RedisUrl;

/// These commands would change a connection for the jobs that use it later, or never end their reply.
const REFUSED_COMMANDS: &str = "ASKING AUTH CLIENT HELLO MONITOR PSUBSCRIBE PSYNC PUNSUBSCRIBE QUIT READONLY \
    READWRITE REPLCONF RESET SELECT SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE SYNC UNSUBSCRIBE";
/// These commands take no permit of the pool. Otherwise the jobs that block in them could hold every permit, and keep
/// out the job that they wait for.
const BLOCKING_COMMANDS: &str = "BLMOVE BLMPOP BLPOP BRPOP BRPOPLPUSH BZMPOP BZPOPMAX BZPOPMIN";
/// The prefixes of the errors that no later attempt would change.
const PERMANENT_ERRORS: [&str; 3] = ["ERR unknown command", "ERR wrong number of arguments", "ERR syntax error"];

pub struct Server {
    url: RedisUrl,
    pool: Arc<Pool<Connection>>,
}

/// A job's unfinished transaction on each server. Dropping one closes its connection, which discards it. Each command
/// holds the lock while it runs, which keeps the job's commands in order.
pub type Transactions = BTreeMap<String, Arc<Mutex<Option<Transaction>>>>;

#[derive(Default)]
pub struct Transaction {
    /// None once the connection is lost. The transaction's further commands then fail, rather than run outside it.
    pooled: Option<PooledConnection<Connection>>,
    is_queuing: bool,
}

impl Server {
    pub fn new(url: RedisUrl, connections: usize) -> Self {
        Self { url, pool: Pool::new(connections) }
    }

    pub async fn check(&self, settings: &ConnectionSettings) -> Result<String, Error> {
        self.command(settings, &mut None, &[b"PING".into()]).await.map(|_| "it answers".into())
    }

    pub(super) async fn command(
        &self,
        settings: &ConnectionSettings,
        unfinished: &mut Option<Transaction>,
        words: &[Vec<u8>],
    ) -> Result<Vec<Item>, Error> {
        let name = name_of(words)?;
        let was_open = unfinished.is_some();
        // If the command is cancelled, this placeholder stays, so the rest of the transaction does not run without it.
        let lost = |open: &mut Transaction| Transaction { pooled: None, is_queuing: open.is_queuing };
        let placeholder = unfinished.as_mut().map(lost);
        let mut transaction = match std::mem::replace(unfinished, placeholder) {
            Some(transaction) => transaction,
            // These wait only for the writes of their own connection. On any other, they would report success at once.
            None if matches!(name.as_str(), "WAIT" | "WAITAOF") => {
                let why =
                    "counts only its own connection's writes; keep one with WATCH before them, and UNWATCH after it";
                return Err(Error::Invalid(format!("{name} {why}")));
            }
            None => {
                let permit = if blocks(&name, words) { None } else { self.pool.permit().await };
                let pooled = self.pool.checkout(permit, Box::pin(Connection::open(settings, &self.url))).await?;
                Transaction { pooled: Some(pooled), is_queuing: false }
            }
        };
        let reply = transaction.send(settings, &name, words).await;
        let is_open = match name.as_str() {
            "WATCH" => was_open || reply.is_ok(),
            "MULTI" => {
                transaction.is_queuing |= reply.is_ok();
                was_open || reply.is_ok()
            }
            "EXEC" | "DISCARD" => was_open && !transaction.is_queuing && transaction.pooled.is_some(),
            "UNWATCH" => transaction.is_queuing,
            _ => was_open,
        };
        *unfinished = None;
        if is_open {
            *unfinished = Some(transaction);
        } else if let Some(pooled) = transaction.pooled {
            // After a refused EXEC or DISCARD, the server may still be queuing.
            if !(was_open && reply.is_err()) {
                pooled.release();
            }
        }
        reply
    }
}

impl Transaction {
    async fn send(&mut self, settings: &ConnectionSettings, name: &str, words: &[Vec<u8>]) -> Result<Vec<Item>, Error> {
        let lost = || Error::Failed("the connection was lost since WATCH or MULTI; end with DISCARD".into());
        self.pooled.as_ref().ok_or_else(lost)?.connection.store_guard.check(name, words, self.is_queuing)?;
        let mut pooled = self.pooled.take().ok_or_else(lost)?;
        let reply = match pooled.connection.wire.send(words, settings.max_reply).await {
            Ok(Reply::Items(items)) => Ok(pooled.connection.store_guard.hide_keys(name, items)),
            Ok(Reply::TooLarge) => return Err(settings.too_large("the reply")),
            Ok(Reply::Refused(why)) if PERMANENT_ERRORS.iter().any(|start| why.starts_with(start)) => {
                Err(Error::Invalid(why))
            }
            // After a failover, the URL may lead to another server than this connection does.
            Ok(Reply::Refused(why)) if why.starts_with("READONLY") => {
                pooled.close_with_idle();
                return Err(Error::Failed(why));
            }
            Ok(Reply::Refused(why)) => Err(Error::Failed(why)),
            Err(error) => {
                pooled.close_with_idle();
                return Err(Error::Failed(error.to_string()));
            }
        };
        self.pooled = Some(pooled);
        reply
    }
}

/// Gives the command's name in upper case, or an error if no plugin may send that command.
fn name_of(words: &[Vec<u8>]) -> Result<String, Error> {
    let word = |index: usize| words.get(index).map(|word| word[..word.len().min(32)].to_ascii_uppercase());
    let name = word(0).ok_or_else(|| Error::Invalid("the command is empty".into()))?;
    let name = String::from_utf8_lossy(&name).into_owned();
    if REFUSED_COMMANDS.split(' ').any(|refused| refused == name)
        || (name == "SCRIPT" && word(1) == Some(b"DEBUG".into()))
    {
        return Err(Error::Invalid(format!("{name} is refused, since jobs share their connections")));
    }
    Ok(name)
}

fn blocks(name: &str, words: &[Vec<u8>]) -> bool {
    BLOCKING_COMMANDS.split(' ').any(|blocking| blocking == name)
        || (name.starts_with("XREAD") && words.iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK")))
}
