//! The turn loop: ask the model, run its calls, and repeat until it has an answer.

mod calls;
mod child;
mod compact;
mod conversation;
mod old_images;
mod probe;
mod prompt;
mod repetition;
mod stream;
mod subfolders;
mod surroundings;
mod window;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use compact::Unseen;
pub use conversation::Conversation;
pub use prompt::sandbox_advice;

use self::prompt::Prefix;
use self::repetition::Repetition;
use self::window::Room;
use crate::backend::BackendError;
use crate::checkpoint::Checkpoints;
use crate::guidance::Guidance;
use crate::images::Image;
use crate::mcp::Mcp;
use crate::model::{Message, Model, ModelError, Models, Reply};
use crate::protocol::{Event, Events, Level, Usage};
use crate::secrets::Secrets;
use crate::settings::SettingsStore;
use crate::shell::Shell;
use crate::tools::Executor;

#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error("the model's answer is incomplete: {0}")]
    CutShort(String),
    #[error(
        "the model refused: {}. What led to this is left out of later requests. Rephrase it, or try another model.",
        .0.trim_end_matches('.')
    )]
    Refused(String),
    #[error(
        "there is no summary, so the conversation is unchanged: {0}. Try /compact with instructions, or /new."
    )]
    NoSummary(String),
    #[error("{0}")]
    WindowFull(String),
    #[error("the turn was stopped, because the model made {0} and went on after a warning")]
    Repetition(String),
    #[error(
        "the turn was stopped, because the model wanted more than the {0} tool calls that max-calls allows"
    )]
    MaxCalls(u64),
}

/// What an agent has in common with its children.
#[derive(Clone)]
pub struct Shared {
    pub models: Arc<Models>,
    pub settings: Arc<SettingsStore>,
    pub events: Events,
    pub secrets: Arc<Secrets>,
    pub mcp: Arc<Mcp>,
    pub checkpoints: Arc<Checkpoints>,
    pub guidance: watch::Sender<Arc<Guidance>>,
    pub data_folder: PathBuf,
    /// Children add their cost to their parent's.
    pub usage: watch::Sender<Usage>,
    /// The tool calls made since the user's last message, for `max-calls`.
    pub calls_in_turn: Arc<AtomicU64>,
}

pub struct Agent {
    tools: Arc<Executor>,
    pub conversation: Conversation,
    shared: Shared,
    /// Messages that the user has sent into the running turn.
    steering: watch::Sender<Vec<String>>,
    /// The guidance, with its secrets masked.
    instructions: Option<String>,
    /// The subfolders whose instructions the conversation has, if there are any.
    entered_folders: HashSet<PathBuf>,
    /// What the prompt says of the machine, with the shell that it was found for.
    surroundings: Option<(Shell, String)>,
}

impl Agent {
    pub fn new(tools: Arc<Executor>, shared: Shared, steering: watch::Sender<Vec<String>>) -> Self {
        let conversation = Conversation::new(shared.events.clone(), shared.secrets.clone(), None);
        Self {
            tools,
            conversation,
            shared,
            steering,
            instructions: None,
            entered_folders: HashSet::new(),
            surroundings: None,
        }
    }

    /// Starts on another conversation.
    pub fn switch_to(&mut self, conversation: Conversation) {
        self.shared.usage.send_modify(|usage| {
            usage.context_tokens = conversation.tokens();
            usage.cost = conversation.cost;
        });
        self.tools.forget_conversation();
        self.conversation.finish_saving();
        if !std::mem::replace(&mut self.conversation, conversation).messages().is_empty() {
            crate::process::release_freed_memory();
        }
        self.instructions = None;
        self.entered_folders.clear();
        self.surroundings = None;
    }

    /// Shows and saves a message from the user, or a child agent's task.
    pub fn add_user_message(&mut self, text: &str, images: Vec<Image>) {
        if !self.is_child() {
            self.shared.calls_in_turn.store(0, Relaxed);
        }
        self.show(Event::User { text: text.to_owned() });
        self.conversation.push(Message::User { text: text.to_owned(), images });
    }

    /// Adds a note for each job that has ended, and the messages that the user has sent into the turn.
    pub fn add_pending_messages(&mut self) {
        for notice in self.tools.take_notices() {
            self.conversation.push(Message::note(notice));
        }
        if !self.steering.borrow().is_empty() {
            for text in self.steering.send_replace(Vec::new()) {
                self.add_user_message(&text, Vec::new());
            }
        }
    }

