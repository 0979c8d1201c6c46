//! Tells the addresses of the public internet from all others, and resolves names to them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::Semaphore;

use crate::capability::streams::UnknownHost;

/// Lookups are limited because each takes one of the node's blocking threads.
const MAX_CONCURRENT_LOOKUPS: usize = 64;

/// Networks and their prefix lengths that are not the public internet.
const SPECIAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10), // carriers' NAT
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32), // Azure's host agent
    ([169, 254, 0, 0], 16),   // link-local, with the clouds' metadata
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3), // multicast, reserved and broadcast
];

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !SPECIAL_V4.iter().any(|&(network, prefix)| (address.to_bits() ^ u32::from_be_bytes(network)) >> (32 - prefix) == 0)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped and NAT64 addresses lead to the IPv4 address that they end in.
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Teredo and other protocols' blocks, documentation, and 6to4.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Which addresses a request may connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressScope {
    /// The operator named the host, so it may have any address.
    Any,
    /// Only the rule `"public"` allows the request, so private addresses are refused.
    Public,
}

/// A name has no public address.
#[derive(Debug, thiserror::Error)]
#[error("its address is private")]
pub struct PrivateAddress;

/// Resolves names, and leaves out the addresses beyond its scope. The client connects to exactly the addresses that
/// were checked, so a name cannot change between check and use.
#[derive(Clone)]
pub struct Resolver {
    pub(super) scope: AddressScope,
    permits: Arc<Semaphore>,
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl Default for Resolver {
    fn default() -> Self {
        Self { scope: AddressScope::Any, permits: Arc::new(Semaphore::new(MAX_CONCURRENT_LOOKUPS)) }
    }
}

impl Resolver {
    /// Gives a resolver for `scope` that shares this one's limit on lookups.
    pub(super) fn with_scope(&self, scope: AddressScope) -> Self {
        Self { scope, permits: self.permits.clone() }
    }

    /// Gives the addresses of `name` that are within the scope, each with port 0.
    pub async fn resolve(&self, name: String) -> Result<Vec<SocketAddr>, BoxError> {
        let permit = self.permits.clone().acquire_owned().await?;
        // The thread holds the permit, since a lookup goes on even if its job has ended.
        let lookup = tokio::task::spawn_blocking(move || -> io::Result<Vec<SocketAddr>> {
            let _permit = permit;
            std::net::ToSocketAddrs::to_socket_addrs(&(name.as_str(), 0)).map(Iterator::collect)
        });
        let mut addresses = lookup.await?.map_err(UnknownHost)?;
        addresses.retain(|address| self.scope == AddressScope::Any || is_public(address.ip()));
        if addresses.is_empty() { Err(PrivateAddress.into()) } else { Ok(addresses) }
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move { Ok(resolver.resolve(name.as_str().into()).await?.into_iter()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_private_in_every_disguise() {
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 168.63.129.16 \
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.255.255 203.0.113.9 224.0.0.1 \
            240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 64:ff9b::10.0.0.1 \
            64:ff9b:1::8.8.8.8 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 \
            ff02::1";
        for address in private.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 \
            168.63.129.17 172.15.255.255 172.32.0.0 192.0.1.1 192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:8.8.8.8 \
            64:ff9b::8.8.8.8 2001:200::1 2001:4860:4860::8888 2606:4700::1111";
        for address in public.split(' ') {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
