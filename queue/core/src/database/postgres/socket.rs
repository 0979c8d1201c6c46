//! From a host to its addresses, and from an address to an open socket.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

/// Where distributions keep the server's socket.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// TCP, TLS over TCP, or a Unix socket.
pub type Socket = Box<dyn Duplex>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Host {
    /// A host's name, the folder of a socket, or nothing for the default.
    pub name: String,
    /// Takes the place of looking up the name.
    pub address: Option<IpAddr>,
    pub port: u16,
}

#[derive(Clone, Copy)]
pub struct TcpOptions {
    pub keepalives: bool,
    pub idle: Duration,
    pub interval: Option<Duration>,
    pub count: Option<u32>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has it"))]
    pub user_timeout_ms: Option<u32>,
}

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

pub(super) async fn resolve(host: &Host) -> io::Result<Vec<Address>> {
    let socket_in = |folder: &str| Path::new(folder).join(format!(".s.PGSQL.{}", host.port));
    let name = match (host.address, host.name.as_str()) {
        (Some(address), _) => return Ok(vec![Address::Tcp((address, host.port).into())]),
        (None, folder) if folder.starts_with('/') => return Ok(vec![Address::Unix(socket_in(folder))]),
        (None, "") => match SOCKET_FOLDERS.into_iter().map(socket_in).find(|socket| socket.exists()) {
            Some(socket) => return Ok(vec![Address::Unix(socket)]),
            None => "localhost",
        },
        (None, name) => name,
    };
    Ok(tokio::net::lookup_host((name, host.port)).await?.map(Address::Tcp).collect())
}

pub async fn open(address: &Address, options: TcpOptions) -> io::Result<Socket> {
    let socket = match address {
        Address::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
        Address::Tcp(address) => TcpStream::connect(address).await?,
    };
    socket.set_nodelay(true)?;
    if options.keepalives {
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, options.idle)?;
        options.interval.map(|interval| sockopt::set_tcp_keepintvl(&socket, interval)).transpose()?;
        options.count.map(|count| sockopt::set_tcp_keepcnt(&socket, count)).transpose()?;
    }
    #[cfg(target_os = "linux")]
    options.user_timeout_ms.map(|timeout| sockopt::set_tcp_user_timeout(&socket, timeout)).transpose()?;
    Ok(Box::new(socket))
}
