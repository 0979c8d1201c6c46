//! Stands between a node and its stderr, so that a slow or missing reader of the log never stops the node.
//!
//! Lines wait in memory for a thread that writes them. Those that do not fit, or that stderr refuses, are
//! dropped and counted.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// The most bytes that wait to be written.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
/// How long an exiting process waits for its last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer { lines: VecDeque::new(), bytes: 0, dropped: 0 });
static LINE_ADDED: Condvar = Condvar::new();
static EMPTIED: Condvar = Condvar::new();

struct Buffer {
    lines: VecDeque<Vec<u8>>,
    /// The size of `lines`, and of the line that is being written.
    bytes: usize,
    dropped: u64,
}

/// Adds each write to the buffer as one line. It never blocks and never fails.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut buffer = BUFFER.lock();
        if buffer.bytes + line.len() > MAX_BUFFERED_BYTES {
            buffer.dropped += 1;
        } else {
            buffer.bytes += line.len();
            buffer.lines.push_back(line.to_vec());
            LINE_ADDED.notify_one();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the thread that writes. It may be blocked for good, so nothing joins it: it ends with the process.
pub fn start() -> io::Result<()> {
    // The thread gets its own handle to stderr, since a blocked write would hold the lock of `io::stderr()`.
    let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    std::thread::Builder::new().name("log".into()).spawn(move || write_lines(stderr)).map(drop)
}

/// How many lines this process has dropped.
pub fn dropped() -> u64 {
    BUFFER.lock().dropped
}

/// Waits, for a short time, until every line has been written.
pub fn flush() {
    EMPTIED.wait_while_for(&mut BUFFER.lock(), |buffer| buffer.bytes > 0, FLUSH_TIMEOUT);
}

fn write_lines(mut stderr: File) {
    let mut reported = 0;
    loop {
        let line = next_line();
        let is_written = stderr.write_all(&line).is_ok();
        let (dropped, has_caught_up) = {
            let mut buffer = BUFFER.lock();
            buffer.dropped += u64::from(!is_written);
            (buffer.dropped, buffer.lines.is_empty())
        };
        if is_written && has_caught_up && dropped > reported {
            tracing::warn!("{} lines of the log were dropped, since stderr did not take them", dropped - reported);
            reported = dropped;
        }
        let mut buffer = BUFFER.lock();
        buffer.bytes -= line.len();
        if buffer.bytes == 0 {
            EMPTIED.notify_all();
        }
    }
}

fn next_line() -> Vec<u8> {
    let mut buffer = BUFFER.lock();
    loop {
        match buffer.lines.pop_front() {
            Some(line) => return line,
            None => LINE_ADDED.wait(&mut buffer),
        }
    }
}
