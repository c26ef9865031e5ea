//! One job's state, shared between its supervisor and whoever looks at it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::Label;
use crate::output::{Capture, Cursor};
use crate::process::{Exit, Input};
use crate::protocol::Size;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Model,
    User,
}

/// Why a job was stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Timeout(Duration),
    Interrupt,
    Cancelled(Origin),
    LogCap(u64),
    Shutdown,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    Running,
    /// The shell has exited, but these processes of its have not.
    Lingering {
        exit: Exit,
        survivors: Vec<String>,
    },
    Ended(Ending),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub exit: Option<Exit>,
    pub cause: Option<Cause>,
    /// Why there is no exit code, such as a lost connection.
    pub failure: Option<String>,
    pub took: Duration,
}

/// Requests to check whether a lingering job is still there. Dropping one answers it.
pub(super) type Looks = mpsc::UnboundedReceiver<oneshot::Sender<()>>;

pub struct Job {
    pub id: String,
    pub label: Label,
    /// `None` for a child agent.
    pub pid: Option<u32>,
    pub has_terminal: bool,
    started: Instant,
    /// All of the output, or stdout and stderr.
    streams: Mutex<Vec<Capture>>,
    input: Mutex<Option<Input>>,
    /// Also signals new output, and being listed.
    phase: watch::Sender<Phase>,
    stopping: CancellationToken,
    cause: OnceLock<Cause>,
    /// Set when it is listed.
    log_cap: OnceLock<u64>,
    told: AtomicBool,
    hushed: AtomicBool,
    looks: mpsc::UnboundedSender<oneshot::Sender<()>>,
}

impl Job {
    pub(super) fn new(
        id: String,
        label: Label,
        pid: Option<u32>,
        streams: Vec<Capture>,
        input: Option<Input>,
        has_terminal: bool,
    ) -> (Arc<Self>, Looks) {
        let (looks, requests) = mpsc::unbounded_channel();
        let job = Self {
            hushed: AtomicBool::new(label.origin == Origin::User),
            id,
            label,
            pid,
            has_terminal,
            started: Instant::now(),
            streams: Mutex::new(streams),
            input: Mutex::new(input),
            phase: watch::Sender::new(Phase::Running),
            stopping: CancellationToken::new(),
            cause: OnceLock::new(),
            log_cap: OnceLock::new(),
            told: AtomicBool::new(false),
            looks,
        };
        (Arc::new(job), requests)
    }

    pub fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    /// Changes with the phase, the output and the listing.
    pub fn changes(&self) -> watch::Receiver<Phase> {
        self.phase.subscribe()
    }

    pub fn is_running(&self) -> bool {
        !matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    pub fn is_listed(&self) -> bool {
        self.log_cap.get().is_some()
    }

    pub fn age(&self) -> Duration {
        match &*self.phase.borrow() {
            Phase::Ended(ending) => ending.took,
            _ => self.started.elapsed(),
        }
    }

    pub async fn ended(&self) {
        // The sender lives as long as `self`.
        let _ = self.changes().wait_for(|phase| matches!(phase, Phase::Ended(_))).await;
    }

    /// Returns when `text` has appeared since the last input, or the job has ended.
    pub async fn shows(&self, text: &str) -> bool {
        let (mut changes, mut cursors) = (self.changes(), [Cursor::default(); 2]);
        loop {
            let running = self.is_running();
            let found =
                self.streams().iter().zip(&mut cursors).any(|(stream, cursor)| stream.contains(text, cursor));
            if found || !running || changes.changed().await.is_err() {
                return found;
            }
        }
    }

    /// The first cause is the one reported.
    pub fn stop(&self, cause: Cause) {
        if self.is_running() {
            self.cause.get_or_init(|| cause);
            self.stopping.cancel();
        }
    }

    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause.get().copied()
    }

    /// Types into a TTY job. Returns false if it cannot take input.
    pub fn write(&self, bytes: Vec<u8>) -> bool {
        self.streams().iter_mut().for_each(Capture::mark);
        self.has_terminal && self.input.lock().as_ref().is_some_and(|input| input.send(bytes))
    }

    pub fn resize(&self, size: Size) {
        self.streams().iter_mut().for_each(|stream| stream.resize(size));
        self.input.lock().iter().for_each(|input| input.resize(size));
        self.touch();
    }

    pub fn streams(&self) -> MutexGuard<'_, Vec<Capture>> {
        self.streams.lock()
    }

    pub fn log_paths(&self) -> Vec<PathBuf> {
        self.streams().iter().filter_map(|stream| Some(stream.log_path()?.to_owned())).collect()
    }

    fn touch(&self) {
        self.phase.send_modify(|_| {});
    }

    pub(super) fn feed(&self, index: usize, bytes: &[u8]) {
        let mut streams = self.streams();
        let logged = streams[index].log_length();
        streams[index].feed(bytes);
        // Two logs share one cap.
        let grown = streams[index].log_length() - logged;
        streams
            .iter_mut()
            .enumerate()
            .filter(|(other, _)| *other != index)
            .for_each(|(_, stream)| stream.lower_log_limit(grown));
        if streams[index].log_is_full() {
            self.check_log_cap(u64::MAX);
        }
        let replies = streams[index].take_replies();
        drop(streams);
        if !replies.is_empty() {
            self.input.lock().as_ref().map(|input| input.send(replies.into_bytes()));
        }
        self.touch();
    }

    /// A foreground command has no cap.
    pub(super) fn check_log_cap(&self, logged: u64) {
        if let Some(&cap) = self.log_cap.get().filter(|&&cap| logged > cap) {
            self.stop(Cause::LogCap(cap));
        }
    }

    /// Returns whether this call listed it.
    pub(super) fn list(&self, log_cap: u64) -> bool {
        let newly = self.is_running() && self.log_cap.set(log_cap).is_ok();
        if newly {
            self.streams().iter_mut().for_each(|stream| stream.log_from_here(log_cap));
            self.touch();
        }
        newly
    }

    pub(super) fn linger(&self, exit: Exit, survivors: Vec<String>) {
        self.phase.send_replace(Phase::Lingering { exit, survivors });
    }

    pub(super) fn close_input(&self) {
        self.input.lock().take();
    }

    pub(super) fn end(&self, exit: Option<Exit>, failure: Option<String>) {
        self.close_input();
        self.streams().iter_mut().for_each(|stream| stream.finish(!self.is_listed()));
        self.phase.send_replace(Phase::Ended(Ending {
            exit,
            cause: self.cause(),
            failure,
            took: self.started.elapsed(),
        }));
    }

    pub(super) async fn look_again(&self) {
        let (request, answered) = oneshot::channel();
        if matches!(self.phase(), Phase::Lingering { .. }) && self.looks.send(request).is_ok() {
            let _ = answered.await;
        }
    }

    pub(super) fn has_news(&self) -> bool {
        self.is_listed() && !self.is_running() && !self.told.load(Relaxed)
    }

    /// The model is being shown how the job stands; if it has ended, that is its one notice.
    pub fn note_told(&self) {
        self.told.store(!self.is_running(), Relaxed);
    }

    pub(super) fn should_wake_model(&self) -> bool {
        self.has_news() && !self.hushed.load(Relaxed) && matches!(self.cause(), None | Some(Cause::LogCap(_)))
    }

    pub(super) fn hush(&self) {
        self.hushed.store(true, Relaxed);
    }
}
