//! The messages that the model sees, and the file that keeps all of them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::old_images;
use crate::history::Journal;
use crate::model::{Encoded, Message};
use crate::protocol::{Events, Level};
use crate::secrets::Secrets;

/// A cautious average for code and command output.
pub const BYTES_PER_TOKEN: usize = 3;
/// What a screenshot costs with most providers.
const IMAGE_TOKENS: u64 = 1600;
const WITHHELD_MESSAGE: &str =
    "[A message is left out here, because the provider refused the request that held it.]";
const WITHHELD_RESULT: &str =
    "[The call ran, but its result is left out, because the provider refused the request that held it.]";
const WITHHELD_TURN: &str = "[A request and the work on it are left out here, because the provider refused them. Some of that work may have been done.]";

pub struct Conversation {
    /// Tells the provider which requests start alike.
    id: String,
    events: Events,
    secrets: Arc<Secrets>,
    /// A child agent's conversation is not saved.
    journal: Option<Journal>,
    messages: Vec<Message>,
    encoded: Mutex<Encoded>,
    /// These go in just before the next message.
    waiting: Vec<Message>,
    /// The server's last count of tokens, if it has given one since the messages were last rewritten.
    counted: Option<u64>,
    /// An estimate for the messages that `counted` does not cover.
    uncounted: u64,
    /// The estimated size of the system prompt and the tools.
    prefix_tokens: u64,
    /// The user's last message among those that a summary has replaced.
    summarised_request: Option<String>,
    /// The size in tokens when the first reply after the latest summary had come.
    size_after_summary: Option<u64>,
    /// Where the turn began whose tool results were refused, until a reply succeeds.
    refused_turn: Option<usize>,
    /// Spares most conversations the search for old images.
    has_images: bool,
    /// The sum of the costs that are saved with the replies.
    pub cost: Option<f64>,
}

/// The size of a message in tokens, guessed from its length.
pub fn estimate(message: &Message) -> u64 {
    estimate_text(&message.text()) + 4 + message.images().len() as u64 * IMAGE_TOKENS
}

pub fn estimate_text(text: &str) -> u64 {
    (text.len() / BYTES_PER_TOKEN) as u64
}

impl Conversation {
    pub fn new(events: Events, secrets: Arc<Secrets>, journal: Option<Journal>) -> Self {
        Self {
            id: journal.as_ref().map_or_else(crate::files::random_id, |journal| journal.id.clone()),
            events,
            secrets,
            journal,
            messages: Vec::new(),
            encoded: Mutex::default(),
            waiting: Vec::new(),
            counted: None,
            uncounted: 0,
            prefix_tokens: 0,
            summarised_request: None,
            size_after_summary: None,
            refused_turn: None,
            has_images: false,
            cost: None,
        }
    }

    /// Holds `message` back until another is pushed, so that nothing is saved if none ever is.
    pub fn push_later(&mut self, message: Message) {
        self.waiting.push(message);
    }

    /// Masks a message, adds it and saves it. A summary or a refusal also rewrites the messages before it, but not the file.
    pub fn push(&mut self, mut message: Message) {
        let mask = |text: &mut String| self.secrets.mask_in_place(text);
        match &mut message {
            Message::User { text, .. } | Message::Note { text, .. } | Message::Summary { text, .. } => {
                mask(text)
            }
            // The parts of a reply were masked before its calls ran, and a result before it was cut.
            Message::Reply(reply) => {
                if let Some(reason) = &mut reply.cut_short {
                    mask(reason)
                }
            }
            Message::Result { .. } => {}
        }
        if !matches!(message, Message::Summary { .. }) {
            for earlier in std::mem::take(&mut self.waiting) {
                self.push(earlier);
            }
        }
        if let Some(Err(problem)) = self.journal.as_mut().map(|journal| journal.append(&message)) {
            self.events.notice(Level::Warning, problem);
        }
        self.recall(message);
    }

    /// Adds a message that is saved already.
    pub fn recall(&mut self, message: Message) {
        if let Message::Reply(reply) = &message
            && let Some(cost) = reply.tokens.cost
        {
            *self.cost.get_or_insert(0.0) += cost;
        }
        if !matches!(message, Message::Reply(_) | Message::Result { .. }) || !message.images().is_empty() {
            self.encoded = Mutex::default();
        }
        match &message {
            Message::Summary { kept, .. } => {
                for replaced in self.messages.splice(..self.messages.len().saturating_sub(*kept), [message]) {
                    if let Message::User { text, .. } = replaced {
                        self.summarised_request = Some(text);
                    }
                }
                self.size_after_summary = None;
                self.refused_turn = None;
                return self.start_afresh();
            }
            Message::Reply(reply) if reply.refused => return self.withhold_refused(),
            Message::Reply(reply) if reply.tokens.input > 0 => {
                self.counted = Some(reply.tokens.input + reply.tokens.output);
                self.uncounted = 0;
            }
            _ => self.uncounted += estimate(&message),
        }
        if matches!(message, Message::Reply(_)) {
            self.refused_turn = None;
            if let [Message::Summary { .. }, ..] = self.messages[..] {
                self.size_after_summary = self.size_after_summary.or(Some(self.tokens()));
            }
        }
        let may_age_images = matches!(message, Message::User { .. }) || !message.images().is_empty();
        self.has_images |= !message.images().is_empty();
        self.messages.push(message);
        if self.has_images && may_age_images && old_images::retire(&mut self.messages) {
            self.has_images = self.messages.iter().any(|message| !message.images().is_empty());
            self.start_afresh();
        }
    }

