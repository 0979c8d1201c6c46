//! The Lua scripts, each put together from its file, its includes and the names of its keys.

use std::sync::LazyLock;

use redis::Cmd;

use super::keys::{self, FORMAT, Keys};
use crate::store::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS};

/// What a script may do.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// It writes, even when Redis is full: that is how a full Redis gets drained.
    Drain,
    /// It adds data, so a full Redis refuses it before it starts.
    Grow,
    /// It adds new jobs, so it is not sent to a server that would lose them either.
    Accept,
}

pub(super) struct Script {
    pub source: String,
    sha: String,
    access: Access,
    per_queue: bool,
    /// The kind of its one further key, which Lua knows as a field of `K`.
    own_key: Option<&'static str>,
}

impl Script {
    fn new(access: Access, per_queue: bool, own_key: Option<&'static str>, parts: &[&str]) -> Self {
        let flags = match access {
            Access::Read => " flags=no-writes",
            Access::Drain => " flags=allow-oom",
            Access::Grow | Access::Accept => "",
        };
        let mut source = format!(
            "#!lua{flags}\nlocal FORMAT, MAX_JOBS, MAX_BYTES = {FORMAT}, {MAX_REQUEST_JOBS}, {MAX_REQUEST_BYTES}\n"
        );
        let queue: &[&str] = if per_queue { &keys::QUEUE } else { &[] };
        let mut positions = 1..;
        for (table, kinds) in [("S", &keys::SHARD[..]), ("Q", queue), ("K", own_key.as_slice())] {
            let fields: Vec<_> = kinds
                .iter()
                .zip(&mut positions)
                .map(|(kind, at)| format!("{} = KEYS[{at}]", keys::name_in_lua(kind)))
                .collect();
            source += &format!("local {table} = {{ {} }}\n", fields.join(", "));
        }
        source.extend(parts.iter().copied());
        let sha = redis::Script::new(&source).get_hash().to_owned();
        Self { source, sha, access, per_queue, own_key }
    }

    pub fn writes(&self) -> bool {
        self.access != Access::Read
    }

    pub fn accepts_jobs(&self) -> bool {
        self.access == Access::Accept
    }

    /// The command with all its keys declared, ready for arguments. `queue` and `own` name the keys
    /// of a script that has such.
    pub fn command(&self, keys: &Keys, queue: &str, own: &str) -> Cmd {
        let mut names = Vec::from(keys::SHARD.map(|kind| keys.of_shard(kind)));
        if self.per_queue {
            names.extend(keys::QUEUE.map(|kind| keys.named(kind, queue)));
        }
        names.extend(self.own_key.map(|kind| keys.named(kind, own)));
        let mut command = redis::cmd("EVALSHA");
        command.arg(&self.sha).arg(names.len()).arg(names);
        command
    }
}

macro_rules! scripts {
    ($($name:ident = $file:literal, $access:ident, $per_queue:expr, $own:expr, [$($include:literal),*];)*) => {
        pub(super) static ALL: &[&LazyLock<Script>] = &[$(&$name),*];
        $(pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            let parts = [
                include_str!("lua/lib/base.lua"),
                $(include_str!(concat!("lua/lib/", $include, ".lua")),)*
                include_str!(concat!("lua/", $file, ".lua")),
            ];
            Script::new(Access::$access, $per_queue, $own, &parts)
        });)*
    };
}

const QUEUE: bool = true;
const SHARD: bool = false;

scripts! {
    ENQUEUE = "enqueue", Accept, QUEUE, Some("request"),
        ["hash", "positions", "groups", "due", "uniques", "outbox", "waits", "insert", "leases"];
    EXCHANGE = "exchange", Drain, QUEUE, Some("sequences"),
        ["hash", "positions", "groups", "due", "uniques", "outbox", "waits", "insert", "state", "effects", "ends",
         "settle", "claim", "rate", "leases", "cluster"];
    RESYNC = "resync", Drain, QUEUE, Some("sequences"), ["leases"];
    ORPHANED = "orphaned", Read, QUEUE, None, ["leases"];
    RECOVER = "recover", Drain, QUEUE, None,
        ["hash", "positions", "groups", "uniques", "outbox", "waits", "ends", "settle", "leases"];
    TRIM = "trim", Drain, QUEUE, None, ["hash", "positions", "uniques", "outbox", "waits", "ends"];
    LOAD = "load", Read, QUEUE, None, [];
    LIST = "list", Read, QUEUE, None, [];
    SUMMARIZE_GROUP = "summarize_group", Read, QUEUE, None, [];
    AMEND = "amend", Drain, QUEUE, None, ["hash", "positions", "groups", "uniques", "outbox", "waits", "ends"];
    COUNTS = "counts", Read, QUEUE, None, [];
    COUNT_CLAIMABLE = "count_claimable", Read, QUEUE, None, [];
    WATCH = "watch", Drain, SHARD, None, [];
    WRITE_STATE = "write_state", Drain, SHARD, None, ["hash", "state"];
    LIST_STATE = "list_state", Read, SHARD, None, [];
    SAVE_STEP = "save_step", Drain, QUEUE, None, ["leases"];
    OUTBOX_ADDRESSES = "outbox_addresses", Read, SHARD, None, [];
    READ_OUTBOX = "read_outbox", Read, SHARD, None, [];
    DELIVER = "deliver", Drain, QUEUE, None, ["hash", "positions", "groups", "due", "uniques", "outbox", "waits", "insert"];
    DISCARD = "discard", Drain, SHARD, None, [];
    WRITE_CHUNK = "write_chunk", Grow, SHARD, Some("blob"), [];
    DELETE_BLOB = "delete_blob", Drain, SHARD, Some("blob"), [];
    HEARTBEAT = "heartbeat", Drain, SHARD, None, ["leases", "cluster"];
    SNAPSHOT = "snapshot", Read, SHARD, None, ["cluster"];
    SWAP_STATE = "swap_state", Drain, SHARD, None, ["cluster"];
    FORGET = "forget", Drain, SHARD, Some("sequences"), ["leases"];
    LISTEN = "listen", Drain, SHARD, None, [];
    PUBLISH = "publish", Grow, SHARD, None, [];
    DENIED = "denied", Read, SHARD, None, [];
    EVENTS = "events", Read, SHARD, None, [];
}
