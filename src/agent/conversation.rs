//! The messages that the model sees, and the file that keeps all of them.

use crate::history::Journal;
use crate::model::Message;
use crate::protocol::{Events, Level};

/// A cautious average for code and command output.
pub const BYTES_PER_TOKEN: usize = 3;

pub struct Conversation {
    events: Events,
    /// A child agent's conversation is not saved.
    journal: Option<Journal>,
    messages: Vec<Message>,
    /// Goes in just before the next message.
    waiting: Option<Message>,
    tokens: u64,
    /// The user's last message among those that a summary has replaced.
    pub summarised_request: Option<String>,
    /// What the replies that were resumed had cost.
    pub cost: Option<f64>,
}

pub fn estimate(message: &Message) -> u64 {
    (message.text().len() / BYTES_PER_TOKEN) as u64 + 4
}

impl Conversation {
    pub fn new(events: Events, journal: Option<Journal>, past: Vec<Message>) -> Self {
        let costs = past
            .iter()
            .filter_map(|message| if let Message::Reply(reply) = message { reply.tokens.cost } else { None });
        let mut conversation = Self {
            events,
            journal,
            messages: Vec::new(),
            waiting: None,
            tokens: 0,
            summarised_request: None,
            cost: costs.reduce(|a, b| a + b),
        };
        past.into_iter().for_each(|message| conversation.add(message));
        conversation
    }

    pub fn push_later(&mut self, message: Message) {
        self.waiting = Some(message);
    }

    pub fn push(&mut self, message: Message) {
        if !matches!(message, Message::Summary { .. })
            && let Some(earlier) = self.waiting.take()
        {
            self.push(earlier);
        }
        if let Some(Err(problem)) = self.journal.as_mut().map(|journal| journal.append(&message)) {
            self.events.notice(Level::Warning, problem);
        }
        self.add(message);
    }

    fn add(&mut self, message: Message) {
        match &message {
            Message::Summary { kept, .. } => {
                for replaced in self.messages.splice(..self.messages.len().saturating_sub(*kept), [message]) {
                    if let Message::User { text } = replaced {
                        self.summarised_request = Some(text);
                    }
                }
                self.tokens = self.messages.iter().map(estimate).sum();
                return;
            }
            Message::Reply(reply) if reply.tokens.input > 0 => {
                self.tokens = reply.tokens.input + reply.tokens.output
            }
            _ => self.tokens += estimate(&message),
        }
        self.messages.push(message);
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The server's last count, plus an estimate for what has come since.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The ID to resume it by, once anything has been saved.
    pub fn saved_id(&self) -> Option<&str> {
        self.journal.as_ref().filter(|journal| journal.is_on_disk()).map(|journal| journal.id.as_str())
    }
}
