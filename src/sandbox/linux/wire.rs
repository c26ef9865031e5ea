//! The messages between peri and the holder, each of which can carry descriptors.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sandbox::view::Views;
use crate::shell::Variables;

const MOST_DESCRIPTORS: usize = 3;

/// The first message. The reply has the descriptors of the sandbox's root and of a `sock_diag` socket.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub views: Views,
    pub state: OsString,
    pub refuses_sockets: bool,
}

/// A command to start. Its three streams come with it.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: OsString,
    pub args: Vec<String>,
    pub folder: OsString,
    pub env: Variables,
    pub has_terminal: bool,
    pub mark: u64,
}

/// What needs the holder's privileges.
#[derive(Serialize, Deserialize)]
pub enum Control {
    /// Makes these the covers of every ordinary command, or with `None` checks the present ones.
    Cover(Option<Views>),
    /// Starts a command that has covers of its own.
    LaunchWith(Views, Launch),
    /// Makes the overlays forget what they know of the folders below them.
    Refresh,
    /// Asks for a TCP socket of the sandbox's network.
    Socket { is_ipv6: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// The pid as peri sees it, and the error number if the program could not be started.
    Launched(i32, Option<i32>),
    Failed(String),
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_ne_bytes());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    let sent =
        retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&frame)], &mut ancillary, SendFlags::NOSIGNAL))?;
    socket.write_all(&frame[sent..])
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    socket.read_exact(&mut length[received.bytes..])?;
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors))
}
