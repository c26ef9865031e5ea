//! Looking at background jobs, stopping one, or typing into one.

use std::sync::Arc;

use super::{Approved, Effect};
use crate::approval::Subject;
use crate::jobs::{Job, Origin};
use crate::protocol::Action;
use crate::shell::Shell;
use crate::tools::error::ToolError;

/// A job that a call names.
pub struct JobTarget {
    pub(in crate::tools::executor) job: Arc<Job>,
    /// The shell by whose syntax `deny` rules read what is typed.
    pub(in crate::tools::executor) shell: Shell,
}

pub struct UseJobs {
    heading: Action,
    target: Option<JobTarget>,
    change: Option<Change>,
}

enum Change {
    Stop,
    Type(String),
}

impl UseJobs {
    pub fn list(heading: Action) -> Self {
        Self { heading, target: None, change: None }
    }

    pub fn observe(heading: Action, target: JobTarget) -> Self {
        Self { heading, target: Some(target), change: None }
    }

    pub fn stop(heading: Action, target: JobTarget) -> Self {
        Self { heading, target: Some(target), change: Some(Change::Stop) }
    }

    pub fn type_keys(target: JobTarget, keys: &str) -> Result<Self, ToolError> {
        let job = &target.job;
        if !job.has_terminal() {
            return Err(ToolError::Failed(format!(
                "{} has no terminal. Only a command started with tty: true takes input.",
                job.id
            )));
        }
        let detail = format!("{keys}\ninto {}: {}", job.id, job.label.command);
        let heading = Action::Tool { name: "Type".into(), detail };
        Ok(Self { heading, target: Some(target), change: Some(Change::Type(keys.to_owned())) })
    }
}

impl Effect for UseJobs {
    fn action(&self) -> Action {
        self.heading.clone()
    }

    fn subject(&self) -> Option<Subject> {
        let (Some(target), Some(Change::Type(keys))) = (&self.target, &self.change) else { return None };
        let is_confined =
            target.job.label.confinement.as_ref().is_some_and(|confinement| !confinement.is_loosened);
        Some(Subject::Input {
            text: keys.clone(),
            shell: target.shell.clone(),
            job: target.job.id.clone(),
            is_confined,
        })
    }
}

impl Approved<'_, UseJobs> {
    /// Makes the change, if there is one. Returns the job that the call names, or else every background job.
    pub async fn perform(&self) -> Result<Vec<Arc<Job>>, ToolError> {
        let jobs = &self.context.executor.jobs;
        jobs.recheck().await;
        let Some(JobTarget { job, .. }) = &self.effect.target else { return Ok(jobs.background()) };
        match &self.effect.change {
            None => {}
            Some(Change::Stop) => drop(jobs.cancel(job, Origin::Model).await),
            Some(Change::Type(keys)) => {
                // The Enter key sends a carriage return, and programs in raw mode wait for that.
                let keys = keys.replace("\r\n", "\r").replace('\n', "\r");
                if !job.write(keys.into_bytes()) {
                    return Err(ToolError::Failed(format!(
                        "{} is not reading input: {}",
                        job.id,
                        job.state()
                    )));
                }
            }
        }
        Ok(vec![job.clone()])
    }

    /// Waits for `event`, unless the user interrupts the turn first.
    pub async fn wait<T>(&self, event: impl Future<Output = T>) -> Result<T, ToolError> {
        self.context.interruptible(event).await
    }
}
