//! One job's state, shared between its supervisor and whoever looks at it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::Label;
use crate::output::{Capture, Cursor, Seen};
use crate::process::{Daemon, Discipline, Exit, Input};
use crate::protocol::Size;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Model,
    User,
}

/// What does a job's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    Command {
        /// The first process of the command.
        pid: u32,
        /// The same process as commands see it, which differs in the sandbox.
        own_pid: u32,
        has_terminal: bool,
        /// It runs on the far side of `ssh` or `wsl.exe`.
        is_relayed: bool,
    },
    ChildAgent,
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
    /// The shell has exited, but the processes named in `survivors` have not.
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

#[derive(Debug, Clone, Copy)]
enum Placement {
    /// Someone is waiting for the command. Its output has no cap, and `/task` does not show it.
    Foreground,
    /// The job is stopped if its log passes `log_cap` bytes.
    Background { log_cap: u64 },
}

/// Requests for the supervisor to check whether a lingering job still has processes. Dropping one answers it.
pub(super) type RecheckRequests = mpsc::UnboundedReceiver<oneshot::Sender<()>>;

pub(super) struct KeepRequest {
    pub log: PathBuf,
    pub outcome: oneshot::Sender<std::io::Result<()>>,
}

/// A running or finished command or child agent.
pub struct Job {
    pub id: String,
    pub label: Label,
    pub worker: Worker,
    started: Instant,
    /// All of the output, or stdout and stderr.
    streams: Mutex<Vec<Capture>>,
    input: Mutex<Option<Input>>,
    /// Also signals new output, and a move to the background.
    phase: watch::Sender<Phase>,
    stopping: CancellationToken,
    cause: Mutex<Option<Cause>>,
    has_exited: AtomicBool,
    /// What the command left running in sessions of their own when it ended.
    daemons: Mutex<Vec<Daemon>>,
    placement: Mutex<Placement>,
    /// The model has been told that the job has ended.
    end_reported: AtomicBool,
    /// The job's end starts a turn, if none is running.
    wakes_model: AtomicBool,
    rechecks: mpsc::UnboundedSender<oneshot::Sender<()>>,
    /// What the model has been shown of each stream.
    pub(super) seen: Mutex<[Seen; 2]>,
    /// The job's own log, once it has been set to outlive peri.
    pub(super) kept: watch::Sender<Option<PathBuf>>,
    /// A request to keep the job, for the task that reads its output.
    pub(super) keep_request: Mutex<Option<KeepRequest>>,
    pub(super) keep_requested: Notify,
    /// The model has not asked for this to be a job, and so may be counting on its result.
    pub(super) is_unexpected: AtomicBool,
}

impl Job {
    pub(super) fn new(
        id: String,
        label: Label,
        worker: Worker,
        streams: Vec<Capture>,
        input: Option<Input>,
    ) -> (Arc<Self>, RecheckRequests) {
        let (rechecks, requests) = mpsc::unbounded_channel();
        let job = Self {
            wakes_model: AtomicBool::new(label.origin == Origin::Model),
            id,
            label,
            worker,
            started: Instant::now(),
            streams: Mutex::new(streams),
            input: Mutex::new(input),
            phase: watch::Sender::new(Phase::Running),
            stopping: CancellationToken::new(),
            cause: Mutex::default(),
            has_exited: AtomicBool::new(false),
            daemons: Mutex::default(),
            placement: Mutex::new(Placement::Foreground),
            end_reported: AtomicBool::new(false),
            rechecks,
            seen: Mutex::default(),
            kept: watch::Sender::new(None),
            keep_request: Mutex::default(),
            keep_requested: Notify::new(),
            is_unexpected: AtomicBool::new(false),
        };
        (Arc::new(job), requests)
    }

    pub fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    /// Changes with the phase, with the output, and when the job moves to the background.
    pub fn changes(&self) -> watch::Receiver<Phase> {
        self.phase.subscribe()
    }

    pub fn is_running(&self) -> bool {
        !matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    pub fn is_background(&self) -> bool {
        matches!(*self.placement.lock(), Placement::Background { .. })
    }

    /// Whether the job is to outlive peri.
    pub fn is_kept(&self) -> bool {
        self.kept.borrow().is_some()
    }

    /// Call this when the job goes on in the background although the model had not asked for that.
    pub fn mark_unexpected(&self) {
        self.is_unexpected.store(true, Relaxed);
    }

    /// `None` once the terminal has been closed.
    pub(super) fn discipline(&self) -> Option<Discipline> {
        self.input.lock().as_ref().map(Input::discipline)
    }

    /// The size at which the log of a background job has it stopped.
    pub(super) fn log_cap(&self) -> Option<u64> {
        match *self.placement.lock() {
            Placement::Background { log_cap } if !self.is_kept() => Some(log_cap),
            _ => None,
        }
    }

    pub fn has_terminal(&self) -> bool {
        matches!(self.worker, Worker::Command { has_terminal: true, .. })
    }

    pub fn is_child_agent(&self) -> bool {
        self.worker == Worker::ChildAgent
    }

    /// How long the job has been running, or how long it ran.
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

    /// Whether `text` is in the output since the last input. `cursors` records how far earlier searches have got.
    pub async fn has_printed(&self, text: &str, cursors: &mut [Cursor; 2]) -> bool {
        let searches: Vec<_> =
            self.streams().iter().zip(cursors).map(|(stream, cursor)| stream.search(text, cursor)).collect();
        let searching = tokio::task::spawn_blocking(|| searches.into_iter().any(|search| search.run()));
        searching.await.unwrap_or(false)
    }

    /// Asks the supervisor to stop the job. If there are several causes, the first is the one reported.
    pub fn stop(&self, cause: Cause) {
        let is_too_late = matches!(cause, Cause::Timeout(_)) && self.has_exited.load(Relaxed);
        let is_spared = self.is_kept() && matches!(cause, Cause::Shutdown | Cause::LogCap(_));
        if self.is_running() && !is_too_late && !is_spared {
            self.cause.lock().get_or_insert(cause);
            self.stopping.cancel();
        }
    }

    /// Cancelled once `stop` has been called.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub fn cause(&self) -> Option<Cause> {
        *self.cause.lock()
    }

