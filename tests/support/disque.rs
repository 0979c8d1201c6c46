//! A real Disque server on a free loopback port, for one test. It has no package, so there may be none.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::process::Command;

use rustix::process::Signal;

use super::database::Daemon;

/// Killed when dropped. It writes each job to its file before it answers.
pub struct DisqueServer(Daemon);

impl DisqueServer {
    /// None, and a notice that the test is skipped, if there is no `disque-server` on PATH.
    pub fn start() -> Option<Self> {
        if Command::new("disque-server").arg("--version").output().is_err() {
            super::skip("there is no disque-server on PATH");
            return None;
        }
        let mut server = Self(Daemon::new(Signal::KILL));
        // It also listens 10,000 above its port, and refuses one that is too high for that.
        server.0.port = std::iter::repeat_with(|| fastrand::u16(11_000..22_000)).find(|port| {
            [*port, port + 10_000].iter().all(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        })?;
        server.restart();
        Some(server)
    }

    /// As a crash does.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops it if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.0.launch("ready to accept connections", |daemon| {
            let mut command = daemon.command("disque-server");
            command.args(["--bind", "127.0.0.1", "--port", &daemon.port.to_string(), "--appendonly", "yes"]);
            command.args(["--appendfsync", "always"]);
            command
        });
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("disque://127.0.0.1:{}", self.port())
    }

    pub fn connection(&self) -> ::redis::Connection {
        let connection = ::redis::Client::open(("127.0.0.1", self.port())).and_then(|client| client.get_connection());
        connection.expect("the test's Disque takes a connection")
    }
}
