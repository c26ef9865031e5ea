//! Builds a runtime and sets it going.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::watch;

use super::input_queue::InputQueue;
use super::job_viewer::JobViewer;
use super::replay::Showing;
use super::{Handle, Ops, State, attachments, commands, replay};
use crate::agent::{Agent, Shared};
use crate::backend::{Backend, BackendError, Destination};
use crate::checkpoint::{Checkpoints, Git};
use crate::history::{History, HistoryError, Opened};
use crate::jobs::Jobs;
use crate::mcp::{self, Mcp};
use crate::model::{self, Keys, Models};
use crate::process::Scratch;
use crate::protocol::{Asker, EventReceiver, FrontEnd, Input, Level, Op, Outcome, event_channel};
use crate::sandbox::{Sandbox, Surroundings};
use crate::secrets::Secrets;
use crate::settings::{McpServer, Places, SettingsError, SettingsStore};
use crate::shell::{Exports, Host};
use crate::tools::{Executor, Role, Services};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// This program, which is started again as the watchdog.
    pub peri: PathBuf,
    pub folder: PathBuf,
    pub destination: Destination,
    pub shell: Option<String>,
    /// Settings from flags, as keys and typed values.
    pub overrides: Vec<(String, String)>,
    pub resume: Resume,
    /// Images for the first message.
    pub attach: Vec<PathBuf>,
    /// Whether somebody can answer questions.
    pub attended: bool,
    pub front_end: FrontEnd,
    /// Opens the list of models at once.
    pub signs_in: bool,
    /// Besides those in the settings.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The runtime adds every key that it learns of. The front end and the diagnostic log mask the same ones.
    pub secrets: Arc<Secrets>,
}

#[derive(Debug, Clone, Default)]
pub enum Resume {
    #[default]
    No,
    Latest,
    /// Show the list.
    Choose,
    Id(String),
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot work in {}: {source}", .path.display())]
    Folder { path: PathBuf, source: std::io::Error },
    #[error("--resume needs an ID here, since nobody can choose from a list")]
    NoId,
    #[error("{0}")]
    Attachment(String),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error(transparent)]
    History(#[from] HistoryError),
}

/// A runtime that has been built but takes no input yet.
pub(super) struct Assembled {
    pub state: Arc<State>,
    pub agent: Agent,
    pub steering: watch::Sender<Vec<String>>,
    pub events: EventReceiver,
    /// The conversation to resume, which the agent does not have yet.
    pub opened: Option<Opened>,
}

pub async fn start(options: Options) -> Result<Handle, StartError> {
    let (ops, op_receiver) = Ops::channel();
    if matches!(options.resume, Resume::Choose) {
        ops.send(Op::Submit(Input::Slash("/resume".into())));
    }
    if options.signs_in {
        ops.send(Op::Submit(Input::Slash("/model".into())));
    }
    let (signs_in, front_end, mcp_servers) =
        (options.signs_in, options.front_end, options.mcp_servers.clone());
    let Assembled { state, mut agent, steering, events, mut opened } = assemble(options).await?;
    // An editor has to have the whole past before it is told that the conversation is open.
    if let Some(opened) = opened.take_if(|_| front_end != FrontEnd::Terminal) {
        let showing = if front_end == FrontEnd::Editor { Showing::AllAtOnce } else { Showing::No };
        replay::resume(&state, &mut agent, opened, showing).await?;
    }
    if opened.is_none() {
        settle_in(&state, &mcp_servers);
    }
    if signs_in {
        state.say(Level::Info, "Choose a model and give its key. Then /quit takes you back to your editor.");
    }
    let mut queue = InputQueue::new(state.clone(), op_receiver, steering);
    if state.is_attended() {
        // The status line is to say whether there is a sandbox, but the first frame comes first.
        let tools = Arc::downgrade(&state.tools);
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            tools.upgrade().inspect(|tools| tools.prepare_sandbox());
        });
    }
    tokio::spawn(async move {
        if let Some(opened) = opened {
            let resumed =
                queue.listen_before(replay::resume(&state, &mut agent, opened, Showing::AsTaken)).await;
            // A prompt that is waiting must not run without its conversation.
            if state.outcome(resumed) == Outcome::Failed {
                state.quit.cancel();
            }
            settle_in(&state, &mcp_servers);
        }
        super::run(state, agent, queue).await
    });
    Ok(Handle { ops, events })
}

/// Starts the MCP servers and gives the warnings, which belong below any past that has been shown.
fn settle_in(state: &State, more_servers: &BTreeMap<String, McpServer>) {
    state.mcp.start(more_servers);
    state.mcp.start(&state.settings.get().mcp_servers);
    warn_of_settings(state);
}

pub(super) fn warn_of_settings(state: &State) {
    state.settings.problems().iter().for_each(|problem| state.say(Level::Warning, problem));
    if let Some(warning) = commands::untrusted_warning(state) {
        state.say(Level::Warning, warning);
    }
}

