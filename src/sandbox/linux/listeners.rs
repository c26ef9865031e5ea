//! Lists the sockets that are listening in a network namespace.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
const HEADER: usize = 16;

/// Opens a `sock_diag` socket in the caller's namespace. Unlike `/proc/net/tcp`, it does not walk every connection.
pub fn open() -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?)
}

/// The TCP ports that `localhost` reaches in the namespace of `diag`.
pub fn ports(diag: &OwnedFd) -> io::Result<BTreeSet<u16>> {
    let mut ports = BTreeSet::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `nlmsghdr`, and then an `inet_diag_req_v2` that asks for every listener.
        let mut request = [0; HEADER + 56];
        request[..4].copy_from_slice(&(HEADER as u32 + 56).to_ne_bytes());
        request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
        request[HEADER..HEADER + 2].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        request[HEADER + 4..HEADER + 8].copy_from_slice(&(1u32 << TCP_LISTEN).to_ne_bytes());
        send(diag, &request, SendFlags::empty())?;
        let mut buffer = [0; 8192];
        'dump: loop {
            let (length, _) = recv(diag, &mut buffer, RecvFlags::empty())?;
            let mut rest = &buffer[..length];
            while let Some(&[a, b, c, d, e, f]) = rest.first_chunk() {
                let size = u32::from_ne_bytes([a, b, c, d]) as usize;
                let Some(body) =
                    rest.get(HEADER..size).filter(|_| u16::from_ne_bytes([e, f]) == SOCK_DIAG_BY_FAMILY)
                else {
                    break 'dump;
                };
                ports.extend(local_port(body, family));
                rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
    Ok(ports)
}

/// Reads an `inet_diag_msg`.
fn local_port(message: &[u8], family: i32) -> Option<u16> {
    let address = message.get(8..)?;
    let address = match family {
        libc::AF_INET => IpAddr::from(Ipv4Addr::from(*address.first_chunk::<4>()?)),
        _ => Ipv6Addr::from(*address.first_chunk::<16>()?).to_canonical(),
    };
    let is_localhost =
        address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST || address.is_unspecified();
    is_localhost.then(|| u16::from_be_bytes([message[4], message[5]]))
}

/// The paths of the Unix sockets in the caller's namespace.
pub fn socket_files() -> Vec<PathBuf> {
    let table = crate::files::decode(&std::fs::read("/proc/net/unix").unwrap_or_default());
    let paths: BTreeSet<_> =
        table.lines().filter_map(|line| line.find(" /").map(|at| &line[at + 1..])).collect();
    paths.into_iter().map(|path| crate::files::resolve_links(path.as_ref())).collect()
}
