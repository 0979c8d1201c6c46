//! Finds out which user of this machine is at the other end of a loopback connection.

#[cfg(any(test, not(target_os = "linux")))]
mod lsof;
#[cfg(target_os = "linux")]
mod netlink;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::OnceCell;

#[cfg(not(target_os = "linux"))]
use self::lsof::owner;
#[cfg(target_os = "linux")]
use self::netlink::owner;

/// The caller on one connection. Each of the connection's requests carries a clone.
#[derive(Clone)]
pub(super) struct Peer {
    client: SocketAddr,
    server: SocketAddr,
    /// Looked up by the first request that needs it, so probes and callers with a token cost nothing.
    user: Arc<OnceCell<Option<u32>>>,
}

impl Peer {
    pub fn of(stream: &TcpStream) -> io::Result<Self> {
        // The system lists an IPv4 connection under its IPv4 addresses, also if one end is an IPv6 socket.
        let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        Ok(Self { client: plain(stream.peer_addr()?), server: plain(stream.local_addr()?), user: Arc::default() })
    }

    /// The id of the user who owns the caller's socket. None if the system shows no such socket.
    pub async fn user(&self) -> io::Result<Option<u32>> {
        self.user.get_or_try_init(|| owner(self.client, self.server)).await.copied()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    /// The owner as this system's own lookup finds it, and as `lsof` finds it.
    async fn owners(peer: &Peer) -> [Option<u32>; 2] {
        [owner(peer.client, peer.server).await.unwrap(), lsof::owner(peer.client, peer.server).await.unwrap()]
    }

    async fn assert_only_an_open_socket_has_an_owner(listen: &str, connect: &str) {
        let listener = TcpListener::bind((listen, 0)).await.unwrap();
        let client = TcpStream::connect((connect, listener.local_addr().unwrap().port())).await.unwrap();
        let (mut accepted, _) = listener.accept().await.unwrap();
        let peer = Peer::of(&accepted).unwrap();
        assert_eq!(owners(&peer).await, [Some(rustix::process::geteuid().as_raw()); 2], "{connect}");

        // Linux lists a closed socket as root's, so a caller could pass for root by leaving at once.
        drop(client);
        assert_eq!(accepted.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(owners(&peer).await, [None; 2], "{connect}");

        // Where no connection matches, Linux answers with the listener on the caller's port.
        let unconnected = Peer { client: peer.server, server: peer.server, ..peer };
        assert_eq!(owners(&unconnected).await, [None; 2], "{connect}");
    }

    #[tokio::test]
    async fn an_open_socket_has_its_owner_and_a_closed_one_has_none() {
        assert_only_an_open_socket_has_an_owner("127.0.0.1", "127.0.0.1").await;
        assert_only_an_open_socket_has_an_owner("127.0.0.1", "::ffff:127.0.0.1").await;
    }

    mod needs_ipv6 {
        #[tokio::test]
        #[ignore = "needs IPv6 on the loopback interface"]
        async fn an_open_socket_has_its_owner_and_a_closed_one_has_none() {
            super::assert_only_an_open_socket_has_an_owner("::1", "::1").await;
        }
    }
}
