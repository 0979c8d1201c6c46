//! Asks Linux who owns one TCP socket, as sock_diag(7) describes. It is a lookup in the kernel's
//! hash table, so it costs the same however many sockets the machine has.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, sendto, socket_with};

const NLMSG_ERROR: u16 = 2;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;
/// The size of a `nlmsghdr` and an `inet_diag_req_v2`.
const REQUEST_LENGTH: u32 = 16 + 56;

// Offsets in the reply: a `nlmsghdr`, and then an `nlmsgerr` or an `inet_diag_msg`.
const KIND_OFFSET: usize = 4;
const ERROR_OFFSET: usize = 16;
const STATE_OFFSET: usize = 17;
const UID_OFFSET: usize = 80;
const INODE_OFFSET: usize = 84;

/// The user who owns the socket that is bound to `client` and connected to `server`.
pub async fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    let kernel = socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(SOCK_DIAG))?;
    sendto(&kernel, &request(client, server), SendFlags::empty(), &SocketAddrNetlink::new(0, 0))?;
    // The kernel answers within the call that sends, so nothing here waits.
    let mut reply = [0; 512];
    let (length, _) = recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
    let reply = &reply[..length];

    if u16::from_ne_bytes(field(reply, KIND_OFFSET)?) == NLMSG_ERROR {
        let error = io::Error::from_raw_os_error(-i32::from_ne_bytes(field(reply, ERROR_OFFSET)?));
        return if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) };
    }
    // A socket that its program has closed has no inode, and shows the user 0 whoever owned it.
    let is_open = u32::from_ne_bytes(field(reply, INODE_OFFSET)?) != 0;
    // Where no connection matches, the kernel answers with a listener on the same port.
    let is_connection = field(reply, STATE_OFFSET)? != [TCP_LISTEN];
    Ok((is_open && is_connection).then_some(u32::from_ne_bytes(field(reply, UID_OFFSET)?)))
}

fn request(client: SocketAddr, server: SocketAddr) -> Vec<u8> {
    let family = if client.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let address = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let (sequence_and_port, any_state, any_interface, no_cookie) = ([0; 8], [0xff; 4], [0; 4], [0xff; 8]);
    [
        &REQUEST_LENGTH.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_port,
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &any_state,
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &address(client),
        &address(server),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

fn field<const N: usize>(reply: &[u8], offset: usize) -> io::Result<[u8; N]> {
    let bytes = reply.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.copied().ok_or_else(|| io::Error::other("the kernel's answer is too short"))
}
