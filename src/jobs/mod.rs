//! Every running command is a job. A foreground command is a job that someone is waiting for.

mod daemons;
mod job;
mod keeping;
mod prompting;
mod pump;
mod report;
mod skim;
mod supervise;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use job::{Cause, Job, Origin, Phase, Worker};
pub use report::{Detail, Report, Usual};

use self::daemons::Daemons;
use crate::output::{Capture, first_line};
use crate::process::{Daemon, Enclosure, Exit, Invocation, Io, Scratch, SpawnError};
use crate::protocol::{Events, Level};
use crate::sandbox::Sandbox;
use crate::secrets::Secrets;
use crate::settings::SettingsStore;

/// How many finished jobs, and logs of foreground commands, are kept.
const FINISHED_KEPT: usize = 64;
/// The most that the logs of earlier foreground commands take together, since the temporary folder is often memory.
const OLD_LOG_BYTES: u64 = 48 << 20;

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
    #[error("several jobs are running, so say which (task_id):\n{0}")]
    Several(String),
    #[error("{id} cannot be kept: {reason}")]
    NotKept { id: String, reason: String },
    #[error("peri is shutting down")]
    Closed,
}

/// What a job is, as people and models are told.
#[derive(Clone)]
pub struct Label {
    pub command: String,
    pub shell: String,
    pub folder: String,
    pub origin: Origin,
    /// The variables that hold secrets, and that the command was therefore not given.
    pub withheld: Vec<String>,
    /// `None` outside the sandbox.
    pub confinement: Option<Confinement>,
}

/// A command's place in the sandbox.
#[derive(Clone)]
pub struct Confinement {
    pub sandbox: Arc<Sandbox>,
    /// The user has let it do more than other commands there.
    pub is_loosened: bool,
}

/// The jobs of one agent.
pub struct Jobs {
    scratch: Arc<Scratch>,
    settings: Arc<SettingsStore>,
    events: Events,
    secrets: Arc<Secrets>,
    /// In the order of their start. `None` once disposed.
    all: Mutex<Option<Vec<Arc<Job>>>>,
    changed: watch::Sender<()>,
    daemons: Arc<Daemons>,
    /// Shared with child agents, like `daemons`.
    kept: Arc<Mutex<Vec<Arc<Job>>>>,
}

impl Jobs {
    pub fn new(
        scratch: Arc<Scratch>,
        settings: Arc<SettingsStore>,
        events: Events,
        secrets: Arc<Secrets>,
    ) -> Arc<Self> {
        Arc::new(Self {
            scratch,
            settings,
            events,
            secrets,
            all: Mutex::new(Some(Vec::new())),
            changed: watch::Sender::new(()),
            daemons: Arc::default(),
            kept: Arc::default(),
        })
    }

    /// An empty manager that shares only the folder of logs and the list of daemons.
    pub fn for_child(&self) -> Arc<Self> {
        Arc::new(Self {
            scratch: self.scratch.clone(),
            settings: self.settings.clone(),
            events: self.events.clone(),
            secrets: self.secrets.clone(),
            all: Mutex::new(Some(Vec::new())),
            changed: watch::Sender::new(()),
            daemons: self.daemons.clone(),
            kept: self.kept.clone(),
        })
    }

    /// The daemons that finished commands have left, and that will outlive peri.
    pub async fn daemons(&self) -> Vec<Daemon> {
        self.daemons.running().await.into_iter().filter(|daemon| !daemon.is_enclosed).collect()
    }

    /// Stops the daemons in the sandbox, giving them the same grace as any job.
    pub async fn stop_enclosed_daemons(&self) {
        self.daemons.stop_enclosed().await;
    }

    /// Stops everything that `job` has started, even if only daemons are left of it. Returns false if nothing was.
    pub async fn cancel(&self, job: &Job, by: Origin) -> bool {
        let was_running = job.is_running();
        job.stop(Cause::Cancelled(by));
        job.ended().await;
        let had_daemons = self.daemons.stop(&job.id).await;
        if had_daemons {
            job.set_daemons(Vec::new());
        }
        was_running || had_daemons
    }

    /// Fails if no more background jobs may be started.
    pub fn check_room(&self) -> Result<(), JobError> {
        self.check_room_among(self.all.lock().as_deref().unwrap_or_default())
    }

    fn check_room_among(&self, all: &[Arc<Job>]) -> Result<(), JobError> {
        let limit = self.settings.get().shell_max_background_jobs;
        let running = || {
            all.iter()
                .filter(|job| job.is_background() && job.is_running() && job.worker != Worker::ChildAgent)
        };
        if running().count() >= limit {
            Err(JobError::TooMany { limit, running: lines(running()) })
        } else {
            Ok(())
        }
    }

