//! Keeps a `redis` grant away from a store on the same server.
//!
//! One server has many addresses, so each new connection looks for the store's keys there. Where it finds
//! them, or cannot tell, commands that name those keys or act on the whole server are refused.

use std::io;

use super::Item;
use super::wire::{MAX_SHORT_REPLY, Reply, Wire};
use crate::capability::Error;
use crate::config::RedisStore;

/// These commands change or show the whole server, whichever database is selected.
const SERVER_WIDE: &str = "ACL BGREWRITEAOF BGSAVE CLUSTER COMMANDLOG CONFIG DEBUG FAILOVER FLUSHALL FLUSHSLOT \
    FUNCTION HOTKEYS MIGRATE MODULE REPLICAOF SAVE SENTINEL SFLUSH SHUTDOWN SLAVEOF SLOWLOG SWAPDB TFCALL TFCALLASYNC \
    TFUNCTION TRIMSLOTS";
/// These commands run or manage scripts, which can build any key's name and select any database.
const SCRIPTS: &str = "EVAL EVAL_RO EVALSHA EVALSHA_RO FCALL FCALL_RO SCRIPT";
/// These commands reach keys of the selected database without naming them.
const DATABASE_WIDE: &str = "FLUSHDB FT.CREATE FT.DROP FT.DROPINDEX RANDOMKEY";
/// A script that gives 1 if the server's ACL keeps this user's scripts from the store. Its argument is the store's
/// `meta` key.
const IS_CONFINED: &str = "local allows = redis.acl_check_cmd
    if allows('hget', ARGV[1], 'f') or allows('del', ARGV[1]) then return 0 end
    if allows('flushall') or allows('flushdb') or allows('swapdb', '0', '1') then return 0 end
    return 1";

/// What one connection must keep away from. The default is a server with no store, where everything is allowed.
#[derive(Default)]
pub struct StoreGuard {
    /// The prefixes of the keys and channels of the stores on this server.
    prefixes: Vec<String>,
    shares_database: bool,
    refuses_scripts: bool,
}

impl StoreGuard {
    /// Looks for each of `stores` on the server. `db` is the database that the connection has selected, and it is
    /// selected again afterwards.
    pub async fn find(wire: &mut Wire, db: i64, stores: &[RedisStore]) -> io::Result<Self> {
        let mut store_guard = Self::default();
        for store in stores {
            let meta = format!("{{{}}}:meta", store.namespace);
            if !may_exist(wire, db, store.db, &meta).await? {
                continue;
            }
            // The second prefix covers partitions' stores, which other nodes may have even if this one does not.
            store_guard.prefixes.extend([format!("{{{}}}:", store.namespace), format!("{{{}.", store.namespace)]);
            store_guard.shares_database |= store.db == db;
            let confined = wire.send(&["EVAL", IS_CONFINED, "0", &meta], MAX_SHORT_REPLY).await?;
            store_guard.refuses_scripts |= integer(&confined) != Some(1);
        }
        Ok(store_guard)
    }

    /// Refuses a command that could reach a store. `name` is the first of `words` in upper case. `is_queued` says that
    /// the reply will come within EXEC's, where `hide_keys` cannot filter it.
    pub fn check(&self, name: &str, words: &[Vec<u8>], is_queued: bool) -> Result<(), Error> {
        if self.prefixes.is_empty() {
            return Ok(());
        }
        let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
        let flushes_scripts = name == "SCRIPT" && words.get(1).is_some_and(|it| !it.eq_ignore_ascii_case(b"LOAD"));
        let reaches_unnamed_keys = is_in(DATABASE_WIDE)
            || (is_queued && is_in("KEYS SCAN"))
            || (is_in("SORT SORT_RO") && words.iter().skip(2).any(|pattern| self.may_match(pattern)));
        let (why, advice) = if words.iter().any(|word| self.covers(word)) {
            ("names a key or channel of the store", "use names that do not start with the store's `{NAMESPACE}`")
        } else if is_in(SERVER_WIDE) || flushes_scripts {
            ("acts on the whole server, which holds the store", "grant another server")
        } else if self.refuses_scripts && is_in(SCRIPTS) {
            let advice = "grant another server, or a user whose ACL has neither the store's keys nor `@dangerous`";
            ("could reach the store, which is on this server", advice)
        } else if self.shares_database && reaches_unnamed_keys {
            ("could reach the store, which is in this database", "grant another database")
        } else {
            return Ok(());
        };
        Err(Error::Denied(format!("{name} {why}: {advice}")))
    }

    /// Takes the store's keys out of the reply to KEYS or SCAN.
    pub fn hide_keys(&self, name: &str, mut reply: Vec<Item>) -> Vec<Item> {
        // SCAN's list of keys comes after the outer array's length and the cursor.
        let start = match name {
            "KEYS" => 0,
            "SCAN" => 2,
            _ => return reply,
        };
        if self.shares_database && matches!(reply.get(start), Some(Item::Array(_))) {
            let mut keys = reply.split_off(start + 1);
            keys.retain(|key| !matches!(key, Item::Bytes(key) if self.covers(key)));
            reply[start] = Item::Array(keys.len() as _);
            reply.append(&mut keys);
        }
        reply
    }

    fn covers(&self, word: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| word.starts_with(prefix.as_bytes()))
    }

    /// Whether a pattern of SORT could name a key of the store. SORT puts each element in the place of the `*`, and
    /// reads the key of that name.
    fn may_match(&self, pattern: &[u8]) -> bool {
        let fixed = pattern.iter().position(|&byte| byte == b'*').map(|star| &pattern[..star]);
        fixed.is_some_and(|fixed| self.prefixes.iter().any(|prefix| prefix.as_bytes().starts_with(fixed)))
    }
}

/// Whether `key` may exist in the database `db`. This is false only if the server says that it does not.
async fn may_exist(wire: &mut Wire, own_db: i64, db: i64, key: &str) -> io::Result<bool> {
    if db != own_db
        && let Reply::Refused(why) = wire.send(&["SELECT", &db.to_string()], MAX_SHORT_REPLY).await?
    {
        return Ok(!why.contains("out of range") && !why.contains("cluster mode"));
    }
    // An error counts as a yes. An ACL's refusal tells nothing about the key, and a cluster's redirection means that
    // the store may be on another of its nodes.
    let found = wire.send(&["EXISTS", key], MAX_SHORT_REPLY).await?;
    if db != own_db && !matches!(wire.send(&["SELECT", &own_db.to_string()], MAX_SHORT_REPLY).await?, Reply::Items(_)) {
        return Err(io::Error::other(format!("the server refuses the database {own_db}")));
    }
    Ok(integer(&found) != Some(0))
}

fn integer(reply: &Reply) -> Option<i64> {
    let Reply::Items(items) = reply else { return None };
    if let [Item::Integer(number)] = items[..] { Some(number) } else { None }
}
