//! The store of a chaos run: a primary and its replica, and the record of every write that counted.
//!
//! A replica's append-only file starts anew with each full copy, and a deposed primary's ends with writes that
//! were lost. So before each promotion a mark is written that both have. The record is each primary's file from the
//! mark before its promotion to the mark before its successor's.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Flow, Proxy, RedisServer, output, until};

/// Every write is on disk before its reply, and a primary's file is never rewritten.
const SETTINGS: &str =
    "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 --repl-diskless-sync-delay 0";
/// A key whose value is the number of promotions before this one.
const MARK: &str = "promotion";

pub struct Replication {
    pub primary: RedisServer,
    replica: RedisServer,
    /// The replica's way to the primary.
    link: Proxy,
    /// Dead, and kept for their files. The first primary is first.
    deposed: Vec<RedisServer>,
}

impl Replication {
    pub fn start() -> Self {
        let primary = start_server();
        let (replica, link) = replicate(&primary);
        let replication = Self { primary, replica, link, deposed: Vec::new() };
        replication.await_replica();
        replication
    }

    pub fn port(&self) -> u16 {
        self.primary.port()
    }

    /// A kill can cut the file off inside a script's writes. Redis would keep the first of them in the file, and
    /// apply them at the start after this one. So the file is repaired first, as the manual advises.
    pub fn restart_primary(&mut self) {
        let mut repair = Command::new("sh");
        repair.args(["-c", r#"echo y | redis-check-aof --fix "$0""#]).arg(append_only_file(&self.primary));
        if output(&mut repair).contains("Successfully truncated") {
            println!("a kill cut off Redis's last write");
        }
        self.primary.restart();
    }

    /// From here on the replica gets no write, while nodes and the producer still reach the primary.
    pub fn cut_off_primary(&self) {
        self.await_replica();
        let mark = self.deposed.len();
        self.primary.query::<()>(&["SET", MARK, &mark.to_string()]);
        until("the replica has the mark", || self.replica.query::<Option<usize>>(&["GET", MARK]) == Some(mark));
        self.link.set(Flow::Cut);
    }

    /// Promotes the replica, has `redirect` send new connections to its port, and kills the primary.
    pub fn promote(&mut self, redirect: impl FnOnce(u16)) {
        self.replica.query::<()>(&["REPLICAOF", "NO", "ONE"]);
        redirect(self.replica.port());
        self.primary.kill();
        let (replica, link) = replicate(&self.replica);
        let promoted = std::mem::replace(&mut self.replica, replica);
        self.deposed.push(std::mem::replace(&mut self.primary, promoted));
        self.link = link;
    }

    /// Gives `visit` each write that survived, in order.
    pub fn replay(&self, mut visit: impl FnMut(&[Vec<u8>])) {
        for (number, server) in self.deposed.iter().chain([&self.primary]).enumerate() {
            let mut file = BufReader::new(File::open(append_only_file(server)).unwrap());
            let mut writes = std::iter::from_fn(|| next_command(&mut file));
            let is_mark = |command: &[Vec<u8>], number: usize| matches!(command, [_, key, value] if key == MARK.as_bytes() && value == number.to_string().as_bytes());
            if let Some(before) = number.checked_sub(1) {
                assert!(writes.any(|command| is_mark(&command, before)), "primary {number} lacks its mark");
            }
            writes.take_while(|command| !is_mark(command, number)).for_each(|command| visit(&command));
        }
    }

    fn await_replica(&self) {
        let wanted = ["master_link_status:up", "aof_enabled:1", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"];
        until("the replica has a copy, and its file has begun", || {
            let info = self.replica.query::<String>(&["INFO"]);
            wanted.iter().all(|line| info.contains(line))
        });
    }
}

fn start_server() -> RedisServer {
    RedisServer::start(&SETTINGS.split(' ').collect::<Vec<_>>())
}

/// The part that holds commands, as opposed to the snapshot that they follow.
fn append_only_file(server: &RedisServer) -> PathBuf {
    let files = fs::read_dir(server.dir().join("appendonlydir")).unwrap().map(|file| file.unwrap().path());
    let increments: Vec<_> = files.filter(|path| path.to_string_lossy().ends_with(".incr.aof")).collect();
    let [path] = &increments[..] else { panic!("the file was being rewritten: {increments:?}") };
    path.clone()
}

/// By a command, so that a promoted replica is still a primary after a restart.
fn replicate(primary: &RedisServer) -> (RedisServer, Proxy) {
    let (replica, link) = (start_server(), Proxy::to(primary.port()));
    replica.query::<()>(&["REPLICAOF", "127.0.0.1", &link.port().to_string()]);
    (replica, link)
}

/// `*COUNT`, then for each word `$LENGTH` and its bytes, each with a CRLF.
fn next_command(file: &mut impl BufRead) -> Option<Vec<Vec<u8>>> {
    let number = |file: &mut dyn BufRead| Some(file.lines().next()?.unwrap()[1..].parse::<usize>().unwrap());
    let words = (0..number(file)?).map(|_| {
        let mut word = vec![0; number(file)? + 2];
        file.read_exact(&mut word).ok()?;
        word.truncate(word.len() - 2);
        Some(word)
    });
    words.collect()
}
