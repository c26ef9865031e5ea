//! Runs a program for peri's own purposes, and collects what it prints.

use std::time::Duration;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::{Exit, Invocation, Output, Process, SpawnError, Spawner};
use crate::protocol::elapsed;

/// A program that passes either bound is stopped.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub time: Duration,
    /// For each of stdout and stderr.
    pub bytes: usize,
}

pub struct Collected {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    /// Empty unless the invocation keeps stderr apart.
    pub stderr: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error("it did not finish within {}", elapsed(*.0))]
    TimedOut(Duration),
    #[error("it printed more than {0} bytes")]
    TooMuchOutput(usize),
}

impl Spawner {
    /// Runs a program to its end, under the watchdog like any command.
    ///
    /// Whatever is still running when this returns, or when the future is dropped, is killed.
    pub async fn collect(&self, invocation: &Invocation, bounds: Bounds) -> Result<Collected, RunError> {
        self.collect_with_input(invocation, Vec::new(), bounds).await
    }

    /// Like `collect`, but first writes `bytes` to the stdin of an `Io::Duplex` program, and closes it.
    pub async fn collect_with_input(
        &self,
        invocation: &Invocation,
        bytes: Vec<u8>,
        bounds: Bounds,
    ) -> Result<Collected, RunError> {
        let mut process = self.spawn(invocation)?;
        let _lifeline = process.input.take_if(|_| invocation.relay.is_some());
        process.collect(bytes, bounds).await
    }
}

impl Process {
    /// Does the work of `Spawner::collect_with_input` for a program that has been started.
    pub async fn collect(self, bytes: Vec<u8>, bounds: Bounds) -> Result<Collected, RunError> {
        let Self { mut tree, output, errors, input } = self;
        let _writing = input.map(|input| AbortOnDropHandle::new(tokio::spawn(input.finish_with(bytes))));
        let exited = tree.exited().shared();
        let finished = async move {
            // A daemon that the program started may hold the pipes open long after it has exited.
            let drained = || exited.clone().then(|_| tokio::time::sleep(Output::DRAIN));
            let (stdout, stderr) = tokio::try_join!(
                read_all(Some(output), bounds.bytes, drained()),
                read_all(errors, bounds.bytes, drained())
            )?;
            Ok::<_, RunError>(Collected { exit: exited.await, stdout, stderr })
        };
        let collected = tokio::time::timeout(bounds.time, finished).await;
        let collected = collected.map_err(|_| RunError::TimedOut(bounds.time))??;
        // A tree that is known to be empty costs nothing to drop.
        tree.survivors().await;
        Ok(collected)
    }
}

/// Reads until the stream ends, or until it is idle after `deadline`.
async fn read_all(
    stream: Option<Output>,
    limit: usize,
    deadline: impl Future<Output = ()>,
) -> Result<Vec<u8>, RunError> {
    let Some(mut stream) = stream else { return Ok(Vec::new()) };
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 64 * 1024]);
    let mut deadline = std::pin::pin!(deadline);
    while bytes.len() <= limit {
        let length = tokio::select! {
            biased;
            length = stream.read(&mut buffer) => length,
            () = &mut deadline => 0,
        };
        if length == 0 {
            return Ok(bytes);
        }
        bytes.extend_from_slice(&buffer[..length]);
    }
    Err(RunError::TooMuchOutput(limit))
}
