//! Carries notifications: at once within this process, and to other processes through a ring in the database.
//!
//! A NOTIFY carries each new row too, so a process seldom has to read the ring. A pooler passes on no NOTIFY, so behind
//! one the ring is read often instead. The same query looks at the intake, whose writers send no NOTIFY either.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::intake::{IntakeCursor, IntakePosition};
use super::link::Link;
use super::statement::Statement;
use crate::Result;
use crate::config::Database;
use crate::store::request::{IntakeWatch, Notification};

/// With the rest of an idle node's requests, this stays under 100 queries a second.
const QUICK_POLL: Duration = Duration::from_millis(13);
/// Where NOTIFY works, this is soon enough to find out that the connection has broken.
const SLOW_POLL: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Notifier {
    /// Marks this process's rows in the ring, so that its own receivers get no notification twice.
    own_sender: i64,
    pub sender: broadcast::Sender<Notification>,
    pub intake_watch: watch::Sender<Option<IntakeWatch>>,
    pub intake_cursor: IntakeCursor,
}

impl Notifier {
    pub fn new() -> Self {
        Self {
            own_sender: fastrand::i64(..),
            sender: broadcast::Sender::new(1024),
            intake_watch: watch::Sender::new(None),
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
            let Err(error) = self.follow_on_new_link(&database).await;
            // Requests meet the same error, and those who send them report it.
            tracing::debug!("cannot read the notifications of {error}");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn follow_on_new_link(&self, database: &Arc<Database>) -> Result<Infallible> {
        let link = Link::connect(database).await?;
        let (mut signals, mut intake_watch) = (link.connection.signals(), self.intake_watch.subscribe());
        if link.is_direct {
            link.run_script(&format!("LISTEN \"{}\"", database.schema)).await?;
        }
        let (mut seen, mut next_poll) = (-1, Instant::now());
        loop {
            let pace = *intake_watch.borrow_and_update();
            seen = self.poll(&link, seen, pace.is_some()).await?;
            if next_poll <= Instant::now() {
                let period = if pace == Some(IntakeWatch::Quick) || !link.is_direct { QUICK_POLL } else { SLOW_POLL };
                // Timers are a little late, and counting from when one has fired would add that to each period.
                next_poll = (next_poll + period).max(Instant::now() + period / 2);
            }
            let follow_signals = async {
                while let Some(newest) = signals.recv().await.ok().and_then(|signal| self.take_signal(&signal, seen)) {
                    seen = newest;
                }
            };
            tokio::select! {
                () = follow_signals => {}
                _ = intake_watch.changed() => next_poll = Instant::now(),
                () = tokio::time::sleep_until(next_poll) => {}
            }
        }
    }

    /// Takes the payload of a NOTIFY, which is a copy of the ring's newest row unless that is too long. Gives the newest
    /// number that has now been seen, or None if the ring has to be read.
    fn take_signal(&self, payload: &str, seen: i64) -> Option<i64> {
        let mut parts = payload.splitn(3, ' ');
        let [number, sender] = [parts.next()?.parse::<i64>().ok()?, parts.next()?.parse().ok()?];
        if number == seen + 1 && sender != self.own_sender {
            self.pass_on(parts.next()?);
        }
        (number <= seen + 1).then_some(number.max(seen))
    }

    /// `texts` has notifications with a tab between them.
    fn pass_on(&self, texts: &str) {
        let mut distinct = HashSet::new();
        self.tell_this_process(
            texts.split('\t').filter(|text| distinct.insert(*text)).filter_map(Notification::decode),
        );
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
        match &texts {
            Some(texts) => self.pass_on(texts),
            None => self.tell_this_process([Notification::Missed]),
        }
        Ok(newest)
    }
}
