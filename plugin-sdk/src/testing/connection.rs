//! The server's end of a stream under test.

use std::collections::VecDeque;

/// What the closure of [`TestNode::tcp`](super::TestNode::tcp) gets.
#[derive(Debug)]
pub struct Connection {
    /// What the handler has written and the server has not yet taken out.
    pub received: Vec<u8>,
    /// Whether the handler has started TLS. The bytes here are in the clear either way.
    pub is_tls: bool,
    /// Whether the handler has said that it will write no more.
    pub is_shut_down: bool,
    pub(crate) address: String,
    pub(crate) unread: VecDeque<u8>,
    pub(crate) is_closed: bool,
}

impl Connection {
    pub(crate) fn new(address: String) -> Self {
        let (received, unread) = Default::default();
        Self { received, is_tls: false, is_shut_down: false, address, unread, is_closed: false }
    }

    /// Takes the next whole line out of `received`, and gives it without its ending.
    pub fn take_line(&mut self) -> Option<String> {
        let end = self.received.iter().position(|byte| *byte == b'\n')?;
        let line: Vec<u8> = self.received.drain(..=end).collect();
        Some(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into())
    }

    /// Gives the handler these bytes to read.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.unread.extend(bytes.as_ref());
    }

    /// Ends the stream, after what was sent.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Whether a read would have to wait.
    pub(crate) fn is_silent(&self) -> bool {
        self.unread.is_empty() && !self.is_closed
    }
}
