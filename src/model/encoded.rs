//! Keeps the tools and the start of a conversation as they go on the wire, so that a request converts and encodes only the
//! rest.
//!
//! The library is given placeholders and the latest messages. The kept bytes then take the placeholders' places in the
//! body. Nothing here knows an API's spelling: what is kept is found by comparing two bodies that the library wrote.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::options::Options;
use super::{Message, Request, ToolCall};
use crate::protocol::ToolSpec;

/// The text of the user's message that stands for the kept ones, and the name of the tool that stands for all.
pub const PLACEHOLDER: &str = "peri-kept-5f0c1e7ab3d94286";
/// The names that the APIs give the list of messages.
const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// What depends on a message's place: a breakpoint for the provider's cache, and an ID that the library has numbered.
const POSITIONAL: [&str; 2] = [r#""cache_control""#, r#""msg_rig_"#];
/// More is kept once about this many bytes are being encoded for each request. Keeping costs two encodings.
const STEP: usize = 12 << 10;
/// What a message costs to encode beside its text, in bytes of text.
const MESSAGE_WEIGHT: usize = 1024;

/// Its owner starts a new one whenever a message is changed, or the user's side adds words or images, since an API may
/// spell earlier turns differently from the current one.
#[derive(Default)]
pub struct Encoded {
    basis: Option<Basis>,
    kept: Kept,
    call_ids: HashSet<String>,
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

/// What placeholders stand for in a request.
#[derive(Clone, Copy, Default, Debug)]
pub struct Omitted {
    /// How many messages, from the first. The next is a reply.
    pub messages: usize,
    pub tools: bool,
}

/// The parts of a body that are ready.
#[derive(Clone, Default)]
pub struct Kept {
    pub omitted: Omitted,
    /// Elements of the list of messages, with commas between.
    messages: Replacement,
    tools: Replacement,
}

/// JSON that the library writes, and the JSON that takes its place.
#[derive(Clone, Default)]
struct Replacement {
    placeholder: Bytes,
    real: Bytes,
}

impl Encoded {
    /// Returns what need not be encoded of `request`. `encode` returns the library's body.
    pub(super) fn advance(
        &mut self,
        model: u64,
        options: &Options,
        request: &Request,
        may_omit_tools: bool,
        encode: impl Fn(Omitted) -> Option<Bytes>,
    ) -> Kept {
        let Request { system, tools, messages, .. } = *request;
        let options = options.without_output_limit();
        let has_changed = |old: &Basis| {
            (old.model, &old.options, &old.system[..], &old.tools[..]) != (model, &options, system, tools)
        };
        if self.basis.as_ref().is_some_and(has_changed) {
            *self = Self::default();
        }
        let is_long = messages[self.kept.omitted.messages..].iter().map(weight).sum::<usize>() > STEP;
        if self.basis.is_none() {
            // Many conversations have only the one request, which would pay for keeping and gain nothing.
            if !is_long && !matches!(messages.last(), Some(Message::Result { .. })) {
                return Kept::default();
            }
            self.basis = Some(Basis { model, options, system: system.into(), tools: tools.into() });
            if may_omit_tools {
                self.keep_tools(|tools| encode(Omitted { messages: messages.len(), tools }));
            }
        }
        let rest = &messages[self.kept.omitted.messages..];
        // The library renames an ID that comes twice, which it cannot see if the first is kept.
        self.is_off |= rest.iter().flat_map(calls).any(|call| self.call_ids.contains(&call.id));
        if !self.is_off
            && is_long
            && let Some(more @ 1..) = rest.iter().rposition(|message| calls(message).next().is_some())
        {
            self.is_off = self.keep_messages(&rest[..more], encode).is_none();
        }
        if self.is_off {
            (self.kept.omitted.messages, self.kept.messages) = Default::default();
        }
        self.kept.clone()
    }

    /// `encode` is told whether to omit the tools.
    fn keep_tools(&mut self, encode: impl Fn(bool) -> Option<Bytes>) -> Option<()> {
        let list = |body: Bytes| Some(Bytes::copy_from_slice(field(&body, &["tools"])?.get().as_bytes()));
        self.kept.tools = Replacement { real: list(encode(false)?)?, placeholder: list(encode(true)?)? };
        self.kept.omitted.tools = true;
        Some(())
    }

    /// Adds `more`, the next messages. `None` if the messages after them are spelled differently without them.
    fn keep_messages(&mut self, more: &[Message], encode: impl Fn(Omitted) -> Option<Bytes>) -> Option<()> {
        let before = self.kept.omitted;
        let after = Omitted { messages: before.messages + more.len(), ..before };
        let (with, without) = (encode(before)?, encode(after)?);
        let gap = placeholder(&without)?;
        let placeholder = Bytes::copy_from_slice(&without[gap.clone()]);
        let between = with.strip_prefix(&without[..gap.start])?.strip_suffix(&without[gap.end..])?;
        let new = if before.messages > 0 { between.strip_prefix(&without[gap])? } else { between };
        if POSITIONAL.iter().any(|mark| memchr::memmem::find(new, mark.as_bytes()).is_some()) {
            return None;
        }
        let mut elements = Vec::from(std::mem::take(&mut self.kept.messages.real));
        elements.extend_from_slice(new);
        self.kept.messages = Replacement { placeholder, real: elements.into() };
        self.kept.omitted = after;
        self.call_ids.extend(more.iter().flat_map(calls).map(|call| call.id.clone()));
        Some(())
    }
}

impl Kept {
    /// Puts the kept parts in their placeholders' places.
    pub fn complete(&self, body: Bytes) -> Option<Bytes> {
        let used = [&self.messages, &self.tools].into_iter().filter(|part| !part.placeholder.is_empty());
        let found = used.map(|part| Some((memchr::memmem::find(&body, &part.placeholder)?, part)));
        let mut found = found.collect::<Option<Vec<_>>>()?;
        found.sort_by_key(|(start, _)| *start);
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for (start, part) in found {
            pieces.extend([body.get(copied..start)?, &part.real]);
            copied = start + part.placeholder.len();
        }
        pieces.push(&body[copied..]);
        Some(if copied == 0 { body } else { pieces.concat().into() })
    }
}

/// The first of `body`'s fields that has one of these names.
fn field<'a>(body: &'a [u8], names: &[&str]) -> Option<&'a RawValue> {
    let fields: HashMap<&str, &RawValue> = serde_json::from_slice(body).ok()?;
    names.iter().find_map(|name| fields.get(name).copied())
}

/// Where the placeholder's element is in `body`'s list of messages.
fn placeholder(body: &[u8]) -> Option<Range<usize>> {
    let elements: Vec<&RawValue> = serde_json::from_str(field(body, &LISTS)?.get()).ok()?;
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
