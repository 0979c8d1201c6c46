//! A real PostgreSQL server on a free loopback port, for one test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use super::database::{Daemon, output};

/// Stopped when dropped.
pub struct PostgresServer(Daemon);

impl PostgresServer {
    pub const PASSWORD: &str = "hunter2";

    pub fn start() -> Self {
        let mut server = Self(Daemon::new(Signal::QUIT));
        fs::write(server.0.dir().join("password"), Self::PASSWORD).expect("a password file");
        let options = "-D data -U thallo --pwfile password --auth scram-sha-256 --encoding UTF8 --no-sync";
        output(server.0.command(program("initdb")).args(options.split(' ')));
        server.restart();
        server
    }

    /// As a crash does. What was committed is kept.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops it if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.0.launch("ready to accept connections", |daemon| {
            let mut command = daemon.command(program("postgres"));
            command.args(["-D", "data", "-h", "127.0.0.1", "-p", &daemon.port.to_string(), "-k", "", "-F"]);
            command
        });
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("postgres://thallo:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port())
    }

    /// Runs statements. Gives a line for each row, with tabs between its values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        psql(&self.0, &self.url(), sql)
    }
}

#[track_caller]
pub fn psql(daemon: &Daemon, url: &str, sql: &str) -> String {
    output(daemon.command(program("psql")).args(["-XAtq", "-F", "\t", "-c", sql, url]))
}

/// Debian keeps the server's programs off the PATH.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}
