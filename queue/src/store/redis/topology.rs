//! Finds the server that holds a shard now: the one named, Sentinel's primary, or the slot's owner.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, RedisResult, TlsCertificates, Value,
};
use tokio::sync::watch;

use crate::store::config::{Login, Servers, Topology};
use crate::store::tls::Pem;
use crate::store::{Result, StoreConfig, Tls};

/// How long one server may take to accept a connection, or to say where the shard is.
const PATIENCE: Duration = Duration::from_secs(2);

type Host = (String, u16);

pub(super) struct Finder {
    servers: Servers,
    sentinel_login: Login,
    certificates: Option<TlsCertificates>,
    /// A key of the shard.
    key: String,
    /// The hosts to ask, the last one that answered first. A cluster adds the nodes that it names.
    guides: std::sync::Mutex<Vec<Host>>,
    found: watch::Sender<Option<Host>>,
}

impl Finder {
    pub fn new(config: &StoreConfig, servers: Servers, key: String) -> Result<Self> {
        if servers.tls {
            crate::store::tls::choose_cryptography();
        }
        Ok(Self {
            guides: servers.hosts.clone().into(),
            servers,
            sentinel_login: config.sentinel_login(),
            certificates: config.tls.as_ref().map(certificates).transpose()?,
            key,
            found: watch::Sender::new(None),
        })
    }

    /// Changes when the shard is found on another server.
    pub fn moves(&self) -> watch::Receiver<Option<Host>> {
        self.found.subscribe()
    }

    pub fn is_cluster(&self) -> bool {
        self.servers.topology == Topology::Cluster
    }

    /// A deposed primary goes on taking writes until Sentinel reaches it, so it is not waited for.
    pub async fn follow_sentinel(&self) {
        let Topology::Sentinel { .. } = self.servers.topology else { return };
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let _ = self.primary().await;
        }
    }

    /// A client for the server that holds the shard.
    pub async fn primary(&self) -> RedisResult<Client> {
        let address = match &self.servers.topology {
            Topology::Socket(path) => ConnectionAddr::Unix(path.clone()),
            Topology::Single => self.address(&self.servers.hosts[0]),
            Topology::Sentinel { .. } | Topology::Cluster => {
                let host = self.ask_around().await?;
                self.found.send_if_modified(|found| found.replace(host.clone()).is_some_and(|before| before != host));
                self.address(&host)
            }
        };
        self.client(address, credentials(&self.servers.login).set_db(self.servers.db))
    }

    async fn ask_around(&self) -> RedisResult<Host> {
        let mut failure = unknown("no host is given".into());
        let guides = self.guides().clone();
        for guide in guides {
            match self.ask(&guide).await {
                Ok(host) => {
                    self.guides().sort_by_key(|other| *other != guide);
                    return Ok(host);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn ask(&self, guide: &Host) -> RedisResult<Host> {
        let Topology::Sentinel { master } = &self.servers.topology else { return self.ask_cluster(guide).await };
        let query = redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(master).clone();
        match async { query.query_async(&mut self.reach(guide, &self.sentinel_login).await?).await }.await {
            Ok(Some(host)) => Ok(host),
            Ok(None) => Err(unknown(format!("Sentinel knows no primary named {master:?}"))),
            Err(error) if is_denial(&error) => {
                let hint = "Sentinel does not accept `sentinel_username` and `sentinel_password`";
                Err((ErrorKind::AuthenticationFailed, hint, error.to_string()).into())
            }
            Err(error) => Err(error),
        }
    }

    async fn ask_cluster(&self, guide: &Host) -> RedisResult<Host> {
        let mut node = self.reach(guide, &self.servers.login).await?;
        let query = redis::pipe().cmd("CLUSTER").arg("KEYSLOT").arg(&self.key).cmd("CLUSTER").arg("SLOTS").clone();
        let (slot, ranges): (i64, Vec<Vec<Value>>) = query.query_async(&mut node).await?;
        let mut owner = None;
        for range in &ranges {
            let [Value::Int(first), Value::Int(last), nodes @ ..] = &range[..] else { continue };
            let hosts: Vec<Host> = nodes.iter().filter_map(|node| cluster_host(node, guide)).collect();
            if (first..=last).contains(&&slot) {
                owner = hosts.first().cloned();
            }
            let mut guides = self.guides();
            let new: Vec<_> = hosts.into_iter().filter(|host| !guides.contains(host)).collect();
            guides.extend(new);
        }
        owner.ok_or_else(|| unknown(format!("no node of the cluster serves slot {slot}")))
    }

    fn guides(&self) -> std::sync::MutexGuard<'_, Vec<Host>> {
        self.guides.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn address(&self, (host, port): &Host) -> ConnectionAddr {
        if self.servers.tls {
            ConnectionAddr::TcpTls { host: host.clone(), port: *port, insecure: false, tls_params: None }
        } else {
            ConnectionAddr::Tcp(host.clone(), *port)
        }
    }

    async fn reach(&self, guide: &Host, login: &Login) -> RedisResult<MultiplexedConnection> {
        connect(&self.client(self.address(guide), credentials(login))?, Some(PATIENCE)).await
    }

    fn client(&self, address: ConnectionAddr, settings: RedisConnectionInfo) -> RedisResult<Client> {
        let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(true);
        let info = address.into_connection_info()?.set_redis_settings(settings).set_tcp_settings(tcp);
        match &self.certificates {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }
}

/// A connection to the server that holds `key`, for data that is not a store's.
#[cfg(feature = "list")]
pub(crate) async fn reach(
    config: &StoreConfig,
    servers: Servers,
    key: String,
) -> Result<RedisResult<MultiplexedConnection>> {
    let finder = Finder::new(config, servers, key)?;
    Ok(async { connect(&finder.primary().await?, None).await }.await)
}

pub(super) async fn connect(client: &Client, replies_within: Option<Duration>) -> RedisResult<MultiplexedConnection> {
    let config =
        AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(replies_within);
    client.get_multiplexed_async_connection_with_config(&config).await
}

/// Whether the server turned down the user, or what the user asked for.
pub(super) fn is_denial(error: &RedisError) -> bool {
    error.kind() == ErrorKind::AuthenticationFailed || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
}

fn credentials((username, password): &Login) -> RedisConnectionInfo {
    // No ACL can allow `CLIENT SETINFO` on both Redis 7.0 and later ones.
    let mut settings = RedisConnectionInfo::default().set_skip_set_lib_name();
    if let Some(username) = username {
        settings = settings.set_username(username);
    }
    if let Some(password) = password {
        settings = settings.set_password(&password.0);
    }
    settings
}

/// A node with no address of its own is at the address by which it was asked.
fn cluster_host(node: &Value, asked: &Host) -> Option<Host> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    let host = redis::from_redis_value_ref::<String>(host).ok().filter(|host| !host.is_empty());
    Some((host.unwrap_or_else(|| asked.0.clone()), u16::try_from(*port).ok()?))
}

fn unknown(why: String) -> RedisError {
    (ErrorKind::Io, "cannot find the primary", why).into()
}

fn certificates(tls: &Tls) -> Result<TlsCertificates> {
    let Pem { ca, identity } = tls.read()?;
    let client_tls = identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    Ok(TlsCertificates { client_tls, root_cert: ca })
}
