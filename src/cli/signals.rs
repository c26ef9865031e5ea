//! Turns signals into an orderly end.

use std::io;
use std::pin::pin;
use std::process::ExitCode;
#[cfg(unix)]
use std::{os::fd::AsFd, os::fd::OwnedFd, task::Poll};

#[cfg(unix)]
use tokio::io::{Interest, unix::AsyncFd};

use super::Failure;
use crate::process::GRACE;
use crate::protocol::Op;
use crate::runtime::{self, Handle, Ops, Options};

const SIGINT: u8 = 2;

/// Whether SIGINT interrupts the turn or ends peri.
#[derive(Clone, Copy, PartialEq)]
pub enum OnInterrupt {
    Interrupt,
    Exit,
}

/// Listens for the signals that end peri. The exit code is then 128 plus the signal's number.
pub struct Signals {
    on_interrupt: OnInterrupt,
    #[cfg(unix)]
    streams: Vec<(u8, tokio::signal::unix::Signal)>,
    /// The terminal that the user types in. Its end counts as SIGHUP, which `nohup` or a wrapper can keep from peri.
    /// Only Linux is known to report that end reliably.
    #[cfg(unix)]
    terminal: Option<AsyncFd<OwnedFd>>,
}

impl Signals {
    #[cfg(unix)]
    pub fn new(on_interrupt: OnInterrupt) -> io::Result<Self> {
        use tokio::signal::unix::signal;
        let listen = |number: i32| Ok((number as u8, signal(number.into())?));
        Ok(Self {
            on_interrupt,
            terminal: (cfg!(target_os = "linux") && on_interrupt == OnInterrupt::Interrupt)
                .then(watch_stdin)
                .flatten(),
            streams: [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM]
                .into_iter()
                // `nohup` asks for this.
                .filter(|number| *number != libc::SIGHUP || !crate::process::is_ignored(libc::SIGHUP))
                .map(listen)
                .collect::<io::Result<_>>()?,
        })
    }

    #[cfg(unix)]
    async fn next(&mut self) -> u8 {
        std::future::poll_fn(|context| {
            while let Some(Poll::Ready(Ok(mut event))) =
                self.terminal.as_ref().map(|terminal| terminal.poll_read_ready(context))
            {
                if event.ready().is_read_closed() {
                    return Poll::Ready(libc::SIGHUP as u8);
                }
                event.clear_ready();
            }
            let arrived = self
                .streams
                .iter_mut()
                .find_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Only Ctrl-C is handled. Any other way of ending peri closes its Job Objects, which ends their
    /// processes.
    #[cfg(windows)]
    pub fn new(on_interrupt: OnInterrupt) -> io::Result<Self> {
        Ok(Self { on_interrupt })
    }

    #[cfg(windows)]
    async fn next(&mut self) -> u8 {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending::<()>().await;
        }
        SIGINT
    }

    /// Starts a runtime, then runs `front_end` under `guard`. Signals end start-up too, which can wait on
    /// ssh.
    pub async fn run<F: Future<Output = io::Result<ExitCode>>>(
        mut self,
        options: Options,
        front_end: impl FnOnce(Handle) -> F,
    ) -> Result<ExitCode, Failure> {
        let handle = tokio::select! {
            biased;
            handle = runtime::start(options) => handle?,
            number = self.next() => return Ok(ExitCode::from(128 + number)),
        };
        self.guard(handle.ops.clone(), front_end(handle)).await
    }

    /// Runs a front end. Whether the front end returns or a signal arrives, the runtime gets a bounded time
    /// to stop its commands.
    pub async fn guard(
        mut self,
        ops: Ops,
        front_end: impl Future<Output = io::Result<ExitCode>>,
    ) -> Result<ExitCode, Failure> {
        let mut front_end = pin!(front_end);
        // A front end that cannot write must not keep peri alive.
        let shutdown_timeout = GRACE * 7 / 4;
        loop {
            tokio::select! {
                result = &mut front_end => {
                    ops.send(Op::Shutdown);
                    let _ = tokio::time::timeout(shutdown_timeout, ops.closed()).await;
                    return Ok(result?);
                }
                number = self.next() => {
                    if number == SIGINT && self.on_interrupt == OnInterrupt::Interrupt {
                        ops.send(Op::Interrupt);
                        continue;
                    }
                    ops.send(Op::Shutdown);
                    let both_ended = async { tokio::join!(front_end, ops.closed()) };
                    let _ = tokio::time::timeout(shutdown_timeout, both_ended).await;
                    return Ok(ExitCode::from(128 + number));
                }
            }
        }
    }
}

#[cfg(unix)]
fn watch_stdin() -> Option<AsyncFd<OwnedFd>> {
    crate::process::register(io::stdin().as_fd().try_clone_to_owned().ok()?, Interest::READABLE).ok()
}

/// Makes Ctrl-Z leave commands running. This is for the front ends that do not read that key themselves.
#[cfg(unix)]
pub fn handle_suspension() -> io::Result<()> {
    use rustix::process::{Signal, getpid, kill_process};
    let mut requests = tokio::signal::unix::signal(libc::SIGTSTP.into())?;
    tokio::spawn(async move {
        while requests.recv().await.is_some() {
            crate::process::suspend(|| _ = kill_process(getpid(), Signal::STOP));
        }
    });
    Ok(())
}
