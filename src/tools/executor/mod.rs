//! The one path that every call takes.

pub mod effects;
mod gate;
mod near_names;
mod overlap;
mod preview;
mod protection;
mod question;
mod read_log;
mod reporter;
mod typed;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

pub use effects::{Approved, Delegate, Effect};
pub use overlap::Overlap;
pub use preview::Preview;

use self::effects::{CallServer, Command};
use self::read_log::ReadLog;
use self::reporter::CallReporter;
use super::arguments;
use super::builtin::{Patch, TOOLS};
use super::error::ToolError;
use super::result::{CallResult, Done};
use super::tool::Tool;
use crate::backend::Backend;
use crate::checkpoint::Checkpoints;
use crate::guidance::Guidance;
use crate::jobs::{Job, Jobs, Origin, Usual};
use crate::mcp::Mcp;
use crate::output::{RecentLogs, first_line};
use crate::protocol::{Action, Asker, CallId, Events, FrontEnd, Size, ToolSpec};
use crate::sandbox::{Exemption, Sandbox};
use crate::secrets::Secrets;
use crate::settings::{Places, SettingsStore};
use crate::shell::{Exports, Mode, Shell, StartUp};

/// What an executor is built from, and shares with those of its child agents.
pub struct Services {
    pub front_end: FrontEnd,
    pub exports: Arc<Exports>,
    pub places: Places,
    pub settings: Arc<SettingsStore>,
    pub events: Events,
    pub secrets: Arc<Secrets>,
    /// The variables that hold provider keys.
    pub key_variables: Vec<String>,
    pub asker: Arc<Asker>,
    pub mcp: Arc<Mcp>,
    pub long_results: Mutex<RecentLogs>,
    pub checkpoints: Arc<Checkpoints>,
    pub sandbox: Arc<Sandbox>,
    /// The user has let this turn's commands load the workspace's secret files.
    pub turn_loads_secrets: std::sync::atomic::AtomicBool,
    pub guidance: tokio::sync::watch::Receiver<Arc<Guidance>>,
}

pub enum Role {
    Main { delegate: Arc<dyn Delegate> },
    Child { label: String },
}

/// Runs one agent's calls.
pub struct Executor {
    services: Arc<Services>,
    backend: Backend,
    jobs: Arc<Jobs>,
    role: Role,
    read_log: Mutex<ReadLog>,
    /// By the shell's ID.
    start_ups: tokio::sync::Mutex<HashMap<String, StartUp>>,
    /// What the model has yet to be told, besides the ends of jobs.
    unreported: Mutex<Vec<String>>,
    /// Each running child agent holds a clone, so the number of clones counts them.
    child_slots: Arc<()>,
}

/// A call, as a model or another client makes it.
pub struct Request<'a> {
    /// From `Executor::next_call_id`. The call's events carry it.
    pub id: CallId,
    pub tool: &'a str,
    /// `None` if the arguments were cut off or were not a JSON object.
    pub arguments: Option<&'a Map<String, Value>>,
    /// How many bytes of result the caller can take.
    pub room: usize,
    /// Cancelled when the user has something to say, which ends a wait early.
    pub hurry: CancellationToken,
    /// `Executor::batch_size` has let it run beside others.
    pub is_in_batch: bool,
}

/// Says that a `!` command comes from a person at a keyboard, not from a script.
#[derive(Clone, Copy)]
pub struct Typed {
    /// The room that the front end has for a terminal.
    pub size: Option<Size>,
}

/// One call on its way along the path. Tools reach it only through `Preview` and `Approved`.
struct Context {
    executor: Arc<Executor>,
    reporter: CallReporter,
    cancel: CancellationToken,
    room: usize,
    hurry: CancellationToken,
    is_in_batch: bool,
    /// Held while the call changes files outside the sandbox.
    exemption: Option<Exemption>,
}

type Running<'a> = BoxFuture<'a, Result<Done, ToolError>>;

/// A tool with its type erased, so that tools can be listed.
pub struct Registration {
    name: &'static str,
    is_for_children: bool,
    description: fn(&Shell) -> String,
    schema: fn() -> Value,
    call: for<'a> fn(&'a Map<String, Value>, &'a mut Context) -> Running<'a>,
    overlap: for<'a> fn(&'a Map<String, Value>, &'a mut Context) -> BoxFuture<'a, Option<Overlap>>,
}

