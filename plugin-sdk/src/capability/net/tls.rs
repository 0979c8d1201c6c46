//! How the node encrypts a stream.

use std::fmt::{self, Debug};

use crate::sys::streams::TlsOptions;

/// The settings of a handshake. By default the server's certificate must name the host, and be
/// signed by one of the system's authorities or the plugin's `ca`.
#[derive(Clone, Default)]
#[must_use]
pub struct Tls {
    server_name: Option<String>,
    verification: Verification,
    authorities: Option<String>,
    identity: Option<String>,
    alpn: Vec<String>,
}

impl Tls {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The name that the certificate must have, if it is not the host that was given to `connect`.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// How much of the certificate is checked. Under the `http` grant, all of it always is.
    pub fn verification(self, verification: Verification) -> Self {
        Self { verification, ..self }
    }

    /// Trusts only the authorities in this PEM text.
    pub fn authorities(self, pem: impl Into<String>) -> Self {
        Self { authorities: Some(pem.into()), ..self }
    }

    /// Shows the server the certificates in this PEM text, which also holds their private key.
    pub fn identity(self, pem: impl Into<String>) -> Self {
        Self { identity: Some(pem.into()), ..self }
    }

    /// Offers these protocols, such as `h2`.
    pub fn alpn(self, protocols: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { alpn: protocols.into_iter().map(Into::into).collect(), ..self }
    }

    pub(super) fn options(&self) -> TlsOptions {
        let Self { server_name, verification, authorities, identity, alpn } = self.clone();
        TlsOptions { server_name, verification, authorities, identity, alpn }
    }
}

/// Leaves out the private key.
impl Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tls = f.debug_struct("Tls");
        tls.field("server_name", &self.server_name).field("verification", &self.verification).finish_non_exhaustive()
    }
}

/// How much of a server's certificate is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    /// It is signed by a trusted authority, and names the server.
    #[default]
    Full,
    /// It is signed by a trusted authority.
    Authority,
    /// Any certificate will do, so anyone on the path can read and change the stream.
    None,
}

/// What a handshake agreed on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsSession {
    /// Such as `TLSv1.3`.
    pub version: String,
    /// Such as `TLS13_AES_256_GCM_SHA384`.
    pub cipher: String,
    /// The protocol that the server chose from [`Tls::alpn`].
    pub alpn: Option<String>,
    /// The server's, as DER.
    pub certificate: Vec<u8>,
}
