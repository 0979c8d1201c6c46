//! A call as text. A replay compares two calls by it, and shows it where they differ.

use std::fmt::Display;

use sha2::{Digest, Sha256};
use thallo_core::redact::MASK;

use crate::capability::secret_mask::SecretMask;

/// Of a longer call, a recording keeps this many bytes and a hash of the whole.
const MAX_SHOWN: usize = 4 << 10;

pub struct CallText(Vec<u8>);

impl CallText {
    pub fn new(start: impl Display) -> Self {
        Self(start.to_string().into_bytes())
    }

    /// Adds `bytes` on a line of their own, unless there are none.
    pub fn line(mut self, bytes: impl AsRef<[u8]>) -> Self {
        if !bytes.as_ref().is_empty() {
            self.0.push(b'\n');
            self.0.extend_from_slice(bytes.as_ref());
        }
        self
    }

    /// A secret and its stand-in in a replay may be escaped to different lengths, so every secret becomes the same mask.
    pub(super) fn finish(mut self, mask: &SecretMask) -> String {
        mask.overwrite(&mut self.0);
        let mut stars = 0;
        self.0.retain(|byte| {
            stars = if *byte == b'*' { stars + 1 } else { 0 };
            stars <= MASK.len()
        });
        match str::from_utf8(&self.0) {
            Ok(text) if text.len() <= MAX_SHOWN => text.into(),
            _ => {
                let start = String::from_utf8_lossy(&self.0[..self.0.len().min(MAX_SHOWN)]);
                format!("{start}\n({} bytes in all, with the SHA-256 {:x})", self.0.len(), Sha256::digest(&self.0))
            }
        }
    }
}
