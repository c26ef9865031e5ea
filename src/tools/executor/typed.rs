//! What is particular to the commands that the user types.

use std::sync::Arc;

use super::Executor;
use crate::jobs::Job;
use crate::protocol::Level;
use crate::shell::{Listings, Mode, Request, Shell, StartUp, Wrapped};

impl Executor {
    /// Reads the start-up file of `shell`, the first time that it is needed.
    pub(super) async fn start_up(&self, shell: &Shell) -> StartUp {
        if !StartUp::exists_for(shell) {
            return StartUp::default();
        }
        let mut known = self.start_ups.lock().await;
        if let Some(start_up) = known.get(&shell.id) {
            return start_up.clone();
        }
        let start_up = self.read_start_up(shell).await.unwrap_or_else(|reason| {
            let text = format!(
                "Your commands run without the start-up file of {}: {reason}. /env reset tries it again.",
                shell.name
            );
            self.services.events.notice(Level::Warning, text);
            StartUp::default()
        });
        known.entry(shell.id.clone()).or_insert(start_up).clone()
    }

    async fn read_start_up(&self, shell: &Shell) -> Result<StartUp, String> {
        let (folder, scratch) = (self.backend.workspace(), self.jobs.scratch());
        if shell.is_local() {
            return StartUp::read(shell, folder, scratch).await;
        }
        let Wrapped { text, variables, .. } = StartUp::far_probe(shell);
        let request =
            Request { command: &text, folder, mode: Mode::Foreground, variables, scratch: scratch.folder() };
        let probe = self.backend.invocation(shell, request).await.map_err(|error| error.to_string())?;
        StartUp::read_far(&probe, scratch).await
    }

    /// Forgets what typed commands have exported, and what start-up files have defined.
    pub async fn reset_environment(&self) {
        self.start_ups.lock().await.clear();
        self.services.exports.reset();
        self.services.sandbox.invalidate();
    }

    /// Makes what `job` has exported last. Returns a sentence with the names, if there are any.
    pub(super) fn keep_exports(&self, job: &Job, listings: &Listings) -> Option<String> {
        let changes =
            listings.take_changes().filter(|changes| !changes.is_empty() && job.cause().is_none())?;
        let names = changes.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        for (name, value) in changes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            self.services.secrets.add_variable(name, value);
        }
        self.services.exports.add(changes);
        self.services.sandbox.invalidate();
        self.services.events.notice(Level::Info, format!("Kept for later commands: {names}. See /env."));
        Some(format!("It changed these variables for later commands, yours too, until peri exits: {names}"))
    }

    /// The same for a command that is still running, as one that asks something is.
    pub(super) fn keep_exports_later(self: &Arc<Self>, job: Arc<Job>, listings: Listings) {
        let executor = Arc::downgrade(self);
        tokio::spawn(async move {
            job.ended().await;
            if let Some(executor) = executor.upgrade() {
                let kept = executor.keep_exports(&job, &listings);
                executor.unreported.lock().extend(kept.map(|kept| format!("{} has ended. {kept}", job.id)));
            }
        });
    }
}
