//! Owns the state of one conversation. `Op`s come in, `Event`s go out, and one thing is done at a time.

mod attachments;
mod commands;
mod doctor;
mod input_queue;
mod job_viewer;
mod key_prompt;
mod query;
mod replay;
mod start;
mod toolbox;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

pub use commands::{COMMANDS, Command, acts_at_once};
pub use doctor::{Check, Health, doctor};
pub use start::{Options, Resume, StartError, start};
pub use toolbox::Toolbox;

use self::input_queue::{InputQueue, Work};
use self::job_viewer::JobViewer;
use self::key_prompt::KeyPrompt;
use crate::agent::{Agent, TurnError};
use crate::checkpoint::{Anchor, Checkpoints};
use crate::guidance::Guidance;
use crate::history::History;
use crate::images::Attachment;
use crate::mcp::Mcp;
use crate::model::{Message, ModelError, Models};
use crate::process::Daemon;
use crate::protocol::{
    Asker, Event, EventReceiver, Events, FrontEnd, Input, Level, Op, Outcome, Status, Usage,
};
use crate::sandbox::Sandbox;
use crate::secrets::Secrets;
use crate::settings::{Places, SettingsStore};
use crate::shell::Exports;
use crate::tools::{Executor, Typed};

/// A front end's two ends of a runtime. Dropping every sender of ops shuts it down.
pub struct Handle {
    pub ops: Ops,
    pub events: EventReceiver,
}

#[derive(Clone)]
pub struct Ops(mpsc::UnboundedSender<Op>);

impl Ops {
    /// A channel with no runtime behind it, for testing a front end alone.
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Op>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Returns when the runtime has stopped everything.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    pub fn send(&self, op: Op) {
        // After `Event::Exited` nobody listens, and nothing needs doing.
        let _ = self.0.send(op);
    }
}

/// Everything but the conversation, so it can be used while a turn is running.
struct State {
    tools: Arc<Executor>,
    events: Events,
    settings: Arc<SettingsStore>,
    secrets: Arc<Secrets>,
    places: Places,
    asker: Arc<Asker>,
    mcp: Arc<Mcp>,
    checkpoints: Arc<Checkpoints>,
    sandbox: Arc<Sandbox>,
    models: Arc<Models>,
    history: History,
    usage: watch::Sender<Usage>,
    guidance: watch::Sender<Arc<Guidance>>,
    exports: Arc<Exports>,
    viewer: JobViewer,
    key_prompt: KeyPrompt,
    /// For the next message.
    attachments: parking_lot::Mutex<Vec<Attachment>>,
    quit: CancellationToken,
}

impl State {
    fn is_attended(&self) -> bool {
        self.asker.is_attended()
    }

    fn is_in_editor(&self) -> bool {
        self.tools.front_end() == FrontEnd::Editor
    }

    fn can_ask_for_key(&self) -> bool {
        self.is_attended() && !self.is_in_editor()
    }

    fn say(&self, level: Level, text: impl ToString) {
        self.events.notice(level, text);
    }

    fn status(&self) -> Status {
        let settings = self.settings.get();
        let backend = self.tools.backend();
        Status {
            model: settings.model.clone(),
            shell: backend.shell().map_or("no shell".into(), |shell| shell.label()),
            folder: backend.project_name(),
            approve: settings.approve,
            sandbox: self.sandbox.state(),
            jobs: self.tools.jobs().running().len(),
            usage: *self.usage.borrow(),
        }
    }

    /// Has the checkpoints and the sandbox take a new look at the user's files.
    async fn begin_turn(&self, anchor: Anchor) {
        self.checkpoints.begin_turn(anchor).await;
        // This forgets the daemons that have ended, which would otherwise keep the sandbox from being renewed.
        self.tools.jobs().daemons().await;
        self.tools.prepare_sandbox();
    }

    async fn end_turn(&self) {
        self.tell_checkpoints_of_jobs().await;
        self.checkpoints.end_turn().await;
    }

    async fn tell_checkpoints_of_jobs(&self) {
        self.checkpoints.set_has_jobs(self.tools.jobs().is_model_at_work().await).await;
    }

    /// Stops every job and MCP server, and removes the temporary files.
    async fn close(&self) {
        self.viewer.close();
        let jobs = self.tools.jobs();
        let (stopped, (), ()) = tokio::join!(jobs.dispose(), jobs.stop_enclosed_daemons(), self.mcp.close());
        if !stopped.is_empty() {
            self.say(Level::Warning, format!("Stopped {}.", stopped.join(", ")));
        }
        for kept in jobs.kept() {
            self.say(Level::Warning, format!("Kept running: {kept}"));
        }
        self.sandbox.close().await;
        self.tools.backend().close().await;
        // A job or a background child agent may have changed files since the last turn.
        self.end_turn().await;
        if let daemons @ [_, ..] = &self.tools.jobs().daemons().await[..] {
            self.say(Level::Warning, format!("Detached, and left behind: {}.", Daemon::list(daemons)));
        }
        crate::files::remove_tree(self.tools.jobs().scratch().path());
    }

    fn outcome<E: ToString>(&self, result: Result<(), E>) -> Outcome {
        result.map_or_else(
            |error| {
                self.say(Level::Error, error);
                Outcome::Failed
            },
            |()| Outcome::Done,
        )
    }
}

