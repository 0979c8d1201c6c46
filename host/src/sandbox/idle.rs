//! Warm instances that wait for a job.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The idle instances of one plugin version. The last one in is the first out, so spare ones sink.
pub struct Shelf<T>(Mutex<Stack<T>>);

struct Stack<T> {
    items: Vec<T>,
    /// How many at the bottom have lain there since the last shedding.
    unused: usize,
}

impl<T> Shelf<T> {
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

/// Every shelf of a node. A shelf belongs to its plugin version, and goes with it.
pub struct Shelves<T>(Mutex<Vec<Weak<Shelf<T>>>>);

impl<T> Default for Shelves<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shelves<T> {
    pub fn add(&self) -> Arc<Shelf<T>> {
        let shelf = Arc::new(Shelf(Mutex::new(Stack { items: Vec::new(), unused: 0 })));
        let mut shelves = self.0.lock();
        shelves.retain(|shelf| shelf.strong_count() > 0);
        shelves.push(Arc::downgrade(&shelf));
        shelf
    }

    /// Drops an item of the fullest shelf. False if all are empty.
    pub fn evict_one(&self) -> bool {
        self.live().iter().max_by_key(|shelf| shelf.len()).and_then(|shelf| shelf.take()).is_some()
    }

    /// Drops the items that have not been taken since the last call.
    pub fn shed(&self) {
        self.live().iter().for_each(|shelf| drop(shelf.take_unused()));
    }

    fn live(&self) -> Vec<Arc<Shelf<T>>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_items_that_lay_unused_for_a_whole_round_are_shed() {
        let shelves = Shelves::default();
        let shelf = shelves.add();
        (1..=3).for_each(|item| shelf.put(item));
        shelves.shed();
        assert_eq!(shelf.len(), 3);
        shelf.put(shelf.take().unwrap());
        shelves.shed();
        assert_eq!((shelf.take(), shelf.take()), (Some(3), None));
    }
}
