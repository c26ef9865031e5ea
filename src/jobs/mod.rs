//! Every running command is a job. A foreground command is one that is not listed, because someone is waiting for it.

mod job;
mod pump;
mod report;
mod scratch;
mod supervise;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use job::{Cause, Ending, Job, Origin, Phase};
pub use scratch::Scratch;

use crate::output::{Capture, first_line};
use crate::process::{Invocation, Io, SpawnError};
use crate::protocol::{Events, Level};
use crate::settings::SettingsStore;

/// How many finished jobs, and logs of foreground commands, are kept.
const FINISHED_KEPT: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(
        "{limit} jobs are already running, which is the limit (shell-max-background-jobs). Wait for one or cancel one:\n{running}"
    )]
    TooMany { limit: usize, running: String },
    #[error("no job is called `{id}`. {candidates}")]
    Unknown { id: String, candidates: String },
    #[error("`{id}` could mean several jobs:\n{candidates}")]
    Ambiguous { id: String, candidates: String },
    #[error("peri is shutting down")]
    Closed,
}

/// What a job is, as people and models are told.
#[derive(Debug, Clone)]
pub struct Label {
    pub command: String,
    pub shell: String,
    pub folder: String,
    pub origin: Origin,
}

pub struct Jobs {
    scratch: Arc<Scratch>,
    settings: Arc<SettingsStore>,
    events: Events,
    /// In the order of their start. `None` once disposed.
    all: Mutex<Option<Vec<Arc<Job>>>>,
    changed: watch::Sender<()>,
}

impl Jobs {
    pub fn new(scratch: Arc<Scratch>, settings: Arc<SettingsStore>, events: Events) -> Arc<Self> {
        Arc::new(Self {
            scratch,
            settings,
            events,
            all: Mutex::new(Some(Vec::new())),
            changed: watch::Sender::new(()),
        })
    }

    /// An empty manager that shares only the folder of logs.
    pub fn for_child(&self) -> Arc<Self> {
        Self::new(self.scratch.clone(), self.settings.clone(), self.events.clone())
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn start(
        self: &Arc<Self>,
        label: Label,
        invocation: Invocation,
        background: bool,
    ) -> Result<Arc<Job>, JobError> {
        let settings = self.settings.get();
        // One lock covers the count and the start, so racing launches cannot pass the limit.
        let mut all = self.all.lock();
        let all = all.as_mut().ok_or(JobError::Closed)?;
        let running = || all.iter().filter(|job| job.is_listed() && job.is_running() && job.pid.is_some());
        if background && running().count() >= settings.shell_max_background_jobs {
            return Err(JobError::TooMany {
                limit: settings.shell_max_background_jobs,
                running: lines(running()),
            });
        }
        let mut process = self.scratch.spawner().spawn(&invocation)?;
        let id = unused_id(all);
        let (terminal, logs): (_, &[_]) = match invocation.io {
            Io::Pipe => (None, &["log"]),
            Io::Terminal(size) => (Some(size), &["log"]),
            Io::TwoPipes | Io::Duplex | Io::Files(_) => (None, &["stdout.log", "stderr.log"]),
        };
        let capture = |name| {
            let log = self.scratch().join(format!("{id}.{name}"));
            Capture::new(
                settings.shell_output_encoding,
                terminal,
                Some(log),
                settings.shell_background_log_max_bytes,
            )
        };
        let streams = logs.iter().map(capture).collect();
        let (job, looks) =
            Job::new(id, label, Some(process.tree.pid()), streams, process.input.take(), terminal.is_some());
        all.push(job.clone());
        if background {
            self.list(&job);
        }
        tokio::spawn(supervise::supervise(self.clone(), job.clone(), process, invocation, looks));
        Ok(job)
    }

    /// Lists work that is not a process. It must watch `Job::stopping`, and its text is the job's output.
    pub fn adopt<F>(
        self: &Arc<Self>,
        label: Label,
        work: impl FnOnce(Arc<Job>) -> F,
    ) -> Result<Arc<Job>, JobError>
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let mut all = self.all.lock();
        let all = all.as_mut().ok_or(JobError::Closed)?;
        let (job, _) = Job::new(
            unused_id(all),
            label,
            None,
            vec![Capture::new(Default::default(), None, None, 0)],
            None,
            false,
        );
        all.push(job.clone());
        self.list(&job);
        let (work, jobs, adopted) = (work(job.clone()), self.clone(), job.clone());
        tokio::spawn(async move {
            let result = work.await;
            adopted.feed(0, result.as_deref().unwrap_or_default().as_bytes());
            jobs.finish(&adopted, None, result.err());
        });
        Ok(job)
    }

