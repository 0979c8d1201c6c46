//! Warm instances that wait for a job.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The idle instances of one plugin version. They form a stack, so those that are not needed stay at the bottom, where
/// `evict_unused` finds them.
pub struct IdlePool<T>(Mutex<Stack<T>>);

struct Stack<T> {
    items: Vec<T>,
    /// How many items at the bottom have not been taken since the last call of `take_unused`.
    unused: usize,
}

impl<T> IdlePool<T> {
    pub fn put(&self, item: T) {
        self.0.lock().items.push(item);
    }

    pub fn take(&self) -> Option<T> {
        let mut stack = self.0.lock();
        let item = stack.items.pop();
        stack.unused = stack.unused.min(stack.items.len());
        item
    }

    fn take_unused(&self) -> Vec<T> {
        let Stack { items, unused } = &mut *self.0.lock();
        let taken = items.drain(..*unused).collect();
        *unused = items.len();
        taken
    }

    fn len(&self) -> usize {
        self.0.lock().items.len()
    }
}

/// Every idle pool of a node. The references are weak, so that a pool is dropped with its plugin version.
pub struct IdlePools<T>(Mutex<Vec<Weak<IdlePool<T>>>>);

impl<T> Default for IdlePools<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> IdlePools<T> {
    pub fn add(&self) -> Arc<IdlePool<T>> {
        let pool = Arc::new(IdlePool(Mutex::new(Stack { items: Vec::new(), unused: 0 })));
        let mut pools = self.0.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        pool
    }

    /// Drops an item of the fullest pool. Gives false if all are empty.
    pub fn evict_one(&self) -> bool {
        self.live().iter().max_by_key(|pool| pool.len()).and_then(|pool| pool.take()).is_some()
    }

    /// Drops the items that have not been taken since the last call.
    pub fn evict_unused(&self) {
        self.live().iter().for_each(|pool| drop(pool.take_unused()));
    }

    fn live(&self) -> Vec<Arc<IdlePool<T>>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_items_that_were_unused_since_the_last_eviction_are_evicted() {
        let pools = IdlePools::default();
        let pool = pools.add();
        (1..=3).for_each(|item| pool.put(item));
        pools.evict_unused();
        assert_eq!(pool.len(), 3);
        pool.put(pool.take().unwrap());
        pools.evict_unused();
        assert_eq!((pool.take(), pool.take()), (Some(3), None));
    }
}
