//! Converts between peri's messages and rig's.

use std::collections::HashMap;

use rig_core::completion::{CompletionRequest, CompletionResponse, ToolDefinition};
use rig_core::message::{self as rig, AssistantContent, CallId, ToolName, ToolResultContent, UserContent};
use serde_json::Value;

use super::encoded::{Omitted, PLACEHOLDER};
use super::message::Origin;
use super::options::Options;
use super::{Message, Part, Reply, Request, Tokens, ToolCall};
use crate::images::{Format, Image};

const LOST_IMAGE: &str = "[The saved copy of an image here has been deleted.]";
/// What the assistant is made to say between a tool result and a user message, for servers that need something there.
const BRIDGE: &str = "(I have the results.)";

/// Builds rig's request. Adjacent user-side messages are merged, and a result whose call is not in the
/// preceding reply is left out.
pub fn request(request: &Request, options: &Options, omitted: Omitted) -> CompletionRequest {
    let mut history = vec![rig::Message::system(request.system)];
    history.extend((omitted.messages > 0).then(|| rig::Message::user(PLACEHOLDER)));
    let mut open_calls = HashMap::new();
    // Images that wait for the end of a reply's results, or of their own message's text.
    let mut loose_images = Vec::new();
    let mut messages = request.messages[omitted.messages..].iter().peekable();
    while let Some(message) = messages.next() {
        let mut images = message.images().iter().map(picture);
        let content = match message {
            Message::Reply(reply) => {
                open_calls.clear();
                open_calls.extend(reply.calls().map(|call| (&call.id, call)));
                history.extend(assistant(reply, options));
                continue;
            }
            Message::Result { call, text, error, .. } => {
                let Some((call, name)) = open_calls.get(call).and_then(|call| identity(call, options)) else {
                    continue;
                };
                let mut content = vec![ToolResultContent::text(text)];
                // rig would move these into a user message with no bridge before it.
                if !options.bridges_results {
                    content.extend(images.by_ref().map(|image| {
                        image.map_or_else(|| ToolResultContent::text(LOST_IMAGE), ToolResultContent::Image)
                    }));
                }
                UserContent::ToolResult(rig::ToolResult { call, name, content, is_error: *error })
            }
            _ => UserContent::text(message.text()),
        };
        add_user_content(&mut history, content, options);
        loose_images.extend(images);
        if !matches!(messages.peek(), Some(Message::Result { .. })) {
            for image in loose_images.drain(..) {
                let content = image.map_or_else(|| UserContent::text(LOST_IMAGE), UserContent::Image);
                add_user_content(&mut history, content, options);
            }
        }
    }
    let tool = |name: &str, description: &str, parameters: &Value| {
        Some(ToolDefinition::new(ToolName::new(name).ok()?, description, parameters.clone()))
    };
    let tools = if omitted.tools {
        Vec::from_iter(tool(PLACEHOLDER, "", &serde_json::json!({"type": "object"})))
    } else {
        request
            .tools
            .iter()
            .filter_map(|spec| tool(&spec.name, &spec.description, &spec.parameters))
            .collect()
    };
    // `ending` judges the finish reason.
    let mut converted = CompletionRequest::new("").tools(tools).accept_unknown_finish_reasons(true);
    converted.chat_history = history;
    converted
}

/// Joins `content` to the last user-side message, since some servers insist that the two sides take turns.
fn add_user_content(history: &mut Vec<rig::Message>, content: UserContent, options: &Options) {
    let Some(rig::Message::User { content: earlier }) = history.last_mut() else {
        return history.push(rig::Message::User { content: vec![content] });
    };
    match (earlier.last_mut(), content) {
        (Some(UserContent::Text(earlier)), UserContent::Text(more)) => {
            earlier.text += &format!("\n\n{}", more.text)
        }
        (Some(UserContent::ToolResult(_)), content @ (UserContent::Text(_) | UserContent::Image(_)))
            if options.bridges_results =>
        {
            history.extend([rig::Message::assistant(BRIDGE), rig::Message::User { content: vec![content] }]);
        }
        (_, content) => earlier.push(content),
    }
}

/// rig places it as each API needs, and puts a note instead for a model that is known not to see.
fn picture(image: &Image) -> Option<rig::Image> {
    let media_type =
        if image.format == Format::Png { rig::ImageMediaType::PNG } else { rig::ImageMediaType::JPEG };
    Some(rig::Image {
        data: rig::DocumentSourceKind::Base64(image.base64()?),
        media_type: Some(media_type),
        ..Default::default()
    })
}

/// The ID and the tool's name by which a call and its result are sent.
fn identity(call: &ToolCall, options: &Options) -> Option<(CallId, ToolName)> {
    let is_short = call.id.len() == 9 && call.id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    // The library numbers made-up IDs by their position, which changes when earlier messages are omitted. A digest does not.
    let id = if call.id_made_up || (options.short_call_ids && !is_short) {
        CallId::from_wire(&crate::files::digest(&call.id)[..9])
    } else {
        CallId::from_wire(&call.id)
    };
    Some((id, ToolName::new(&call.name).ok()?))
}

