//! Records the workspace around each turn that changes it, so that the turn can be shown and taken back.
//!
//! This file decides when a checkpoint is taken. `recorder` does the work, on other threads.

mod describe;
mod interval;
mod recorder;
mod restore;
mod scan;
mod snapshot;
mod store;
mod survey;
mod tracked;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub use recorder::{Attempt, Direction, Rewound, Route};
pub use restore::Restored;
pub use store::Anchor;
pub use tracked::Git;

use self::interval::JOBS;
use self::recorder::{Checkpoint, OpenTurn, Recorder, Recording};
use crate::backend::Backend;
use crate::files::resolve_links;
use crate::protocol::{Events, FileDiff, Level};
use crate::sandbox::Survey;
use crate::secrets::Secrets;

/// A checkpoint that is quicker than this is taken when it is needed, and not ahead of time.
const QUICK: Duration = Duration::from_millis(20);
/// A checkpoint that was taken ahead of time is renewed at the next request once it is this old.
const STALE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, thiserror::Error)]
pub enum CheckpointError {
    #[error("there are no checkpoints on a remote host, so changes there cannot be undone")]
    Remote,
    #[error(
        "there are no checkpoints when the workspace holds your whole home folder, so changes cannot be undone"
    )]
    Home,
    #[error("the latest changes have no checkpoint, so they cannot be undone: {0}")]
    NotRecorded(String),
    #[error("could not use the checkpoints: {0}")]
    Failed(String),
}

/// One runtime's checkpoints, shared by its agents.
pub struct Checkpoints {
    recorder: Result<Arc<Recorder>, CheckpointError>,
    events: Events,
    run_began: SystemTime,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    anchor: Anchor,
    phase: Phase,
    /// How long the latest checkpoint took.
    took: Option<Duration>,
    /// Why the latest turn that could change files has no checkpoint.
    failure: Option<CheckpointError>,
    /// The turns of this run that have no checkpoint. The user has been told of the first.
    unrecorded: Vec<Anchor>,
    /// Something that the model has started may change files at any time.
    has_jobs: bool,
    interval: Option<Recording>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    /// A checkpoint is being taken while the model replies, in case that leads to a change.
    Ahead {
        task: AbortOnDropHandle<io::Result<Checkpoint>>,
        starts: Instant,
    },
    Ready(Checkpoint),
    /// The turn may have changed something. `None` if there is no checkpoint from before that.
    Changing(Option<OpenTurn>),
}

impl Checkpoints {
    /// `data` is peri's data folder. Nothing is read or written yet.
    pub fn new(backend: &Backend, data: &Path, git: Git, events: Events) -> Self {
        let root = Path::new(backend.workspace());
        let recorder = if !backend.shares_our_files() {
            Err(CheckpointError::Remote)
        } else if root.parent().is_none()
            || std::env::home_dir().is_some_and(|home| resolve_links(&home).starts_with(root))
        {
            Err(CheckpointError::Home)
        } else {
            Ok(Arc::new(Recorder::new(root.to_owned(), resolve_links(data), git.into_lister())))
        };
        Self { recorder, events, run_began: SystemTime::now(), state: Mutex::default() }
    }

    /// Why there can be no checkpoints in this workspace, if there cannot.
    pub fn obstacle(&self) -> Option<&CheckpointError> {
        self.recorder.as_ref().err()
    }

    pub async fn begin_turn(&self, anchor: Anchor) {
        self.state.lock().await.anchor = anchor;
    }

