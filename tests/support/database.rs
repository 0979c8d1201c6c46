//! Starts and stops the server processes of tests: PostgreSQL, PgBouncer, MariaDB and Disque.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const NOBODY: u32 = 65534;

/// A server's process, port and folder. Stopped when dropped.
pub struct Daemon {
    pub port: u16,
    /// Variables for the server itself.
    pub env: Vec<(&'static str, String)>,
    process: Option<Child>,
    /// The signal that ends the server and its children, without waiting for clients.
    signal: Signal,
    dir: TempDir,
}

impl Daemon {
    pub fn new(signal: Signal) -> Self {
        let dir = TempDir::new().expect("a temporary folder");
        if geteuid().is_root() {
            std::os::unix::fs::chown(&dir, Some(NOBODY), Some(NOBODY)).expect("root can give a folder away");
        }
        Self { port: 0, env: Vec::new(), process: None, signal, dir }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Copies a file into the server's folder, where only the server may read it.
    pub fn install(&self, from: &Path, name: &str) {
        let to = self.dir().join(name);
        fs::copy(from, &to).expect("a copy of the file");
        fs::set_permissions(&to, fs::Permissions::from_mode(0o600)).expect("the copy is ours");
        if geteuid().is_root() {
            std::os::unix::fs::chown(&to, Some(NOBODY), Some(NOBODY)).expect("root can give a file away");
        }
    }

    /// Makes a command that runs in the server's folder. Under root it runs as `nobody`, because the database servers
    /// refuse to run as root.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.dir()).stdin(Stdio::null()).env("LC_ALL", "C");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Starts the server, on the port that it had before if any, and waits until it logs `ready`.
    pub fn launch(&mut self, ready: &str, command: impl Fn(&Self) -> Command) {
        let (deadline, is_first) = (Instant::now() + START_TIMEOUT, self.port == 0);
        let log_path = self.dir().join("server.log");
        loop {
            self.stop();
            if is_first {
                self.port = super::free_port();
            }
            let (mut command, log) = (command(self), File::create(&log_path).expect("a log file"));
            command.envs(self.env.clone());
            let spawned = command.stderr(log.try_clone().expect("a log file")).stdout(log).spawn();
            let process = self.process.insert(spawned.unwrap_or_else(|error| panic_cannot_run(&command, &error)));
            let log = loop {
                let exited = !matches!(process.try_wait(), Ok(None));
                let log = fs::read_to_string(&log_path).unwrap_or_default();
                if exited || Instant::now() > deadline {
                    break log;
                } else if log.contains(ready) {
                    return;
                }
                std::thread::sleep(Duration::from_millis(10));
            };
            // Another socket may have taken the port first.
            assert!(log.contains("already in use") && Instant::now() < deadline, "the server did not start:\n{log}");
        }
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take()
            && let Ok(None) = process.try_wait()
        {
            // These can fail only if the process has ended already.
            let _ = kill_process(Pid::from_child(&process), self.signal);
            let _ = process.wait();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Runs a program that must succeed, and returns its stdout without the last line break.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic_cannot_run(command, &error));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()
}

fn panic_cannot_run(command: &Command, error: &std::io::Error) -> ! {
    panic!("cannot run {:?}, which scripts/test-tools installs: {error}", command.get_program())
}
