//! Exports and imports between every two kinds of store.
