//! A program that a test has started: a node, a command or a server.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::{eventually, until};

/// The process is killed when this is dropped. If the test is failing, the end of its log is printed.
pub struct Process {
    child: Child,
    name: String,
    outputs: TempDir,
}

/// The exit code and the output of a program that has ended.
#[derive(Debug)]
pub struct ProcessOutput {
    /// None if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Fails unless the program ended with `code`, and its stderr has `cause`.
#[track_caller]
pub fn assert_fails(ran: &ProcessOutput, code: i32, cause: &str) {
    assert!(ran.code == Some(code) && ran.stderr.contains(cause), "no {code} with {cause:?}: {ran:?}");
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (name, outputs) = (format!("{:?}", command.get_args().collect::<Vec<_>>()), TempDir::new().unwrap());
        let file = |name| Stdio::from(File::create(outputs.path().join(name)).unwrap());
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { child, name, outputs }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends a node SIGHUP, and waits until it has applied or refused its configuration. Gives what it logged meanwhile.
    pub fn reload(&self) -> String {
        let before = self.log().len();
        self.signal(Signal::HUP);
        let has_answer =
            |log: &String| log.contains("the configuration is reloaded") || log.contains("stays as it was");
        eventually("the node answers", || Some(self.log()[before..].to_owned()).filter(has_answer))
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// What the process has written to stderr so far.
    pub fn log(&self) -> String {
        self.read("stderr")
    }

    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        until(&format!("the log has {text:?}"), || {
            let (alive, found) = (self.is_alive(), self.log().contains(text));
            assert!(found || alive, "it exited before it logged {text:?}");
            found
        });
    }

    /// Waits until the process exits.
    #[track_caller]
    pub fn finish(mut self) -> ProcessOutput {
        let status = eventually(&format!("{} exits", self.name), || self.child.try_wait().unwrap());
        ProcessOutput { code: status.code(), stdout: self.stdout(), stderr: self.log() }
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> ProcessOutput {
        self.signal(Signal::TERM);
        let ran = self.finish();
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran
    }

    /// Kills the process, as a crash would. Dropping `self` sends the SIGKILL.
    pub fn kill(self) {}

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.outputs.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These can fail only if the process has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the log of {}\n{}", self.name, lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}
