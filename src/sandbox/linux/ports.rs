//! Joins the sandbox's loopback to the user's, port by port.
//!
//! A server inside is offered outside on the same port, for the user's browser. A server outside is offered inside, and
//! a connection to it waits for the user's consent.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::{Holder, listeners};
use crate::sandbox::network::{Destination, Network, accept_each, relay};

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// In each direction, since a command waits for them to be opened.
const MOST_PORTS: u64 = 4096;
/// A port takes two descriptors, there are two directions, and half of peri's descriptors are left for other work.
const DESCRIPTORS_SET_ASIDE_PER_PORT: u64 = 2 * 2 * 2;

#[derive(Clone)]
pub enum Side {
    Inside(Arc<Holder>),
    Outside,
}

impl Side {
    fn socket(&self, address: IpAddr) -> io::Result<TcpSocket> {
        match self {
            Self::Inside(holder) => Ok(TcpSocket::from_std_stream(holder.socket(address.is_ipv6())?.into())),
            Self::Outside if address.is_ipv6() => TcpSocket::new_v6(),
            Self::Outside => TcpSocket::new_v4(),
        }
    }

    pub fn listen(&self, address: IpAddr, port: u16) -> io::Result<TcpListener> {
        let socket = self.socket(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind((address, port).into())?;
        socket.listen(1024)
    }

    async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let connect = async |address| self.socket(address)?.connect((address, port).into()).await;
        match connect(LOOPBACKS[0]).await {
            Err(_) => connect(LOOPBACKS[1]).await,
            connected => connected,
        }
    }
}

/// One side's loopback, and the ports on which peri listens there for the other side's servers.
struct Loopback {
    side: Side,
    diag: OwnedFd,
    offered: BTreeMap<u16, Vec<AbortOnDropHandle<()>>>,
    has_left_out: bool,
}

pub struct Ports {
    inside: Loopback,
    outside: Loopback,
    network: Arc<Network>,
    proxy_port: u16,
}

impl Ports {
    pub fn new(
        holder: Arc<Holder>,
        inner_diag: OwnedFd,
        network: Arc<Network>,
        proxy_port: u16,
    ) -> io::Result<Self> {
        let loopback = |side, diag| Loopback { side, diag, offered: BTreeMap::new(), has_left_out: false };
        let inside = loopback(Side::Inside(holder), inner_diag);
        Ok(Self { inside, outside: loopback(Side::Outside, listeners::open()?), network, proxy_port })
    }

    /// Catches up with the servers that have started or ended on either side.
    pub fn update(&mut self) -> io::Result<()> {
        let (mut inner, outer) = (self.inside.servers()?, self.outside.servers()?);
        inner.remove(&self.proxy_port);
        self.inside.offer(&outer - &inner, &self.outside.side, &self.network);
        self.outside.offer(&inner - &outer, &self.inside.side, &self.network);
        Ok(())
    }
}

impl Loopback {
    fn servers(&self) -> io::Result<BTreeSet<u16>> {
        let mut ports = listeners::ports(&self.diag)?;
        ports.retain(|port| !self.offered.contains_key(port));
        Ok(ports)
    }

    fn offer(&mut self, mut ports: BTreeSet<u16>, other: &Side, network: &Arc<Network>) {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = MOST_PORTS.min(descriptors / DESCRIPTORS_SET_ASIDE_PER_PORT);
        // The ports that people choose are lower than those that the system hands out.
        if let Some(&first) = ports.iter().nth(most as usize) {
            ports.split_off(&first);
            if !std::mem::replace(&mut self.has_left_out, true) {
                network.note(format!(
                    "More than {most} local ports are open, so those from {first} up do not pass between the sandbox and \
                     the rest of the machine. Use a lower port, or run outside the sandbox."
                ));
            }
        }
        self.offered.retain(|port, _| ports.contains(port));
        for port in ports {
            if self.offered.contains_key(&port) {
                continue;
            }
            let serve = |listener| {
                let (other, network) = (other.clone(), network.clone());
                accept_each(listener, move |client| forward(client, port, other.clone(), network.clone()))
            };
            // A port that is taken, or needs privileges, is tried again at the next update.
            let tasks: Vec<_> =
                LOOPBACKS.iter().flat_map(|address| self.side.listen(*address, port)).map(serve).collect();
            if !tasks.is_empty() {
                self.offered.insert(port, tasks);
            }
        }
    }
}

async fn forward(mut client: TcpStream, port: u16, to: Side, network: Arc<Network>) -> io::Result<()> {
    let mut early = Vec::new();
    if matches!(to, Side::Inside(_))
        || network.admit(&Destination::new("localhost", port), &mut client, &mut early).await
    {
        relay(client, to.connect(port).await?, &early).await?;
    }
    Ok(())
}