impl Registration {
    pub const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            is_for_children: T::IS_FOR_CHILDREN,
            description: T::description,
            schema: arguments::schema::<T>,
            call: |arguments, context| Box::pin(call_tool::<T>(arguments, context)),
            overlap: |arguments, context| Box::pin(overlap::overlap_of::<T>(arguments, context)),
        }
    }
}

async fn call_tool<T: Tool>(
    arguments: &Map<String, Value>,
    context: &mut Context,
) -> Result<Done, ToolError> {
    let tool = arguments::parse::<T>(arguments)?;
    let effect = tool.prepare(&mut Preview::new(context)).await?;
    tool.run(context.approve(effect).await?).await
}

impl Context {
    /// Runs `work` unless the user interrupts the turn first.
    async fn interruptible<T>(&self, work: impl Future<Output = T>) -> Result<T, ToolError> {
        self.cancel.run_until_cancelled(work).await.ok_or(ToolError::Interrupted)
    }
}

impl Executor {
    pub fn new(services: Services, backend: Backend, jobs: Arc<Jobs>, role: Role) -> Self {
        Self {
            services: Arc::new(services),
            backend,
            jobs,
            role,
            read_log: Mutex::default(),
            start_ups: Default::default(),
            unreported: Mutex::default(),
            child_slots: Arc::default(),
        }
    }

    /// A child agent starts with its parent's shell, has jobs of its own, and has read nothing.
    fn for_child(&self, label: String) -> Self {
        Self {
            services: self.services.clone(),
            backend: self.backend.snapshot(),
            jobs: self.jobs.for_child(),
            role: Role::Child { label },
            read_log: Mutex::default(),
            start_ups: Default::default(),
            unreported: Mutex::default(),
            child_slots: Arc::default(),
        }
    }

    /// Where this agent's commands run and its files live.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The jobs that this agent has started.
    pub fn jobs(&self) -> &Arc<Jobs> {
        &self.jobs
    }

    pub fn child_label(&self) -> Option<&str> {
        match &self.role {
            Role::Child { label } => Some(label),
            Role::Main { .. } => None,
        }
    }

    pub fn front_end(&self) -> FrontEnd {
        self.services.front_end
    }

    /// Whether anybody can answer a question.
    pub fn is_attended(&self) -> bool {
        self.services.asker.is_attended()
    }

    /// Whether this agent's jobs go on after its answer.
    pub fn outlives_turn(&self) -> bool {
        self.child_label().is_none() && self.front_end() != FrontEnd::Exec
    }

    /// What the prompt says of where commands run.
    pub fn usual(&self) -> Usual {
        Usual {
            shell: self.backend.shell().map(|shell| shell.describe()).unwrap_or_default(),
            folder: self.backend.resolve(""),
        }
    }

    /// What has happened since the last call, for the model. Each notice is returned only once.
    pub fn take_notices(&self) -> Vec<String> {
        let mut notices = self.jobs.take_notices(&self.usual());
        notices.append(&mut self.unreported.lock());
        notices
    }