    /// Call this as a request goes to the model. In a large workspace, a checkpoint then hides behind the reply.
    pub async fn prepare(&self) {
        let (Ok(recorder), Ok(mut state)) = (self.recorder.clone(), self.state.try_lock()) else { return };
        if matches!(&state.phase, Phase::Ahead { task, .. } if task.is_finished()) {
            // An error will come up again if the checkpoint is needed.
            let _ = state.await_checkpoint().await;
        }
        let is_wanted = match &state.phase {
            Phase::Idle => true,
            Phase::Ready(checkpoint) => checkpoint.taken.elapsed() > STALE,
            Phase::Ahead { .. } | Phase::Changing(_) => false,
        };
        if is_wanted && !state.is_quick() {
            // Sending the request comes first.
            let starts = Instant::now() + QUICK;
            let task = AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep_until(starts).await;
                spawn_blocking(move || recorder.checkpoint()).await?
            }));
            state.phase = Phase::Ahead { task, starts };
        }
    }

    /// Whether this turn has called `before_change`, so that it no longer matters which calls only read.
    pub fn is_changing(&self) -> bool {
        self.state.try_lock().is_ok_and(|state| matches!(state.phase, Phase::Changing(_)))
    }

    /// Returns once the workspace has been recorded as it was before this turn's first change.
    ///
    /// `has_waited` says that the user has had time to edit files since the model's reply began. The user has
    /// been told of any error.
    pub async fn before_change(&self, has_waited: bool) -> Result<(), CheckpointError> {
        let mut state = self.state.lock().await;
        if matches!(state.phase, Phase::Changing(_)) {
            return state.failure.clone().map_or(Ok(()), Err);
        }
        let opened = match &self.recorder {
            Ok(recorder) => {
                let opening = self.with_progress(recorder, state.open_turn(recorder.clone(), has_waited));
                opening.await.map_err(|error| CheckpointError::NotRecorded(error.to_string()))
            }
            Err(error) => Err(error.clone()),
        };
        state.failure = None;
        let turn = opened.map_err(|error| self.fail(&mut state, error)).ok();
        state.phase = Phase::Changing(turn);
        state.failure.clone().map_or(Ok(()), Err)
    }

    /// What checkpoints leave out, and the likely secrets in them. Call this after `before_change`.
    pub async fn survey(&self) -> Result<Survey, CheckpointError> {
        let known = match &mut self.state.lock().await.phase {
            Phase::Changing(Some(turn)) => turn.unsurveyed.take(),
            _ => None,
        };
        self.run(|recorder| recorder.survey(known)).await
    }

    /// Records what the turn has changed, and tells the user.
    pub async fn end_turn(&self) {
        let mut state = self.state.lock().await;
        let (Phase::Changing(Some(turn)), Ok(recorder)) = (std::mem::take(&mut state.phase), &self.recorder)
        else {
            return;
        };
        let has_jobs = state.has_jobs;
        let closing = self.run(move |recorder| {
            let (changes, interval) = recorder.close_turn(turn, has_jobs)?;
            let summary = describe::summary(&recorder.store, &changes, "");
            // What could not be pruned now is tried again after the next turn.
            let _ = recorder.store.prune_if_due();
            Ok((summary, interval))
        });
        match self.with_progress(recorder, closing).await {
            Ok((summary, interval)) => {
                state.interval = interval;
                summary.inspect(|summary| self.events.notice(Level::Info, summary));
            }
            Err(error) => self.fail(&mut state, CheckpointError::NotRecorded(error.to_string())),
        }
    }

    fn fail(&self, state: &mut State, error: CheckpointError) {
        if state.unrecorded.is_empty() {
            self.events.notice(Level::Warning, &error);
        }
        state.unrecorded.push(state.anchor.clone());
        state.failure = Some(error);
    }

    async fn with_progress<T>(&self, recorder: &Recorder, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let mut pause = Duration::from_millis(700);
        loop {
            if let Ok(result) = tokio::time::timeout(pause, &mut work).await {
                return result;
            }
            let [recorded, found] =
                [&recorder.progress.recorded, &recorder.progress.found].map(|count| count.load(Relaxed));
            self.events.notice(
                Level::Info,
                format!("Recording the workspace for /undo: {recorded} of {found} files…"),
            );
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    /// `own` if it has changed files, and otherwise the conversation that was the latest to.
    pub async fn own_or_latest(&self, own: &str) -> String {
        let mut turns = self.run(|recorder| Ok(recorder.store.turns())).await.unwrap_or_default();
        turns.retain(|turn| turn.anchor.conversation != JOBS);
        let has_own = turns.iter().any(|turn| turn.anchor.conversation == own);
        turns.pop().filter(|_| !has_own).map_or_else(|| own.to_owned(), |turn| turn.anchor.conversation)
    }

    /// Closes a turn of `conversation` during which peri was killed, before more changes are counted as that turn's.
    pub async fn resume(&self, conversation: String) {
        // An error comes up again when the turn is wanted.
        let _ = self.run(move |recorder| recorder.turns(&conversation)).await;
    }

    /// Takes back or repeats one turn. Returns `None` if there is none. `branch` lists the records that lead to the present.
    pub async fn step(
        &self,
        conversation: String,
        direction: Direction,
        branch: Vec<u64>,
    ) -> Result<Option<Attempt<Restored>>, CheckpointError> {
        self.end_turn().await;
        // Said once, since the user would otherwise take an earlier turn's undo for this one's.
        if let Some(failure) = self.state.lock().await.failure.take_if(|_| direction == Direction::Undo) {
            return Err(failure);
        }
        let stepping = self.between_intervals(move |recorder| {
            let turn = recorder.next_turn(&conversation, direction, &branch)?;
            turn.map(|turn| recorder.step(turn, direction)).transpose()
        });
        stepping.await
    }

    /// Makes the files those of another place in the conversation.
    pub async fn rewind(
        &self,
        conversation: String,
        route: Route,
    ) -> Result<Attempt<Rewound>, CheckpointError> {
        self.end_turn().await;
        let is_passed = |turn: &Anchor| turn.conversation == conversation && route.takes_back(turn.record);
        if self.recorder.is_ok() && self.state.lock().await.unrecorded.iter().any(is_passed) {
            self.events
                .notice(Level::Warning, "A turn's changes have no checkpoint, and so are not rewound.");
        }
        self.between_intervals(move |recorder| recorder.rewind(&conversation, &route)).await
    }

    /// The changes of the last turn that is in effect, or with `all` of every such turn.
    pub async fn diff(
        &self,
        conversation: &str,
        all: bool,
        secrets: Arc<Secrets>,
    ) -> Result<Vec<FileDiff>, CheckpointError> {
        self.end_turn().await;
        let conversation = conversation.to_owned();
        let describing = self.run(move |recorder| {
            let _lease = recorder.store.lease()?;
            let mut turns = recorder.turns(&conversation)?;
            turns.retain(|turn| !turn.state.is_taken_back());
            let first = if all { 0 } else { turns.len().saturating_sub(1) };
            Ok(describe::diffs(&recorder.store, &recorder.combined_changes(&turns[first..])?, &secrets))
        });
        describing.await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recorder) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CheckpointError> {
        let recorder = self.recorder.clone()?;
        let result = spawn_blocking(move || work(&recorder)).await.map_err(io::Error::from).flatten();
        result.map_err(|error| CheckpointError::Failed(error.to_string()))
    }
}

impl State {
    fn is_quick(&self) -> bool {
        self.took.is_some_and(|took| took < QUICK)
    }

    /// Waits for the checkpoint that is being taken ahead of time, if one is.
    async fn await_checkpoint(&mut self) -> io::Result<()> {
        if let Phase::Ahead { task, .. } = std::mem::take(&mut self.phase) {
            let checkpoint = task.await??;
            self.took = Some(checkpoint.took);
            self.phase = Phase::Ready(checkpoint);
        }
        Ok(())
    }

    async fn open_turn(&mut self, recorder: Arc<Recorder>, has_waited: bool) -> io::Result<OpenTurn> {
        if matches!(&self.phase, Phase::Ahead { starts, .. } if *starts < Instant::now()) {
            // After an error, the fresh checkpoint below fails too, or there is nothing to report.
            let _ = self.await_checkpoint().await;
        }
        let ready = match std::mem::take(&mut self.phase) {
            Phase::Ready(checkpoint) if !has_waited && !self.is_quick() => Some(checkpoint),
            _ => None,
        };
        // An interrupt may abandon the scan, and must not leave a turn open by that.
        let scanner = recorder.clone();
        let before = spawn_blocking(move || ready.map_or_else(|| scanner.checkpoint(), Ok)).await??;
        self.took = Some(before.took);
        let (anchor, interval) = (self.anchor.clone(), self.interval.take());
        spawn_blocking(move || recorder.open_turn(anchor, before, interval)).await?
    }
}

#[cfg(all(test, unix))]
mod tests;
