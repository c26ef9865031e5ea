//! Running a command, the model's or the user's: start a job, then wait for it or not.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::command_result::result;
use super::{Approved, Effect};
use crate::approval::{GitGuard, Subject, Verdict};
use crate::backend::Backend;
use crate::jobs::{Cause, Confinement, Job, Label, Origin};
use crate::output::Cursor;
use crate::process::Io;
use crate::protocol::{Action, Size};
use crate::sandbox::Leave;
use crate::shell::{self, Backgrounded, Listings, Mode, Request, Shell, Wrapped};
use crate::tools::error::ToolError;
use crate::tools::executor::{Executor, Overlap};
use crate::tools::result::Done;

/// Live output is sent no more often than this.
const FRAME: Duration = Duration::from_millis(33);
/// Not every wait for input can be seen, so a command in a terminal is never left for longer than this.
const TERMINAL_BECOMES_JOB: Duration = Duration::from_secs(3);

pub struct Command {
    text: String,
    shell: Shell,
    folder: String,
    origin: Origin,
    git_guard: Option<GitGuard>,
    /// Set if the command is to run in the sandbox.
    sandbox: Option<Leave>,
    /// The user wrote `text` in place of what the model asked for.
    is_rewritten: bool,
    outlives_peri: bool,
    is_typed: bool,
    /// It runs in a container that ends with peri.
    is_throw_away: bool,
    pub mode: Mode,
    pub background: bool,
    pub leaves_sandbox: bool,
    pub timeout: Option<Duration>,
}

impl Command {
    pub(in crate::tools::executor) fn new(
        backend: &Backend,
        text: &str,
        folder: &str,
        origin: Origin,
    ) -> Result<Self, ToolError> {
        Ok(Self {
            text: text.to_owned(),
            shell: backend.shell()?,
            folder: backend.resolve(folder),
            origin,
            git_guard: None,
            sandbox: None,
            leaves_sandbox: false,
            is_rewritten: false,
            outlives_peri: false,
            is_typed: false,
            is_throw_away: backend.is_throw_away(),
            mode: Mode::Foreground,
            background: false,
            timeout: None,
        })
    }

    /// The command of `job` once more, with no more rights than it had.
    pub(in crate::tools::executor) fn again(
        backend: &Backend,
        job: &Job,
        size: Option<Size>,
    ) -> Result<Self, ToolError> {
        // A child agent's label holds the model's prose, which no shell may read.
        if job.is_child_agent() {
            return Err(ToolError::Failed(format!(
                "{} is a child agent, and only a command can be restarted",
                job.id
            )));
        }
        let label = &job.label;
        let mut command = Self::new(backend, &label.command, &label.folder, label.origin)?;
        if command.shell.describe() != label.shell || job.is_kept() {
            let reason = "only a command that peri has not let go of can be restarted, and only in the shell that it ran in";
            return Err(ToolError::Failed(reason.into()));
        }
        command.sandbox = label.confinement.as_ref().map(|_| Leave::default());
        command.is_typed = label.origin == Origin::User && size.is_some();
        command.background = true;
        command.mode = match size.filter(|_| job.has_terminal()) {
            Some(size) => Mode::Terminal { size, attended: command.is_typed },
            None => Mode::Background,
        };
        Ok(command)
    }

    /// Makes it a job that outlives peri.
    pub fn keep_running(&mut self) -> Result<(), ToolError> {
        if self.is_throw_away {
            let remedy = "nothing can outlive peri here, since the container is removed then. Use is_background alone.";
            return Err(ToolError::Failed(remedy.into()));
        } else if !self.shell.is_local() {
            let remedy = "keep_running works only in a local shell. Here, detach it instead: setsid -f COMMAND >LOG 2>&1 </dev/null";
            return Err(ToolError::Failed(remedy.into()));
        }
        self.outlives_peri = true;
        Ok(())
    }

    /// Gives it the user's start-up file and keys, and a terminal of `size` in case it wants one.
    pub(in crate::tools::executor) fn make_typed(&mut self, size: Option<Size>) {
        self.is_typed = true;
        // What is put in the background would end with the terminal.
        if let Some(size) = size
            && matches!(shell::backgrounded(&self.text, self.shell.family), Backgrounded::Nothing)
        {
            self.mode = Mode::Terminal { size, attended: true };
        }
    }

