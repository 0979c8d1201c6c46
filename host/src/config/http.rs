//! `[http]`: where the API listens, and who may use it.

use std::env::VarError;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;
use thallo_core::config::Secret;

use super::listener_tls::ListenerTls;
use super::token::{ScopedToken, Token};

const DEFAULT_PORT: u16 = 7420;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    pub listen: Listen,
    pub(super) token: Option<Token>,
    pub(super) token_file: Option<PathBuf>,
    pub tokens: Vec<ScopedToken>,
    pub(super) tls: Option<ListenerTls>,
    /// Every token that the node accepts, once [`resolve`](Self::resolve) has read them.
    #[serde(skip)]
    pub accepted_tokens: Vec<Arc<ScopedToken>>,
    /// What the files of `tls` held then.
    #[serde(skip)]
    pub server_tls: Option<Arc<rustls::ServerConfig>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Listen {
    Off,
    /// An address that the user chose. The node fails to start if it cannot listen there.
    At(SocketAddr),
    /// The default address. Another node on this machine may have it, and this one then runs with no listener.
    IfFree(SocketAddr),
}

impl HttpConfig {
    /// Applies `--listen` and `THALLO_TOKEN`, and reads the files of tokens and of TLS. It refuses an address that other
    /// machines can reach if there is no token.
    pub fn resolve(&self, listen: Option<Listen>) -> Result<Self, String> {
        let mut accepted_tokens = Vec::from_iter(self.main_token()?.map(ScopedToken::unrestricted).map(Arc::new));
        for scoped in &self.tokens {
            let failed = |why| format!("`http.tokens`: the token {:?}: {why}", scoped.name);
            let from_file = scoped.token_file.as_deref().map(Token::read).transpose().map_err(failed)?;
            let token = from_file.or_else(|| scoped.token.clone());
            if let Some(other) = accepted_tokens.iter().find(|other| other.name == scoped.name || other.token == token)
            {
                return Err(failed(format!("it has the same name or value as {:?}", other.name)));
            }
            accepted_tokens.push(Arc::new(ScopedToken { token, ..scoped.clone() }));
        }
        let server_tls = self.tls.as_ref().map(ListenerTls::load).transpose();
        let server_tls = server_tls.map_err(|why| format!("`http.tls`: {why}"))?;
        match listen.unwrap_or(self.listen) {
            Listen::At(address) if accepted_tokens.is_empty() && !address.ip().to_canonical().is_loopback() => {
                Err(format!("other machines can reach {address}, so it needs `http.token` or THALLO_TOKEN"))
            }
            listen => Ok(Self { listen, accepted_tokens, server_tls, ..self.clone() }),
        }
    }

    /// The token that allows everything. It has no flag, since anybody can read a command line.
    fn main_token(&self) -> Result<Option<Token>, String> {
        let from_file = self.token_file.as_deref().map(Token::read).transpose();
        let configured = from_file.map_err(|why| format!("`http.token_file`: {why}"))?.or_else(|| self.token.clone());
        let variable = std::env::var("THALLO_TOKEN");
        if matches!(variable, Err(VarError::NotUnicode(_))) {
            return Err("THALLO_TOKEN is not valid UTF-8".into());
        }
        let token = variable.ok().map(|token| Token::try_from(Secret(token)));
        let token = token.transpose().map_err(|why| format!("THALLO_TOKEN: {why}"))?;
        if token.is_some() && configured.is_some() && token != configured {
            tracing::warn!("THALLO_TOKEN is the node's token, so `http.token` has no effect");
        }
        Ok(token.or(configured))
    }

    /// The files that hold its tokens and its private key.
    pub(super) fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        let scoped = self.tokens.iter().flat_map(|scoped| &scoped.token_file);
        scoped.chain(&self.token_file).chain(self.tls.iter().map(|tls| &tls.key))
    }

    /// Resolves relative paths against `folder`.
    pub(super) fn rebase(&mut self, folder: &Path) {
        let scoped = self.tokens.iter_mut().flat_map(|scoped| &mut scoped.token_file);
        let tls = self.tls.iter_mut().flat_map(|tls| [&mut tls.cert, &mut tls.key]);
        for path in scoped.chain(&mut self.token_file).chain(tls) {
            *path = folder.join(&path);
        }
    }
}

impl Default for Listen {
    fn default() -> Self {
        Self::IfFree((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into())
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self::Off);
        }
        let address = text.to_lowercase().replace("localhost:", "127.0.0.1:").parse();
        address.map(Self::At).map_err(|_| format!("{text:?} is not \"off\", or an address such as \"127.0.0.1:7420\""))
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
