//! Redis in a chaos run: a primary and its replica, and the record of every write that counted.
//!
//! A replica's append-only file starts anew with each full copy, and a former primary's ends with writes that were
//! lost. So before each promotion a marker is written that both have. The record is each primary's file from the marker
//! before its promotion to the marker before its successor's.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use super::history::{History, Time};
use super::pooler::PooledOutbox;
use super::store::ReplicatedStore;
use crate::harness::{Flow, Proxy, RedisServer, output, until};

/// Every write is on disk before its reply, and a primary's file is never rewritten.
const SETTINGS: &str =
    "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 --repl-diskless-sync-delay 0";
/// The marker's key. Its value is the number of promotions before this one.
const MARKER_KEY: &str = "promotion";

pub struct Replication {
    pub primary: RedisServer,
    replica: RedisServer,
    /// The proxy through which the replica reaches the primary.
    link: Proxy,
    /// The primaries that were killed, oldest first. They are kept for their append-only files.
    former_primaries: Vec<RedisServer>,
}

impl ReplicatedStore for Replication {
    const SETTINGS: &str = "min_replicas = 1\n";

    fn start() -> Self {
        let primary = start_server();
        let (replica, link) = replicate(&primary);
        let replication = Self { primary, replica, link, former_primaries: Vec::new() };
        replication.await_replica();
        replication
    }

    fn url(port: u16) -> String {
        format!("redis://127.0.0.1:{port}")
    }

    fn outbox(_: u16) -> PooledOutbox {
        PooledOutbox::source()
    }

    fn kill_primary(&mut self) {
        self.primary.kill();
    }

    fn kill_connections(&self) {
        ["normal", "pubsub"].into_iter().for_each(|kind| self.primary.query::<()>(&["CLIENT", "KILL", "TYPE", kind]));
    }

    fn port(&self) -> u16 {
        self.primary.port()
    }

    /// Repairs the primary's append-only file, as the manual advises, and restarts it. A kill can cut the file off
    /// inside a script's writes. Without the repair, Redis would keep the first of those writes in the file, and apply
    /// them at the start after this one.
    fn restart_primary(&mut self) {
        let mut repair = Command::new("sh");
        repair.args(["-c", r#"echo y | redis-check-aof --fix "$0""#]).arg(append_only_file(&self.primary));
        if output(&mut repair).contains("Successfully truncated") {
            println!("a kill cut off Redis's last write");
        }
        self.primary.restart();
    }

    fn cut_off_primary(&self) {
        self.await_replica();
        let marker = self.former_primaries.len();
        self.primary.query::<()>(&["SET", MARKER_KEY, &marker.to_string()]);
        until("the replica has the marker", || {
            self.replica.query::<Option<usize>>(&["GET", MARKER_KEY]) == Some(marker)
        });
        self.link.set(Flow::Cut);
    }

    fn promote(&mut self, redirect: impl FnOnce(u16)) {
        self.replica.query::<()>(&["REPLICAOF", "NO", "ONE"]);
        redirect(self.replica.port());
        self.primary.kill();
        let (replica, link) = replicate(&self.replica);
        let promoted = std::mem::replace(&mut self.replica, replica);
        self.former_primaries.push(std::mem::replace(&mut self.primary, promoted));
        self.link = link;
    }

    fn read_writes(&self, history: &mut History) {
        self.replay(|command| history.add_write(command));
    }
}

impl Replication {
    /// Gives `visit` each write that survived, in order.
    fn replay(&self, mut visit: impl FnMut(&[Vec<u8>])) {
        for (number, server) in self.former_primaries.iter().chain([&self.primary]).enumerate() {
            let mut file = BufReader::new(File::open(append_only_file(server)).unwrap());
            let mut writes = std::iter::from_fn(|| next_command(&mut file));
            if let Some(before) = number.checked_sub(1) {
                assert!(writes.any(|command| is_marker(&command, before)), "primary {number} lacks its marker");
            }
            writes.take_while(|command| !is_marker(command, number)).for_each(|command| visit(&command));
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

impl History {
    /// Records one command of an append-only file, which holds the writes that each Lua script made. A new job sets a
    /// field of `index`, and a claim one of `claimed`. lua/lib/ends.lua describes the values of `statuses`.
    fn add_write(&mut self, command: &[Vec<u8>]) {
        let [verb, key, fields @ ..] = command else { return };
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let kind = text(key).split(':').nth(1);
        self.writes += 1;
        if verb.eq_ignore_ascii_case(b"SADD") && kind == Some("started") {
            self.traces.entry(text(&fields[0]).into()).or_default().recorded_starts += 1;
        }
        for pair in fields.chunks(2).filter(|_| verb.eq_ignore_ascii_case(b"HSET")) {
            let (id, value) = (&pair[0], &pair[1]);
            match kind {
                Some("index") => self.traces.entry(text(id).into()).or_default().life = self.writes..u64::MAX,
                Some("claimed") => {
                    let millis: Time = text(value).rsplit('\n').next().unwrap().parse().unwrap();
                    let trace = self.traces.entry(text(id).into()).or_default();
                    trace.claims.push(millis * 1000);
                    trace.claim_writes.push(self.writes);
                }
                Some("statuses") => {
                    let trace = self.traces.entry(text(id).into()).or_default();
                    if let Some(&[crashes, conflicts]) = value.get(13..15) {
                        (trace.crashes, trace.conflicts) = (crashes.into(), conflicts.into());
                    }
                    if b"sdc".contains(&value[0]) {
                        (trace.ends, trace.life.end) = (trace.ends + 1, self.writes);
                    }
                }
                Some("member_leases") if value == b"revoked" => self.leases_ended += 1,
                _ => {}
            }
        }
    }
}

fn is_marker(command: &[Vec<u8>], number: usize) -> bool {
    matches!(command, [_, key, value] if key == MARKER_KEY.as_bytes() && value == number.to_string().as_bytes())
}

fn start_server() -> RedisServer {
    RedisServer::start(&SETTINGS.split(' ').collect::<Vec<_>>())
}

/// The path of the part of the append-only file that holds commands, as opposed to the snapshot before them.
fn append_only_file(server: &RedisServer) -> PathBuf {
    let files = fs::read_dir(server.dir().join("appendonlydir")).unwrap().map(|file| file.unwrap().path());
    let increments: Vec<_> = files.filter(|path| path.to_string_lossy().ends_with(".incr.aof")).collect();
    let [path] = &increments[..] else { panic!("the file was being rewritten: {increments:?}") };
    path.clone()
}

/// Starts a replica of `primary`. It is set up by a command and not by an argument, so that once it has been promoted
/// it is still a primary after a restart.
fn replicate(primary: &RedisServer) -> (RedisServer, Proxy) {
    let (replica, link) = (start_server(), Proxy::to(primary.port()));
    replica.query::<()>(&["REPLICAOF", "127.0.0.1", &link.port().to_string()]);
    (replica, link)
}

/// Reads one command: `*COUNT`, then for each word `$LENGTH` and its bytes, each with a CRLF.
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