    /// Also returns where a typed command will list what it has exported.
    pub(in crate::tools::executor) async fn start(
        &self,
        executor: &Executor,
    ) -> Result<(Arc<Job>, Option<Listings>), ToolError> {
        let services = &executor.services;
        let settings = services.settings.get();
        let host = services.exports.host();
        let Wrapped { text, mut variables, listings } = if self.is_typed {
            let start_up = executor.start_up(&self.shell).await;
            start_up.wrap(&self.shell, &self.text, self.mode, executor.jobs.scratch())
        } else {
            Wrapped::unchanged(&self.text)
        };
        if self.shell.is_local() {
            variables.extend(services.exports.variables());
        }
        variables.extend(shell::variables(self.mode));
        if self.is_typed && !self.background {
            // The transcript is its pager.
            variables.extend(shell::without_pager());
        }
        let hidden =
            services.key_variables.iter().filter(|name| !self.is_typed && !settings.passes_variable(name));
        variables.extend(hidden.clone().map(|name| (name.clone(), None)));
        let withheld = match self.sandbox {
            Some(_) => services.sandbox.withheld_variables(),
            None => hidden
                .filter(|name| self.shell.is_local() && host.variable(name).is_some())
                .cloned()
                .collect(),
        };
        variables.extend(self.sandbox.iter().flat_map(|_| services.sandbox.variables()));
        if let Some(guard) = self.git_guard {
            let inherited = host.variable("GIT_CONFIG_COUNT").filter(|_| self.shell.is_local());
            variables.extend(guard.variables(inherited));
        }
        let scratch = executor.jobs.scratch().folder();
        let request = Request { command: &text, folder: &self.folder, mode: self.mode, variables, scratch };
        let mut invocation = executor.backend.invocation(&self.shell, request).await?;
        if self.outlives_peri {
            invocation.io = Io::Log(executor.jobs.new_kept_log());
        }
        let (enclosure, confinement) = match &self.sandbox {
            Some(leave) => {
                let pass = services.sandbox.enter(&self.shell, self.folder.as_ref(), leave).await?;
                let confinement = Confinement {
                    sandbox: services.sandbox.clone(),
                    is_loosened: *leave != Leave::default(),
                };
                (Some(pass.admit(&mut invocation)), Some(confinement))
            }
            None => (None, None),
        };
        let label = Label {
            command: self.text.clone(),
            shell: self.shell.describe(),
            folder: self.folder.clone(),
            origin: self.origin,
            withheld,
            confinement,
        };
        Ok((executor.jobs.start(label, invocation, enclosure, self.background)?, listings))
    }

    /// How long the command stays in the foreground before it becomes a job. `None` if it never does.
    fn foreground_limit(&self, executor: &Executor) -> Option<Duration> {
        let seconds = executor.services.settings.get().shell_auto_background_seconds;
        if self.mode.has_terminal() && !self.is_typed {
            self.timeout.is_none_or(|timeout| timeout > TERMINAL_BECOMES_JOB).then_some(TERMINAL_BECOMES_JOB)
        } else if self.timeout.is_none() && seconds > 0 {
            Some(Duration::from_secs(seconds.into()))
        } else {
            None
        }
    }
}

impl Effect for Command {
    fn action(&self) -> Action {
        Action::Command {
            command: self.text.clone(),
            shell: self.shell.label(),
            syntax: self.shell.family.syntax(),
            folder: self.folder.clone(),
        }
    }

    /// The user's own commands need no approval.
    fn subject(&self) -> Option<Subject> {
        (self.origin == Origin::Model).then(|| Subject::Command {
            text: self.text.clone(),
            shell: self.shell.clone(),
            folder: self.folder.clone(),
            leaves_sandbox: self.leaves_sandbox,
            outlives_peri: self.outlives_peri,
        })
    }

    fn overlap(&self) -> Overlap {
        if self.manner().is_empty() { Overlap::IfItReads } else { Overlap::Never }
    }

    fn manner(&self) -> Vec<&'static str> {
        let is_job = self.background
            || matches!(shell::backgrounded(&self.text, self.shell.family), Backgrounded::Whole(_));
        let manners = [
            (self.leaves_sandbox, "outside the sandbox"),
            (self.outlives_peri, "to outlive peri"),
            (is_job, "as a job"),
            (self.mode.has_terminal(), "in a terminal"),
        ];
        manners.into_iter().filter_map(|(holds, manner)| holds.then_some(manner)).collect()
    }

    fn constrain(&mut self, verdict: &Verdict) {
        self.sandbox.clone_from(&verdict.sandbox);
        self.git_guard = verdict.git_guard;
    }

    fn rewrite(&mut self, text: String) -> Result<(), ToolError> {
        self.text = text;
        self.is_rewritten = true;
        Ok(())
    }
}

