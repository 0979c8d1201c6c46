//! The Lua scripts, each put together from its file, its includes and the names of its keys.

use std::sync::LazyLock;

use redis::Cmd;

use super::keys::{FORMAT, Keys};
use crate::job::NEVER;
use crate::store::{EXPIRY_HORIZON, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, MAX_SIGNAL_BYTES, MAX_SIGNALS, RATE_SLACK};
use crate::time::LONGEST;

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

/// How a script stands to exports and imports. lib/format.lua acts on it.
#[derive(Clone, Copy, Debug)]
enum Role {
    /// It is refused during an import. If it writes, any export that is under way fails.
    Request,
    /// It writes nothing that an export carries, so that goes on.
    Transient,
    /// It is a part of an import.
    Import,
}

pub(super) struct Script {
    pub source: String,
    sha: String,
    access: Access,
}

impl Script {
    fn new(access: Access, role: Role, parts: &[&str]) -> Self {
        let flags = match access {
            Access::Read => " flags=no-writes",
            Access::Drain => " flags=allow-oom",
            Access::Grow | Access::Accept => "",
        };
        let writes = access != Access::Read;
        let mut source = format!(
            "#!lua{flags}\nlocal FORMAT, MAX_JOBS, MAX_BYTES, WRITES, ROLE = \
             {FORMAT}, {MAX_REQUEST_JOBS}, {MAX_REQUEST_BYTES}, {writes}, '{role:?}'\n\
             local NEVER, EXPIRY_HORIZON, RATE_SLACK, LONGEST_MICROS = {}, {}, {}, {}\n\
             local MAX_SIGNALS, MAX_SIGNAL_BYTES = {MAX_SIGNALS}, {MAX_SIGNAL_BYTES}\n",
            NEVER.0,
            EXPIRY_HORIZON.as_millis(),
            RATE_SLACK.as_micros(),
            LONGEST.as_micros(),
        );
        source.extend(parts.iter().copied());
        let sha = redis::Script::new(&source).get_hash().to_owned();
        Self { source, sha, access }
    }

    pub fn writes(&self) -> bool {
        self.access != Access::Read
    }

    pub fn accepts_jobs(&self) -> bool {
        self.access == Access::Accept
    }

    /// The command, ready for arguments. `queue` is empty for a script that concerns no single queue.
    ///
    /// A script learns the names of most of its keys only as it runs, so it declares just two. They route it to the
    /// shard's slot, which has all the others too. The second never exists. So while that slot migrates, Redis finds a
    /// key missing on either server, and runs the script on neither.
    pub fn command(&self, keys: &Keys, queue: &str) -> Cmd {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&self.sha).arg(2).arg(keys.of_shard("meta")).arg(keys.named("queue", queue));
        command
    }
}

macro_rules! role {
    () => {
        Role::Request
    };
    ($role:ident) => {
        Role::$role
    };
}

/// The text of a file of `lua/lib/`. `JOBS` stands for all that a script needs to move jobs, each after those that it uses.
/// `LISTS` stands for what it needs to read tenants' lists.
macro_rules! library {
    (JOBS) => {
        concat!(
            library!("hash"),
            library!("positions"),
            library!("records"),
            library!("groups"),
            library!("uniques"),
            library!("outbox"),
            library!("steps"),
            library!("waits"),
            library!("tenants"),
            library!("entries"),
            library!("chunks"),
            library!("lines"),
            library!("expiry"),
            library!("withdraw"),
            library!("debounce"),
            library!("flow"),
        )
    };
    (LISTS) => {
        concat!(library!("hash"), library!("positions"), library!("tenants"), library!("entries"), library!("chunks"))
    };
    ($name:literal) => {
        include_str!(concat!("lua/lib/", $name, ".lua"))
    };
}

macro_rules! scripts {
    ($($name:ident = $file:literal, $access:ident $(+ $role:ident)?, [$($include:tt),*];)*) => {
        pub(super) static ALL: &[&LazyLock<Script>] = &[$(&$name),*];
        $(pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            let parts = [
                library!("base"),
                $(library!($include),)*
                include_str!(concat!("lua/", $file, ".lua")),
            ];
            Script::new(Access::$access, role!($($role)?), &parts)
        });)*
    };
}