fn assistant(reply: &Reply, options: &Options) -> Option<rig::Message> {
    let parts = reply
        .parts
        .iter()
        .filter(|part| options.replays_reasoning || !matches!(part, Part::Reasoning { .. }));
    let content: Vec<_> = parts.filter_map(|part| content(part, options)).collect();
    let origin = reply.origin.as_ref().map(|origin| rig::Origin {
        context: origin.context.clone().and_then(|context| serde_json::from_value(context).ok()),
        ..rig::Origin::new(origin.api.clone(), &origin.provider, &origin.model)
    });
    (!content.is_empty())
        .then(|| rig::Message::Assistant(rig::AssistantMessage::new(content).with_origin(origin)))
}

fn content(part: &Part, options: &Options) -> Option<AssistantContent> {
    let (content, native) = match part {
        Part::Text { text, native } => (AssistantContent::text(text), native),
        Part::Reasoning { text, redacted, native } => (
            AssistantContent::Reasoning(rig::Reasoning {
                text: text.clone(),
                redacted: *redacted,
                native: None,
            }),
            native,
        ),
        Part::Call(call) => {
            let (id, name) = identity(call, options)?;
            let function = rig::ToolFunction::new(name, call.arguments.clone().unwrap_or_default().into());
            (AssistantContent::ToolCall(rig::ToolCall::new(id, function)), &call.native)
        }
        Part::Other { native } => {
            return Some(AssistantContent::Opaque(rig::Opaque { item: native.clone(), replay: true }));
        }
    };
    Some(match native {
        Some(native) => content.with_native(native.clone()),
        None => content,
    })
}

/// Converts rig's response. The caller fills in the cost and the reason for an early stop.
pub fn reply(response: CompletionResponse) -> Reply {
    let usage = response.usage;
    let origin = response.origin;
    let mut parts: Vec<_> = response.choice.into_iter().filter_map(part).collect();
    keep_stated_calls(&mut parts, &response.raw);
    let context = origin.context.and_then(|context| serde_json::to_value(context).ok());
    Reply {
        parts,
        origin: Some(Origin {
            api: origin.api.to_string(),
            provider: origin.provider,
            model: origin.model,
            context,
        }),
        tokens: Tokens {
            input: usage.input_tokens.unwrap_or(0),
            output: usage.output_tokens.unwrap_or(0),
            cost: None,
        },
        ..Reply::default()
    }
}

/// Rebuilds the calls from the server's final `output` list if its items have no IDs. With such a Responses
/// server, rig can pair one call with another's arguments, which would run a command twice.
fn keep_stated_calls(parts: &mut Vec<Part>, response: &Value) {
    let items =
        response["output"].as_array().into_iter().flatten().filter(|item| item["type"] == "function_call");
    if items.clone().count() < 2 || items.clone().all(|item| item["id"].is_string()) {
        return;
    }
    parts.retain(|part| !matches!(part, Part::Call(_)));
    parts.extend(items.filter_map(|item| {
        let function =
            rig::ToolFunction::new(ToolName::new(item["name"].as_str()?).ok()?, item["arguments"].clone());
        part(AssistantContent::ToolCall(rig::ToolCall::from_wire(
            item["call_id"].as_str().unwrap_or_default(),
            function,
        )))
    }));
}

/// Whether a native item only repeats the call's own fields. Such an item is not kept, since rig would hash
/// it again for every later request.
fn is_plain_chat_call(item: &Value) -> bool {
    let has_only = |value: &Value, keys: &[&str]| {
        value.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
    };
    has_only(item, &["id", "index", "type", "function"])
        && has_only(&item["function"], &["name", "arguments"])
}

fn part(content: AssistantContent) -> Option<Part> {
    let native: Option<Value> = content.native_item().cloned();
    Some(match content {
        AssistantContent::Text(text) => Part::Text { text: text.text, native },
        AssistantContent::Reasoning(reasoning) => {
            Part::Reasoning { text: reasoning.text, redacted: reasoning.redacted, native }
        }
        AssistantContent::ToolCall(call) => {
            // rig repairs cut-off arguments as best it can, but half a command must never run.
            let whole = call.function.invalid_arguments.is_none();
            Part::Call(ToolCall {
                id: call.id.to_string(),
                id_made_up: call.id.is_local(),
                name: call.function.name.into(),
                arguments: whole.then_some(call.function.arguments),
                native: native.filter(|item| whole && !is_plain_chat_call(item)),
            })
        }
        AssistantContent::Opaque(opaque) if opaque.replay => Part::Other { native: opaque.item },
        _ => return None,
    })
}
