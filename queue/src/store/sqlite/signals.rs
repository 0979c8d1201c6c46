//! Carries signals: at once within this process, and through a ring in the file to the others.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::broadcast;

use super::fault::Result;
use super::file;
use super::tx::{Tx, value};
use crate::store::Signal;

const RING: i64 = 1024;
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Announcer {
    /// Marks this store's rows in the ring, so that its receivers get no signal twice.
    origin: i64,
    sender: broadcast::Sender<Signal>,
}

impl Announcer {
    pub(super) fn new() -> Self {
        Self { origin: fastrand::i64(..), sender: broadcast::Sender::new(RING as usize) }
    }

    pub(super) fn tell_other_processes(&self, tx: &Tx, signals: &[Signal]) -> Result<()> {
        for text in signals.iter().filter_map(carried) {
            let number = tx.insert("INSERT INTO signals (origin, signal) VALUES (?, ?)", (self.origin, text))?;
            tx.run("DELETE FROM signals WHERE number <= ? - ?", (number, RING))?;
        }
        Ok(())
    }

    pub(super) fn tell_this_process(&self, signals: impl IntoIterator<Item = Signal>) {
        for signal in signals {
            // It fails only if nobody listens.
            let _ = self.sender.send(signal);
        }
    }
}

/// The form that [`Signal::parse`] reads.
fn carried(signal: &Signal) -> Option<String> {
    Some(match signal {
        Signal::Work(queue) => format!("w{queue}"),
        Signal::Cluster => "c".into(),
        Signal::Leader(member) => format!("l{member}"),
        Signal::Ended => "d".into(),
        Signal::Events => "e".into(),
        Signal::Post => "o".into(),
        Signal::Missed => return None,
    })
}

pub(super) struct Signals {
    path: Arc<Path>,
    announcer: Announcer,
    /// Started by the first receiver, so that a producer which never waits does not poll.
    watcher: OnceLock<(mpsc::SyncSender<()>, JoinHandle<()>)>,
}

impl Signals {
    pub(super) fn new(path: Arc<Path>, announcer: Announcer) -> Self {
        Self { path, announcer, watcher: OnceLock::new() }
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Signal> {
        let receiver = self.announcer.sender.subscribe();
        self.watcher.get_or_init(|| {
            let (stop, stopped) = mpsc::sync_channel(0);
            let (path, announcer) = (self.path.clone(), self.announcer.clone());
            (stop, std::thread::spawn(move || watch(&path, &announcer, &stopped)))
        });
        receiver
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.watcher.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn watch(path: &Path, announcer: &Announcer, stopped: &mpsc::Receiver<()>) {
    let goes_on = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    let follow = || -> Result<()> {
        let connection = file::connect(path)?;
        let mut seen = Tx::new(&connection).one("SELECT coalesce(max(number), 0) FROM signals", [], value)?;
        // Receivers have been waiting since before that was read.
        announcer.tell_this_process([Signal::Missed]);
        while goes_on(POLL) {
            announcer.tell_this_process(news(&connection, announcer.origin, &mut seen)?);
        }
        Ok(())
    };
    while let Err(fault) = follow() {
        tracing::debug!("cannot follow the signals of {}: {fault}", path.display());
        if !goes_on(Duration::from_secs(1)) {
            break;
        }
    }
}

/// What others have signalled after `seen`, each once.
fn news(connection: &Connection, own_origin: i64, seen: &mut i64) -> Result<Vec<Signal>> {
    let tx = Tx::new(connection);
    tx.visit("SELECT number, origin, signal FROM signals WHERE number > ? ORDER BY number", [*seen], |row| {
        let (number, origin, text): (i64, i64, String) = row.try_into()?;
        if number != *seen + 1 {
            tx.signal(Signal::Missed);
        }
        *seen = number;
        if origin != own_origin
            && let Some(signal) = Signal::parse(&text)
        {
            tx.signal(signal);
        }
        Ok(true)
    })?;
    Ok(tx.take_signals())
}