    /// Takes out what the refused request had added, since the provider would refuse every request that still held it.
    /// If withholding a turn's latest results was not enough, the whole turn goes.
    fn withhold_refused(&mut self) {
        if let Some(start) = self.refused_turn.take() {
            self.messages.splice(start.., [Message::note(WITHHELD_TURN)]);
            return self.start_afresh();
        }
        let is_settled = |message: &Message| matches!(message, Message::Reply(_) | Message::Summary { .. });
        let latest = self.messages.iter().rposition(is_settled).map_or(0, |index| index + 1);
        let turn = self.messages.iter().rposition(|message| matches!(message, Message::User { .. }));
        self.refused_turn = turn.filter(|start| *start < latest);
        for message in &mut self.messages[latest..] {
            match message {
                Message::Result { text, images, .. } => {
                    *text = WITHHELD_RESULT.into();
                    images.clear();
                }
                _ => *message = Message::note(WITHHELD_MESSAGE),
            }
        }
        self.start_afresh();
    }

    /// Stops sending earlier replies' reasoning. Returns whether there was any.
    pub fn forget_reasoning(&mut self) -> bool {
        self.encoded = Mutex::default();
        let mut changed = false;
        for message in &mut self.messages {
            if let Message::Reply(reply) = message {
                changed |= reply.forget_reasoning();
            }
        }
        changed
    }

    /// Stops sending the images so far, because of the provider's `answer`. Returns whether there were any.
    pub fn forget_images(&mut self, answer: &str) -> bool {
        let note = format!(
            "[You cannot see the image here. The provider refused it: {}]",
            crate::output::first_line(answer, 300)
        );
        let count = self
            .messages
            .iter_mut()
            .map(|message| message.drop_images(&note))
            .filter(|had_any| *had_any)
            .count();
        if count > 0 {
            self.start_afresh();
        }
        count > 0
    }

    /// Forgets what was worked out from the messages, which have been rewritten.
    fn start_afresh(&mut self) {
        self.encoded = Mutex::default();
        self.counted = None;
        self.uncounted = self.messages.iter().map(estimate).sum();
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn encoded(&self) -> &Mutex<Encoded> {
        &self.encoded
    }

    pub fn summarised_request(&self) -> Option<&String> {
        self.summarised_request.as_ref()
    }

    pub fn size_after_summary(&self) -> Option<u64> {
        self.size_after_summary
    }

    /// After a summary has failed, the next is tried only once the conversation has grown.
    pub fn postpone_compaction(&mut self) {
        self.size_after_summary = Some(self.tokens());
    }

    pub fn set_prefix_tokens(&mut self, tokens: u64) {
        self.prefix_tokens = tokens;
    }

    /// The size of the next request: the server's last count, plus a cautious estimate for what has come since.
    pub fn tokens(&self) -> u64 {
        self.counted.unwrap_or(self.prefix_tokens) + self.uncounted
    }

    /// As `tokens`, but with the estimated part at the least that it is likely to be.
    pub fn fewest_tokens(&self) -> u64 {
        let counted = self.counted.unwrap_or(0);
        counted + (self.tokens() - counted) * 2 / 3
    }

    /// The ID of the latest record, which is 0 if there is none.
    pub fn head(&self) -> u64 {
        self.journal.as_ref().map_or(0, Journal::head)
    }

    /// Until the journal is put back or given to another conversation, nothing is saved.
    pub fn journal(&mut self) -> &mut Option<Journal> {
        &mut self.journal
    }

    /// Saves whatever could not be saved earlier. Returns false, having told the user, if that fails again.
    pub fn finish_saving(&mut self) -> bool {
        let result = self.journal.as_mut().map_or(Ok(()), Journal::finish);
        result.map_err(|problem| self.events.notice(Level::Warning, problem)).is_ok()
    }

    /// The ID to resume it by, once anything has been saved.
    pub fn saved_id(&self) -> Option<&str> {
        self.journal.as_ref().filter(|journal| journal.is_on_disk()).map(|journal| journal.id.as_str())
    }
}
