//! A real Redis server on a free loopback port, for one test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const PERSISTENCE_ARGS: [&str; 4] = ["--appendonly", "yes", "--appendfsync", "no"];

/// An argument that stands for a further free port, such as the value of `--tls-port`.
pub const ANY_PORT: &str = "ANY_PORT";

/// Killed when dropped. `THALLO_TEST_REDIS` names another program to run, such as `valkey-server`.
pub struct RedisServer {
    process: Option<Child>,
    port: u16,
    args: Vec<String>,
    env: Vec<(&'static str, String)>,
    /// The line of its log that a start waits for.
    ready_line: &'static str,
    dir: TempDir,
}

impl RedisServer {
    /// Starts a server that keeps an append-only file, as a store must, but never waits for the disk. `args` can
    /// override those settings.
    pub fn start(args: &[&str]) -> Self {
        Self::start_in(TempDir::new().expect("a temporary folder"), &[&PERSISTENCE_ARGS, args].concat())
    }

    /// Starts a server as `start` does, with these variables in its environment.
    pub fn start_with_env(env: Vec<(&'static str, String)>) -> Self {
        Self::new(TempDir::new().expect("a temporary folder"), &PERSISTENCE_ARGS, env)
    }

    /// Starts a Sentinel with these lines of configuration.
    pub fn sentinel(config: &str) -> Self {
        let dir = TempDir::new().expect("a temporary folder");
        fs::write(dir.path().join("sentinel.conf"), config).expect("a configuration file");
        Self::start_in(dir, &["sentinel.conf", "--sentinel"])
    }

    /// Starts a server on the files in `dir`, such as a `dump.rdb`. It saves nothing unless `args` say so.
    pub fn start_in(dir: TempDir, args: &[&str]) -> Self {
        Self::new(dir, args, Vec::new())
    }

    fn new(dir: TempDir, args: &[&str], env: Vec<(&'static str, String)>) -> Self {
        let args = args.iter().map(|&arg| arg.into()).collect();
        let mut server = Self { process: None, port: 0, args, env, ready_line: "Ready to accept connections", dir };
        server.launch(|_| free_port());
        server
    }

    /// Kills the server, as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // These can fail only if the process has ended already.
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills the server if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.kill();
        self.launch(|port| port);
    }

    /// Restarts the server with further arguments, and returns while it may still be loading its data.
    pub fn begin_loading(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(|&arg| arg.into()));
        self.ready_line = "Server initialized";
        self.restart();
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn connection(&self) -> ::redis::Connection {
        let connection = ::redis::Client::open(self.url()).and_then(|client| client.get_connection());
        connection.expect("the test's Redis takes a connection")
    }

    /// Runs one command, as in `server.query::<u64>(&["DBSIZE"])`.
    pub fn query<T: ::redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let reply = ::redis::Cmd::new().arg(words).query(&mut self.connection());
        reply.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// Starts the server, and tries again for as long as another socket has taken the port first.
    fn launch(&mut self, next_port: impl Fn(u16) -> u16) {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            self.port = next_port(self.port);
            match self.spawn_and_wait(deadline) {
                Ok(()) => return,
                Err(log) if log.contains("already in use") && Instant::now() < deadline => self.kill(),
                Err(log) => panic!("Redis did not start:\n{log}"),
            }
        }
    }

    /// Starts the process and waits until its log says that it is ready. A connection would prove nothing, because
    /// whatever answers on the port may be another test's server. The error is the log.
    fn spawn_and_wait(&mut self, deadline: Instant) -> Result<(), String> {
        let program = std::env::var("THALLO_TEST_REDIS").unwrap_or_else(|_| "redis-server".into());
        let log_path = self.dir.path().join("redis.log");
        let log = File::create(&log_path).expect("a log file");
        let (file, args) = self.args.split_at(self.args.iter().take_while(|arg| !arg.starts_with("--")).count());
        let spawned = Command::new(&program)
            .args(file)
            .args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""])
            .args(args.iter().map(|arg| if arg == ANY_PORT { free_port().to_string() } else { arg.clone() }))
            .envs(self.env.clone())
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .stderr(log.try_clone().expect("a log file"))
            .stdout(log)
            .spawn();
        let process = self.process.insert(spawned.map_err(|error| format!("cannot run {program}: {error}"))?);
        loop {
            let exited = !matches!(process.try_wait(), Ok(None));
            let log = fs::read_to_string(&log_path).unwrap_or_default();
            if exited || Instant::now() > deadline {
                return Err(log);
            }
            if log.contains(self.ready_line) || log.contains("+monitor") {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port").port()
}
