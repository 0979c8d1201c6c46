//! A real PostgreSQL server on a free loopback port, for one test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Signal, geteuid};

use super::database::{Daemon, output};

/// Stopped when dropped.
pub struct PostgresServer(Daemon);

impl PostgresServer {
    pub const PASSWORD: &str = "hunter2";

    pub fn start() -> Self {
        Self::with("fsync = off")
    }

    /// `settings` are lines for postgresql.conf.
    pub fn with(settings: &str) -> Self {
        Self::with_env(settings, Vec::new())
    }

    /// Starts a server as `with` does, with these variables in its environment.
    pub fn with_env(settings: &str, env: Vec<(&'static str, String)>) -> Self {
        let mut server = Self(Daemon::new(Signal::QUIT));
        server.0.env = env;
        output(server.0.command("cp").arg("-R").arg(empty_cluster()).arg("data"));
        server.configure(settings);
        server.restart();
        server
    }

    /// Starts a copy of `primary` that follows it through `port`, and names itself `standby` there.
    pub fn standby_of(primary: &Self, port: u16) -> Self {
        let mut standby = Self(Daemon::new(Signal::QUIT));
        let options = ["-D", "data", "--checkpoint=fast", "--no-sync", "-d", &primary.url()];
        output(standby.0.command(program("pg_basebackup")).args(options));
        output(standby.0.command("touch").arg("data/standby.signal"));
        let source =
            format!("host=127.0.0.1 port={port} user=thallo password={} application_name=standby", Self::PASSWORD);
        standby.configure(&format!("primary_conninfo = '{source}'\nwal_retrieve_retry_interval = 100ms"));
        standby.restart();
        standby
    }

    /// Adds lines to postgresql.conf, from the next restart on.
    pub fn configure(&self, settings: &str) {
        let mut file =
            fs::File::options().append(true).open(self.0.dir().join("data/postgresql.conf")).expect("a file");
        writeln!(file, "{settings}").expect("a file of settings");
    }

    /// Stops the server at once, as a crash would. What was committed is kept.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    /// Stops the server if it runs, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.0.launch("ready to accept", |daemon| {
            let mut command = daemon.command(program("postgres"));
            command.args(["-D", "data", "-h", "127.0.0.1", "-p", &daemon.port.to_string(), "-k"]).arg(daemon.dir());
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
        let mut psql = Command::new(program("psql"));
        let output = psql.args(["-XAtqw", "-c", sql, url]).output().expect("psql runs");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }

    /// Makes a command for one of PostgreSQL's programs, which runs in the server's folder.
    pub fn command(&self, name: &str) -> Command {
        self.0.command(program(name))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.0.dir().join("server.log")).expect("the server's log")
    }

    /// Begins a transaction with `sql`, and leaves it open.
    pub fn begin(&self, sql: &str) -> OpenTransaction {
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", &self.url()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut psql = psql.spawn().expect("psql runs");
        writeln!(psql.stdin.as_ref().expect("a pipe"), "BEGIN; {sql};\n\\echo begun").expect("psql reads");
        let mut lines = BufReader::new(psql.stdout.as_mut().expect("a pipe")).lines();
        let output = std::iter::repeat_with(|| lines.next().expect("the statements succeed").expect("text"));
        OpenTransaction { output: output.take_while(|line| line != "begun").collect(), psql }
    }

    /// The schema and the rows of the database, as SQL.
    pub fn dump(&self) -> String {
        output(self.command("pg_dump").args(["--no-owner", "--inserts", &self.url()]))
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

/// It is rolled back when dropped.
pub struct OpenTransaction {
    /// A line for each row that its statements gave.
    pub output: Vec<String>,
    psql: Child,
}

impl OpenTransaction {
    pub fn commit(mut self) {
        writeln!(self.psql.stdin.as_ref().expect("a pipe"), "COMMIT;").expect("psql reads");
        assert!(self.psql.wait().expect("psql ends").success());
    }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        // Waiting closes its input, at which it disconnects.
        let _ = self.psql.wait();
    }
}

/// A data folder for servers to copy, since `initdb` takes many times as long. It is kept for later runs.
fn empty_cluster() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let maker = Daemon::new(Signal::QUIT);
        let version =
            output(maker.command(program("initdb")).arg("--version")).replace(|c: char| !c.is_ascii_digit(), "");
        let folder = std::env::temp_dir().join(format!("thallo-test-postgres-{version}-{}", geteuid().as_raw()));
        if !folder.join("PG_VERSION").exists() {
            fs::write(maker.dir().join("password"), PostgresServer::PASSWORD).expect("a password file");
            let options = "-D data -U thallo --pwfile password --auth scram-sha-256 --encoding UTF8 --no-sync";
            output(maker.command(program("initdb")).args(options.split(' ')));
            // This fails only if another test program has been quicker.
            let _ = fs::rename(maker.dir().join("data"), &folder);
        }
        folder
    })
}

#[track_caller]
pub fn psql(daemon: &Daemon, url: &str, sql: &str) -> String {
    output(daemon.command(program("psql")).args(["-XAtq", "-F", "\t", "-c", sql, url]))
}

/// Finds one of PostgreSQL's programs. Debian keeps them off the PATH, in a folder for each version.
/// `THALLO_TEST_POSTGRES` names another folder of them.
fn program(name: &str) -> PathBuf {
    if let Some(folder) = std::env::var_os("THALLO_TEST_POSTGRES") {
        return Path::new(&folder).join(name);
    }
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    folders.max().unwrap_or_default().join(name)
}
