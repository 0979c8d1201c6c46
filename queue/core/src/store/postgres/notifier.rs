//! Carries notifications: at once within this process, and to other processes through a ring in the database.
//!
//! A process reads the ring whenever a NOTIFY says that it has news. A pooler passes on no NOTIFY, so behind one the
//! ring is read often instead. The same query looks at the intake, whose writers send no NOTIFY either.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::intake::{IntakeCursor, IntakePosition};
use super::link::Link;
use super::statement::Statement;
use crate::Result;
use crate::config::Database;
use crate::store::request::Notification;

/// With the rest of an idle node's requests, this stays under 100 queries a second.
const QUICK_POLL: Duration = Duration::from_millis(14);
/// Where NOTIFY works, polling only finds out that the connection has broken.
const SLOW_POLL: Duration = Duration::from_secs(1);
/// However many NOTIFYs come, the ring is read at most this often.
const MIN_POLL_GAP: Duration = Duration::from_millis(1);
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Notifier {
    /// Marks this process's rows in the ring, so that its own receivers get no notification twice.
    own_sender: i64,
    pub sender: broadcast::Sender<Notification>,
    pub watches_intake: watch::Sender<bool>,
    pub intake_cursor: IntakeCursor,
}

impl Notifier {
    pub fn new() -> Self {
        Self {
            own_sender: fastrand::i64(..),
            sender: broadcast::Sender::new(1024),
            watches_intake: watch::Sender::new(false),
            intake_cursor: IntakeCursor::default(),
        }
    }

    /// The statement that tells other processes, if there is anything to tell.
    pub fn announcement(&self, notifications: &[Notification]) -> Option<Statement> {
        let texts: Vec<_> = notifications.iter().filter_map(Notification::encode).collect();
        let statement = Statement::new("SELECT thallo.send_notifications($1, $2)");
        (!texts.is_empty()).then(|| statement.with((self.own_sender, texts.join("\t"))))
    }

    pub fn tell_this_process(&self, notifications: impl IntoIterator<Item = Notification>) {
        // Sending fails only if nobody is listening.
        notifications.into_iter().for_each(|notification| _ = self.sender.send(notification));
    }

    /// Passes on other processes' notifications for ever, on a connection of its own.
    pub async fn follow(self: Arc<Self>, database: Arc<Database>) {
        loop {
            let error = match Link::connect(&database).await {
                Ok(link) => tokio::select! {
                    Err(error) = self.follow_on(&link, &database) => error,
                    error = link.overdue() => error,
                },
                Err(error) => error,
            };
            // Requests meet the same error, and those who send them report it.
            tracing::debug!("cannot read the notifications of {error}");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn follow_on(&self, link: &Link, database: &Database) -> Result<()> {
        let (mut signals, mut watches_intake) = (link.connection.signals(), self.watches_intake.subscribe());
        if link.is_direct {
            link.run_script(&format!("LISTEN \"{}\"", database.schema)).await?;
        }
        let (own_sender, mut seen) = (self.own_sender.to_string(), -1);
        loop {
            let (began, with_intake) = (Instant::now(), *watches_intake.borrow_and_update());
            seen = self.poll(link, seen, with_intake).await?;
            let period = if with_intake || !link.is_direct { QUICK_POLL } else { SLOW_POLL };
            let is_signalled = async {
                while signals.recv().await.is_ok_and(|sender| sender == own_sender) {}
                if began.elapsed() < MIN_POLL_GAP {
                    tokio::time::sleep_until(began + MIN_POLL_GAP).await;
                }
            };
            tokio::select! {
                () = is_signalled => signals = signals.resubscribe(),
                _ = watches_intake.changed() => {}
                () = tokio::time::sleep_until(began + period) => {}
            }
        }
    }

    /// Passes on the notifications after the one numbered `seen`. Gives the newest number.
    async fn poll(&self, link: &Link, seen: i64, with_intake: bool) -> Result<i64> {
        let read = |more| {
            Statement::new(format!("SELECT * FROM thallo.read_notifications($1, $2){more}"))
                .with((self.own_sender, seen))
        };
        let (newest, texts): (i64, Option<String>) = if with_intake {
            let statement = read(", thallo.find_intake($3, $4)").with(self.intake_cursor.get());
            let (news, position): (_, IntakePosition) = link.query(statement).await?.one()?;
            self.tell_this_process(position.has_rows().then_some(Notification::Intake));
            self.intake_cursor.set(position);
            news
        } else {
            link.query(read("")).await?.one()?
        };
        let mut distinct = HashSet::new();
        match &texts {
            Some(texts) => {
                let texts = texts.split('\t').filter(|text| distinct.insert(*text));
                self.tell_this_process(texts.filter_map(Notification::decode));
            }
            None => self.tell_this_process([Notification::Missed]),
        }
        Ok(newest)
    }
}
