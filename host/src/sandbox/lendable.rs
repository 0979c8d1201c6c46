//! A part of a store's data that a host call can take out while it waits. The store itself is then free, so the node can
//! walk the guest's stack.

use std::ops::{Deref, DerefMut};

pub struct Lendable<T>(Option<Box<T>>);

const IS_LENT: &str = "no guest runs while a host call has the value, and the call puts it back as it ends";

impl<T> Lendable<T> {
    pub fn new(value: T) -> Self {
        Self(Some(Box::new(value)))
    }
}

/// What is left in the value's place.
impl<T> Default for Lendable<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Deref for Lendable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(IS_LENT)
    }
}

impl<T> DerefMut for Lendable<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(IS_LENT)
    }
}
