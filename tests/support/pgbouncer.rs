//! A real PgBouncer in transaction mode, in front of a test's PostgreSQL server.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use super::database::Daemon;
use super::postgres::PostgresServer;

/// Stopped when dropped.
pub struct PgBouncer {
    daemon: Daemon,
    server_port: u16,
    settings: String,
}

impl PgBouncer {
    /// Starts PgBouncer with its default settings, except for `pool_mode`.
    pub fn start(server: &PostgresServer) -> Self {
        Self::with(server, "")
    }

    /// `settings` are more lines for the section `[pgbouncer]`.
    pub fn with(server: &PostgresServer, settings: &str) -> Self {
        Self::in_front_of(server.port(), settings)
    }

    pub fn in_front_of(server_port: u16, settings: &str) -> Self {
        let mut pooler = Self { daemon: Daemon::new(Signal::KILL), server_port, settings: settings.into() };
        let users = format!("\"thallo\" \"{}\"\n", PostgresServer::PASSWORD);
        fs::write(pooler.daemon.dir().join("users"), users).expect("a file of users");
        pooler.restart();
        pooler
    }

    /// Kills PgBouncer, as a crash would.
    pub fn stop(&mut self) {
        self.daemon.stop();
    }

    /// Stops PgBouncer if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.daemon.launch("process up", |daemon| {
            let config = format!(
                "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
                 unix_socket_dir =\nauth_file = users\npool_mode = transaction\n{}\n",
                self.server_port, daemon.port, self.settings
            );
            fs::write(daemon.dir().join("pgbouncer.ini"), config).expect("a configuration file");
            // A user's PATH often lacks /usr/sbin.
            let program = Some(Path::new("/usr/sbin/pgbouncer")).filter(|path| path.exists());
            let mut command = daemon.command(program.unwrap_or(Path::new("pgbouncer")));
            command.arg("pgbouncer.ini");
            command
        });
    }

    pub fn port(&self) -> u16 {
        self.daemon.port
    }

    pub fn url(&self) -> String {
        format!("postgres://thallo:{}@127.0.0.1:{}/postgres", PostgresServer::PASSWORD, self.port())
    }

    /// Runs statements as another client of the pooler. Gives a line for each row, with tabs between its values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.query_at(&self.url(), sql)
    }

    /// Like `query`, at any URL.
    #[track_caller]
    pub fn query_at(&self, url: &str, sql: &str) -> String {
        super::postgres::psql(&self.daemon, url, sql)
    }
}
