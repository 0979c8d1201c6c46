//! What a node and its compiler's process tell each other.
//!
//! The request goes to stdin. The product comes back on stdout, or else an exit status says why there is none.

use std::io::{self, Read, Write};
use std::time::Duration;

/// The only argument of the compiler's process. It is no command for users, so the command line does not list it.
pub const ARGUMENT: &str = "__compile";

/// The file does not compile, and stderr says why.
pub const INVALID: i32 = 10;
pub const OUT_OF_MEMORY: i32 = 11;
pub const OUT_OF_TIME: i32 = 12;

/// What the process is to make of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    MachineCode,
    LineTable,
}

#[derive(Clone, Copy)]
pub struct CompileLimits {
    /// The process's resident size, in bytes.
    pub memory: usize,
    pub time: Duration,
}

pub fn write_request(to: &mut impl Write, product: Product, limits: CompileLimits, wasm: &[u8]) -> io::Result<()> {
    let milliseconds = limits.time.as_millis().try_into().unwrap_or(u64::MAX);
    let numbers = [product as u64, limits.memory as u64, milliseconds, wasm.len() as u64];
    to.write_all(numbers.map(u64::to_le_bytes).as_flattened())?;
    to.write_all(wasm)
}

pub fn read_request(from: &mut impl Read) -> io::Result<(Product, CompileLimits, Vec<u8>)> {
    let mut numbers = [[0; 8]; 4];
    from.read_exact(numbers.as_flattened_mut())?;
    let [product, memory, milliseconds, length] = numbers.map(u64::from_le_bytes);
    let product = if product == Product::LineTable as u64 { Product::LineTable } else { Product::MachineCode };
    let mut wasm = Vec::new();
    if from.take(length).read_to_end(&mut wasm)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((product, CompileLimits { memory: memory as usize, time: Duration::from_millis(milliseconds) }, wasm))
}
