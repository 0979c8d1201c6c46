//! Tells many callers when their jobs end, at a cost that does not grow with their number.
//!
//! One task for each store follows the notifications, and wakes only those whose jobs have ended. It also checks on all
//! the jobs now and then, a thousand to a request, since a notification may be lost.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, Notify, broadcast, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::Result;
use crate::job::JobId;
use crate::retry::retry;
use crate::store::{MAX_REQUEST_JOBS, Notification, Store};

/// How long a watch keeps a job from retention if its waiter is gone.
pub(super) const WATCH_PERIOD: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_secs(1);
/// The shortest time between two checks, however often notifications are missed.
const MIN_POLL_PERIOD: Duration = Duration::from_millis(100);

/// A store's list lasts for as long as somebody waits on it.
#[derive(Default)]
pub(super) struct Waiters(Mutex<Vec<Weak<RunningList>>>);

struct RunningList {
    list: Arc<WaitList>,
    /// It stops when this is dropped.
    _task: JoinSet<()>,
}

struct WaitList {
    store: Arc<Store>,
    senders: Mutex<HashMap<JobId, Vec<oneshot::Sender<Result<()>>>>>,
    missed_notifications: Notify,
}

impl Waiters {
    /// Waits until `store` has no unfinished job with this id.
    pub async fn wait(&self, store: &Arc<Store>, id: &JobId) -> Result<()> {
        let (running, ids, (sender, ended)) = (self.list_of(store).await, std::slice::from_ref(id), oneshot::channel());
        // The caller is listed before the store is asked, so that no end can fall between the two.
        running.list.senders.lock().await.entry(id.clone()).or_default().push(sender);
        retry(|| store.watch(ids, WATCH_PERIOD)).await?;
        if retry(|| store.unfinished(ids)).await?.is_empty() {
            return Ok(());
        }
        ended.await.unwrap_or(Ok(()))
    }

    async fn list_of(&self, store: &Arc<Store>) -> Arc<RunningList> {
        let mut lists = self.0.lock().await;
        if let Some(running) = lists.iter().filter_map(Weak::upgrade).find(|it| Arc::ptr_eq(&it.list.store, store)) {
            return running;
        }
        let (senders, missed_notifications) = Default::default();
        let (list, mut task) =
            (Arc::new(WaitList { store: store.clone(), senders, missed_notifications }), JoinSet::new());
        task.spawn(list.clone().run(store.notifications()));
        let running = Arc::new(RunningList { list, _task: task });
        lists.retain(|list| list.strong_count() > 0);
        lists.push(Arc::downgrade(&running));
        running
    }
}

impl WaitList {
    async fn run(self: Arc<Self>, notifications: broadcast::Receiver<Notification>) {
        tokio::join!(self.follow(notifications), self.poll());
    }

    async fn follow(&self, mut notifications: broadcast::Receiver<Notification>) {
        loop {
            match Notification::next(&mut notifications).await {
                Notification::JobsEnded(ids) => self.wake(&ids, Ok(())).await,
                Notification::Missed => self.missed_notifications.notify_one(),
                _ => {}
            }
        }
    }

    async fn poll(&self) {
        let mut renewed_at = Instant::now();
        loop {
            tokio::time::sleep(MIN_POLL_PERIOD).await;
            tokio::select! {
                () = tokio::time::sleep(POLL_PERIOD - MIN_POLL_PERIOD) => {}
                () = self.missed_notifications.notified() => {}
            }
            let (ids, must_renew) = (self.awaited_ids().await, renewed_at.elapsed() >= WATCH_PERIOD / 4);
            if must_renew {
                renewed_at = Instant::now();
            }
            for some in ids.chunks(MAX_REQUEST_JOBS) {
                if let Err(error) = self.check(some, must_renew).await {
                    self.wake(&ids, Err(error)).await;
                    break;
                }
            }
        }
    }

    /// Also forgets the callers that have stopped waiting.
    async fn awaited_ids(&self) -> Vec<JobId> {
        let mut all = self.senders.lock().await;
        all.retain(|_, senders| {
            senders.retain(|sender| !sender.is_closed());
            !senders.is_empty()
        });
        all.keys().cloned().collect()
    }

    async fn check(&self, ids: &[JobId], must_renew: bool) -> Result<()> {
        if must_renew {
            retry(|| self.store.watch(ids, WATCH_PERIOD)).await?;
        }
        let unfinished: HashSet<_> = retry(|| self.store.unfinished(ids)).await?.into_iter().collect();
        self.wake(&Vec::from_iter(ids.iter().filter(|id| !unfinished.contains(*id)).cloned()), Ok(())).await;
        Ok(())
    }

    async fn wake(&self, ids: &[JobId], outcome: Result<()>) {
        let mut all = self.senders.lock().await;
        for sender in ids.iter().filter_map(|id| all.remove(id)).flatten() {
            // Sending fails only if the caller has stopped waiting.
            let _ = sender.send(outcome.clone());
        }
    }
}