pub(super) async fn assemble(options: Options) -> Result<Assembled, StartError> {
    let host = Arc::new(Host::current());
    let places = Places::of_user()?;
    let key_variables = model::key_variables(&host);
    let folder = workspace(&options.folder)
        .map_err(|source| StartError::Folder { path: options.folder.clone(), source })?;
    let attachments = options.attach.iter().map(|path| attachments::read(path.display().to_string(), path));
    let attachments = attachments.collect::<Result<Vec<_>, _>>().map_err(StartError::Attachment)?;
    let scratch = Arc::new(Scratch::new(options.peri));
    let backend =
        Backend::open(&options.destination, &folder, &host, &scratch, &key_variables, options.attended)
            .await?;
    let settings =
        Arc::new(SettingsStore::load(&places, folder.as_ref(), &backend.project_key(), &options.overrides)?);
    if let Some(which) = &options.shell {
        backend.shell_chooser()?.select(which).await?;
    }
    let history = History::new(places.conversations(), backend.project_key());

    let secrets = options.secrets;
    let (events, receiver) = event_channel(secrets.clone());
    let keys =
        Keys::new(host.clone(), secrets.clone(), places.credentials(), scratch.clone(), folder.clone());
    let models = Arc::new(Models::new(keys, settings.clone()));
    secrets.add_environment();
    let asker = Arc::new(Asker::new(options.attended));
    let mcp = Mcp::new(mcp::Surroundings {
        scratch: scratch.clone(),
        folder: folder.into(),
        tokens_folder: places.mcp_tokens(),
        hidden_variables: key_variables.clone(),
        secrets: secrets.clone(),
        settings: settings.clone(),
        asker: asker.clone(),
        events: events.clone(),
        waits_for_all: options.front_end == FrontEnd::Exec,
    });
    let git = Git {
        host: host.clone(),
        workspace: backend.workspace().into(),
        scratch: scratch.clone(),
        hidden_variables: key_variables.clone(),
    };
    let checkpoints = Arc::new(Checkpoints::new(&backend, &places.data, git, events.clone()));
    let jobs = Jobs::new(scratch.clone(), settings.clone(), events.clone(), secrets.clone());
    let exports = Arc::new(Exports::new(host));
    let sandbox = Sandbox::new(Surroundings {
        workspace: backend.workspace().into(),
        exports: exports.clone(),
        scratch,
        places: places.clone(),
        settings: settings.clone(),
        asker: asker.clone(),
        events: events.clone(),
        key_variables: key_variables.clone(),
    });
    // What runs unasked has to be undoable.
    if let Some(obstacle) = checkpoints.obstacle() {
        sandbox.disable(obstacle);
    } else if backend.is_throw_away() {
        sandbox.disable(
            "a container keeps commands from your other files, but not from the network or .git. --approve all trusts it",
        );
    }
    let shared = Shared {
        models: models.clone(),
        settings: settings.clone(),
        events: events.clone(),
        secrets: secrets.clone(),
        mcp: mcp.clone(),
        checkpoints: checkpoints.clone(),
        guidance: Default::default(),
        data_folder: places.data.clone(),
        usage: Default::default(),
        calls_in_turn: Default::default(),
    };
    let services = Services {
        front_end: options.front_end,
        exports: exports.clone(),
        places: places.clone(),
        settings: settings.clone(),
        events: events.clone(),
        secrets: secrets.clone(),
        key_variables,
        asker: asker.clone(),
        mcp: mcp.clone(),
        long_results: Default::default(),
        turn_loads_secrets: false.into(),
        checkpoints: checkpoints.clone(),
        sandbox: sandbox.clone(),
        guidance: shared.guidance.subscribe(),
    };
    let role = Role::Main { delegate: Arc::new(shared.clone()) };
    let tools = Arc::new(Executor::new(services, backend, jobs, role));
    let steering = watch::Sender::default();
    let mut agent = Agent::new(tools.clone(), shared.clone(), steering.clone());
    let state = Arc::new(State {
        viewer: JobViewer::new(events.clone()),
        tools,
        events,
        settings,
        secrets,
        places,
        asker,
        mcp,
        checkpoints,
        sandbox,
        models,
        history,
        exports,
        usage: shared.usage,
        guidance: shared.guidance,
        attachments: attachments.into(),
        key_prompt: Default::default(),
        quit: Default::default(),
    });

    let opened = match options.resume {
        Resume::Choose if !options.attended => return Err(StartError::NoId),
        Resume::No | Resume::Choose => {
            replay::begin(&state, &mut agent);
            None
        }
        Resume::Latest => Some(replay::open(&state, None).await?),
        Resume::Id(id) => match replay::open(&state, Some(id)).await {
            // An editor remembers a conversation in which nothing was said, and so nothing saved.
            Err(HistoryError::Unknown(id)) if state.is_in_editor() && History::is_id(&id) => {
                replay::begin_with(&state, &mut agent, state.history.start_as(id));
                None
            }
            opened => Some(opened?),
        },
    };
    tokio::spawn(follow_jobs(Arc::downgrade(&state), state.tools.jobs().changes()));
    Ok(Assembled { state, agent, steering, events: receiver, opened })
}

async fn follow_jobs(state: Weak<State>, mut changes: watch::Receiver<()>) {
    while changes.changed().await.is_ok()
        && let Some(state) = state.upgrade()
    {
        state.tell_checkpoints_of_jobs().await;
    }
}

fn workspace(folder: &std::path::Path) -> std::io::Result<String> {
    let path = crate::files::canonical(folder)?;
    if !path.is_dir() {
        return Err(std::io::ErrorKind::NotADirectory.into());
    }
    path.into_os_string().into_string().map_err(|_| std::io::Error::other("its name is not valid Unicode"))
}
