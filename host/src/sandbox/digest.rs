//! The hash of a plugin file.

use sha2::{Digest as _, Sha256};
use thallo_core::job::Digest;

/// Identifies one version of a plugin file.
pub fn digest(bytes: &[u8]) -> Digest {
    Digest(Sha256::digest(bytes).into())
}