    pub fn scratch(&self) -> &Arc<Scratch> {
        &self.scratch
    }

    /// Spawns a command and supervises it until its last process has ended.
    pub fn start(
        self: &Arc<Self>,
        mut label: Label,
        invocation: Invocation,
        enclosure: Option<Arc<dyn Enclosure>>,
        background: bool,
    ) -> Result<Arc<Job>, JobError> {
        self.secrets.mask_in_place(&mut label.command);
        let settings = self.settings.get();
        // One lock covers the count and the start, so racing launches cannot pass the limit.
        let mut all = self.all.lock();
        let all = all.as_mut().ok_or(JobError::Closed)?;
        if background {
            self.check_room_among(all)?;
        }
        let mut process = self.scratch.spawner().spawn_in(&invocation, enclosure)?;
        let id = unused_id(all);
        let (terminal, logs): (_, &[_]) = match invocation.io {
            Io::Pipe | Io::Log(_) => (None, &["log"]),
            Io::Terminal(size) => (Some(size), &["log"]),
            Io::TwoPipes | Io::Duplex | Io::Files(_) => (None, &["stdout.log", "stderr.log"]),
        };
        let capture = |name| {
            let log = self.scratch.path().join(format!("{id}.{name}"));
            Capture::new(
                settings.shell_output_encoding,
                terminal,
                Some(log),
                settings.shell_background_log_max_bytes,
            )
            .masking(self.secrets.clone())
        };
        let streams = logs.iter().map(capture).collect();
        let worker = Worker::Command {
            pid: process.tree.pid(),
            own_pid: process.tree.own_pid(),
            has_terminal: terminal.is_some(),
            is_relayed: invocation.relay.is_some(),
        };
        let (job, rechecks) = Job::new(id, label, worker, streams, process.input.take());
        all.push(job.clone());
        if let Io::Log(log) = &invocation.io {
            process.tree.release();
            self.note_kept(&job, log.clone());
        }
        if background {
            self.move_to_background(&job);
        }
        tokio::spawn(supervise::supervise(self.clone(), job.clone(), process, invocation, rechecks));
        Ok(job)
    }

