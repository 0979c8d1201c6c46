//! What a node and its compiler's process tell each other.
//!
//! The request goes to stdin. The machine code comes back on stdout, or else an exit status says why there is none.

use std::io::{self, Read, Write};
use std::time::Duration;

/// The only argument of the compiler's process. It is no command for users, so the command line does not list it.
pub const ARGUMENT: &str = "__compile";

/// The file does not compile, and stderr says why.
pub const INVALID: i32 = 10;
pub const OUT_OF_MEMORY: i32 = 11;
pub const OUT_OF_TIME: i32 = 12;

#[derive(Clone, Copy)]
pub struct CompileLimits {
    /// The process's resident size, in bytes.
    pub memory: usize,
    pub time: Duration,
}

pub fn write_request(to: &mut impl Write, limits: CompileLimits, wasm: &[u8]) -> io::Result<()> {
    let numbers = [limits.memory as u64, limits.time.as_millis().try_into().unwrap_or(u64::MAX), wasm.len() as u64];
    to.write_all(numbers.map(u64::to_le_bytes).as_flattened())?;
    to.write_all(wasm)
}

pub fn read_request(from: &mut impl Read) -> io::Result<(CompileLimits, Vec<u8>)> {
    let mut numbers = [[0; 8]; 3];
    from.read_exact(numbers.as_flattened_mut())?;
    let [memory, milliseconds, length] = numbers.map(u64::from_le_bytes);
    let mut wasm = Vec::new();
    if from.take(length).read_to_end(&mut wasm)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((CompileLimits { memory: memory as usize, time: Duration::from_millis(milliseconds) }, wasm))
}
