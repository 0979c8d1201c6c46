//! A real PostgreSQL server on a free loopback port, for one test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::{Path, PathBuf};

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

    /// Stops the server at once, as a crash would. What was committed is kept.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops the server if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.0.launch("ready to accept connections", |daemon| {
            let mut command = daemon.command(program("postgres"));
            command
                .args(["-D", "data", "-h", "127.0.0.1", "-p", &daemon.port.to_string(), "-F", "-k"])
                .arg(daemon.dir());
            command
        });
    }

    /// Restarts the server with the certificate `name` of `dir`. It verifies its clients against `ca.crt` there.
    pub fn serve_tls(&mut self, dir: &Path, name: &str) {
        self.0.install(&dir.join(format!("{name}.crt")), "data/server.crt");
        self.0.install(&dir.join(format!("{name}.key")), "data/server.key");
        self.0.install(&dir.join("ca.crt"), "data/ca.crt");
        let settings = "ssl = on\nssl_ca_file = 'ca.crt'\n";
        fs::write(self.0.dir().join("data/postgresql.auto.conf"), settings).expect("a file of settings");
        self.restart();
    }

    /// Replaces pg_hba.conf, from the next restart on.
    pub fn set_rules(&self, rules: &str) {
        fs::write(self.0.dir().join("data/pg_hba.conf"), rules).expect("a file of rules");
    }

    pub fn socket_folder(&self) -> &Path {
        self.0.dir()
    }

    /// What psql prints when it connects to `url`, as the user who runs the tests, or None if it fails.
    pub fn try_psql(&self, url: &str, sql: &str) -> Option<String> {
        let mut psql = std::process::Command::new(program("psql"));
        let output = psql.args(["-XAtqw", "-c", sql, url]).output().expect("psql runs");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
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

/// Finds one of PostgreSQL's programs. Debian keeps them off the PATH, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}
