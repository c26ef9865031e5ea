//! The turn loop: ask the model, run its calls, and repeat until it has an answer.

mod child;
mod compact;
mod conversation;
mod instructions;
mod prompt;
mod stream;

use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use child::Children;
pub use compact::Unseen;
pub use conversation::Conversation;

use self::compact::Room;
use crate::backend::BackendError;
use crate::model::{Message, Model, ModelError, Models, Reply};
use crate::protocol::{Event, Level, Usage};
use crate::tools::Toolbox;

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
}

pub struct Agent {
    pub tools: Arc<Toolbox>,
    pub conversation: Conversation,
    models: Arc<Models>,
    /// Children add their cost to their parent's.
    usage: watch::Sender<Usage>,
    /// Messages that the user has sent into the running turn.
    steering: watch::Sender<Vec<String>>,
    /// Read once, so that the start of every request is the same.
    instructions: Option<String>,
}

impl Agent {
    pub fn new(
        tools: Arc<Toolbox>,
        models: Arc<Models>,
        usage: watch::Sender<Usage>,
        steering: watch::Sender<Vec<String>>,
    ) -> Self {
        let conversation = Conversation::new(tools.services.events.clone(), None, Vec::new());
        Self { tools, conversation, models, usage, steering, instructions: None }
    }

    /// Starts on another conversation.
    pub fn switch_to(&mut self, conversation: Conversation) {
        self.usage.send_modify(|usage| {
            (usage.context_tokens, usage.cost) = (conversation.tokens(), conversation.cost)
        });
        self.tools.forget_conversation();
        (self.conversation, self.instructions) = (conversation, None);
    }

    pub fn hear(&mut self, text: &str) {
        let text = self.tools.services.secrets.mask(text);
        self.show(Event::User { text: text.clone() });
        self.conversation.push(Message::User { text });
    }

    /// Returns the model's last words. However it ends, every call has exactly one result.
    pub async fn turn(&mut self, cancel: &CancellationToken) -> Result<String, TurnError> {
        loop {
            self.take_news();
            let model = self.models.current().await?;
            let reply = self.next_reply(&model, cancel).await?;
            self.conversation.push(Message::Reply(reply.clone()));
            if reply.calls().next().is_some() {
                self.run_calls(&reply, Room::in_window(model.context_window), cancel).await;
            } else if let Some(reason) = reply.cut_short {
                return Err(TurnError::CutShort(reason));
            } else if self.steering.borrow().is_empty() {
                if reply.text().trim().is_empty() {
                    self.show(Event::Notice {
                        level: Level::Warning,
                        text: "The model ended its turn without an answer.".into(),
                    });
                }
                return Ok(reply.text());
            }
            if cancel.is_cancelled() {
                return Err(TurnError::Interrupted);
            }
        }
    }

    /// Adds what has happened since the last request.
    pub fn take_news(&mut self) {
        for notice in self.tools.jobs.take_notices() {
            self.conversation.push(Message::note(self.tools.services.secrets.mask(notice)));
        }
        if !self.steering.borrow().is_empty() {
            self.steering.send_replace(Vec::new()).iter().for_each(|text| self.hear(text));
        }
    }

    async fn run_calls(&mut self, reply: &Reply, mut room: Room, cancel: &CancellationToken) {
        let mut refused = false;
        for call in reply.calls() {
            let skipped_because = match () {
                () if cancel.is_cancelled() => Some("the user interrupted the turn"),
                () if refused => Some("the user refused an earlier call"),
                () if !self.steering.borrow().is_empty() => Some("the user has sent a message"),
                () => None,
            };
            if let Some(reason) = skipped_because.filter(|_| !cancel.is_cancelled()) {
                self.show(Event::Notice {
                    level: Level::Info,
                    text: format!("A call of {} was skipped: {reason}.", call.name),
                });
            }
            let mut message = match skipped_because {
                Some(reason) => Message::Result {
                    call: call.id.clone(),
                    text: format!("Not run: {reason}."),
                    error: true,
                    shown: None,
                },
                None => {
                    let result = self.tools.run(call, room.bytes(), cancel).await;
                    refused = result.refused;
                    result.message
                }
            };
            room.fit(&mut message);
            self.conversation.push(message);
        }
    }

    async fn next_reply(&mut self, model: &Model, cancel: &CancellationToken) -> Result<Reply, TurnError> {
        for (unseen, percent) in [(Unseen::Keep, 80), (Unseen::Summarise, 100)] {
            if model.context_window.is_some_and(|window| self.conversation.tokens() * 100 > window * percent)
            {
                self.compact(unseen, cancel).await?;
            }
        }
        let mut result = self.stream_reply(model, cancel).await;
        for unseen in [Unseen::Keep, Unseen::Summarise] {
            if matches!(result, Err(TurnError::Model(ModelError::Overflow(_))))
                && self.compact(unseen, cancel).await?
            {
                result = self.stream_reply(model, cancel).await;
            }
        }
        result
    }

    /// A child's words are for its parent, not the screen.
    fn show(&self, event: Event) {
        if self.tools.child_label().is_none() {
            self.tools.services.events.send(event);
        }
    }
}
