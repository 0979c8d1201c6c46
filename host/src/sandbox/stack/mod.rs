//! Finds out where a guest is: in its own functions, files and lines, also if an interpreter runs them.

mod concise;
mod cpython;
mod guest_memory;
mod line_table;
mod memory_address;
mod quickjs;
mod symbols;

pub use self::concise::{append_to_error, concise};
pub use self::line_table::LineTable;
pub use self::memory_address::MemoryAddress;
pub use self::symbols::Symbols;