impl Approved<'_, Command> {
    /// Runs the command until it ends or becomes a background job.
    pub async fn run(mut self) -> Result<Done, ToolError> {
        let command = &mut self.effect;
        let note = command
            .is_rewritten
            .then(|| format!("\nThe user changed the command before running it, to: {}", command.text));
        match shell::backgrounded(&command.text, command.shell.family) {
            Backgrounded::Whole(text) => {
                command.text = text;
                command.background = true;
            }
            // What the command leaves running will become a job, and by then it is too late to refuse.
            Backgrounded::Part => self.context.executor.jobs.check_room()?,
            Backgrounded::Nothing => {}
        }
        // On Windows that mode has logs that peri removes.
        if command.background && command.mode == Mode::Foreground && !command.outlives_peri {
            command.mode = Mode::Background;
        }
        if command.sandbox.is_none() {
            self.context.exemption = Some(self.context.executor.services.sandbox.exempt());
        }
        let executor = &self.context.executor;
        let (job, listings) = self.context.interruptible(command.start(executor)).await??;
        let mut done = if command.background {
            let fate = job
                .describe_kept()
                .map_or(executor.fate_of_jobs().into(), |kept| format!("It will outlive peri: {kept}"));
            let details = format!("Started as {}. {fate}\n{}", job.id, job.facts(&executor.usual()));
            Done { stable_text: Some(String::new()), ..Done::new(format!("started {}", job.id), details) }
        } else {
            let is_waiting = self.follow(&job).await;
            let waiting_job = (is_waiting && self.effect.is_typed).then(|| job.clone());
            Done { waiting_job, ..result(&job, executor, is_waiting) }
        };
        done.job = job.is_background().then(|| job.id.clone());
        match listings {
            Some(listings) if job.is_running() => executor.keep_exports_later(job, listings),
            Some(listings) => {
                done.details.extend(executor.keep_exports(&job, &listings).map(|kept| format!("\n{kept}")))
            }
            None => {}
        }
        done.details.extend(note);
        Ok(done)
    }

    /// Shows the job's output until it ends or moves to the background. Returns whether it is waiting for input.
    async fn follow(&self, job: &Job) -> bool {
        let command = &self.effect;
        let context = &*self.context;
        let began = Instant::now();
        let foreground_limit = command.foreground_limit(&context.executor);
        let mut deadline = foreground_limit.or(command.timeout).map(|limit| began + limit);
        let asker = &context.executor.services.asker;
        let mut time_asking = asker.time_asking();
        let mut changes = job.changes();
        let mut cursor = Cursor::default();
        let mut next_frame = None;
        let mut show = || {
            let stream = &job.streams()[0];
            let partial = if command.is_typed { stream.partial_lines() } else { stream.partial() };
            context.reporter.output(stream.since(&mut cursor), partial);
        };
        let mut wants_input = pin!(job.wants_input());
        let mut is_waiting = false;
        while job.is_running() && !job.is_background() {
            let running = job.cause().is_none();
            tokio::select! {
                _ = changes.changed() => next_frame = next_frame.or_else(|| Some(Instant::now() + FRAME)),
                () = sleep_until(next_frame.unwrap_or(began)), if next_frame.is_some() => {
                    next_frame = context.executor.services.events.is_backed_up().then(|| Instant::now() + FRAME);
                    if next_frame.is_none() {
                        show();
                    }
                }
                () = &mut wants_input, if running => {
                    is_waiting = true;
                    context.executor.jobs.move_to_background(job);
                }
                () = context.cancel.cancelled(), if running => job.stop(Cause::Interrupt),
                () = sleep_until(deadline.unwrap_or(began)), if running && deadline.is_some() => {
                    // The command may have been waiting for the user to allow a connection.
                    let earlier = std::mem::replace(&mut time_asking, asker.time_asking());
                    let waited = time_asking - earlier;
                    if command.sandbox.is_some() && !waited.is_zero() {
                        deadline = Some(Instant::now() + waited.max(FRAME));
                        continue;
                    }
                    deadline = None;
                    match (foreground_limit, command.timeout) {
                        (None, Some(timeout)) => job.stop(Cause::Timeout(timeout)),
                        _ => context.executor.jobs.move_to_background(job),
                    }
                }
            }
        }
        show();
        is_waiting
    }
}
