//! Tells whether two configurations lead to the same store.

use std::path::{Path, PathBuf};

use super::location::Topology;
use super::{Location, StoreConfig};

impl StoreConfig {
    /// Text that is equal for two spellings of one store, and holds no secret. Names of hosts are not resolved.
    #[doc(hidden)]
    pub fn identity(&self) -> String {
        match self.location() {
            Ok(Location::Sqlite { path, .. }) => format!("sqlite:{}", resolve(&path).display()),
            Ok(Location::Redis(servers)) => {
                let hosts = spell(&servers.hosts);
                let server = match &servers.topology {
                    Topology::Socket(path) => path.display().to_string(),
                    Topology::Sentinel { master } => format!("{master} at {hosts}"),
                    Topology::Single | Topology::Cluster => hosts,
                };
                format!("Redis {server}, database {}, namespace {}", servers.db, self.namespace())
            }
            #[cfg(feature = "postgres")]
            Ok(Location::Postgres(database)) => {
                let (hosts, name) = (spell(&database.config.hosts()), database.config.database());
                format!("PostgreSQL {hosts}, database {name}, schema {}", database.schema)
            }
            Err(_) => self.to_string(),
        }
    }
}

fn spell(hosts: &[(String, u16)]) -> String {
    let spell_one = |(host, port): &(String, u16)| match host.to_ascii_lowercase().as_str() {
        "127.0.0.1" | "::1" => format!("localhost:{port}"),
        host => format!("{host}:{port}"),
    };
    let mut hosts: Vec<_> = hosts.iter().map(spell_one).collect();
    hosts.sort();
    hosts.join(",")
}

/// The path with no links in it, also of a file that is yet to be created.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_store_agree_and_other_stores_differ() {
        let of = |url| StoreConfig::from(url).identity();
        assert_eq!(of("redis://:hunter2@LocalHost"), of("rediss://127.0.0.1:6379/0"));
        assert_eq!(of("redis+cluster://a,b"), of("redis+cluster://b:6379,a"));
        assert_eq!(of("sqlite:new.db"), of("sqlite:src/../new.db?sync=full"));
        for other in ["redis://a/1", "redis://a:6380", "redis://b"] {
            assert_ne!(of("redis://a"), of(other));
        }
        assert_ne!(of("redis://a"), StoreConfig { namespace: Some("shop".into()), .."redis://a".into() }.identity());
    }
}
