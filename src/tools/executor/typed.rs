//! What is particular to the commands that the user types.

use std::sync::Arc;

use super::Executor;
use crate::jobs::Job;
use crate::protocol::Level;
use crate::shell::{Listings, Shell, StartUp};

impl Executor {
    /// Reads the start-up file of `shell`, the first time that it is needed.
    pub(super) async fn start_up(&self, shell: &Shell) -> StartUp {
        let mut known = self.start_ups.lock().await;
        if let Some(start_up) = known.get(&shell.id) {
            return start_up.clone();
        }
        let start_up = StartUp::read(shell, self.backend.workspace(), self.jobs.scratch()).await;
        let start_up = start_up.unwrap_or_else(|reason| {
            let text = format!(
                "Your commands run without the start-up file of {}: {reason}. /env reset tries it again.",
                shell.name
            );
            self.services.events.notice(Level::Warning, text);
            StartUp::default()
        });
        known.entry(shell.id.clone()).or_insert(start_up).clone()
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
            executor.upgrade().and_then(|executor| executor.keep_exports(&job, &listings));
        });
    }
}
