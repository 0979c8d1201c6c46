//! Reads a store's URL.

use std::path::PathBuf;

use super::{Secret, StoreConfig};

/// A parsed store URL.
#[derive(Clone, Debug)]
pub enum Location {
    Sqlite { path: PathBuf, sync_all: bool },
    Redis(Servers),
}

/// A Redis URL, with the settings beside it applied.
#[derive(Clone, Debug)]
pub struct Servers {
    pub(in crate::store) topology: Topology,
    /// The server, the sentinels, or some nodes of the cluster. None for a socket.
    pub(in crate::store) hosts: Vec<(String, u16)>,
    pub(in crate::store) tls: bool,
    pub(in crate::store) db: i64,
    pub(in crate::store) login: Login,
    pub(in crate::store) allow_data_loss: bool,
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
pub(in crate::store) type Login = (Option<String>, Option<Secret>);

#[derive(Clone, Debug, PartialEq)]
pub(in crate::store) enum Topology {
    Single,
    Socket(PathBuf),
    Sentinel { master: String },
    Cluster,
}

impl StoreConfig {
    pub(super) fn servers(&self) -> Result<Servers, String> {
        const SCHEMES: &str =
            "expected sqlite:FILE, redis://, rediss://, redis+unix://, redis+sentinel:// or redis+cluster://";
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

pub(super) fn sqlite(rest: &str) -> Result<Location, String> {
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