    /// Makes a command a background job. Nothing about its process changes.
    pub fn list(&self, job: &Job) {
        if job.list(self.settings.get().shell_background_log_max_bytes) {
            self.changed.send_replace(());
        }
    }

    pub fn move_foreground_to_background(&self) {
        self.select(Job::is_running).iter().for_each(|job| self.list(job));
    }

    fn finish(&self, job: &Job, exit: Option<crate::process::Exit>, failure: Option<String>) {
        job.end(exit, failure);
        if let Some(all) = &mut *self.all.lock() {
            all.retain(|job| job.is_running() || job.is_listed() || !job.log_paths().is_empty());
            let mut surplus =
                all.iter().filter(|job| !job.is_running()).count().saturating_sub(FINISHED_KEPT);
            all.retain(|job| {
                let forget = surplus > 0 && !job.is_running() && !job.has_news();
                surplus -= usize::from(forget);
                !forget
            });
        }
        if job.is_listed() {
            if job.cause() != Some(Cause::Shutdown) {
                self.events.notice(Level::Info, job.summary());
            }
            self.changed.send_replace(());
        }
    }

    fn select(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        self.all.lock().iter().flatten().filter(|job| wanted(job)).cloned().collect()
    }

    /// The background jobs, running and finished.
    pub fn listed(&self) -> Vec<Arc<Job>> {
        self.select(Job::is_listed)
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        self.select(|job| job.is_listed() && job.is_running())
    }

    /// Ends the jobs whose last process has detached itself, which raises no event.
    pub async fn look_again(&self) {
        for job in self.running() {
            job.look_again().await;
        }
    }

    /// Takes any unique start of an ID, with or without `job_`.
    pub fn find(&self, id: &str) -> Result<Arc<Job>, JobError> {
        let wanted = format!("job_{}", id.trim().to_lowercase().trim_start_matches("job_"));
        let (listed, id) = (self.listed(), id.to_owned());
        match listed.iter().filter(|job| job.id.starts_with(&wanted)).collect::<Vec<_>>()[..] {
            [job] if !id.trim().is_empty() => Ok(job.clone()),
            _ if listed.is_empty() => Err(JobError::Unknown { id, candidates: "There are no jobs.".into() }),
            [] | [_] => {
                Err(JobError::Unknown { id, candidates: format!("These exist:\n{}", lines(&listed)) })
            }
            ref several => Err(JobError::Ambiguous { id, candidates: lines(several.iter().copied()) }),
        }
    }

    /// Changes when a job is listed or ends.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// One notice for each job whose end the model has not heard of.
    pub fn take_notices(&self) -> Vec<String> {
        self.select(Job::has_news)
            .iter()
            .map(|job| format!("A background job has ended.\n{}", job.report()))
            .collect()
    }

    pub fn should_wake_model(&self) -> bool {
        !self.select(Job::should_wake_model).is_empty()
    }

    /// After an interruption, what has ended so far waits for the user's next message.
    pub fn hush(&self) {
        self.select(Job::has_news).iter().for_each(|job| job.hush());
    }

    pub fn hush_all(&self) {
        self.listed().iter().for_each(|job| job.hush());
    }

    pub fn stop_all(&self) {
        self.select(Job::is_running).iter().for_each(|job| job.stop(Cause::Shutdown));
    }

    /// Stops everything, and names the background jobs that were running.
    pub async fn dispose(&self) -> Vec<String> {
        self.stop_all();
        let all = self.all.lock().take().unwrap_or_default();
        let stopped = all.iter().filter(|job| job.is_listed() && job.cause() == Some(Cause::Shutdown));
        let stopped =
            stopped.map(|job| format!("{} ({})", job.id, first_line(&job.label.command, 60))).collect();
        for job in all {
            job.ended().await;
        }
        stopped
    }
}

fn unused_id(jobs: &[Arc<Job>]) -> String {
    loop {
        let id = format!("job_{:06x}", fastrand::u32(..1 << 24));
        if jobs.iter().all(|job| job.id != id) {
            return id;
        }
    }
}

pub fn lines<'a>(jobs: impl IntoIterator<Item = &'a Arc<Job>>) -> String {
    jobs.into_iter().map(|job| job.summary()).collect::<Vec<_>>().join("\n")
}