    /// Returns the model's last words. However the turn ends, every call has exactly one result.
    pub async fn turn(&mut self, cancel: &CancellationToken) -> Result<String, TurnError> {
        let mut repetition = Repetition::default();
        loop {
            self.add_pending_messages();
            let model = self.model(cancel).await?;
            self.shared.checkpoints.prepare().await;
            let mut reply = self.next_reply(&model, cancel).await?;
            if !self.is_child() {
                // Summaries, child agents and failed attempts have no saved reply of their own to bear their cost.
                let saved = self.conversation.cost.unwrap_or(0.0);
                reply.tokens.cost = self.shared.usage.borrow().cost.map(|total| total - saved);
            }
            self.conversation.push(Message::Reply(reply.clone()));
            self.show_size(&model);
            if reply.calls().next().is_some() {
                self.run_calls(&reply, Room::in_window(model.context_window()), &mut repetition, cancel)
                    .await?;
            } else if let Some(reason) = reply.cut_short {
                return Err(TurnError::CutShort(reason));
            } else if let jobs @ [_, ..] = &self.jobs_about_to_be_lost()[..] {
                self.conversation.push(Message::note(format!(
                    "Your answer would stop what is still running:\n{}\nIf its result matters, use check_async_tasks wait. Otherwise give your whole answer again.",
                    crate::jobs::lines(jobs)
                )));
            } else if self.steering.borrow().is_empty() {
                if reply.text().trim().is_empty() {
                    self.notify(Level::Warning, "The model ended its turn without an answer.");
                }
                return Ok(reply.text());
            }
        }
    }

    /// Where the end of the turn stops every job, the model gets one chance to wait for those that it may have forgotten.
    fn jobs_about_to_be_lost(&self) -> Vec<Arc<crate::jobs::Job>> {
        if self.tools.outlives_turn() { Vec::new() } else { self.tools.jobs().take_unexpected() }
    }

    async fn model(&self, cancel: &CancellationToken) -> Result<Arc<Model>, TurnError> {
        Ok(cancel.run_until_cancelled(self.shared.models.current()).await.ok_or(TurnError::Interrupted)??)
    }

    /// Gets the next reply. If the provider rejects the conversation as it is, this changes it and asks again.
    async fn next_reply(&mut self, model: &Model, cancel: &CancellationToken) -> Result<Reply, TurnError> {
        let mut prefix = cancel.run_until_cancelled(self.prefix()).await.ok_or(TurnError::Interrupted)??;
        self.conversation.set_prefix_tokens(prefix.tokens());
        self.make_room(model, &prefix, cancel).await?;
        let mut compactions = [Unseen::Keep, Unseen::Summarise].into_iter();
        let mut has_guessed_overflow = false;
        loop {
            let error = match self.stream_reply(model, &prefix, cancel).await {
                Err(TurnError::Model(error)) => error,
                result => return result,
            };
            match error {
                ModelError::StaleReasoning(_) if self.conversation.forget_reasoning() => {}
                ModelError::BadRequest(answer) if self.shared.mcp.leave_out(&answer, &prefix.tools) => {
                    prefix = self.prefix().await?;
                }
                // A rejection in unknown words may be about an image too, and would then block every later request.
                ModelError::Images(answer) | ModelError::BadRequest(answer)
                    if self.conversation.forget_images(&answer) =>
                {
                    self.notify(
                        Level::Warning,
                        format!("The request was refused, so it is sent again without its images: {answer}"),
                    );
                }
                ModelError::Refusal(reason) => {
                    self.conversation.push(Message::Reply(Reply::refusal(reason.clone())));
                    return Err(TurnError::Refused(reason));
                }
                ModelError::Overflow(answer) => loop {
                    let Some(unseen) = compactions.next() else {
                        return Err(self.window_full(model, &prefix, Some(answer)));
                    };
                    if self.compact(unseen, "", cancel).await? {
                        break;
                    }
                },
                ModelError::BadRequest(_) if !has_guessed_overflow && self.may_have_overflowed(model) => {
                    has_guessed_overflow = true;
                    match self.compact(Unseen::Keep, "", cancel).await {
                        Ok(true) => {}
                        Err(TurnError::Interrupted) => return Err(TurnError::Interrupted),
                        // The first error is the one that says what is wrong.
                        Ok(false) | Err(_) => return Err(error.into()),
                    }
                }
                error => return Err(error.into()),
            }
        }
    }

    async fn prefix(&mut self) -> Result<Prefix, TurnError> {
        let instructions = self.instructions.get_or_insert_with(|| {
            self.shared.secrets.mask_found(&self.shared.guidance.borrow().for_model()).into_owned()
        });
        self.shared.mcp.settled().await;
        let shell = self.tools.backend().shell()?;
        self.surroundings.take_if(|(described, _)| *described != shell);
        let (_, surroundings) = match &mut self.surroundings {
            Some(known) => known,
            none => none.insert((
                shell.clone(),
                surroundings::describe(&self.tools, &shell, &self.shared.data_folder).await,
            )),
        };
        let sandbox = sandbox_advice(&self.tools).await;
        Ok(Prefix::new(
            &self.tools,
            &self.shared.mcp,
            &shell,
            instructions,
            &format!("{surroundings}\n{sandbox}"),
        ))
    }

    fn is_child(&self) -> bool {
        self.tools.child_label().is_some()
    }

    /// Sends an event to the front end. A child's words are for its parent, not the screen.
    fn show(&self, event: Event) {
        if !self.is_child() {
            self.shared.events.send(event);
        }
    }

    fn notify(&self, level: Level, text: impl Into<String>) {
        self.show(Event::Notice { level, text: text.into() });
    }

    /// Puts the conversation's size on the status line.
    fn show_size(&self, model: &Model) {
        if !self.is_child() {
            self.shared.usage.send_modify(|usage| {
                usage.context_tokens = self.conversation.tokens();
                usage.context_window = model.context_window();
            });
        }
    }
}
