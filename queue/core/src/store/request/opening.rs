//! The choices of whoever opens a store.

/// What to do if an embedded store's file does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}
