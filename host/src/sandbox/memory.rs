//! The memory of one instance: its cap, and its part of the node's budget.
//!
//! wasmtime's own limits apply to each memory, not to their sum.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use wasmtime::ResourceLimiterAsync;

use super::Call;
use super::node_memory::Allocation;
use crate::capability::MonotonicClock;

/// What an instance is charged for its stack, its log and wasmtime's own records.
const INSTANCE_OVERHEAD: usize = 256 << 10;
/// What the node holds for an instance is charged in whole steps of this, so that small changes take no lock. The
/// overhead covers the remainder.
const HELD_STEP: usize = 64 << 10;

/// The most that one instance's memories and tables may take.
#[derive(Clone, Debug)]
pub struct Cap {
    pub bytes: usize,
    /// The key of the configuration that sets it.
    pub key: Arc<str>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("out of memory: it needs more than the {} that `{}` allows", ByteSize(.0.bytes as u64), .0.key)]
pub struct OutOfMemory(Cap);

impl Cap {
    pub fn check(&self, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes <= self.bytes { Ok(()) } else { Err(OutOfMemory(self.clone())) }
    }
}

pub struct InstanceMemory {
    cap: Cap,
    /// The sum of its memories and tables.
    used: usize,
    /// The size that its memory starts with. That is charged before the memory exists.
    initial: usize,
    /// What the node holds for it outside its memories, as last charged.
    held: usize,
    allocation: Allocation,
    /// The job that waits if there is no room. With none, as while a plugin lists its tasks, growth never waits, so
    /// that a leak cannot hold up the release that mends it.
    call: Option<Arc<Call>>,
    pub clock: MonotonicClock,
    /// Whether growth past the cap fails in the guest. If not, it traps.
    is_refusing: bool,
    refusal: Option<OutOfMemory>,
    /// Growth has been refused since the node last looked.
    pub is_newly_refused: bool,
    /// How many memories the instance has, and the size of the one that grew last, after and before that.
    memories: usize,
    last_sizes: (usize, usize),
}

impl InstanceMemory {
    /// Waits until the node has room for a new instance whose memory starts with `initial` bytes.
    pub async fn admit(cap: Cap, initial: usize, allocation: Allocation, call: Option<&Arc<Call>>) -> Self {
        let (used, held, clock, is_refusing, refusal, is_newly_refused, memories, last_sizes) = Default::default();
        let mut memory = Self {
            cap,
            used,
            initial,
            held,
            allocation,
            call: call.cloned(),
            clock,
            is_refusing,
            refusal,
            is_newly_refused,
            memories,
            last_sizes,
        };
        memory.charge().await;
        memory
    }

    /// Starts a handler's job. Growth past the cap now fails instead of trapping, so that Python can raise
    /// `MemoryError`. Commands do not use this, since a C program that ignores a failed `malloc` would go on with wrong
    /// data.
    pub fn begin(&mut self, call: &Arc<Call>) {
        (self.call, self.is_refusing) = (Some(call.clone()), true);
        self.note_peak();
    }

    /// Ends a handler's job, after which the node still holds `held` bytes for the instance.
    pub fn end(&mut self, held: usize) {
        (self.call, self.held) = (None, whole_steps(held));
        self.allocation.resize_now(self.total());
    }

    /// The error, if the guest has been refused memory. It explains the abort that often follows, for which the guest
    /// gives no reason.
    pub fn refusal(&self) -> Option<&OutOfMemory> {
        self.refusal.as_ref()
    }

    /// The size of the instance's memory, if it has exactly one.
    pub fn size_of_only_memory(&self) -> Option<usize> {
        (self.memories == 1).then_some(self.last_sizes.0)
    }

    /// Whether the instance has used half of its cap, or has hit the cap. Memory never shrinks, so reusing such an
    /// instance would let a leak in one job fail the next.
    pub fn is_half_used(&self) -> bool {
        self.used > self.cap.bytes / 2 || self.refusal.is_some()
    }

    /// Whether [`hold`](Self::hold) would change nothing.
    pub fn holds(&self, held: usize) -> bool {
        self.held == whole_steps(held)
    }

    /// Charges the instance for the `held` bytes that the node has for it outside its memories, and waits for room.
    pub async fn hold(&mut self, held: usize) {
        self.held = whole_steps(held);
        self.charge().await;
    }

    fn total(&self) -> usize {
        INSTANCE_OVERHEAD + self.used.max(self.initial) + self.held
    }

    fn note_peak(&self) {
        self.call.iter().for_each(|call| call.probe.peak_memory.store(self.used, Relaxed));
    }

    async fn charge(&mut self) {
        let total = self.total();
        match &self.call {
            Some(call) if total > self.allocation.bytes() => {
                self.clock.stopped_during(self.allocation.resize(total, call)).await
            }
            _ => self.allocation.resize_now(total),
        }
    }

    async fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let used = self.used.saturating_add(desired.saturating_sub(current).saturating_mul(unit));
        match self.cap.check(used) {
            Ok(()) => {
                self.used = used;
                self.note_peak();
                self.charge().await;
                Ok(true)
            }
            Err(refusal) if self.is_refusing => {
                (self.refusal, self.is_newly_refused) = (Some(refusal), true);
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn whole_steps(bytes: usize) -> usize {
    bytes - bytes % HELD_STEP
}

#[async_trait::async_trait]
impl ResourceLimiterAsync for InstanceMemory {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        // A new memory grows from nothing. So may an empty one, which is then counted twice: that errs on the safe side.
        self.memories += usize::from(current == 0);
        let is_allowed = self.grow(current, desired, maximum, 1).await?;
        self.last_sizes = (if is_allowed { desired } else { current }, current);
        Ok(is_allowed)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        self.last_sizes.0 = self.last_sizes.1;
        Ok(())
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>()).await
    }
}

#[cfg(test)]
mod tests {
    use super::super::node_memory::NodeMemory;
    use super::*;

    async fn memory(cap: usize) -> InstanceMemory {
        let cap = Cap { bytes: cap, key: "plugin.mailer.memory".into() };
        InstanceMemory::admit(cap, 0, NodeMemory::new(1 << 30, || false).allocation(), None).await
    }

    #[tokio::test]
    async fn memories_and_tables_share_one_cap() {
        let mut memory = memory(1000).await;
        assert!(memory.memory_growing(0, 400, None).await.unwrap());
        assert!(memory.memory_growing(0, 400, None).await.unwrap());
        assert!(memory.table_growing(0, 200 / size_of::<usize>(), None).await.unwrap());
        let error = memory.memory_growing(400, 401, None).await.unwrap_err();
        assert!(error.to_string().contains("`plugin.mailer.memory`"));
    }

    #[tokio::test]
    async fn growth_past_a_declared_maximum_spends_nothing() {
        let mut memory = memory(1000).await;
        assert!(!memory.memory_growing(0, 900, Some(100)).await.unwrap());
        assert!(!memory.is_half_used());
    }
}
