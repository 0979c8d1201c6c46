//! Bounds the memory that the node holds on behalf of one instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A number of bytes that several holders share. Clones share it too.
#[derive(Clone)]
pub struct Budget {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// One holder's part of a [`Budget`], which is given back when this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

/// The budget has too little left.
#[derive(Debug)]
pub struct Exhausted;

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge, Exhausted> {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.set(bytes).map(|()| charge)
    }
}

impl Charge {
    /// Changes the charge to `bytes`. Lowering it never fails.
    pub fn set(&mut self, bytes: usize) -> Result<(), Exhausted> {
        let Budget { used, limit } = &self.budget;
        let change = |used: usize| (used - self.bytes).checked_add(bytes).filter(|used| used <= limit);
        used.fetch_update(Relaxed, Relaxed, change).map_err(|_| Exhausted)?;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