    /// What becomes of a job that the model does not wait for.
    fn fate_of_jobs(&self) -> &'static str {
        match self.front_end() {
            _ if !self.outlives_turn() => {
                "It is stopped when you give your answer, so wait for it if you need its result."
            }
            FrontEnd::Terminal | FrontEnd::Exec => "You will be told when it ends.",
            FrontEnd::Editor | FrontEnd::ToolServer => {
                "You hear of its end only with a later result or message, so wait for it if you need its result."
            }
        }
    }

    pub fn next_call_id(&self) -> CallId {
        self.services.asker.next_id()
    }

    /// Another conversation has read nothing, and waits for no job.
    pub fn forget_conversation(&self) {
        self.jobs.disable_all_wakes();
        self.forget_files();
    }

    /// Call this when files have been changed behind the model's back.
    pub fn forget_files(&self) {
        *self.read_log.lock() = ReadLog::default();
    }

    /// Describes peri's own tools, and then those of the MCP servers.
    pub fn specs(&self, shell: &Shell) -> Vec<ToolSpec> {
        static SCHEMAS: LazyLock<Vec<Arc<Value>>> =
            LazyLock::new(|| TOOLS.iter().map(|tool| (tool.schema)().into()).collect());
        let offered = TOOLS
            .iter()
            .zip(&*SCHEMAS)
            .filter(|(tool, _)| tool.is_for_children || self.child_label().is_none());
        let spec = |(tool, schema): (&Registration, &Arc<Value>)| ToolSpec {
            name: tool.name.to_owned(),
            description: (tool.description)(shell),
            parameters: schema.clone(),
        };
        offered.map(spec).chain(self.services.mcp.specs()).collect()
    }

    pub async fn run(self: &Arc<Self>, request: Request<'_>, cancel: &CancellationToken) -> CallResult {
        let action = Action::Tool { name: request.tool.to_owned(), detail: String::new() };
        let mut context = self.context(request.id, action, Origin::Model, request.room, cancel);
        context.hurry = request.hurry.clone();
        context.is_in_batch = request.is_in_batch;
        let result = self.dispatch(request, &mut context).await;
        context.reporter.end(result).await
    }

    async fn dispatch(&self, request: Request<'_>, context: &mut Context) -> Result<Done, ToolError> {
        let arguments = request.arguments.ok_or(ToolError::CutOff);
        if let Some(patch) = request.arguments.and_then(|arguments| Patch::recognise(request.tool, arguments))
        {
            let changes = patch?.prepare(&mut Preview::new(context)).await?;
            context.apply(changes).await
        } else if let Some(tool) = TOOLS.iter().find(|tool| tool.name == request.tool) {
            (tool.call)(arguments?, context).await
        } else if self.services.mcp.has_tool(request.tool) {
            let effect = CallServer { tool: request.tool.to_owned(), arguments: arguments?.clone() };
            context.approve(effect).await?.call().await
        } else {
            let known: Vec<_> =
                self.specs(&self.backend.shell()?).into_iter().map(|spec| spec.name).collect();
            Err(ToolError::Unknown { name: first_line(request.tool, 80), known: known.join(", ") })
        }
    }

    /// Runs a `!` command.
    pub async fn run_for_user(
        self: &Arc<Self>,
        text: &str,
        typed: Option<Typed>,
        cancel: &CancellationToken,
    ) -> CallResult {
        let action = Action::Tool { name: "Shell".into(), detail: text.to_owned() };
        let mut context = self.context(self.next_call_id(), action, Origin::User, usize::MAX, cancel);
        let running = async {
            let mut command = Command::new(&self.backend, text, "", Origin::User)?;
            typed.inspect(|typed| command.make_typed(typed.size));
            context.approve(command).await?.run().await
        };
        let result = running.await;
        context.reporter.end(result).await
    }

    /// Starts a command of the user's in a terminal, as a job.
    pub async fn start_terminal(self: &Arc<Self>, text: &str, size: Size) -> Result<Arc<Job>, ToolError> {
        let mut command = Command::new(&self.backend, text, "", Origin::User)?;
        command.make_typed(None);
        command.mode = Mode::Terminal { size, attended: true };
        command.background = true;
        let (job, listings) = command.start(self).await?;
        listings.into_iter().for_each(|listings| self.keep_exports_later(job.clone(), listings));
        Ok(job)
    }

    /// Stops `job` if it is running, and starts its command again as a new job.
    pub async fn restart(&self, job: &Arc<Job>, size: Option<Size>) -> Result<Arc<Job>, ToolError> {
        let command = Command::again(&self.backend, job, size)?;
        self.jobs.cancel(job, Origin::User).await;
        Ok(command.start(self).await?.0)
    }

    fn context(
        self: &Arc<Self>,
        id: CallId,
        action: Action,
        origin: Origin,
        room: usize,
        cancel: &CancellationToken,
    ) -> Context {
        let reporter = CallReporter::new(self, id, action, origin);
        Context {
            executor: self.clone(),
            reporter,
            cancel: cancel.clone(),
            room,
            hurry: CancellationToken::new(),
            is_in_batch: false,
            exemption: None,
        }
    }
}
