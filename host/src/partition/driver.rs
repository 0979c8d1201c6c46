//! Does the I/O of a pool's [`Dispatcher`]: sends its requests, and brings it whatever happens.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures_util::stream::{FuturesUnordered, StreamExt};
use thallo_core::job::PartitionName;
use thallo_core::shards::Shards;
use thallo_core::store::{Notification, Store};
use thallo_core::{Error, Result};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::Pool;
use super::dispatch::{DesiredState, Dispatcher, Now, Phase, Reply, Request, RequestKind, Shard};
use super::executor::Executor;
use super::handle::IdleWaiter;
use super::observers::Observers;
use super::pruner::{Pruner, needs_pruning};
use super::workers::Workers;
use crate::capability::{Observer, ShardHandle};
use crate::clock::uptime;
use crate::cluster::{ClusterView, EventPublisher};
use crate::decide::Policy;
use crate::registry::Registry;
use crate::sandbox::Gate;

/// How long a stopping pool may take to delete finished jobs. Whatever is left goes when a node next runs.
const LAST_PRUNE: Duration = Duration::from_secs(1);

/// The parts of a node that every pool is connected to.
#[derive(Clone)]
pub struct Wiring {
    pub main: Arc<Store>,
    pub shards: Arc<Shards>,
    pub view: watch::Receiver<ClusterView>,
    pub phase: watch::Receiver<Phase>,
    pub registry: Arc<Registry>,
    pub event_publisher: Arc<EventPublisher>,
    /// Notified when a pool's status changes.
    pub changed: Arc<Notify>,
    /// How many queues the node's pools serve.
    pub node_queues: Arc<AtomicUsize>,
    /// How many jobs the node has ended as expired.
    pub expired: Arc<AtomicU64>,
    pub max_result: usize,
    pub lease: std::time::Duration,
    pub observer: Option<Arc<dyn Observer>>,
}

/// The store of a partition that has its own.
#[derive(Clone)]
pub struct OwnShard {
    pub store: Arc<Store>,
    pub view: watch::Receiver<ClusterView>,
}

pub struct Driver {
    pub pool: Arc<Pool>,
    dispatcher: Dispatcher<Workers>,
    wiring: Wiring,
    /// The main shard again, if the partition has no store of its own.
    own: OwnShard,
    idle_waiters: mpsc::Receiver<IdleWaiter>,
    /// This pool's part of the node's count of queues.
    counted_queues: usize,
    /// The error of the last request to the main shard and to the partition's own, so that an outage is logged once.
    failures: [Option<String>; 2],
    _threads: GuestThreads,
}

/// Dropping it does not wait for the threads. Any guest that is left stops at its next epoch.
struct GuestThreads(Option<Runtime>);

impl Drop for GuestThreads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Driver {
    pub fn new(name: PartitionName, policy: Policy, wiring: Wiring, own: Option<OwnShard>) -> anyhow::Result<Self> {
        // One thread for each core, whatever the concurrency, since an operator can raise that while the node runs.
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("thallo-pool").enable_all().build();
        let runtime = runtime.with_context(|| format!("cannot start the threads of partition {name}"))?;
        let own = own.unwrap_or_else(|| OwnShard { store: wiring.main.clone(), view: wiring.view.clone() });
        let executor = Executor {
            policy: Arc::new(policy.clone()).into(),
            max_result: wiring.max_result,
            registry: wiring.registry.clone(),
            gate: Gate::for_lease(wiring.lease),
            main: ShardHandle::new(wiring.main.clone(), wiring.shards.clone()),
            own: ShardHandle::new(own.store.clone(), wiring.shards.clone()),
            observers: Observers {
                store: own.store.clone(),
                events: wiring.event_publisher.clone(),
                metrics: Default::default(),
                expired: wiring.expired.clone(),
                call_observer: wiring.observer.clone(),
            },
            throttles: Default::default(),
        };
        let workers = Workers::new(executor, runtime.handle().clone());
        let dispatcher = Dispatcher::new(name, policy, workers.clone());
        let (waiters, idle_waiters) = mpsc::channel(1);
        let pool = Arc::new(Pool::new(workers, &dispatcher, waiters));
        Ok(Self {
            pool,
            dispatcher,
            wiring,
            own,
            idle_waiters,
            counted_queues: 0,
            failures: [None, None],
            _threads: GuestThreads(Some(runtime)),
        })
    }

    /// Works until the node stops and every job is settled.
    pub async fn run(mut self) {
        let own = self.has_own_shard().then(|| self.own.store.clone());
        let (pool, mut pruner) = (self.pool.clone(), Pruner::new(self.wiring.main.clone(), own));
        tokio::select! {
            () = self.dispatch() => {}
            () = pruner.run(&pool) => {}
        }
        if tokio::time::timeout(LAST_PRUNE, pruner.prune(&pool)).await.is_err() {
            tracing::info!(
                partition = &*pool.status().partition,
                "some finished jobs are left for the next node to delete"
            );
        }
    }

    fn has_own_shard(&self) -> bool {
        !Arc::ptr_eq(&self.wiring.main, &self.own.store)
    }