    /// Call this when the command is found to have exited by itself. Its timeout may have passed meanwhile, if peri was
    /// suspended, but is not the reason for its end.
    pub(super) fn cancel_timeout(&self) {
        self.has_exited.store(true, Relaxed);
        self.cause.lock().take_if(|cause| matches!(cause, Cause::Timeout(_)));
    }

    pub(super) fn daemons(&self) -> Vec<Daemon> {
        self.daemons.lock().clone()
    }

    pub(super) fn set_daemons(&self, daemons: Vec<Daemon>) {
        *self.daemons.lock() = daemons;
    }

    /// Types into a TTY job. Returns false if the job cannot take input.
    pub fn write(&self, bytes: Vec<u8>) -> bool {
        self.streams().iter_mut().for_each(Capture::mark);
        self.write_more(bytes)
    }

    /// Continues what `write` has begun.
    pub fn write_more(&self, bytes: Vec<u8>) -> bool {
        self.has_terminal() && self.send_input(bytes)
    }

    pub fn resize(&self, size: Size) {
        for stream in self.streams().iter_mut() {
            stream.resize(size);
        }
        if let Some(input) = &*self.input.lock() {
            input.resize(size);
        }
        self.notify_change();
    }

    pub fn streams(&self) -> MutexGuard<'_, Vec<Capture>> {
        self.streams.lock()
    }

    pub(super) fn log_length(&self) -> u64 {
        self.streams().iter().map(Capture::log_length).sum()
    }

    pub fn log_paths(&self) -> Vec<PathBuf> {
        self.streams().iter().filter_map(|stream| Some(stream.log_path()?.to_owned())).collect()
    }

    /// Call this when the model has been shown how the job stands. If the job has ended, no notice of that follows.
    pub fn mark_reported(&self) {
        self.end_reported.store(!self.is_running(), Relaxed);
    }

    fn send_input(&self, bytes: Vec<u8>) -> bool {
        self.input.lock().as_ref().is_some_and(|input| input.send(bytes))
    }

    fn notify_change(&self) {
        self.phase.send_modify(|_| {});
    }

    /// Adds output to stream number `index`.
    pub(super) fn feed(&self, index: usize, bytes: &[u8]) {
        let mut streams = self.streams();
        let logged = streams[index].log_length();
        streams[index].feed(bytes);
        // Two logs share one cap.
        let grown = streams[index].log_length() - logged;
        for (_, other) in streams.iter_mut().enumerate().filter(|(other, _)| *other != index) {
            other.lower_log_limit(grown);
        }
        if streams[index].log_is_full() {
            self.check_log_cap(u64::MAX);
        }
        let replies = streams[index].take_replies();
        drop(streams);
        if !replies.is_empty() {
            self.send_input(replies.into_bytes());
        }
        self.notify_change();
    }

    /// Stops a background job if `logged` bytes are more than its cap.
    pub(super) fn check_log_cap(&self, logged: u64) {
        if let Some(cap) = self.log_cap().filter(|cap| logged > *cap) {
            self.stop(Cause::LogCap(cap));
        }
    }

    /// Returns false if the job has ended, or was in the background already.
    pub(super) fn move_to_background(&self, log_cap: u64) -> bool {
        if !self.is_running() || self.is_background() {
            return false;
        }
        *self.placement.lock() = Placement::Background { log_cap };
        for stream in self.streams().iter_mut() {
            stream.log_from_here(log_cap);
        }
        self.notify_change();
        true
    }

    pub(super) fn linger(&self, exit: Exit, survivors: Vec<String>) {
        self.phase.send_replace(Phase::Lingering { exit, survivors });
    }

    pub(super) fn close_input(&self) {
        self.input.lock().take();
    }

    pub(super) fn end(&self, exit: Option<Exit>, failure: Option<String>) {
        self.close_input();
        for stream in self.streams().iter_mut() {
            stream.finish(!self.is_background());
        }
        let ending = Ending { exit, cause: self.cause(), failure, took: self.started.elapsed() };
        self.phase.send_replace(Phase::Ended(ending));
    }

    /// Returns once the supervisor has checked whether a lingering job still has processes.
    pub(super) async fn recheck(&self) {
        let (request, answered) = oneshot::channel();
        if matches!(self.phase(), Phase::Lingering { .. }) && self.rechecks.send(request).is_ok() {
            let _ = answered.await;
        }
    }

    /// Whether the job has ended in the background, and the model has yet to be told.
    pub(super) fn has_unreported_end(&self) -> bool {
        self.is_background() && !self.is_running() && !self.end_reported.load(Relaxed)
    }

    pub(super) fn should_wake_model(&self) -> bool {
        self.has_unreported_end()
            && self.wakes_model.load(Relaxed)
            && matches!(self.cause(), None | Some(Cause::LogCap(_)))
    }

    /// The job's end is still reported with the next request, but starts no turn.
    pub(super) fn disable_wake(&self) {
        self.wakes_model.store(false, Relaxed);
    }
}
