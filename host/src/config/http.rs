//! `[http]`: where the API listens, and who may use it.

use std::env::VarError;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::Deserialize;
use thallo_core::config::Secret;

const DEFAULT_PORT: u16 = 7420;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    pub listen: Listen,
    pub token: Option<Token>,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct Token(pub Secret);

impl HttpConfig {
    /// Applies `--listen` and `THALLO_TOKEN`, and refuses an address that other machines can reach if there is no
    /// token. The token has no flag, since anybody can read a command line.
    pub fn overridden(&self, listen: Option<Listen>) -> Result<Self, String> {
        let variable = std::env::var("THALLO_TOKEN");
        if matches!(variable, Err(VarError::NotUnicode(_))) {
            return Err("THALLO_TOKEN is not valid UTF-8".into());
        }
        let token = variable.ok().map(|token| Token::try_from(Secret(token)));
        let token = token.transpose().map_err(|why| format!("THALLO_TOKEN: {why}"))?;
        if token.is_some() && self.token.is_some() && token != self.token {
            tracing::warn!("THALLO_TOKEN is the node's token, so `http.token` has no effect");
        }
        let token = token.or_else(|| self.token.clone());
        match listen.unwrap_or(self.listen) {
            Listen::At(address) if token.is_none() && !address.ip().to_canonical().is_loopback() => {
                Err(format!("other machines can reach {address}, so it needs `http.token` or THALLO_TOKEN"))
            }
            listen => Ok(Self { listen, token }),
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

impl TryFrom<Secret> for Token {
    type Error = &'static str;

    /// Trims the token, since one that was read from a file often ends in a line break.
    fn try_from(Secret(text): Secret) -> Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("the token is empty"),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(Secret(token.into()))),
            _ => Err("a token is printable ASCII with no spaces, so that it fits in a header"),
        }
    }
}