    async fn dispatch(&mut self) {
        let (mut main_notifications, mut own_notifications) =
            (self.wiring.main.notifications(), self.own.store.notifications());
        let (has_own, mut plugins) = (self.has_own_shard(), self.wiring.registry.changes());
        let (mut pending, mut idle_waiter) = (FuturesUnordered::new(), None::<oneshot::Sender<bool>>);
        let mut reply = None;
        loop {
            let (now, requests) = self.step(reply.take());
            let next_step = self.dispatcher.next_step(now);
            let next_step = self.pool.workers.close_due_batches(now).map_or(next_step, |due| due.min(next_step));
            for request in requests {
                let store = if request.shard == Shard::Main { &self.wiring.main } else { &self.own.store };
                pending.push(send(store.clone(), request));
            }
            if let Some(waiter) = idle_waiter.take_if(|_| self.dispatcher.is_idle()) {
                // Sending fails only if the waiter has given up.
                let _ = waiter.send(self.dispatcher.pause().is_none());
            }
            if *self.wiring.phase.borrow() != Phase::Running && self.dispatcher.is_settled() {
                return;
            }
            let notification = tokio::select! {
                Some(answer) = pending.next() => {
                    reply = Some(answer);
                    continue;
                }
                () = self.pool.workers.wait_for_finished(), if self.dispatcher.can_use_finished_jobs() => continue,
                Ok(()) = self.wiring.view.changed() => continue,
                Ok(()) = self.own.view.changed(), if has_own => continue,
                Ok(()) = self.wiring.phase.changed() => continue,
                () = self.pool.reconfigured.notified() => {
                    self.dispatcher.set_policy(Policy::clone(&self.pool.workers.policy().load()));
                    continue;
                }
                () = tokio::time::sleep(next_step - now) => continue,
                notification = Notification::next(&mut main_notifications) => notification,
                notification = Notification::next(&mut own_notifications), if has_own => notification,
                // With a new plugin, parked jobs may be claimable.
                _ = plugins.recv() => Notification::Missed,
                Some((queues, waiter)) = self.idle_waiters.recv() => {
                    idle_waiter = Some(waiter);
                    queues.iter().for_each(|queue| self.dispatcher.wake(Some(queue)));
                    continue;
                }
            };
            match notification {
                Notification::Work(queue) => self.dispatcher.wake(Some(&queue)),
                Notification::Missed => self.dispatcher.wake(None),
                _ => {}
            }
        }
    }

    /// Gives the uptime of the step, and the requests to send.
    fn step(&mut self, reply: Option<(Request, Result<Reply>)>) -> (Duration, Vec<Request>) {
        if let Some((request, reply)) = &reply {
            self.log_failure(request.shard, reply.as_ref().err());
            if let (RequestKind::Exchange(sent), Ok(Reply::Exchange(reply))) = (&request.kind, reply) {
                self.pool.workers.shard(request.shard).hot_keys.note_conflicts(&sent.settlements, &reply.conflicted);
                if needs_pruning(&self.pool.workers.policy().load().config, reply) {
                    self.pool.to_prune.lock().insert((request.shard, sent.queue.clone()));
                }
            }
        }
        let now = Now { uptime: uptime(), store: self.own.store.now() };
        self.dispatcher.accept_finished(now, self.pool.workers.take_finished());
        let (own_lease, phase) = (self.own.view.borrow().confirmed_lease.clone(), *self.wiring.phase.borrow());
        let (node_queues, view) = (self.count_node_queues(), self.wiring.view.borrow_and_update());
        let desired = DesiredState { view: &view, own_lease: own_lease.as_ref(), phase, node_queues };
        let requests = self.dispatcher.step(now, &desired, reply);
        drop(view);
        let publisher = &self.wiring.event_publisher;
        publisher.add(self.dispatcher.take_events().into_iter().filter(|_| publisher.has_listeners()));
        if self.pool.update(&self.dispatcher) {
            self.wiring.changed.notify_one();
        }
        (now.uptime, requests)
    }

    /// Brings this pool's part of the node's count of queues up to date, and gives that count.
    fn count_node_queues(&mut self) -> usize {
        let (own, all) = (self.dispatcher.queues().len(), &self.wiring.node_queues);
        if own != self.counted_queues {
            all.fetch_add(own, Ordering::Relaxed);
            all.fetch_sub(std::mem::replace(&mut self.counted_queues, own), Ordering::Relaxed);
        }
        all.load(Ordering::Relaxed)
    }

    fn log_failure(&mut self, shard: Shard, error: Option<&Error>) {
        let (text, last) = (error.map(ToString::to_string), &mut self.failures[usize::from(shard != Shard::Main)]);
        if let Some(error) = error.filter(|_| text != *last) {
            let partition = &*self.pool.status().partition;
            match error {
                Error::Internal(_) => tracing::error!(partition, "the pool is held up: {error}"),
                _ => tracing::warn!(partition, "a request to the store failed, and is tried again: {error}"),
            }
        }
        *last = text;
    }
}

async fn send(store: Arc<Store>, request: Request) -> (Request, Result<Reply>) {
    let reply = match &request.kind {
        RequestKind::Exchange(exchange) => store.exchange(exchange).await.map(Reply::Exchange),
        RequestKind::Resync { holder, queue, sequence } => {
            store.resync(holder, queue, *sequence).await.map(Reply::Resync)
        }
        RequestKind::Load { queue, ids } => store.load(queue, ids).await.map(Reply::Load),
    };
    (request, reply)
}
