//! Reads a store's URL.

use std::path::{Path, PathBuf};

use super::{Secret, StoreConfig};
use crate::{Error, redact};

/// A parsed store URL.
#[derive(Clone, Debug)]
pub enum Location {
    Sqlite {
        path: PathBuf,
        sync_all: bool,
    },
    Redis(Servers),
    #[cfg(feature = "postgres")]
    Postgres(Box<super::Database>),
}

/// A Redis URL, with the settings beside it applied.
#[derive(Clone, Debug)]
pub struct Servers {
    pub(crate) topology: Topology,
    /// The server, the sentinels, or some nodes of the cluster. Empty for a socket.
    pub(crate) hosts: Vec<(String, u16)>,
    pub(crate) tls: bool,
    pub(crate) db: i64,
    pub(crate) login: Login,
    pub(crate) allow_data_loss: bool,
}

impl Servers {
    /// The number of the database.
    pub fn db(&self) -> i64 {
        self.db
    }

    /// The names and ports in the URL.
    pub fn hosts(&self) -> &[(String, u16)] {
        &self.hosts
    }
}

/// A user's name, and a password.
pub(crate) type Login = (Option<String>, Option<Secret>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Topology {
    Single,
    Socket(PathBuf),
    Sentinel { master: String },
    Cluster,
}

#[doc(hidden)]
impl StoreConfig {
    /// Parses the URL, and checks the settings against it.
    pub fn location(&self) -> crate::Result<Location> {
        let location = match self.url.strip_prefix("sqlite:") {
            Some(rest) => sqlite(rest),
            #[cfg(feature = "postgres")]
            None if self.is_postgres() => super::Database::of(self).map(|database| Location::Postgres(database.into())),
            #[cfg(not(feature = "postgres"))]
            None if self.is_postgres() => Err("thallo-queue was built without the feature `postgres`".into()),
            None => self.servers().map(Location::Redis),
        };
        location.map_err(|why| Error::Config(format!("store {:?}: {why}", self.to_string())))
    }

    /// Resolves relative paths against `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        if let Ok(Location::Sqlite { path, sync_all }) = self.location() {
            let query = if sync_all { "?sync=full" } else { "" };
            self.url = format!("sqlite:{}{query}", folder.join(path).display());
        }
        for path in self.tls.iter_mut().flat_map(|tls| [&mut tls.ca, &mut tls.cert, &mut tls.key]).flatten() {
            *path = folder.join(&path);
        }
    }

    /// The settings without their passwords, as a node publishes them to producers. On Redis, a user name is
    /// set wherever a password is needed, which tells the producer to supply one.
    pub fn published(&self) -> Self {
        #[cfg(feature = "postgres")]
        if let Ok(Location::Postgres(database)) = self.location() {
            let (url, username) = (redact::without_secrets(&self.url), Some(database.config.user().into()));
            return Self { namespace: self.namespace.clone(), username, ..Self::from(&*url) };
        }
        let user = |(name, password): Login| password.map(|_| name.unwrap_or_else(|| "default".into()));
        Self {
            url: redact::url(&self.url),
            username: user(self.login()),
            password: None,
            sentinel_username: user(self.sentinel_login()),
            sentinel_password: None,
            allow_data_loss: self.servers().is_ok_and(|servers| servers.allow_data_loss),
            ..self.clone()
        }
    }

    pub(super) fn login(&self) -> Login {
        self.servers().map(|servers| servers.login).unwrap_or_default()
    }

    pub(crate) fn sentinel_login(&self) -> Login {
        (self.sentinel_username.clone(), self.sentinel_password.clone())
    }

    pub(super) fn servers(&self) -> Result<Servers, String> {
        const SCHEMES: &str = "expected sqlite:FILE, postgres://, redis://, rediss://, redis+unix://, redis+sentinel:// or redis+cluster://";
        let namespace = self.namespace();
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
        if namespace.is_empty() || namespace.len() > crate::job::MAX_NAME || !namespace.chars().all(allowed) {
            return Err(format!("the namespace {namespace:?} must be 1 to 256 letters, digits and `_-.:`"));
        }
        let (scheme, rest) = self.url.split_once("://").ok_or(SCHEMES)?;
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = scheme.to_ascii_lowercase();
        let (topology, port, mut db) = match scheme.as_str() {
            "redis" | "rediss" => (Topology::Single, 6379, path),
            "redis+cluster" | "rediss+cluster" => (Topology::Cluster, 6379, path),
            "redis+unix" if hosts.is_empty() => (Topology::Socket(decode(rest)?.into()), 0, ""),
            "redis+unix" => return Err("a socket's path is absolute, as in redis+unix:///run/redis.sock".into()),
            "redis+sentinel" | "rediss+sentinel" => {
                let master =
                    self.master.clone().ok_or("set `master` to the name by which Sentinel knows the primary")?;
                (Topology::Sentinel { master }, 26379, path)
            }
            _ => return Err(SCHEMES.into()),
        };
        let mut allow_data_loss = self.allow_data_loss;
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("db", number)) => db = number,
                Some(("allow_data_loss", value)) => {
                    allow_data_loss = value.parse().map_err(|_| "`allow_data_loss` is `true` or `false`")?;
                }
                _ => {
                    return Err(
                        "the parameters are `db` and `allow_data_loss`; others go in the `[store]` table".into()
                    );
                }
            }
        }
        let hosts = match topology {
            Topology::Socket(_) => Vec::new(),
            Topology::Single if hosts.contains(',') => {
                return Err("several hosts need redis+sentinel:// or redis+cluster://".into());
            }
            _ => hosts.split(',').map(|text| host(text, port)).collect::<Result<_, _>>()?,
        };
        let given = |text: &str| (!text.is_empty()).then(|| decode(text)).transpose();
        let username = given(username)?.or_else(|| self.username.clone());
        let password = given(password)?.map(Secret).or_else(|| self.password.clone());
        if username.is_some() && password.is_none() {
            return Err("a user has no password: write redis://USER:PASSWORD@HOST, or redis://:PASSWORD@HOST".into());
        }
        Ok(Servers {
            topology,
            hosts,
            tls: scheme.starts_with("rediss") || self.tls.is_some(),
            db: if db.is_empty() { 0 } else { db.parse().map_err(|_| "the database is not a number")? },
            login: (username, password),
            allow_data_loss,
        })
    }
}

