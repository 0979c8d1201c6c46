//! Carries notifications: at once within this process, and to other processes through a ring in the file.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::broadcast;

use super::error::SqliteResult;
use super::file;
use super::sql::Sql;
use crate::store::columns::NoParameters;
use crate::store::request::Notification;
use crate::time::Timestamp;

/// How many notifications the ring keeps.
const RING: i64 = 1024;
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Notifier {
    /// Marks this process's rows in the ring, so that its own receivers get no notification twice.
    origin: i64,
    sender: broadcast::Sender<Notification>,
}

impl Notifier {
    pub fn new() -> Self {
        Self { origin: fastrand::i64(..), sender: broadcast::Sender::new(RING as usize) }
    }

    pub fn tell_other_processes(&self, sql: &Sql, notifications: &[Notification]) -> SqliteResult<()> {
        for text in notifications.iter().filter_map(Notification::encode) {
            sql.run("INSERT INTO notification (origin, text) VALUES (?, ?)", (self.origin, text))?;
            sql.run("DELETE FROM notification WHERE number <= (SELECT max(number) FROM notification) - ?", RING)?;
        }
        Ok(())
    }

    pub fn tell_this_process(&self, notifications: impl IntoIterator<Item = Notification>) {
        // Sending fails only if nobody is listening.
        notifications.into_iter().for_each(|notification| _ = self.sender.send(notification));
    }
}

pub(super) struct Subscriptions {
    path: Arc<Path>,
    notifier: Notifier,
    /// The thread that reads the ring, and the channel whose closing stops it. The first subscriber starts it, so a
    /// producer that never waits does not poll.
    poller: OnceLock<(mpsc::SyncSender<()>, JoinHandle<()>)>,
}

impl Subscriptions {
    pub fn new(path: Arc<Path>, notifier: Notifier) -> Self {
        Self { path, notifier, poller: OnceLock::new() }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notification> {
        let receiver = self.notifier.sender.subscribe();
        self.poller.get_or_init(|| {
            let (stop, stopped) = mpsc::sync_channel(0);
            let (path, notifier) = (self.path.clone(), self.notifier.clone());
            (stop, std::thread::spawn(move || poll_ring(&path, &notifier, &stopped)))
        });
        receiver
    }
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.poller.take() {
            drop(stop);
            if thread.join().is_err() {
                tracing::error!("the thread that reads the notifications of {} has panicked", self.path.display());
            }
        }
    }
}

fn poll_ring(path: &Path, notifier: &Notifier, stopped: &mpsc::Receiver<()>) {
    let goes_on = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    let follow = || -> SqliteResult<()> {
        let connection = file::connect(path)?;
        let sql = Sql::new(&connection, path, Timestamp::now());
        let mut seen = sql.first("SELECT coalesce(max(number), 0) FROM notification", NoParameters)?.unwrap_or(0);
        // Receivers subscribed before that number was read, and may have missed what came in between.
        notifier.tell_this_process([Notification::Missed]);
        while goes_on(POLL) {
            notifier.tell_this_process(read_ring(&sql, notifier.origin, &mut seen)?);
        }
        Ok(())
    };
    let mut logged = None;
    while let Err(error) = follow() {
        if logged.replace(error.to_string()) != Some(error.to_string()) {
            tracing::warn!("cannot read the notifications of {}, so jobs may start late: {error}", path.display());
        }
        if !goes_on(Duration::from_secs(1)) {
            break;
        }
    }
}

/// The notifications of other processes after the one numbered `seen`, each once.
fn read_ring(sql: &Sql, own_origin: i64, seen: &mut i64) -> SqliteResult<Vec<Notification>> {
    let rows: Vec<(i64, i64, String)> =
        sql.all("SELECT number, origin, text FROM notification WHERE number > ? ORDER BY number", *seen)?;
    let mut notifications = Vec::new();
    for (number, origin, text) in rows {
        let missed = (number != *seen + 1).then_some(Notification::Missed);
        let sent = Notification::decode(&text).filter(|_| origin != own_origin);
        *seen = number;
        for notification in missed.into_iter().chain(sent) {
            if !notifications.contains(&notification) {
                notifications.push(notification);
            }
        }
    }
    Ok(notifications)
}
