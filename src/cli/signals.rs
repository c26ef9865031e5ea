//! Turns signals into an orderly end.

use std::io;
use std::pin::pin;
use std::process::ExitCode;

use super::Failure;
use crate::process::GRACE;
use crate::protocol::Op;
use crate::runtime::{self, Handle, Ops, Options};

const SIGINT: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum OnInterrupt {
    Interrupt,
    Exit,
}

pub struct Signals {
    on_interrupt: OnInterrupt,
    #[cfg(unix)]
    streams: Vec<(u8, tokio::signal::unix::Signal)>,
}

impl Signals {
    #[cfg(unix)]
    pub fn new(on_interrupt: OnInterrupt) -> io::Result<Self> {
        use tokio::signal::unix::signal;
        let listen = |number: i32| Ok((number as u8, signal(number.into())?));
        Ok(Self {
            on_interrupt,
            streams: [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM]
                .into_iter()
                .map(listen)
                .collect::<io::Result<_>>()?,
        })
    }

    #[cfg(unix)]
    async fn next(&mut self) -> u8 {
        std::future::poll_fn(|context| {
            let arrived = self
                .streams
                .iter_mut()
                .find_map(|(number, stream)| stream.poll_recv(context).is_ready().then_some(*number));
            arrived.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }

    /// Any other way of ending peri closes its job objects, which ends their processes.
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

    /// Starts a runtime for a front end. That can wait on ssh, which a signal must end too.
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

    /// Runs a front end. However that ends, the runtime gets to stop its commands first.
    pub async fn guard(
        mut self,
        ops: Ops,
        front_end: impl Future<Output = io::Result<ExitCode>>,
    ) -> Result<ExitCode, Failure> {
        let mut front_end = pin!(front_end);
        // A front end that cannot write must not keep peri alive.
        let patience = GRACE * 7 / 4;
        loop {
            tokio::select! {
                result = &mut front_end => {
                    ops.send(Op::Shutdown);
                    let _ = tokio::time::timeout(patience, ops.closed()).await;
                    return Ok(result?);
                }
                number = self.next() => {
                    if number == SIGINT && self.on_interrupt == OnInterrupt::Interrupt {
                        ops.send(Op::Interrupt);
                        continue;
                    }
                    ops.send(Op::Shutdown);
                    let _ = tokio::time::timeout(patience, async { tokio::join!(front_end, ops.closed()) }).await;
                    return Ok(ExitCode::from(128 + number));
                }
            }
        }
    }
}
