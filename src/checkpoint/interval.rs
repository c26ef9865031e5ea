//! Records what changes between turns while the model's jobs run.
//!
//! The user edits files then too, and a checkpoint cannot tell whose a change is. So these intervals are kept apart from
//! the turns, and are taken back only when they are asked for by name.

use std::io;
use std::sync::Arc;

use super::recorder::{Recorder, Recording};
use super::snapshot::Snapshot;
use super::store::Anchor;
use super::{CheckpointError, Checkpoints, Phase, State, describe};
use crate::protocol::Level;

/// In the store, a project's intervals are the turns of a conversation of this name.
pub const JOBS: &str = "jobs";

impl Checkpoints {
    /// Call this before a turn ends, and when a job does.
    pub async fn set_has_jobs(&self, has_jobs: bool) {
        let mut state = self.state.lock().await;
        state.has_jobs = has_jobs;
        if !has_jobs && let Some(summary) = self.close_interval(&mut state).await {
            self.events.notice(Level::Info, format!("Between turns, while a job ran: {summary}"));
        }
    }

    /// Does `work`, which reads the intervals or changes files, outside any interval.
    pub(super) async fn between_intervals<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Recorder) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CheckpointError> {
        let mut state = self.state.lock().await;
        self.close_interval(&mut state).await;
        let result = self.run(work).await;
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
        self.open(Anchor { conversation: JOBS.into(), record: 0 }, before)
    }
}
