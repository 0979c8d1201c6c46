//! The API's tokens, and what each allows.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thallo_core::config::Secret;

use super::plugin::TaskRule;
use super::secret::read_secret_file;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Secret")]
pub struct Token(pub Secret);

/// An entry of `http.tokens`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopedToken {
    pub name: String,
    /// With `token_file`, this is set once that has been read.
    pub token: Option<Token>,
    pub token_file: Option<PathBuf>,
    pub allow: Vec<Scope>,
    /// With none, the token covers every task.
    pub tasks: Option<Vec<TaskRule>>,
}

/// A kind of request. None implies another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Enqueue,
    Read,
    Steer,
    Push,
}

impl Token {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        Self::try_from(read_secret_file(path)?).map_err(|why| format!("{}: {why}", path.display()))
    }
}

impl ScopedToken {
    /// `http.token`, which allows everything.
    pub(super) fn unrestricted(token: Token) -> Self {
        let allow = vec![Scope::Enqueue, Scope::Read, Scope::Steer, Scope::Push];
        Self { name: "http.token".into(), token: Some(token), token_file: None, allow, tasks: None }
    }

    /// Checks the entry as it was written.
    pub(super) fn check(&self) -> Result<(), String> {
        let is_plain = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-');
        let why = if self.name.is_empty() || !self.name.chars().all(is_plain) {
            "its name may have only letters, digits, `_` and `-`"
        } else if self.token.is_some() == self.token_file.is_some() {
            "give it either `token` or `token_file`"
        } else if self.allow.is_empty() {
            "`allow` is empty, so it could do nothing"
        } else if self.tasks.as_ref().is_some_and(Vec::is_empty) {
            "`tasks` is empty; leave it out to cover every task"
        } else {
            return Ok(());
        };
        Err(format!("the token {:?}: {why}", self.name))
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

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
