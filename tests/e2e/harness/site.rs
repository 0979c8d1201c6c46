//! A folder with a configuration, plugins and a store, in which a test runs `thallo` as a user would.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{PostgresServer, Process, ProcessOutput, RedisServer, Signal, eventually, guest, until};

/// A `[node]` table for tests that wait for a lease to run out.
pub const SHORT_LEASE: &str = "[node]\nheartbeat = \"200ms\"\nlease = \"1500ms\"\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Sqlite,
    Redis,
    Postgres,
}

impl Store {
    pub const ALL: [Self; 3] = [Self::Sqlite, Self::Redis, Self::Postgres];
}

pub struct Site {
    /// The store's server, if the site started one.
    pub redis: Option<RedisServer>,
    pub postgres: Option<PostgresServer>,
    pub url: String,
    /// The `thallo` to run: by default, the one built with the tests.
    pub program: PathBuf,
    /// Variables for every command.
    pub env: Vec<(&'static str, String)>,
    dir: TempDir,
}

impl Site {
    pub fn new(store: Store) -> Self {
        match store {
            Store::Sqlite => Self::at("sqlite:thallo.db"),
            Store::Redis => Self::on(RedisServer::start(&[])),
            Store::Postgres => Self::on_postgres(PostgresServer::start()),
        }
    }

    pub fn on_postgres(server: PostgresServer) -> Self {
        let mut site = Self::at(&server.url());
        site.postgres = Some(server);
        site
    }

    pub fn on(redis: RedisServer) -> Self {
        let mut site = Self::at(&redis.url());
        site.redis = Some(redis);
        site
    }

    pub fn at(url: &str) -> Self {
        let program = env!("CARGO_BIN_EXE_thallo").into();
        let site = Self {
            redis: None,
            postgres: None,
            url: url.into(),
            program,
            env: Vec::new(),
            dir: TempDir::new().unwrap(),
        };
        fs::create_dir(site.path("plugins")).unwrap();
        site.configure("");
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn is_embedded(&self) -> bool {
        self.url.starts_with("sqlite:")
    }

    /// Writes `thallo.toml`: the `[store]` table with its URL, and then `rest`.
    pub fn configure(&self, rest: &str) {
        self.write("thallo.toml", format!("[store]\nurl = {:?}\n{rest}\n", self.url));
    }

    /// Replaces a file atomically, so that a running node never reads half of it.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = NamedTempFile::new_in(self.dir.path()).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.persist(self.path(name)).unwrap();
    }

    /// Drops the built plugin `built` into the watched folder as `name`.
    pub fn plugin(&self, name: &str, built: &str) {
        self.write(&format!("plugins/{name}.wasm"), fs::read(guest(built)).unwrap());
    }

    /// Makes the command `thallo ARGS`. It inherits no `THALLO_` variable, and listens on no port unless a flag asks
    /// for one. All tests share one cache of compiled code.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"THALLO_")) {
            command.env_remove(name);
        }
        command.env("THALLO_LISTEN", "off");
        command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        command.envs(self.env.clone()).args(args).current_dir(self.dir.path()).stdin(Stdio::null());
        command
    }

    pub fn start(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> ProcessOutput {
        self.start(args).finish()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, Some(0), "{args:?}: {}", ran.stderr);
        ran.stdout
    }

    /// The objects that a command prints with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Vec<Value> {
        self.ok(&[args, &["--json"]].concat()).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Starts a node, and waits until it has joined.
    #[track_caller]
    pub fn node(&self, name: &str) -> Process {
        self.node_with(name, &[])
    }

    #[track_caller]
    pub fn node_with(&self, name: &str, args: &[&str]) -> Process {
        let mut node = self.start(&[&["run", "--name", name], args].concat());
        node.await_log(" ready ");
        let has_joined = |status: &Value| status["nodes"].as_array().unwrap().iter().any(|it| it["pid"] == node.pid());
        until("the node has joined", || has_joined(&self.status()));
        node
    }

    /// Waits for the embedded store's write lock, and holds it until the connection is dropped.
    pub fn lock_embedded_store(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(self.path("thallo.db")).unwrap();
        connection.busy_timeout(Duration::from_millis(200)).unwrap();
        until("the store is free", || connection.execute_batch("BEGIN IMMEDIATE").is_ok());
        connection
    }

    /// Stops a process with SIGSTOP. On SQLite the test holds the write lock meanwhile, because a process that is
    /// stopped in the middle of a write would lock every other one out.
    pub fn freeze(&self, process: &Process) {
        let _lock = self.is_embedded().then(|| self.lock_embedded_store());
        process.signal(Signal::STOP);
        let pid = rustix::process::Pid::from_raw(process.pid() as i32);
        rustix::process::waitpid(pid, rustix::process::WaitOptions::UNTRACED).unwrap();
    }

    /// Runs a node until there is nothing left to do. Gives its log.
    #[track_caller]
    pub fn drain(&self) -> String {
        let ran = self.run(&["run", "--name", "drain", "--until-idle"]);
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran.stderr
    }

    /// Enqueues one job, and returns its id.
    #[track_caller]
    pub fn enqueue(&self, job: Value) -> String {
        self.enqueue_all([job]).remove(0)
    }

    #[track_caller]
    pub fn enqueue_all(&self, jobs: impl IntoIterator<Item = Value>) -> Vec<String> {
        let file = NamedTempFile::new_in(self.dir.path()).unwrap();
        let lines: Vec<_> = jobs.into_iter().map(|job| format!("{job}\n")).collect();
        fs::write(&file, lines.concat()).unwrap();
        let receipts = self.json(&["enqueue", "--file", file.path().to_str().unwrap()]);
        assert_eq!(receipts.len(), lines.len(), "each job must get a receipt");
        receipts.iter().map(|receipt| receipt["id"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.json(&["job", "show", id]).remove(0)
    }

    /// Every job that `filters`, such as `["--state", "dead"]`, select.
    #[track_caller]
    pub fn jobs(&self, filters: &[&str]) -> Vec<Value> {
        self.json(&[&["job", "list", "--limit", "10000000"], filters].concat())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(&["status"]).remove(0)
    }

    /// How many jobs of all queues are in `state`.
    #[track_caller]
    pub fn count(&self, state: &str) -> u64 {
        self.status()["queues"].as_array().unwrap().iter().map(|queue| queue[state].as_u64().unwrap()).sum()
    }

    /// Waits until the only queue has no job left to run, and retention has left `kept` succeeded ones.
    #[track_caller]
    pub fn await_drained_and_pruned(&self, kept: u64) {
        until("only the jobs that are kept are left", || {
            let queue = self.status()["queues"][0].take();
            ["ready", "running", "retrying", "dead", "succeeded"].map(|state| &queue[state]) == [0, 0, 0, 0, kept]
        });
    }

    /// Waits until the job is in `state`, and gives it.
    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) -> Value {
        eventually(&format!("job {id} is {state}"), || {
            let job = self.job(id);
            assert!(job["state"] == state || job["finished_at"].is_null(), "it ended, and not as {state}: {job}");
            (job["state"] == state).then_some(job)
        })
    }

    #[track_caller]
    pub fn await_count(&self, state: &str, count: u64) {
        until(&format!("{count} jobs are {state}"), || self.count(state) == count);
    }
}
