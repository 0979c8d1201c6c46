//! A real MariaDB server on a free loopback port, for one test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::database::{Daemon, output};

/// The server stops when this is dropped. It has an empty database `test`, and no accounts, because those take seconds
/// to install.
pub struct MysqlServer(Daemon);

impl MysqlServer {
    pub fn start() -> Self {
        // SIGTERM and not SIGKILL, because InnoDB cannot recover its new files if it is killed in its first seconds.
        let mut server = Self(Daemon::new(Signal::TERM));
        server.restart();
        server.run(&["-e", "CREATE DATABASE test CHARACTER SET utf8mb4"]);
        server
    }

    /// Shuts the server down cleanly, which closes its connections. What was committed is kept.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops the server if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.0.launch("ready for connections", |daemon| {
            // A user's PATH often lacks /usr/sbin.
            let program = Some(Path::new("/usr/sbin/mariadbd")).filter(|path| path.exists());
            let mut command = daemon.command(program.unwrap_or(Path::new("mariadbd")));
            let dir = daemon.dir().display();
            command.args(["--no-defaults", "--skip-grant-tables", "--skip-name-resolve", "--bind-address=127.0.0.1"]);
            command.args([format!("--port={}", daemon.port), format!("--datadir={dir}"), format!("--tmpdir={dir}")]);
            command.args(["--socket=socket", "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=2"]);
            if daemon.dir().join("server.crt").exists() {
                command.args([format!("--ssl-cert={dir}/server.crt"), format!("--ssl-key={dir}/server.key")]);
            }
            command
        });
    }

    /// Restarts the server with the certificate `name` of `dir`.
    pub fn serve_tls(&mut self, dir: &Path, name: &str) {
        self.0.install(&dir.join(format!("{name}.crt")), "server.crt");
        self.0.install(&dir.join(format!("{name}.key")), "server.key");
        self.restart();
    }

    /// Makes the one system table that stored functions and procedures need, as the server's own script does.
    pub fn allow_routines(&self) {
        let scripts = ["/usr/share/mysql/mysql_system_tables.sql", "/usr/share/mariadb/mariadb_system_tables.sql"];
        let script = scripts.iter().find_map(|path| std::fs::read_to_string(path).ok()).expect("MariaDB's scripts");
        let table = script.lines().find(|line| line.starts_with("CREATE TABLE IF NOT EXISTS proc "));
        self.query(&format!("CREATE DATABASE mysql; USE mysql; {}", table.expect("the table of routines")));
    }

    pub fn socket(&self) -> PathBuf {
        self.0.dir().join("socket")
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}/test", self.port())
    }

    /// Runs statements. Gives a line for each row, with tabs between its values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.run(&["-e", sql, "test"])
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let options = "--no-defaults --default-character-set=utf8mb4 -NBr -u root -h 127.0.0.1 -P";
        output(self.0.command("mariadb").args(options.split(' ')).arg(self.port().to_string()).args(args))
    }
}
