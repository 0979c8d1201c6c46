//! Collects a job's log lines, masks the secrets in them, and bounds their size.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use thallo_core::job::{LogLevel, LogLine};
use thallo_core::time::Timestamp;

use super::secret_mask::SecretMask;
use super::{Call, clip};

/// The manual gives operators this name, to show handlers' lines with `THALLO_LOG`.
const LOG_TARGET: &str = "thallo::capability::log";
const MAX_LOG: usize = 64 << 10;
const MAX_LINE: usize = 16 << 10;
/// What a line takes beside its text. Counting it bounds a flood of empty lines too.
const LINE_OVERHEAD: usize = 16;

/// The newest lines that an instance has written for its current job. Clones share them.
#[derive(Clone, Default)]
pub struct JobLog(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    secrets: Arc<SecretMask>,
    call: Option<Arc<Call>>,
    kept: VecDeque<LogLine>,
    size: usize,
    /// Standard output since its last line break.
    unfinished: Vec<u8>,
}

impl JobLog {
    /// Masks `secrets` in every later line.
    pub(super) fn mask(&self, secrets: Arc<SecretMask>) {
        self.0.lock().secrets = secrets;
    }

    pub(super) fn begin(&self, call: &Arc<Call>) {
        self.0.lock().call = Some(call.clone());
    }

    pub(super) fn push(&self, level: LogLevel, message: String) {
        self.0.lock().push(level, message);
    }

    /// Adds a warning that comes from the node, and not from the guest.
    pub(super) fn warn(&self, message: String) {
        self.push(LogLevel::Warn, message);
    }

    /// Adds bytes from a standard stream, which may end in mid-line or mid-character.
    pub(super) fn print(&self, bytes: &[u8]) {
        let mut lines = self.0.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            // One byte past the limit is enough for the line to be marked as cut.
            let room = MAX_LINE + 1 - lines.unfinished.len();
            lines.unfinished.extend(text.unwrap_or(piece).iter().take(room));
            if text.is_some() {
                lines.finish_line();
            }
        }
    }

    /// Returns the lines, oldest first, and leaves the log empty for the next job.
    pub fn take(&self) -> Vec<LogLine> {
        let mut lines = self.0.lock();
        if !lines.unfinished.is_empty() {
            lines.finish_line();
        }
        let next = Lines { secrets: lines.secrets.clone(), ..Lines::default() };
        mem::replace(&mut *lines, next).kept.into()
    }
}

impl Lines {
    fn finish_line(&mut self) {
        let message = String::from_utf8_lossy(&self.unfinished).into_owned();
        self.unfinished.clear();
        self.push(LogLevel::Info, message);
    }

    fn push(&mut self, level: LogLevel, message: String) {
        let message = self.secrets.mask(clip(message, MAX_LINE));
        let (call, attempt) = (self.call.as_deref(), self.call.as_ref().map_or(0, |call| call.attempt()));
        let (id, task) = (call.map(|call| &*call.id), call.map(|call| &*call.spec.task));
        // Escaped, so that a guest cannot forge a line of the node's log or drive a terminal.
        tracing::debug!(target: LOG_TARGET, id, task, attempt, severity = ?level, "{}", message.escape_debug());
        self.size += message.len() + LINE_OVERHEAD;
        let line = LogLine { attempt, at: Timestamp::now(), level, message };
        if let Some(call @ Call { observer: Some(observer), .. }) = call {
            observer.logged(call, &line);
        }
        self.kept.push_back(line);
        while self.size > MAX_LOG
            && let Some(oldest) = self.kept.pop_front()
        {
            self.size -= oldest.message.len() + LINE_OVERHEAD;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<String> {
        let log = JobLog::default();
        chunks.into_iter().for_each(|chunk| log.print(chunk.as_ref()));
        log.take().into_iter().map(|line| line.message).collect()
    }

    #[test]
    fn a_full_log_keeps_its_newest_lines() {
        let lines = printed((1..=20_000).map(|number| format!("line {number}\n")));
        assert_eq!(lines.last().unwrap(), "line 20000");
        let size: usize = lines.iter().map(|line| line.len() + LINE_OVERHEAD).sum();
        assert!((MAX_LOG - 100..=MAX_LOG).contains(&size));
    }

    #[test]
    fn empty_lines_count_too() {
        assert_eq!(printed(["\n".repeat(100_000)]).len(), MAX_LOG / LINE_OVERHEAD);
    }

    #[test]
    fn lines_and_characters_may_span_writes() {
        assert_eq!(printed([&b"caf\xc3"[..], b"\xa9\nno ", b"break"]), ["café", "no break"]);
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        let lines = printed(["é".repeat(MAX_LOG), "é\nnext".into()]);
        assert!(lines[0].len() <= MAX_LINE && lines[0].ends_with("é…"));
        assert_eq!(lines[1], "next");
    }
}
