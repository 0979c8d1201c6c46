//! `node.memory`, the budget that all of a node's instances share. [`Ledger`] has its rules; this makes jobs wait by them.
//!
//! An instance comes here only when its size changes, so a warm job that does not grow takes no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Call;
use super::ledger::{InstanceId, Ledger, Request, Ticket};

const WARNING_PERIOD: Duration = Duration::from_secs(60);

pub struct NodeMemory {
    budget: usize,
    ledger: Mutex<Ledger<oneshot::Sender<()>>>,
    /// A copy of [`Ledger::is_short`], which every job reads as it ends.
    is_short: AtomicBool,
    /// Drops one idle instance. Gives false if there is none.
    evict_idle: Box<dyn Fn() -> bool + Send + Sync>,
    last_instance: AtomicU64,
    waits: AtomicU64,
    last_warning: Mutex<Option<Instant>>,
}

/// The budget and its use at one moment.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUsage {
    pub budget: usize,
    pub used: usize,
    pub waiting_jobs: usize,
    /// How often a job has had to wait since the node started.
    pub waits: u64,
}

/// One instance's part of the budget, which is given back when this is dropped.
pub struct Allocation {
    node: Arc<NodeMemory>,
    instance: InstanceId,
    bytes: usize,
}

/// The memory cap of a loaded plugin version. The reserve is sized for it until this is dropped.
pub struct RegisteredCap {
    node: Arc<NodeMemory>,
    pub bytes: usize,
}

/// A request that is in line. Dropping it either takes it out of line, or adds what was granted to the allocation. So
/// nothing is lost if a job is cancelled just as its request is granted.
struct Queued<'a> {
    allocation: &'a mut Allocation,
    ticket: Ticket,
    bytes: usize,
}

impl NodeMemory {
    pub fn new(budget: usize, evict_idle: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Self> {
        let (is_short, last_instance, waits, last_warning) = Default::default();
        let (ledger, evict_idle) = (Mutex::new(Ledger::new(budget)), Box::new(evict_idle));
        Arc::new(Self { budget, ledger, is_short, evict_idle, last_instance, waits, last_warning })
    }

    /// Gives a plugin's cap, which is its own setting or else the whole budget.
    pub fn register_cap(self: &Arc<Self>, plugin_memory: usize) -> RegisteredCap {
        let bytes = plugin_memory.min(self.budget);
        self.edit(|ledger| ledger.add_cap(bytes));
        RegisteredCap { node: self.clone(), bytes }
    }

    /// Gives an empty allocation for a new instance.
    pub fn allocation(self: &Arc<Self>) -> Allocation {
        let instance = InstanceId(self.last_instance.fetch_add(1, Ordering::Relaxed));
        Allocation { node: self.clone(), instance, bytes: 0 }
    }

    /// Whether an instance whose job has ended should be dropped, to make room.
    pub fn is_short(&self) -> bool {
        self.is_short.load(Ordering::SeqCst)
    }

    pub fn usage(&self) -> MemoryUsage {
        let (ledger, waits) = (self.ledger.lock(), self.waits.load(Ordering::Relaxed));
        MemoryUsage { budget: self.budget, used: ledger.used(), waiting_jobs: ledger.waiting(), waits }
    }

    /// Changes the ledger, and wakes the requests that can be granted after that.
    fn edit<T>(&self, edit: impl FnOnce(&mut Ledger<oneshot::Sender<()>>) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let output = edit(&mut ledger);
        let granted = ledger.grant();
        self.is_short.store(ledger.is_short(), Ordering::SeqCst);
        drop(ledger);
        // Sending fails only if the job is being cancelled, and `Queued` then gives the memory back.
        granted.into_iter().for_each(|waker| _ = waker.send(()));
        output
    }

    /// Takes the memory if there is room, or if evicting idle instances makes room.
    fn try_take(&self, request: Request) -> bool {
        loop {
            if self.ledger.lock().try_take(request) {
                return true;
            }
            // The ledger must be unlocked here, since an instance gives its memory back as it is dropped.
            if !(self.evict_idle)() {
                return false;
            }
        }
    }

    fn note_wait(&self, call: &Call) {
        self.waits.fetch_add(1, Ordering::Relaxed);
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|last| last.elapsed() >= WARNING_PERIOD) {
            *last_warning = Some(Instant::now());
            tracing::warn!(
                id = &*call.id,
                task = &*call.spec.task,
                attempt = call.attempt(),
                "jobs wait for memory, since instances fill the {} of `node.memory`",
                ByteSize(self.budget as u64)
            );
        }
    }
}

impl Allocation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the allocation to `bytes`, and makes the job wait until there is room for that.
    pub async fn resize(&mut self, bytes: usize, call: &Call) {
        if bytes <= self.bytes {
            return self.resize_now(bytes);
        }
        let request = Request { instance: self.instance, bytes: bytes - self.bytes, is_new: self.bytes == 0 };
        if self.node.try_take(request) {
            self.bytes = bytes;
            return;
        }
        let (node, (waker, mut granted)) = (self.node.clone(), oneshot::channel());
        let ticket = node.edit(|ledger| ledger.enqueue(request, waker));
        let _queued = Queued { allocation: self, ticket, bytes: request.bytes };
        // An instance may have become idle after the last eviction, but before the shortage showed.
        while node.is_short() && (node.evict_idle)() {}
        if granted.try_recv().is_err() {
            node.note_wait(call);
            let _waiting = call.memory_wait.begin(&call.gate);
            // The ledger drops a waker unused only when its request is cancelled, which cannot happen during this wait.
            let _ = granted.await;
        }
    }

    /// Changes the allocation to `bytes` at once, even if that takes the node past its budget.
    pub fn resize_now(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes < before {
            self.node.edit(|ledger| ledger.release(self.instance, before - bytes));
        } else if bytes > before {
            let request = Request { instance: self.instance, bytes: bytes - before, is_new: false };
            if !self.node.try_take(request) {
                self.node.edit(|ledger| ledger.force(request.bytes));
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.resize_now(0);
    }
}

impl Drop for RegisteredCap {
    fn drop(&mut self) {
        self.node.edit(|ledger| ledger.remove_cap(self.bytes));
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        if !self.allocation.node.edit(|ledger| ledger.cancel(self.ticket)) {
            self.allocation.bytes += self.bytes;
        }
    }
}
