//! Where a source is, and how its messages are read.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::config::{Secret, StoreConfig, Tls};
use crate::job::Task;
use crate::time::Period;
use crate::{Error, Result};

/// Half of RabbitMQ's default `consumer_timeout`.
const DEFAULT_AMQP_HOLD: Duration = Duration::from_secs(15 * 60);
const DEFAULT_AHEAD: usize = 1000;

/// A partition's `source` table. It prints without its passwords.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"amqp://localhost\" }")]
#[non_exhaustive]
pub struct SourceConfig {
    /// `amqp://`, `amqps://`, `disque://`, a Redis URL, `postgres://`, `mysql://` or `sqlite:`.
    pub url: String,
    /// An outbox's table. `thallo_outbox` if unset.
    pub table: Option<Table>,
    /// For RabbitMQ and Redis. An outbox takes its TLS settings in its URL.
    pub tls: Option<Tls>,
    /// The name by which Sentinel knows the primary.
    pub master: Option<String>,
    /// Sentinel's own user.
    pub sentinel_username: Option<String>,
    /// Sentinel's own password.
    pub sentinel_password: Option<Secret>,
    /// Sends jobs to a list even if its Redis evicts or keeps nothing.
    #[serde(default)]
    pub allow_data_loss: bool,
    /// How many replicas of a list's Redis must have a write. If unset, one, where there are any.
    pub min_replicas: Option<u32>,
    #[doc(hidden)]
    #[serde(default)]
    pub ack: Ack,
    /// With a task, a message is a bare payload.
    #[doc(hidden)]
    pub task: Option<Task>,
    hold: Option<Period>,
    ahead: Option<NonZeroUsize>,
}

/// When a message is removed from its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ack {
    #[default]
    Stored,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Amqp,
    Disque,
    List,
    Outbox(Dialect),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

impl FromStr for Dialect {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::Mysql),
            "sqlite" => Ok(Self::Sqlite),
            _ => Err("expected postgres, mysql, mariadb or sqlite".into()),
        }
    }
}

/// The name of an outbox's table, with or without its schema. It needs no quotes in SQL.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Table(pub(super) String);

impl Default for Table {
    fn default() -> Self {
        Self("thallo_outbox".into())
    }
}

impl FromStr for Table {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        // The names of its index and its functions add a suffix, and PostgreSQL cuts names at 63 bytes.
        let is_plain = |part: &str| {
            part.len() <= 50
                && part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if text.splitn(2, '.').all(is_plain) {
            Ok(Self(text.into()))
        } else {
            Err(format!("{text:?} is not `table` or `schema.table`, each of up to 50 letters, digits and `_`"))
        }
    }
}

impl TryFrom<String> for Table {
    type Error = String;
    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

impl From<&str> for SourceConfig {
    fn from(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            table: None,
            tls: None,
            master: None,
            sentinel_username: None,
            sentinel_password: None,
            allow_data_loss: false,
            min_replicas: None,
            ack: Ack::Stored,
            task: None,
            hold: None,
            ahead: None,
        }
    }
}

impl fmt::Display for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server().fmt(f)
    }
}

impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[doc(hidden)]
impl SourceConfig {
    /// Reads the URL, and checks the settings against it.
    pub fn kind(&self) -> Result<Kind> {
        self.check().map_err(|why| Error::Config(format!("source {:?}: {why}", self.to_string())))
    }

    /// Messages are taken while fewer jobs than this wait for a worker.
    pub fn ahead(&self) -> usize {
        self.ahead.map_or(DEFAULT_AHEAD, NonZeroUsize::get)
    }

    /// The longest that a message stays unacknowledged for the sake of a job that has not ended.
    pub fn hold(&self) -> Duration {
        let default = if matches!(self.kind(), Ok(Kind::Amqp)) { DEFAULT_AMQP_HOLD } else { Duration::MAX };
        self.hold.map_or(default, |hold| hold.0)
    }

    /// Text that is equal for two spellings of one source. It is [`StoreConfig::identity`] plus an outbox's table.
    pub fn identity(&self) -> String {
        let table = self.table.as_ref().filter(|table| **table != Table::default());
        self.server().identity() + &table.map(|table| format!(", table {}", table.0)).unwrap_or_default()
    }

