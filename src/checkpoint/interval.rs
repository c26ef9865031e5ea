//! Records what changes between turns while the model's jobs run.
//!
//! The user edits files then too, and a checkpoint cannot tell whose a change is. So these intervals are kept apart from
//! the turns, are taken back only when they are asked for by name, and can be brought back whatever happens later.

use std::io;
use std::sync::Arc;

use super::recorder::{Recorder, Recording, are_worth_undoing};
use super::snapshot::{Change, Snapshot};
use super::store::{Anchor, Turn, TurnState};
use super::{Attempt, CheckpointError, Checkpoints, Direction, Phase, Restored, State, describe};
use crate::protocol::{FileDiff, Level};
use crate::secrets::Secrets;

/// In the store, a project's intervals are the turns of a conversation of this name. Their record numbers give the order in
/// which they were last opened, undone or redone.
pub(super) const JOBS: &str = "jobs";

impl Checkpoints {
    /// Call this before a turn ends, and when a job does.
    pub async fn set_has_jobs(&self, has_jobs: bool) {
        let mut state = self.state.lock().await;
        state.has_jobs = has_jobs;
        if !has_jobs && let Some(summary) = self.close_interval(&mut state).await {
            self.events.notice(Level::Info, format!("Between turns, while a job ran: {summary}"));
        }
    }

    /// Takes back the latest interval, or brings back the one that was taken back last. Returns `None` if there is none.
    pub async fn step_interval(
        &self,
        direction: Direction,
    ) -> Result<Option<Attempt<Restored>>, CheckpointError> {
        self.end_turn().await;
        let stepping = self.between_intervals(move |recorder| {
            let Some(mut interval) = recorder.next_interval(direction)? else { return Ok(None) };
            recorder.store.set_record(&mut interval, recorder.next_place())?;
            recorder.step(interval, direction).map(Some)
        });
        stepping.await
    }

    /// The changes that undoing an interval would take back now. Looking at an open one does not end it.
    pub async fn diff_interval(&self, secrets: Arc<Secrets>) -> Result<Vec<FileDiff>, CheckpointError> {
        self.end_turn().await;
        let start = self.open_interval_start().await;
        let describing = self.run(move |recorder| {
            let _lease = recorder.store.lease()?;
            let changes = match recorder.open_interval_changes(start)? {
                Some(changes) => changes,
                None => recorder.combined_changes(recorder.next_interval(Direction::Undo)?.as_slice())?,
            };
            Ok(describe::diffs(&recorder.store, &changes, &secrets))
        });
        describing.await
    }

    /// Whether an interval has changed files since the last turn of `conversation` that is in effect. With no such turn,
    /// that is since its first turn or the start of this run, whichever was earlier.
    pub async fn has_later_interval(&self, conversation: &str) -> bool {
        let start = self.open_interval_start().await;
        let (conversation, run_began) = (conversation.to_owned(), self.run_began);
        let looking = self.run(move |recorder| {
            let turns = recorder.turns(&conversation)?;
            let first = turns.first().map_or(run_began, |turn| turn.began().min(run_began));
            let since = turns.iter().rfind(|turn| !turn.state.is_taken_back()).map_or(first, Turn::began);
            let is_later = |interval: &Turn| !interval.state.is_taken_back() && interval.began() > since;
            Ok(recorder.turns(JOBS)?.iter().any(is_later) || recorder.open_interval_changes(start)?.is_some())
        });
        looking.await.unwrap_or(false)
    }

    async fn open_interval_start(&self) -> Option<Arc<Snapshot>> {
        self.state.lock().await.interval.as_ref().map(|interval| interval.before.clone())
    }

    /// Does `work`, which changes files, outside any interval.
    pub(super) async fn between_intervals<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recorder) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CheckpointError> {
        let mut state = self.state.lock().await;
        self.close_interval(&mut state).await;
        // Listing the intervals also closes one that a killed peri left open.
        let result = self.run(|recorder| recorder.turns(JOBS).and_then(|_| work(recorder))).await;
        if state.has_jobs && matches!(state.phase, Phase::Idle) && self.recorder.is_ok() {
            let opening = self.run(|recorder| recorder.open_interval(recorder.checkpoint()?.snapshot));
            state.interval = opening.await.inspect_err(|error| self.warn_of_gap(error)).ok();
        }
        result
    }

    /// Returns a line about what has changed, if anything has.
    async fn close_interval(&self, state: &mut State) -> Option<String> {
        let interval = state.interval.take()?;
        let closing = self.run(|recorder| {
            let now = recorder.checkpoint()?;
            Ok(describe::summary(&recorder.store, &recorder.close(interval, &now.snapshot)?, " jobs"))
        });
        closing.await.inspect_err(|error| self.warn_of_gap(error)).ok()?
    }

    fn warn_of_gap(&self, error: &CheckpointError) {
        self.events
            .notice(Level::Warning, format!("What jobs change between turns cannot be undone: {error}"));
    }
}

impl Recorder {
    pub(super) fn open_interval(&self, before: Arc<Snapshot>) -> io::Result<Recording> {
        self.open(Anchor { conversation: JOBS.into(), record: self.next_place() }, before)
    }

    /// What the open interval has changed since its `start`. `None` if none is open, or if there is nothing to undo in it.
    fn open_interval_changes(&self, start: Option<Arc<Snapshot>>) -> io::Result<Option<Vec<Change>>> {
        let changes = start.map(|start| self.changes_since(&start)).transpose()?;
        Ok(changes.filter(|changes| are_worth_undoing(changes)))
    }

    /// The record number that puts an interval after all the others.
    fn next_place(&self) -> u64 {
        let anchors = self.store.turns().into_iter().map(|turn| turn.anchor);
        anchors
            .filter(|anchor| anchor.conversation == JOBS)
            .map(|anchor| anchor.record + 1)
            .max()
            .unwrap_or(0)
    }

    fn next_interval(&self, direction: Direction) -> io::Result<Option<Turn>> {
        let can_step = |interval: &Turn| match direction {
            Direction::Undo => !interval.state.is_taken_back(),
            Direction::Redo => matches!(interval.state, TurnState::Undone | TurnState::Partial),
        };
        Ok(self.turns(JOBS)?.into_iter().filter(can_step).max_by_key(|interval| interval.anchor.record))
    }
}
