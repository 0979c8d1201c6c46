//! Exports all that a store holds to a file, and imports it into a store of any kind.
