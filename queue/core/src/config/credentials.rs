//! Keeps each password to the server that it was given for.

use super::location::{Login, Topology};
use super::{Location, Servers, StoreConfig};
use crate::{Error, Result};

impl StoreConfig {
    /// Replaces the URL. The table's passwords are kept only if the new URL names the same server, or if either URL
    /// names no server.
    #[doc(hidden)]
    pub fn replace_url(&mut self, url: &str) {
        let former = self.location();
        self.url = url.to_owned();
        if self.is_postgres() && matches!(former, Ok(Location::Redis(_))) {
            (self.tls, self.min_replicas) = (None, None);
        }
        let keeps_passwords = match (former, self.location()) {
            (Ok(Location::Redis(former)), Ok(Location::Redis(new))) => new.is_within(&former),
            #[cfg(feature = "postgres")]
            (Ok(Location::Postgres(former)), Ok(Location::Postgres(new))) => new.config.is_within(&former.config),
            (Ok(Location::Sqlite { .. }) | Err(_), _) | (_, Ok(Location::Sqlite { .. }) | Err(_)) => true,
            #[cfg(feature = "postgres")]
            _ => false,
        };
        if !keeps_passwords {
            (self.username, self.password) = (None, None);
            (self.sentinel_username, self.sentinel_password) = (None, None);
        }
    }

    /// Adds the credentials of `main` to a store that a node has published, for a producer that was given only `main`.
    /// It fails if the store needs a password and is not on the main store's server.
    pub fn with_credentials_of(&self, main: &Self) -> Result<Self> {
        #[cfg(feature = "postgres")]
        if let Ok(Location::Postgres(own)) = self.location() {
            let login = match main.location() {
                Ok(Location::Postgres(main)) if own.config.is_within(&main.config) => {
                    (Some(main.config.user().into()), main.config.password())
                }
                _ => (self.username.clone(), None),
            };
            // An empty password keeps `PGPASSWORD` from another server. The password file may still have one for it.
            let password = Some(super::Secret(login.1.unwrap_or_default()));
            return Ok(Self { username: login.0, password, ..self.clone() });
        }
        let mut usable = Self { username: None, sentinel_username: None, ..self.clone() };
        // The files that a node has published may not be on this machine.
        usable.tls = self.tls.as_ref().map(|tls| main.tls.as_ref().unwrap_or(tls).clone());
        let servers = usable.servers().ok().zip(main.servers().ok());
        let same_hosts = servers.is_some_and(|(own, main)| own.is_within(&main));
        let borrow = |is_needed: bool, is_same: bool, login: Login| match (is_needed, is_same) {
            (false, _) => Ok((None, None)),
            (true, true) => Ok(login),
            (true, false) => Err(Error::Refused(format!(
                "{self} needs a password, and the main store's is sent to no other server: \
                give this program the partition's `store` table"
            ))),
        };
        (usable.username, usable.password) =
            borrow(self.username.is_some(), same_hosts && self.master == main.master, main.login())?;
        (usable.sentinel_username, usable.sentinel_password) =
            borrow(self.sentinel_username.is_some(), same_hosts, main.sentinel_login())?;
        Ok(usable)
    }
}

impl Servers {
    /// Whether it reaches only hosts that `other` reaches, in the same role, and by TLS if `other` does.
    fn is_within(&self, other: &Self) -> bool {
        let same_role = match (&self.topology, &other.topology) {
            (Topology::Sentinel { .. }, Topology::Sentinel { .. }) => true,
            (Topology::Single | Topology::Cluster, Topology::Single | Topology::Cluster) => true,
            (own, other) => own == other,
        };
        let is_named = |(host, port): &(String, u16)| {
            other.hosts.iter().any(|(name, number)| name.eq_ignore_ascii_case(host) && number == port)
        };
        same_role && self.hosts.iter().all(is_named) && (self.tls || !other.tls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    fn store(url: &str, master: &str) -> StoreConfig {
        let is_watched = url.contains("sentinel");
        StoreConfig {
            password: Some(Secret("data".into())),
            master: is_watched.then(|| master.into()),
            sentinel_password: is_watched.then(|| Secret("sentinel".into())),
            ..url.into()
        }
    }

    #[test]
    fn a_published_store_gets_the_main_password_only_on_the_same_server() {
        for (main, partition, is_lent) in [
            ("redis://a", "redis://A:6379/2", true),
            ("redis+cluster://a,b", "redis+cluster://b", true),
            ("redis+sentinel://a,b", "redis+sentinel://b,a", true),
            ("redis+unix:///run/a.sock", "redis+unix:///run/a.sock?db=1", true),
            ("redis://a", "redis://b", false),
            ("redis://a", "redis://a:6380", false),
            ("rediss://a", "redis://a", false),
            ("redis+cluster://a,b", "redis+cluster://a,c", false),
            ("redis+sentinel://a:1", "redis://a:1", false),
            ("redis+unix:///run/a.sock", "redis+unix:///run/b.sock", false),
            ("sqlite:thallo.db", "redis://a", false),
        ] {
            let (main, published) = (store(main, "jobs"), store(partition, "jobs").published());
            let password = published.with_credentials_of(&main).ok().and_then(|usable| usable.password);
            assert_eq!(password.is_some(), is_lent, "{main} and {partition}");
        }
        let other_primary = store("redis+sentinel://a", "bulk").published();
        assert!(other_primary.with_credentials_of(&store("redis+sentinel://a", "jobs")).is_err());
    }

    #[test]
    fn a_tables_password_does_not_follow_its_url_to_another_server() {
        for (written, given, stays) in [
            ("redis://a", "redis://a/1", true),
            ("sqlite:thallo.db", "redis://b", true),
            ("redis://a", "redis://b", false),
        ] {
            let mut config = store(written, "");
            config.replace_url(given);
            assert_eq!(config.password.is_some(), stays, "{written} and {given}");
        }
    }
}
