//! Keeps the start of a conversation as it goes on the wire, so that a request converts and encodes only the rest.
//!
//! The library is given a placeholder and the latest messages. The kept bytes then take the placeholder's place in the
//! body. Nothing here knows an API's spelling: what is kept is found by comparing two bodies that the library wrote.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::options::Options;
use super::{Message, Request, ToolCall};
use crate::protocol::ToolSpec;

/// The text of the user's message that stands for the kept ones.
pub const PLACEHOLDER: &str = "peri-kept-messages-5f0c1e7ab3d94286";
/// The names that the APIs give the list of messages.
const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// What depends on a message's place: a breakpoint for the provider's cache, and an ID that the library has numbered.
const POSITIONAL: [&str; 2] = [r#""cache_control""#, r#""msg_rig_"#];
/// More is kept once about this many bytes are being encoded for each request. Keeping costs two encodings.
const STEP: usize = 24 << 10;
/// What a message costs to encode beside its text, in bytes of text.
const MESSAGE_WEIGHT: usize = 1024;

/// Its owner starts a new one whenever a message is changed, or the user's side adds words or images, since an API may
/// spell earlier turns differently from the current one.
#[derive(Default)]
pub struct Encoded {
    basis: Option<Basis>,
    /// How many messages are kept. The next is a reply.
    count: usize,
    /// Their elements of the list, with commas between.
    elements: Bytes,
    /// The placeholder's element.
    placeholder: Bytes,
    call_ids: HashSet<String>,
    ids_are_made_up: Option<bool>,
    /// This conversation's messages are not spelled independently of each other.
    is_off: bool,
}

/// All that the spelling of a message depends on, beside the conversation.
struct Basis {
    model: u64,
    options: Options,
    system: String,
    tools: Vec<ToolSpec>,
}

/// The messages before `count`, ready to go into a body.
pub struct Kept {
    pub count: usize,
    elements: Bytes,
    placeholder: Bytes,
}

impl Encoded {
    /// Returns what need not be encoded of `request`. `encode` returns the library's body for the messages from an index
    /// on, which follow the placeholder unless that index is 0.
    pub(super) fn advance(
        &mut self,
        model: u64,
        options: &Options,
        request: &Request,
        encode: impl Fn(usize) -> Option<Bytes>,
    ) -> Option<Kept> {
        let Request { system, tools, messages, .. } = *request;
        let options = options.without_output_limit();
        let has_changed = |old: &Basis| {
            (old.model, &old.options, &old.system[..], &old.tools[..]) != (model, &options, system, tools)
        };
        if self.basis.as_ref().is_some_and(has_changed) {
            *self = Self::default();
        }
        let rest = &messages[self.count..];
        self.is_off |= !self.has_independent_ids(rest);
        if !self.is_off
            && rest.iter().map(weight).sum::<usize>() > STEP
            && let Some(more @ 1..) = rest.iter().rposition(|message| calls(message).next().is_some())
        {
            self.basis.get_or_insert_with(|| Basis {
                model,
                options,
                system: system.into(),
                tools: tools.into(),
            });
            self.is_off = self.keep(&rest[..more], encode).is_none();
        }
        (!self.is_off && self.count > 0).then(|| Kept {
            count: self.count,
            elements: self.elements.clone(),
            placeholder: self.placeholder.clone(),
        })
    }

    /// The library renames an ID that comes twice, and numbers those that were made up. A numbering shows when two
    /// bodies are compared, provided that every call has such an ID.
    fn has_independent_ids(&mut self, rest: &[Message]) -> bool {
        rest.iter().flat_map(calls).all(|call| {
            !self.call_ids.contains(&call.id)
                && *self.ids_are_made_up.get_or_insert(call.id_made_up) == call.id_made_up
        })
    }

    /// Adds `more`, the next messages. `None` if the messages after them are spelled differently without them.
    fn keep(&mut self, more: &[Message], encode: impl Fn(usize) -> Option<Bytes>) -> Option<()> {
        let (with, without) = (encode(self.count)?, encode(self.count + more.len())?);
        let gap = placeholder(&without)?;
        self.placeholder = Bytes::copy_from_slice(&without[gap.clone()]);
        let between = with.strip_prefix(&without[..gap.start])?.strip_suffix(&without[gap.end..])?;
        let new = if self.count > 0 { between.strip_prefix(&without[gap])? } else { between };
        if POSITIONAL.iter().any(|mark| memchr::memmem::find(new, mark.as_bytes()).is_some()) {
            return None;
        }
        let mut elements = Vec::from(std::mem::take(&mut self.elements));
        elements.extend_from_slice(new);
        self.elements = elements.into();
        self.call_ids.extend(more.iter().flat_map(calls).map(|call| call.id.clone()));
        self.count += more.len();
        Some(())
    }
}

impl Kept {
    /// Puts the kept messages in the placeholder's place.
    pub fn complete(&self, body: &[u8]) -> Option<Bytes> {
        let (before, rest) = body.split_at(memchr::memmem::find(body, &self.placeholder)?);
        Some([before, &self.elements, &rest[self.placeholder.len()..]].concat().into())
    }
}

/// Where the placeholder's element is in `body`.
fn placeholder(body: &[u8]) -> Option<Range<usize>> {
    let fields: HashMap<&str, &RawValue> = serde_json::from_slice(body).ok()?;
    let list = LISTS.iter().find_map(|name| fields.get(name))?;
    let elements: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
    let element = elements.into_iter().map(RawValue::get).find(|element| element.contains(PLACEHOLDER))?;
    let start = element.as_ptr().addr() - body.as_ptr().addr();
    Some(start..start + element.len())
}

fn calls(message: &Message) -> impl Iterator<Item = &ToolCall> {
    let reply = if let Message::Reply(reply) = message { Some(reply) } else { None };
    reply.into_iter().flat_map(|reply| reply.calls())
}

fn weight(message: &Message) -> usize {
    let text = match message {
        Message::User { text, .. } | Message::Result { text, .. } => text.len(),
        _ => 0,
    };
    MESSAGE_WEIGHT + text + message.images().len() * STEP
}
