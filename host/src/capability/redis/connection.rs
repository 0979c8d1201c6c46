//! Opens a connection to a granted Redis server: connects, logs in, and looks for the node's stores there.

use futures_util::future::BoxFuture;
use redis::{ConnectionAddr, IntoConnectionInfo};
use tokio::net::{TcpStream, UnixStream};

use super::store_guard::StoreGuard;
use super::wire::{MAX_SHORT_REPLY, Reply, Stream, Wire};
use crate::capability::Error;
use crate::capability::connection_settings::ConnectionSettings;
use crate::capability::pool::Ping;
use crate::config::RedisUrl;

pub struct Connection {
    pub wire: Wire,
    pub store_guard: StoreGuard,
}

impl Connection {
    pub async fn open(settings: &ConnectionSettings, url: &RedisUrl) -> Result<Box<Self>, Error> {
        let opened = async {
            let info = url.0.0.as_str().into_connection_info()?;
            let mut wire = Wire::new(connect(settings, info.addr()).await?);
            wire.log_in(&info).await?;
            let store_guard = StoreGuard::find(&mut wire, info.redis_settings().db(), &settings.redis_stores).await?;
            anyhow::Ok(Box::new(Self { wire, store_guard }))
        };
        opened.await.map_err(|error| Error::Failed(format!("cannot connect: {error}")))
    }
}

impl Ping for Connection {
    fn ping(&mut self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            matches!(self.wire.send(&["PING"], MAX_SHORT_REPLY).await, Ok(Reply::Items(_) | Reply::Refused(_)))
        })
    }
}

async fn connect(settings: &ConnectionSettings, address: &ConnectionAddr) -> anyhow::Result<Box<dyn Stream>> {
    let tcp = async |host: &str, port: u16| {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true).map(|()| stream)
    };
    Ok(match address {
        ConnectionAddr::Unix(path) => Box::new(UnixStream::connect(path).await?),
        ConnectionAddr::Tcp(host, port) => Box::new(tcp(host, *port).await?),
        ConnectionAddr::TcpTls { host, port, .. } => {
            let tls = settings.tls().await.map_err(|error| anyhow::Error::msg(error.into_text()))?;
            let stream = tcp(host, *port).await?;
            Box::new(tokio_rustls::TlsConnector::from(tls).connect(host.clone().try_into()?, stream).await?)
        }
        _ => anyhow::bail!("this kind of address is not supported"),
    })
}