    /// The name of its table, if it is an outbox.
    pub fn outbox_table(&self) -> Option<String> {
        matches!(self.kind(), Ok(Kind::Outbox(_))).then(|| self.table.clone().unwrap_or_default().0)
    }

    /// Resolves relative paths against `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        let mut server = self.server();
        server.rebase(folder);
        (self.url, self.tls) = (server.url, server.tls);
    }

    /// The source's server as a store's settings. A list's Redis and an outbox's SQLite file are named just as a store
    /// is, so they share its parser.
    pub(super) fn server(&self) -> StoreConfig {
        let Self { url, tls, master, sentinel_username, sentinel_password, allow_data_loss, .. } = self.clone();
        StoreConfig {
            url,
            tls,
            master,
            sentinel_username,
            sentinel_password,
            allow_data_loss,
            min_replicas: self.min_replicas,
            ..StoreConfig::default()
        }
    }

    fn check(&self) -> std::result::Result<Kind, String> {
        const SCHEMES: &str = "expected amqp://, amqps://, disque://, redis://, postgres://, mysql:// or sqlite:FILE";
        let scheme = self.url.split_once(':').ok_or(SCHEMES)?.0.to_ascii_lowercase();
        let kind = match scheme.as_str() {
            "amqp" | "amqps" => Kind::Amqp,
            "disque" => Kind::Disque,
            _ if scheme.starts_with("redis") => Kind::List,
            _ => Kind::Outbox(scheme.parse().map_err(|_| SCHEMES)?),
        };
        if matches!(kind, Kind::List | Kind::Outbox(Dialect::Sqlite)) {
            let prefix = format!("store {:?}: ", self.to_string());
            self.server().location().map_err(|error| error.to_string().replacen(&prefix, "", 1))?;
        } else if kind == Kind::Outbox(Dialect::Postgres) {
            // The PostgreSQL parser checks the rest when it connects. The `url` crate would refuse several hosts, or
            // none.
            self.url.contains("://").then_some(()).ok_or(SCHEMES)?;
        } else if !url::Url::parse(&self.url).map_err(|error| format!("bad URL: {error}"))?.has_authority() {
            return Err(SCHEMES.into());
        }
        let misplaced = [
            (self.table.is_some() && !matches!(kind, Kind::Outbox(_)), "`table` is for an outbox"),
            (self.tls.is_some() && kind != Kind::List && scheme != "amqps", "`tls` is for amqps:// and Redis"),
            (self.master.is_some() && !scheme.ends_with("+sentinel"), "`master` is for redis+sentinel://"),
            (self.allow_data_loss && kind != Kind::List, "`allow_data_loss` is for Redis"),
            (self.min_replicas.is_some() && kind != Kind::List, "`min_replicas` is for Redis"),
            (self.hold.is_some() && self.ack == Ack::Stored, "`hold` is for ack = \"finished\""),
        ];
        misplaced.into_iter().find(|(wrong, _)| *wrong).map_or(Ok(kind), |(_, why)| Err(why.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_refusal_names_its_cause_and_no_password() {
        for (table, cause) in [
            (json!({"url": "kafka://u:hunter2@h"}), "expected amqp://"),
            (json!({"url": "amqp:hunter2@h"}), "expected amqp://"),
            (json!({"url": "amqp://u:hunter2#@h"}), "bad URL"),
            (json!({"url": "redis://:hunter2@h/one"}), "the database is not a number"),
            (json!({"url": "sqlite:"}), "name a file"),
            (json!({"url": "disque://:hunter2@h", "table": "t"}), "`table` is for an outbox"),
            (json!({"url": "postgres://h?password=hunter2", "tls": {}}), "`tls` is for amqps://"),
            (json!({"url": "amqp://h", "hold": "1m"}), "`hold` is for ack"),
            (json!({"url": "mysql://h", "table": "t; DROP TABLE u"}), "letters, digits"),
        ] {
            let config = serde_json::from_value::<SourceConfig>(table).map_err(|error| error.to_string());
            let error = config.and_then(|config| config.kind().map_err(|error| error.to_string())).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
