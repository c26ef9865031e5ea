//! Looking at background jobs, stopping one, or typing into one.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};

use super::{Approved, Effect};
use crate::approval::Subject;
use crate::jobs::{Detail, Job, Origin, Report};
use crate::protocol::{Action, keys};
use crate::shell::Shell;
use crate::tools::error::ToolError;

/// Without a pause, programs take Esc and the next key for one key with Alt.
const AFTER_ESCAPE: Duration = Duration::from_millis(120);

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
    Type(Vec<Keystroke>),
}

enum Keystroke {
    Text(String),
    Key(KeyEvent),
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

    /// Types `input`, and then each of `keys`, which is the name of a key or else more text.
    pub fn type_keys(target: JobTarget, input: &str, keys: &[String]) -> Result<Self, ToolError> {
        let job = &target.job;
        if !job.has_terminal() {
            return Err(ToolError::Failed(format!(
                "{} has no terminal. Only a command started with tty: true takes input.",
                job.id
            )));
        }
        let stroke =
            |name: &String| keys::named(name).map_or_else(|| Keystroke::Text(name.clone()), Keystroke::Key);
        let shown: String = keys
            .iter()
            .map(|name| if keys::named(name).is_some() { format!("<{name}>") } else { name.clone() })
            .collect();
        let detail = format!("{input}{shown}\ninto {}: {}", job.id, job.label.command);
        let strokes =
            [Keystroke::Text(input.to_owned())].into_iter().chain(keys.iter().map(stroke)).collect();
        Ok(Self {
            heading: Action::Tool { name: "Type".into(), detail },
            target: Some(target),
            change: Some(Change::Type(strokes)),
        })
    }
}

impl Effect for UseJobs {
    fn action(&self) -> Action {
        self.heading.clone()
    }

    fn subject(&self) -> Option<Subject> {
        let (Some(target), Some(Change::Type(strokes))) = (&self.target, &self.change) else { return None };
        let is_confined =
            target.job.label.confinement.as_ref().is_some_and(|confinement| !confinement.is_loosened);
        Some(Subject::Input {
            text: String::from_utf8_lossy(
                &strokes.iter().flat_map(|stroke| stroke.encode(false)).collect::<Vec<_>>(),
            )
            .into_owned(),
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
            Some(Change::Type(strokes)) => {
                let mut is_reading = job.write(Vec::new());
                for stroke in strokes {
                    let application_cursor = job.streams()[0].application_cursor();
                    is_reading &= job.write_more(stroke.encode(application_cursor));
                    if matches!(stroke, Keystroke::Key(key) if key.code == KeyCode::Esc) {
                        self.context.interruptible(tokio::time::sleep(AFTER_ESCAPE)).await?;
                    }
                }
                if !is_reading {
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

    /// Waits for `event`. Returns `None` if the user sends a message first, and fails if they interrupt the turn.
    pub async fn wait<T>(&self, event: impl Future<Output = T>) -> Result<Option<T>, ToolError> {
        self.context.interruptible(self.context.hurry.run_until_cancelled(event)).await
    }

    pub fn report(&self, job: &Job, detail: Detail) -> Report {
        job.report(&self.context.executor.usual(), detail)
    }
}

impl Keystroke {
    fn encode(&self, application_cursor: bool) -> Vec<u8> {
        match self {
            Self::Text(text) => keys::encode_text(text),
            Self::Key(key) => keys::encode(*key, application_cursor),
        }
    }
}
