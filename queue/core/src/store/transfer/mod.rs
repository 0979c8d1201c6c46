//! Exports all that a store holds to a file, and imports it into a store of any kind.
//!
//! An export is a sequence of [`Batch`]es, which mean the same for every store. `machine/export.rs` and
//! `redis/export.rs` make them, and the `import.rs` beside each stores them, one in each transaction.

pub mod batch;
mod export;
pub(super) mod file;
mod import;
pub(super) mod refusal;
mod summary;

pub use self::batch::Batch;
pub use self::export::export;
pub use self::file::{Reader, SIGNATURE};
pub use self::import::{check, import};
pub use self::summary::Summary;