async fn run(state: Arc<State>, mut agent: Agent, mut queue: InputQueue) {
    commands::load_guidance(&state).await;
    while let Some(work) = queue.next_work().await {
        let cancel = state.quit.child_token();
        let yields = matches!(&work, Work::Input(Input::Slash(line)) if commands::only_browses(line));
        let outcome = queue.listen_during(perform(&state, &mut agent, work, &cancel), &cancel, yields).await;
        if outcome != Outcome::Done {
            state.tools.jobs().defer_notices();
        }
        queue.finished(outcome);
    }
    state.close().await;
    let is_whole = agent.conversation.finish_saving();
    let resume = agent.conversation.saved_id().filter(|_| is_whole).map(str::to_owned);
    // Unlocks the conversation's file, for whoever opens it next.
    drop(agent);
    state.events.send(Event::Exited { resume });
}

async fn perform(state: &Arc<State>, agent: &mut Agent, work: Work, cancel: &CancellationToken) -> Outcome {
    let for_model =
        if let Work::Input(Input::Slash(line)) = &work { commands::for_model(state, line) } else { None };
    match work {
        Work::Input(Input::Slash(line)) if for_model.is_none() => {
            return commands::run(state, agent, &line, cancel).await;
        }
        Work::Input(Input::Shell(command)) => return run_for_user(state, agent, &command, cancel).await,
        Work::Input(Input::Message(text) | Input::Slash(text)) => {
            // Lets a test of a debug build see what a panic leaves behind.
            debug_assert_ne!(std::env::var("PERI_PANIC_ON").as_ref(), Ok(&text));
            if let Err(error) = check_model(state, cancel).await {
                return needs_model(state, error, text);
            }
            let (labelled, images) = match attachments::attach(state, &text).await {
                Ok(attached) => attached,
                Err(error) => {
                    return_to_draft(state, text);
                    return state.outcome(Err(error));
                }
            };
            agent.add_pending_messages();
            agent.add_user_message(&labelled, images);
            if let Some(expansion) = for_model.and_then(|line| line.expansion) {
                agent.conversation.push(Message::note(expansion));
            }
        }
        Work::JobEnded => {}
    }
    state
        .begin_turn(Anchor {
            conversation: agent.conversation.id().to_owned(),
            record: agent.conversation.head(),
        })
        .await;
    let result = agent.turn(cancel).await.map(drop);
    state.end_turn().await;
    if let Err(TurnError::Interrupted) = result {
        agent.conversation.push(Message::note("The user interrupted that turn."));
    }
    turn_outcome(state, result)
}

/// Runs a `!` command, and adds its result to the conversation.
async fn run_for_user(
    state: &State,
    agent: &mut Agent,
    command: &str,
    cancel: &CancellationToken,
) -> Outcome {
    if command.trim().is_empty() {
        return state.outcome(Err("write a command after the !"));
    }
    // `activate` defines this as a function, and only variables last from one command to the next.
    if command.trim() == "deactivate" && state.exports.leave_virtual_environment() {
        state.sandbox.invalidate();
        agent.conversation.push(Message::note("The user has deactivated their Python environment."));
        state.say(Level::Info, "Later commands run outside that Python environment.");
        return Outcome::Done;
    }
    let typed = state.is_attended().then(|| Typed { size: state.viewer.size().ok() });
    let result = state.tools.run_for_user(command, typed, cancel).await;
    if let Some(job) = result.waiting_job.clone() {
        // It may have ended by now.
        let _ = state.viewer.attach(job);
    }
    agent.conversation.push(Message::Note { text: result.text(), shown: Some(result.shown) });
    if command.split_whitespace().next() == Some("cd") && !command.contains([';', '&', '|', '\n']) {
        let advice =
            "Every command starts in the workspace, so cd does not last. peri -C DIR works in another.";
        state.say(Level::Info, advice);
    }
    if cancel.is_cancelled() { Outcome::Interrupted } else { Outcome::Done }
}

fn turn_outcome(state: &State, result: Result<(), TurnError>) -> Outcome {
    match result {
        Err(TurnError::Interrupted) => {
            state.say(Level::Warning, "Interrupted.");
            Outcome::Interrupted
        }
        Err(error @ TurnError::Refused(_)) => {
            state.say(Level::Error, error);
            Outcome::Refused
        }
        result => state.outcome(result),
    }
}

/// Finds what is wrong with the chosen model. If only its key is missing, the user is asked for that.
async fn check_model(state: &State, cancel: &CancellationToken) -> Result<(), ModelError> {
    if state.is_in_editor() && state.settings.get().model.is_none() {
        // The user may have signed in from a terminal meanwhile.
        state.outcome(state.settings.reload_user_file());
    }
    let settings = state.settings.get();
    match state.models.check(&settings) {
        Err(ModelError::NoKey(provider)) if state.can_ask_for_key() => {
            if let Some(Err(error)) =
                cancel.run_until_cancelled(commands::ask_for_key(state, &provider)).await
            {
                state.say(Level::Warning, error);
            }
            state.models.check(&settings)
        }
        result => result,
    }
}

fn return_to_draft(state: &State, text: String) {
    if state.is_attended() {
        state.events.send(Event::Draft { inputs: vec![Input::Message(text)] });
    }
}

/// The prompt is kept while the user connects a model.
fn needs_model(state: &State, error: ModelError, text: String) -> Outcome {
    let opens_picker = matches!(error, ModelError::NoModel) && state.is_attended();
    let needs_sign_in = matches!(error, ModelError::NoModel | ModelError::NoKey(_));
    state.say(Level::Error, error);
    return_to_draft(state, text);
    if opens_picker {
        state.events.send(Event::Menu(commands::providers_menu(state)));
    }
    if needs_sign_in { Outcome::NeedsSignIn } else { Outcome::Failed }
}
