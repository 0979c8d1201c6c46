//! The parts of a database's URL. The `url` crate cannot split one with several hosts, or with a user and no host.

use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::{Error, Result};

const ESCAPES: &str = "in a password, write `/` as %2F, `?` as %3F and `#` as %23; in a database's name, `@` as %40";

/// Every part is decoded, and is empty if the URL lacks it.
pub struct Url {
    pub user: String,
    pub password: String,
    /// Each host, with its port.
    pub hosts: Vec<(String, String)>,
    pub database: String,
    pub parameters: Vec<(String, String)>,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let (_scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let rest = rest.strip_prefix("//").ok_or_else(|| invalid("the URL has no `//` after its scheme"))?;
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = location.split_once('/').unwrap_or((location, ""));
        // Each of these cases suggests that an unescaped character has split a password. A part of it would be taken
        // for a host, and be shown in errors.
        let is_cut = |pair: &str| pair.split('=').next().is_some_and(|name| name.contains('@'));
        if rest.contains('#') || (!authority.is_empty() && path.contains('@')) || query.split('&').any(is_cut) {
            return Err(invalid(ESCAPES));
        }
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        Ok(Self {
            user: decode(user)?,
            password: decode(password)?,
            hosts: hosts.split(',').map(host_and_port).collect::<Result<_>>()?,
            database: decode(path.trim_start_matches('/'))?,
            parameters: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }
}

fn host_and_port(text: &str) -> Result<(String, String)> {
    let (host, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, rest)) => (ipv6, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    };
    if !port.is_empty() && port.parse::<u16>().is_err() {
        return Err(invalid(format!("the URL does not parse (invalid port number); {ESCAPES}")));
    }
    Ok((decode(host)?, port.into()))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| invalid("the URL has an escape that is not UTF-8; write `%` as %25"))?.into())
}

/// Settings by name. Each is taken out as it is read, so those that remain are unknown.
#[derive(Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl Settings {
    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.into(), value);
    }

    /// Removes and gives a setting. An empty value counts as none.
    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.values.remove(name).filter(|value| !value.is_empty())
    }

    pub fn number<T: FromStr>(&mut self, name: &'static str) -> Result<Option<T>> {
        let parse = |value: String| value.trim().parse().map_err(|_| invalid(format!("`{name}` is not a number")));
        self.take(name).map(parse).transpose()
    }

    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        Ok(Some(chosen.ok_or_else(|| invalid(format!("`{name}` is none of these: {}", words())))?.1))
    }

    /// Fails if a setting is left. The error leaves out the name, which may be a piece of a password.
    pub fn finish(self) -> Result<()> {
        let Some(name) = self.values.keys().next() else { return Ok(()) };
        let hint = match crate::hint::nearest(name, self.known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("it takes {}", self.known.join(", ")),
        };
        Err(invalid(format!("the URL has a parameter that is unknown; {hint}")))
    }
}

pub fn invalid(why: impl Into<String>) -> Error {
    Error::Config(why.into())
}