scripts! {
    ENQUEUE = "enqueue", Accept, ["format", "staged", JOBS, "due", "insert", "leases"];
    EXCHANGE = "exchange", Drain,
        ["format", "staged", JOBS, "due", "insert", "state", "effects", "ends", "history", "settle", "untenanted", "deal", "claim",
         "rate", "leases", "cluster"];
    UNSTAGE = "unstage", Drain, ["format", JOBS, "insert"];
    RESYNC = "resync", Drain, ["format", "leases"];
    ORPHANED = "orphaned", Read, ["format", "leases"];
    RECOVER = "recover", Drain, ["format", "staged", JOBS, "ends", "history", "settle", "leases"];
    RECORD_START = "record_start", Drain, ["format", "leases"];
    TRIM = "trim", Drain, ["format", "staged", JOBS, "ends"];
    LOCATE = "locate", Read, ["format", "staged", "records"];
    UNFINISHED = "unfinished", Read, ["format", "staged", "records"];
    LOAD = "load", Read, ["format", "staged", "records"];
    LIST = "list", Read, ["format", "staged", LISTS];
    SUMMARIZE_GROUP = "summarize_group", Read, ["format", "staged"];
    FIND_BLOCKER = "find_blocker", Read, ["format", "staged"];
    AMEND = "amend", Drain, ["format", "staged", JOBS, "ends"];
    EXPIRED_JOBS = "expired_jobs", Read, ["format"];
    CHANGE_TENANT = "change_tenant", Drain, ["format", "staged", "hash", "positions", "tenants"];
    LIST_TENANTS = "list_tenants", Read, ["format", "staged"];
    LOAD_TENANTS = "load_tenants", Read, ["format", "staged", LISTS];
    COUNTS = "counts", Read, ["format", "staged"];
    COUNT_CLAIMABLE = "count_claimable", Read, ["format", "staged"];
    WATCH = "watch", Drain + Transient, ["format"];
    WRITE_STATE = "write_state", Drain, ["format", "hash", "records", "state"];
    RESERVE_STATE = "reserve_state", Drain, ["format", "hash", "records", "state"];
    LIST_STATE = "list_state", Read, ["format"];
    SAVE_STEP = "save_step", Drain, ["format", "leases", "steps"];
    ALL_STEPS = "all_steps", Read, ["format"];
    READ_ENDS = "read_ends", Read, ["format", "steps"];
    SIGNAL = "signal", Accept, ["format", "staged", JOBS, "signals"];
    LIST_SCHEDULES = "list_schedules", Read, ["format", "schedules"];
    DUE_SCHEDULES = "due_schedules", Read, ["format", "schedules"];
    SWAP_SCHEDULES = "swap_schedules", Drain, ["format", "schedules"];
    ORIGIN = "origin", Drain + Transient, ["format"];
    OUTBOX_ADDRESSES = "outbox_addresses", Read, ["format"];
    READ_OUTBOX = "read_outbox", Read, ["format"];
    DELIVER = "deliver", Drain, ["format", "staged", JOBS, "due", "insert", "signals"];
    DISCARD = "discard", Drain, ["format"];
    WRITE_CHUNK = "write_chunk", Grow, ["format"];
    DELETE_BLOB = "delete_blob", Drain, ["format"];
    HEARTBEAT = "heartbeat", Drain, ["format", "leases", "cluster"];
    SNAPSHOT = "snapshot", Read, ["format", "cluster"];
    SWAP_STATE = "swap_state", Drain, ["format", "cluster"];
    FORGET = "forget", Drain, ["format", "leases"];
    LISTEN = "listen", Drain + Transient, ["format"];
    PUBLISH = "publish", Grow + Transient, ["format"];
    EVENTS = "events", Read, ["format"];
    EXPORT_BEGIN = "export_begin", Drain + Transient, ["format", "staged"];
    EXPORT_PAGE = "export_page", Read, ["format", "unchanged"];
    EXPORT_VALUES = "export_values", Read, ["format", "unchanged"];
    EXPORT_SORTED = "export_sorted", Read, ["format", "unchanged"];
    EXPORT_LIST = "export_list", Drain + Transient, ["format", "unchanged"];
    EXPORT_GROUPS = "export_groups", Read, ["format", "unchanged"];
    EXPORT_LINES = "export_lines", Read, ["format", "unchanged", LISTS];
    EXPORT_JOBS = "export_jobs", Read, ["format", "unchanged", "records"];
    IMPORT_BEGIN = "import_begin", Accept + Import, ["format"];
    IMPORT_SHARD = "import_shard", Accept + Import, ["format", "progress", "cluster", "outbox", "steps", "schedules"];
    IMPORT_QUEUE = "import_queue", Accept + Import, ["format", "progress", JOBS, "insert", "ends"];
    IMPORT_CANCELLATIONS = "amend", Accept + Import, ["format", JOBS, "ends"];
    IMPORT_FINISH = "import_finish", Drain + Import, ["format", "progress"];
    DENIED = "denied", Read, [];
    NEEDS_MIGRATION = "needs_migration", Read, [];
    MIGRATE = "migrate", Drain, ["records"];
}
