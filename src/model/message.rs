//! A conversation in our own terms. These types are also the records of a saved conversation,
//! so a change to how they are serialised is a change of that format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::images::Image;
use crate::protocol::Shown;

/// One entry in a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
        /// Saved beside the message, not in it.
        #[serde(skip)]
        images: Vec<Image>,
    },
    /// Something that peri tells the model: a job has ended, or the user ran a command.
    Note {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<Shown>,
    },
    Reply(Reply),
    Result {
        call: String,
        text: String,
        #[serde(skip)]
        images: Vec<Image>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        error: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<Shown>,
    },
    /// Replaces every earlier message except the last `kept`.
    Summary {
        /// The user's first request, word for word.
        task: String,
        text: String,
        kept: usize,
    },
}

/// One response from the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub parts: Vec<Part>,
    /// The model that wrote this reply. `native` items are sent back only to that model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(default)]
    pub tokens: Tokens,
    /// Why the model stopped before it had finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<String>,
    /// The provider refused the request. Such a reply has no parts, and the messages that led to the refusal
    /// are withheld from later requests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

/// The API, provider and model that a reply came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub api: String,
    pub provider: String,
    pub model: String,
    /// Identifies the prompt and tools, for signatures that hold only while those are unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<Value>,
}

/// The token usage of one request, and its cost if known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    /// In US dollars. Once saved, it is all that was spent since the reply before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// A piece of a reply. `native` is the provider's own JSON for the part, with any signature, to be sent back
/// unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        redacted: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Call(ToolCall),
    Other {
        native: Value,
    },
}

/// The model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    /// The server gave no ID, so `id` was generated locally.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub id_made_up: bool,
    pub name: String,
    /// `None` if the arguments were cut off or were not a JSON object.
    pub arguments: Option<serde_json::Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
}

impl Reply {
    pub fn of_text(text: String) -> Self {
        Self { parts: vec![Part::Text { text, native: None }], ..Self::default() }
    }

    pub fn refusal(reason: String) -> Self {
        Self { cut_short: Some(reason), refused: true, ..Self::default() }
    }

    /// Removes the reasoning and every signature, leaving the text and the calls. Returns whether there were any.
    pub fn forget_reasoning(&mut self) -> bool {
        let count = self.parts.len();
        self.parts.retain(|part| matches!(part, Part::Text { .. } | Part::Call(_)));
        let mut changed = self.parts.len() < count;
        for part in &mut self.parts {
            if let Part::Text { native, .. } | Part::Call(ToolCall { native, .. }) = part {
                changed |= native.take().is_some();
            }
        }
        self.origin = None;
        changed
    }

    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text { text, .. } = part { Some(text.as_str()) } else { None })
            .collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }
}

impl Message {
    pub fn note(text: impl Into<String>) -> Self {
        Self::Note { text: text.into(), shown: None }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    /// The result of a call that was not carried out.
    pub fn failure(call: String, text: impl Into<String>) -> Self {
        Self::Result { call, text: text.into(), images: Vec::new(), error: true, shown: None }
    }

    pub fn images(&self) -> &[Image] {
        match self {
            Self::User { images, .. } | Self::Result { images, .. } => images,
            _ => &[],
        }
    }

    /// Puts `note` in the place of the message's images. Returns false if it has none.
    pub fn drop_images(&mut self, note: &str) -> bool {
        let (Self::User { text, images } | Self::Result { text, images, .. }) = self else { return false };
        let had_any = !std::mem::take(images).is_empty();
        text.extend(had_any.then(|| format!("\n{note}")));
        had_any
    }

    /// Renders the message as prose. The model reads this text for every kind of message but a reply.
    pub fn text(&self) -> String {
        match self {
            Self::User { text, .. } | Self::Result { text, .. } | Self::Note { text, shown: None } => {
                text.clone()
            }
            Self::Note { text, shown: Some(shown) } => {
                let (shell, command) = shown.action.heading();
                format!("The user ran this command in {shell}:\n{command}\n\nIts result:\n{text}")
            }
            Self::Summary { task, text, .. } => {
                format!(
                    "The start of this conversation has been summarised.\n\nThe user first asked:\n{task}\n\n{text}"
                )
            }
            Self::Reply(reply) => {
                let call = |call: &ToolCall| {
                    format!("\n{}({})", call.name, serde_json::to_string(&call.arguments).unwrap_or_default())
                };
                reply.text() + &reply.calls().map(call).collect::<String>()
            }
        }
    }
}