    /// Runs a child agent as a background job. `work` must watch `Job::stopping`, and its text is the job's output.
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
        let report = Capture::new(Default::default(), None, None, 0).masking(self.secrets.clone());
        let (job, _) = Job::new(unused_id(all), label, Worker::ChildAgent, vec![report], None);
        all.push(job.clone());
        self.move_to_background(&job);
        job.mark_unexpected();
        let work = work(job.clone());
        let jobs = self.clone();
        let adopted = job.clone();
        tokio::spawn(async move {
            let result = work.await;
            adopted.feed(0, result.as_deref().unwrap_or_default().as_bytes());
            jobs.finish(&adopted, None, result.err());
        });
        Ok(job)
    }

    /// Makes a command a background job. Nothing about its process changes.
    pub fn move_to_background(&self, job: &Job) {
        if job.move_to_background(self.settings.get().shell_background_log_max_bytes) {
            self.changed.send_replace(());
        }
    }

    pub fn move_foreground_to_background(&self) {
        for job in self.select(Job::is_running) {
            self.move_to_background(&job);
        }
    }

    fn finish(&self, job: &Job, exit: Option<Exit>, failure: Option<String>) {
        job.end(exit, failure);
        if let Some(all) = &mut *self.all.lock() {
            all.retain(|job| job.is_running() || job.is_background() || !job.log_paths().is_empty());
            let mut surplus =
                all.iter().filter(|job| !job.is_running()).count().saturating_sub(FINISHED_KEPT);
            all.retain(|job| {
                let forget = surplus > 0 && !job.is_running() && !job.has_unreported_end();
                surplus -= usize::from(forget);
                !forget
            });
            bound_old_logs(all, job);
        }
        // An enclosed daemon's pid would name another process for the user.
        if let Some(note) = job.daemon_note().filter(|_| job.label.confinement.is_none()) {
            self.events.notice(Level::Info, note);
        }
        if job.is_background() {
            if job.cause() != Some(Cause::Shutdown) {
                // A terminal's last screen is shown to whoever is attached.
                let tail =
                    if job.has_terminal() || job.cause().is_some() { String::new() } else { job.tail() };
                let notice = format!("{}\n{}", job.summary(), crate::output::last_lines(&tail, 3, 400));
                self.events.notice(Level::Info, notice.trim_end());
            }
            self.changed.send_replace(());
        }
    }

    fn select(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        self.all.lock().iter().flatten().filter(|job| wanted(job)).cloned().collect()
    }

    /// The background jobs, running and finished.
    pub fn background(&self) -> Vec<Arc<Job>> {
        self.select(Job::is_background)
    }

    /// The background jobs that are still running.
    pub fn running(&self) -> Vec<Arc<Job>> {
        self.select(|job| job.is_background() && job.is_running())
    }

    /// Whether a job of the model's, or a daemon in the sandbox, is running.
    pub async fn is_model_at_work(&self) -> bool {
        self.running().iter().any(|job| job.label.origin == Origin::Model)
            || self.daemons.running().await.iter().any(|daemon| daemon.is_enclosed)
    }

    /// Ends the jobs whose last process has detached itself, which raises no event.
    pub async fn recheck(&self) {
        for job in self.running() {
            job.recheck().await;
        }
    }

    /// Like `find`, but no ID means the only running job, or with none running the latest.
    pub fn find_or_only(&self, id: &str) -> Result<Arc<Job>, JobError> {
        match &self.running()[..] {
            _ if !id.trim().is_empty() => self.find(id),
            [] => self.background().pop().map_or_else(|| self.find(id), Ok),
            [only] => Ok(only.clone()),
            several => Err(JobError::Several(lines(several))),
        }
    }

    /// Takes any unique start of an ID, with or without `job_`.
    pub fn find(&self, id: &str) -> Result<Arc<Job>, JobError> {
        let wanted = format!("job_{}", id.trim().to_lowercase().trim_start_matches("job_"));
        let listed = self.background();
        let id = id.to_owned();
        match listed.iter().filter(|job| job.id.starts_with(&wanted)).collect::<Vec<_>>()[..] {
            [job] if !id.trim().is_empty() => Ok(job.clone()),
            _ if listed.is_empty() => Err(JobError::Unknown { id, candidates: "There are no jobs.".into() }),
            [] | [_] => {
                Err(JobError::Unknown { id, candidates: format!("These exist:\n{}", lines(&listed)) })
            }
            ref several => Err(JobError::Ambiguous { id, candidates: lines(several.iter().copied()) }),
        }
    }

    /// Changes when a job moves to the background or ends there.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// One notice for each job whose end the model has not been told of. Those ends then count as reported.
    pub fn take_notices(&self, usual: &Usual) -> Vec<String> {
        let notice = |job: Arc<Job>| {
            let report = job.report(usual, Detail::Notice);
            format!("A background job has ended.\n{}\n{}", report.details, report.output)
                .trim_end()
                .to_owned()
        };
        self.select(Job::has_unreported_end).into_iter().map(notice).collect()
    }

    /// The running jobs that the model had not asked for as such. Each is returned only once.
    pub fn take_unexpected(&self) -> Vec<Arc<Job>> {
        self.select(|job| job.is_running() && !job.is_kept() && job.is_unexpected.swap(false, Relaxed))
    }

    /// Whether a job has ended that should start a turn.
    pub fn should_wake_model(&self) -> bool {
        !self.select(Job::should_wake_model).is_empty()
    }

    /// Keeps the jobs that have ended so far from starting a turn. Their notices wait for the user's next message.
    pub fn defer_notices(&self) {
        self.select(Job::has_unreported_end).iter().for_each(|job| job.disable_wake());
    }

    /// Keeps every present job from starting a turn when it ends.
    pub fn disable_all_wakes(&self) {
        self.background().iter().for_each(|job| job.disable_wake());
    }

    pub fn stop_all(&self) {
        self.select(Job::is_running).iter().for_each(|job| job.stop(Cause::Shutdown));
    }

    /// Stops everything, and names the background jobs that were running.
    pub async fn dispose(&self) -> Vec<String> {
        self.stop_all();
        let all = self.all.lock().take().unwrap_or_default();
        let stopped = all.iter().filter(|job| job.is_background() && job.cause() == Some(Cause::Shutdown));
        let stopped =
            stopped.map(|job| format!("{} ({})", job.id, first_line(&job.label.command, 60))).collect();
        for job in all.into_iter().filter(|job| !job.is_kept()) {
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

/// One line for each job.
pub fn lines<'a>(jobs: impl IntoIterator<Item = &'a Arc<Job>>) -> String {
    jobs.into_iter().map(|job| job.summary()).collect::<Vec<_>>().join("\n")
}

/// Forgets the oldest finished foreground commands, and so removes their logs, until those before `latest` fit in
/// `OLD_LOG_BYTES`.
fn bound_old_logs(all: &mut Vec<Arc<Job>>, latest: &Job) {
    let is_old = |job: &Job| !job.is_running() && !job.is_background() && job.id != latest.id;
    let mut logged: u64 = all.iter().filter(|job| is_old(job)).map(|job| job.log_length()).sum();
    all.retain(|job| {
        let forget = logged > OLD_LOG_BYTES && is_old(job) && !job.has_unreported_end();
        if forget {
            logged = logged.saturating_sub(job.log_length());
        }
        !forget
    });
}
