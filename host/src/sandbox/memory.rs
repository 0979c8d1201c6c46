//! The cap on an instance's memory. wasmtime's own limits apply to each memory, not to their sum.

use bytesize::ByteSize;
use thallo_core::job::PluginName;
use wasmtime::ResourceLimiter;

#[derive(Clone, Debug, thiserror::Error)]
#[error("out of memory: it needs more than the {} that `plugin.{plugin}.memory` allows", ByteSize(*cap as u64))]
pub struct OutOfMemory {
    plugin: PluginName,
    cap: usize,
}

pub struct MemoryBudget {
    plugin: PluginName,
    cap: usize,
    used: usize,
    /// Whether growth past the cap fails in the guest. If not, it traps.
    is_refusing: bool,
    refusal: Option<OutOfMemory>,
}

impl MemoryBudget {
    pub fn new(plugin: PluginName, cap: usize) -> Self {
        Self { plugin, cap, used: 0, is_refusing: false, refusal: None }
    }

    /// Makes growth past the cap fail instead of trapping, so that Python can raise `MemoryError`. Commands do not use
    /// this, since a C program that ignores a failed `malloc` would go on with wrong data.
    pub fn refuse_past_cap(&mut self) {
        self.is_refusing = true;
    }

    /// The error, if the guest has been refused memory. It explains the abort that often follows, for which the guest
    /// gives no reason.
    pub fn refusal(&self) -> Option<&OutOfMemory> {
        self.refusal.as_ref()
    }

    /// Whether the instance has used half of its cap, or has hit the cap. Memory never shrinks, so reusing such an
    /// instance would let a leak in one job fail the next.
    pub fn is_half_used(&self) -> bool {
        self.used > self.cap / 2 || self.refusal.is_some()
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let used = self.used.checked_add(bytes).filter(|&used| used <= self.cap);
        self.used = used.ok_or_else(|| OutOfMemory { plugin: self.plugin.clone(), cap: self.cap })?;
        Ok(())
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        match self.spend(desired.saturating_sub(current).saturating_mul(unit)) {
            Ok(()) => Ok(true),
            Err(refusal) if self.is_refusing => {
                self.refusal = Some(refusal);
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(cap: usize) -> MemoryBudget {
        MemoryBudget::new("mailer".parse().unwrap(), cap)
    }

    #[test]
    fn memories_and_tables_share_one_cap() {
        let mut budget = budget(1000);
        assert!(budget.memory_growing(0, 400, None).unwrap());
        assert!(budget.memory_growing(0, 400, None).unwrap());
        assert!(budget.table_growing(0, 200 / size_of::<usize>(), None).unwrap());
        let error = budget.memory_growing(400, 401, None).unwrap_err();
        assert!(error.to_string().contains("`plugin.mailer.memory`"));
    }

    #[test]
    fn growth_past_a_declared_maximum_spends_nothing() {
        let mut budget = budget(1000);
        assert!(!budget.memory_growing(0, 900, Some(100)).unwrap());
        assert!(!budget.is_half_used());
    }
}
