//! A plugin's `app` table, which names the application that runs its tasks.

use base64::prelude::*;
use serde::Deserialize;
use thallo_core::config::Secret;
use url::Url;

/// Standard Webhooks marks a secret in base64 with this.
const BASE64_PREFIX: &str = "whsec_";
const MIN_KEY_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "AppTable")]
pub struct AppConfig {
    pub url: AppUrl,
    pub secret: AppSecret,
}

/// The keys are optional here, since [`Secret`] hides serde's errors, and with them which key is missing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AppTable {
    url: Option<AppUrl>,
    secret: Option<AppSecret>,
}

impl TryFrom<AppTable> for AppConfig {
    type Error = &'static str;

    fn try_from(AppTable { url, secret }: AppTable) -> Result<Self, Self::Error> {
        Ok(Self { url: url.ok_or("missing field `url`")?, secret: secret.ok_or("missing field `secret`")? })
    }
}

/// The application's URL. Only its origin is ever shown, since its path or query may hold a token.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct AppUrl(pub Url);

impl AppUrl {
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

impl std::fmt::Debug for AppUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin())
    }
}

impl TryFrom<Secret> for AppUrl {
    type Error = &'static str;

    fn try_from(text: Secret) -> Result<Self, Self::Error> {
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let url = Url::parse(&text.0).ok().filter(is_http);
        let url = url.ok_or("expected a URL such as \"https://shop.example.com/thallo\"")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL takes no credentials, since each request is signed with `secret`");
        }
        Ok(Self(url))
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct AppSecret {
    /// The secret as the file has it, which is the text to mask in logs.
    pub text: Secret,
    /// The bytes that requests are signed with.
    pub key: Vec<u8>,
}

impl std::fmt::Debug for AppSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

impl TryFrom<Secret> for AppSecret {
    type Error = String;

    fn try_from(text: Secret) -> Result<Self, String> {
        let key = match text.0.strip_prefix(BASE64_PREFIX) {
            Some(encoded) => BASE64_STANDARD_NO_PAD
                .decode(encoded.trim_end_matches('='))
                .map_err(|_| format!("what follows `{BASE64_PREFIX}` must be base64"))?,
            None => text.0.clone().into_bytes(),
        };
        if key.len() < MIN_KEY_BYTES {
            return Err(format!(
                "the key must have at least {MIN_KEY_BYTES} bytes; `echo {BASE64_PREFIX}$(openssl rand -base64 32)` makes one"
            ));
        }
        Ok(Self { text, key })
    }
}
