//! Opens connections to one Redis server or Sentinel, with the store's TLS settings.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo,
    RedisResult, TlsCertificates,
};

use crate::Result;
use crate::config::{Login, Pem, Tls};

/// How long one server may take to accept a connection, or to say where the primary is.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A name or an address, and a port.
pub(super) type Host = (String, u16);

pub(super) struct Dialer {
    uses_tls: bool,
    certificates: Option<TlsCertificates>,
}

impl Dialer {
    pub fn new(uses_tls: bool, files: Option<&Tls>) -> Result<Self> {
        if uses_tls {
            crate::config::install_crypto_provider();
        }
        Ok(Self { uses_tls, certificates: files.map(certificates).transpose()? })
    }

    pub fn address(&self, (host, port): &Host) -> ConnectionAddr {
        if self.uses_tls {
            ConnectionAddr::TcpTls { host: host.clone(), port: *port, insecure: false, tls_params: None }
        } else {
            ConnectionAddr::Tcp(host.clone(), *port)
        }
    }

    pub fn client(&self, address: ConnectionAddr, (username, password): &Login, db: i64) -> RedisResult<Client> {
        // This skips `CLIENT SETINFO`, since no single ACL can allow it on both Redis 7.0 and later versions.
        let mut settings = RedisConnectionInfo::default().set_skip_set_lib_name().set_db(db);
        if let Some(username) = username {
            settings = settings.set_username(username);
        }
        if let Some(password) = password {
            settings = settings.set_password(&password.0);
        }
        let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(true);
        let info = address.into_connection_info()?.set_redis_settings(settings).set_tcp_settings(tcp);
        match &self.certificates {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }
}

/// Connects. The host's name is resolved anew each time, so a DNS name may follow a primary.
pub(super) async fn connect(client: &Client, response_timeout: Option<Duration>) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(response_timeout);
    client.get_multiplexed_async_connection_with_config(&config).await
}

fn certificates(tls: &Tls) -> Result<TlsCertificates> {
    let Pem { ca, identity } = tls.read()?;
    let client_tls = identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    Ok(TlsCertificates { client_tls, root_cert: ca })
}
