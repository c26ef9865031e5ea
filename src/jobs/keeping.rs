//! Jobs that are to outlive peri. Each writes to a log of its own, which peri only follows.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::job::KeepRequest;
use super::{Job, JobError, Jobs, Worker};
use crate::output::first_line;

impl Jobs {
    /// A name for a kept job's log, beside peri's temporary folder.
    pub fn new_kept_log(&self) -> PathBuf {
        self.scratch.path().with_file_name(format!("kept-by-peri-{}.log", crate::files::random_id()))
    }

    pub(super) fn note_kept(&self, job: &Arc<Job>, log: PathBuf) {
        job.kept.send_replace(Some(log));
        let mut kept = self.kept.lock();
        kept.retain(|job| job.is_running());
        kept.push(job.clone());
    }

    /// Lets a running job outlive peri.
    pub async fn keep(&self, job: &Arc<Job>) -> Result<(), JobError> {
        let refuse = |reason: &str| JobError::NotKept { id: job.id.clone(), reason: reason.to_owned() };
        let obstacle = match job.worker {
            _ if job.is_kept() => return Ok(()),
            _ if !job.is_running() => Some("it has ended"),
            _ if job.label.confinement.is_some() => Some(
                "it is in the sandbox, which ends with peri. End it, and have it started with keep_running",
            ),
            Worker::Command { has_terminal: true, .. } => Some("its terminal closes with peri"),
            Worker::Command { is_relayed: true, .. } => Some("its connection closes with peri"),
            Worker::ChildAgent => Some("it is a child agent"),
            Worker::Command { .. } if cfg!(windows) => {
                Some("on Windows, a job can be kept only from its start, with keep_running")
            }
            Worker::Command { .. } => None,
        };
        if let Some(obstacle) = obstacle {
            return Err(refuse(obstacle));
        }
        let (log, (outcome, answered)) = (self.new_kept_log(), oneshot::channel());
        *job.keep_request.lock() = Some(KeepRequest { log: log.clone(), outcome });
        job.keep_requested.notify_one();
        tokio::select! {
            biased;
            Ok(outcome) = answered => outcome.map_err(|error| refuse(&error.to_string()))?,
            () = job.ended() => return Err(refuse("it has ended")),
        }
        self.note_kept(job, log);
        Ok(())
    }

    /// Names each kept job that is still running, with its pid and its log.
    pub fn kept(&self) -> Vec<String> {
        self.kept.lock().iter().filter(|job| job.is_running()).filter_map(|job| job.describe_kept()).collect()
    }
}

impl Job {
    pub fn describe_kept(&self) -> Option<String> {
        let Worker::Command { pid, .. } = self.worker else { return None };
        let log = self.kept.borrow().clone()?;
        Some(format!(
            "{} ({} {pid}, log {})",
            first_line(&self.label.command, 60),
            if cfg!(unix) { "process group" } else { "pid" },
            log.display()
        ))
    }
}
