//! Our ends of a command's pipe or pseudo-terminal.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::pty;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::process::Discipline;
use crate::protocol::Size;

/// Opens a pseudo-terminal in the folder `devices`, and returns the master (peri's end), the slave (the command's) and its name.
pub fn open_terminal(devices: &Path, size: Size) -> io::Result<(OwnedFd, OwnedFd, PathBuf)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let ours = rustix::fs::open(devices.join("ptmx"), flags, Mode::empty())?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let name = PathBuf::from(pty::ptsname(&ours, Vec::new())?.to_string_lossy().as_ref());
    let theirs =
        rustix::fs::open(devices.join(name.strip_prefix("/dev").unwrap_or(&name)), flags, Mode::empty())?;
    tcsetwinsize(&theirs, window(size))?;
    Ok((ours, theirs, name))
}

fn window(size: Size) -> Winsize {
    Winsize { ws_row: size.rows.get(), ws_col: size.cols.get(), ws_xpixel: 0, ws_ypixel: 0 }
}

/// Registers `fd` with tokio's reactor, without making `fd` non-blocking.
pub fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same descriptor, for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

fn register_stream(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    register(fd, interest)
}

/// The reading end of a command's pipe or pseudo-terminal.
pub struct Output(Arc<Stream>);

pub(super) struct Stream {
    fd: AsyncFd<OwnedFd>,
    is_terminal: bool,
    /// What the command wrote while peri was stopped, which comes before anything that is in `fd`.
    pub spools: Mutex<VecDeque<File>>,
    pub spooled: Notify,
}

/// Every stream in the process, since stopping it affects all of its runtimes.
static STREAMS: Mutex<Vec<Weak<Stream>>> = Mutex::new(Vec::new());

pub(super) fn open_streams() -> Vec<Arc<Stream>> {
    STREAMS.lock().iter().filter_map(Weak::upgrade).collect()
}

impl Stream {
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.fd.get_ref().as_fd()
    }

    fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut spools = self.spools.lock();
        while let Some(spool) = spools.front_mut() {
            match spool.read(buffer) {
                Ok(length @ 1..) => return Ok(length),
                _ => spools.pop_front(),
            };
        }
        let mut length = rustix::io::read(self.descriptor(), &mut *buffer)?;
        // A pseudo-terminal gives 4 kB at a time, and a flood is much cheaper to take in long pieces.
        while self.is_terminal
            && (1..buffer.len()).contains(&length)
            && let Ok(more @ 1..) = rustix::io::read(self.descriptor(), &mut buffer[length..])
        {
            length += more;
        }
        Ok(length)
    }
}

impl Output {
    /// How long to wait for the end of the stream after a tree has gone. Only a detached process can delay
    /// the end.
    pub const DRAIN: Duration = Duration::from_millis(50);

    pub(super) fn new(fd: OwnedFd) -> io::Result<Self> {
        let is_terminal = rustix::termios::isatty(&fd);
        let fd = register_stream(fd, Interest::READABLE)?;
        let stream = Arc::new(Stream { fd, is_terminal, spools: Mutex::default(), spooled: Notify::new() });
        let mut streams = STREAMS.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(&stream));
        Ok(Self(stream))
    }

    /// Returns the number of bytes read, or 0 at the end of the stream. An error counts as the end, because a
    /// pseudo-terminal reports its end that way.
    pub async fn read(&mut self, buffer: &mut [u8]) -> usize {
        let stream = &self.0;
        loop {
            if self.has_spooled() {
                match stream.try_read(buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result.unwrap_or(0),
                }
            }
            tokio::select! {
                biased;
                result = stream.fd.async_io(Interest::READABLE, |_| stream.try_read(buffer)) => return result.unwrap_or(0),
                () = stream.spooled.notified() => {}
            }
        }
    }

    /// Makes room in a pipe for its writer to go on while peri pauses. Returns false where that cannot be done.
    pub fn enlarge(&self) -> bool {
        #[cfg(target_os = "linux")]
        return rustix::pipe::fcntl_setpipe_size(self.0.descriptor(), 1 << 20).is_ok();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Whether the next read may be of what the command wrote while peri was stopped.
    pub fn has_spooled(&self) -> bool {
        !self.0.spools.lock().is_empty()
    }

    /// Throws away the rest of a stream that a daemon still holds. Closing it would kill the daemon at its next
    /// write, so a `cat` takes it over, which outlives peri and ends with the daemon.
    pub fn discard_rest(self) {
        // The daemon then dies at its next write, as it would at peri's exit.
        let _ = self.hand_over(Stdio::null());
    }

    /// Has a `cat` copy the rest of the stream to `destination`. It outlives peri, and ends with the stream.
    pub fn hand_over(&self, destination: Stdio) -> io::Result<()> {
        let stream = self.0.descriptor().try_clone_to_owned()?;
        let mut cat = tokio::process::Command::new("/bin/sh");
        cat.args(["-c", "trap '' HUP; command -p cat"]).env_clear().current_dir("/").process_group(0);
        rustix::io::ioctl_fionbio(&stream, false)?;
        let started = cat.stdin(stream).stdout(destination).stderr(Stdio::null()).spawn();
        let mut cat = started.inspect_err(|_| _ = rustix::io::ioctl_fionbio(self.0.descriptor(), true))?;
        tokio::spawn(async move { cat.wait().await });
        Ok(())
    }
}

/// The writing end of a command's stdin. Writes never block the caller, even if the program is not reading.
pub struct Input {
    fd: Arc<AsyncFd<OwnedFd>>,
    queue: mpsc::Sender<Vec<u8>>,
    writer: AbortOnDropHandle<io::Result<()>>,
}

impl Input {
    pub(super) fn new(fd: OwnedFd) -> io::Result<Self> {
        let fd = Arc::new(register_stream(fd, Interest::WRITABLE)?);
        let (queue, mut queued) = mpsc::channel::<Vec<u8>>(1024);
        let target = fd.clone();
        let writer = tokio::spawn(async move {
            while let Some(bytes) = queued.recv().await {
                write_all(&target, &bytes).await?;
            }
            Ok(())
        });
        Ok(Self { fd, queue, writer: AbortOnDropHandle::new(writer) })
    }

    /// Writes `bytes` after whatever is queued, then closes the stream.
    pub async fn finish_with(self, bytes: Vec<u8>) {
        self.send(bytes);
        drop(self.queue);
        // If the program has stopped reading, its exit status says why.
        let _ = self.writer.await;
    }

    /// Queues `bytes`. Returns false, and drops them, if the program has stopped reading.
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        self.queue.try_send(bytes).is_ok()
    }

    pub fn discipline(&self) -> Discipline {
        match tcgetattr(self.fd.get_ref()).map(|settings| settings.local_modes) {
            Ok(modes) if !modes.contains(LocalModes::ICANON) => Discipline::Keys,
            Ok(modes) if !modes.contains(LocalModes::ECHO) => Discipline::Password,
            _ => Discipline::Lines,
        }
    }

    pub fn resize(&self, size: Size) {
        // Resizing fails only when the terminal has gone.
        let _ = tcsetwinsize(self.fd.get_ref(), window(size));
    }
}

async fn write_all(target: &AsyncFd<OwnedFd>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let mut readiness = target.writable().await?;
        // A full terminal that nobody holds open counts as ready for ever, yet every write would block.
        if readiness.ready().is_write_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if let Ok(written) = readiness.try_io(|fd| Ok(rustix::io::write(fd, bytes)?)) {
            bytes = &bytes[written?..];
        }
    }
    Ok(())
}
