//! The cryptography behind all of the node's TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring builds with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}
