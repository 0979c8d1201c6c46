//! A real Disque server on a free loopback port, for one test. Disque has no package, so scripts/test-tools does
//! not install it, and each test that starts this server is marked `#[ignore]`.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::process::Command;

use rustix::process::Signal;

use super::database::Daemon;

/// The server is killed when this is dropped. It writes each job to its file before it answers.
pub struct DisqueServer(Daemon);

impl DisqueServer {
    pub fn is_installed() -> bool {
        Command::new("disque-server").arg("--version").output().is_ok()
    }

    pub fn start() -> Self {
        assert!(Self::is_installed(), "this test needs a disque-server on PATH, which you must install yourself");
        let mut server = Self(Daemon::new(Signal::KILL));
        // Disque also listens on its port plus 10,000, and refuses a port that is too high for that.
        let is_free = |port: u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(11_000..22_000));
        server.0.port = ports.find(|port| is_free(*port) && is_free(port + 10_000)).expect("a free port");
        server.restart();
        server
    }

    /// Kills the server, as a crash would.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops the server if it runs, and starts it on the same port and files.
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