fn sqlite(rest: &str) -> Result<Location, String> {
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let path = path.strip_prefix("//").unwrap_or(path);
    if path.is_empty() || path == ":memory:" {
        return Err("name a file, as in sqlite:thallo.db".into());
    }
    match query {
        "" | "sync=full" => Ok(Location::Sqlite { path: path.into(), sync_all: !query.is_empty() }),
        _ => Err("the only parameter is `sync=full`".into()),
    }
}

fn host(text: &str, default_port: u16) -> Result<(String, u16), String> {
    let url = url::Url::parse(&format!("redis://{text}")).map_err(|error| format!("bad host: {error}"))?;
    let name = url.host_str().ok_or("the host is missing")?.trim_matches(['[', ']']);
    Ok((name.to_owned(), url.port().unwrap_or(default_port)))
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "a percent-escape is not UTF-8".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        for url in [
            "redis://u:hunter2@h/0",
            "redis://:hunter2#/@h",
            "rdis://:hunter2@h",
            "redis://h?password=hunter2",
            ":hunter2@h",
        ] {
            let config = StoreConfig { password: Some(Secret("hunter2".into())), ..url.into() };
            let shown =
                format!("{config} {config:?} {:?} {}", config.location(), serde_json::to_string(&config).unwrap());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn several_hosts_and_escaped_credentials_parse() {
        let servers = StoreConfig::from("rediss+cluster://app:p%40ss@a:7000,[::1]:7001,c").servers().unwrap();
        assert_eq!(servers.hosts, [("a".into(), 7000), ("::1".into(), 7001), ("c".into(), 6379)]);
        assert_eq!(servers.login, (Some("app".into()), Some(Secret("p@ss".into()))));
        assert!(servers.tls);
    }
}
