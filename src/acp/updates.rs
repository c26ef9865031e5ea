//! Events in the protocol's terms.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::{
    self as acp, ContentChunk, PermissionOptionKind, SessionUpdate, ToolCallStatus, ToolKind,
};
use serde_json::json;

use crate::output::{first_line, last_lines, revealed};
use crate::protocol::{Action, Call, CallId, Event, PromptInfo, Question, Shells};
use crate::runtime::COMMANDS;

pub const SHELL_OPTION: &str = "shell";
pub const ONCE: &str = "once";
pub const FOR_RUN: &str = "run";
pub const ALWAYS: &str = "always";
/// An editor has its own ways to do these, or no terminal to do them in.
const NOT_OFFERED: [&str; 7] = ["new", "resume", "copy", "tty", "env", "login", "quit"];

#[derive(Default)]
pub struct Updates {
    /// The calls that the client knows of, each with what it shows so far.
    open: HashMap<CallId, Open>,
    prompts: Vec<PromptInfo>,
}

#[derive(Default)]
struct Open {
    diff: String,
    output: String,
}

impl Updates {
    pub fn of(&mut self, event: Event) -> Option<SessionUpdate> {
        let say = |text: String| SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()));
        Some(match event {
            Event::User { text } => SessionUpdate::UserMessageChunk(ContentChunk::new(text.into())),
            Event::Text { text } => say(text),
            Event::Prompts { prompts } => {
                self.prompts = prompts;
                return None;
            }
            Event::Reasoning { text } => SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())),
            Event::Diff { files } => {
                let text: String = files.iter().map(|file| file.to_text()).collect();
                say(format!("\n{}\n", fenced("diff", &text)))
            }
            Event::Notice { text, .. } | Event::Help { text } => say(format!("\n{}\n", fenced("", &text))),
            Event::MenuUpdate(menu) if menu.topic.is_live() => return None,
            Event::Menu(menu) | Event::MenuUpdate(menu) if !menu.loading => say(fenced("", &menu.to_text())),
            Event::Status(status) => {
                let usage = acp::UsageUpdate::new(status.usage.context_tokens, status.usage.context_window?);
                SessionUpdate::UsageUpdate(
                    usage.cost(status.usage.cost.map(|dollars| acp::Cost::new(dollars, "USD"))),
                )
            }
            Event::CallStart(call) if self.open.contains_key(&call.id) => {
                change(call.id, acp::ToolCallUpdateFields::new().status(ToolCallStatus::InProgress))
            }
            Event::CallStart(call) => {
                SessionUpdate::ToolCall(self.announce(&call).status(ToolCallStatus::InProgress))
            }
            Event::CallOutput { id, text, partial } => {
                let open = self.open.get_mut(&id).filter(|_| !text.is_empty() || !partial.is_empty())?;
                open.output += &text;
                open.output.drain(..open.output.floor_char_boundary(open.output.len().saturating_sub(8000)));
                change(
                    id,
                    acp::ToolCallUpdateFields::new().content(vec![
                        fenced("", last_lines(&(open.output.clone() + &partial), 40, 8000)).into(),
                    ]),
                )
            }
            Event::CallEnd(end) => {
                let diff = self.open.remove(&end.id).unwrap_or_default().diff;
                let blocks =
                    [("diff", &diff), ("", &end.output)].into_iter().filter(|(_, text)| !text.is_empty());
                let content = blocks
                    .map(|(language, text)| fenced(language, text))
                    .chain([end.summary.clone()])
                    .map(Into::into)
                    .collect::<Vec<_>>();
                let status = if end.ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
                change(
                    end.id,
                    acp::ToolCallUpdateFields::new().status(status).content(content).raw_output(json!(end)),
                )
            }
            _ => return None,
        })
    }

    fn announce(&mut self, call: &Call) -> acp::ToolCall {
        let (who, what) = call.action.heading();
        let (kind, diff) = match &call.action {
            Action::Command { .. } => (ToolKind::Execute, ""),
            Action::Read { .. } => (ToolKind::Read, ""),
            Action::Edit { diff, .. } => (ToolKind::Edit, diff.as_str()),
            Action::Tool { .. } => (ToolKind::Other, ""),
        };
        self.open.insert(call.id, Open { diff: diff.to_owned(), output: String::new() });
        let agent = call.agent.as_ref().map(|agent| format!("(child agent: {agent}) ")).unwrap_or_default();
        acp::ToolCall::new(
            format!("call_{}", call.id),
            format!("{agent}{who}: {}", revealed(&first_line(what, 200))),
        )
        .kind(kind)
        .raw_input(json!(call.action))
    }

    /// The call, for the client to show, and the question about it.
    pub fn permission(
        &mut self,
        session: &str,
        question: &Question,
    ) -> (SessionUpdate, acp::RequestPermissionRequest) {
        let subject = match &question.call.action {
            Action::Edit { diff, .. } => fenced("diff", &revealed(diff)),
            Action::Command { command, folder, .. } => {
                fenced("", &revealed(&format!("{command}\n\nin {folder}{}", question.manner_phrase())))
            }
            action => fenced("", &revealed(action.heading().1)),
        };
        let call = self
            .announce(&question.call)
            .content(vec![subject.into(), fenced("", &revealed(&question.reasons.join("\n"))).into()]);
        let options = [
            (ONCE, Some("Allow once"), PermissionOptionKind::AllowOnce),
            (ALWAYS, question.always.as_deref(), PermissionOptionKind::AllowAlways),
            (FOR_RUN, question.for_run.as_deref(), PermissionOptionKind::AllowAlways),
            ("no", Some("Refuse"), PermissionOptionKind::RejectOnce),
        ];
        let options = options
            .into_iter()
            .filter_map(|(id, name, kind)| Some(acp::PermissionOption::new(id, name?, kind)))
            .collect();
        (
            SessionUpdate::ToolCall(call.clone()),
            acp::RequestPermissionRequest::new(session.to_owned(), call.into(), options),
        )
    }
}

fn change(id: CallId, fields: acp::ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(format!("call_{id}"), fields))
}

/// Clients render Markdown, so the fence is longer than any run of backticks inside.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

/// Takes the answer to `Query::Shells`.
pub fn shell_option(list: &Shells) -> acp::SessionConfigOption {
    let choice = |id: &str, name: String, path: &str| {
        acp::SessionConfigSelectOption::new(id.to_owned(), name).description(path.to_owned())
    };
    let (name, path) = list.automatic.as_ref().map_or(("", ""), |shell| (&shell.name, &shell.path));
    let automatic = choice("auto", format!("Automatic ({name})"), path);
    let shells = list.shells.iter().map(|shell| choice(&shell.id, shell.name.clone(), &shell.path));
    let current = list.selected.as_ref().map_or("auto", |shell| &shell.id).to_owned();
    acp::SessionConfigOption::select(
        SHELL_OPTION,
        "Shell",
        current,
        [automatic].into_iter().chain(shells).collect::<Vec<_>>(),
    )
}

impl Updates {
    pub fn commands(&self) -> SessionUpdate {
        let built_in = COMMANDS.iter().filter(|command| !NOT_OFFERED.contains(&command.name));
        let built_in = built_in.map(|command| (command.name, command.help, command.arguments));
        // Any of these takes arguments, and an editor sends them only for a command with a hint.
        let own = self.prompts.iter().map(|prompt| {
            let hint = if prompt.arguments.is_empty() { "[ARGUMENTS]" } else { &prompt.arguments };
            (prompt.name.as_str(), prompt.description.as_str(), hint)
        });
        let offered = built_in.chain(own).map(|(name, help, arguments)| {
            let input = (!arguments.is_empty()).then(|| {
                acp::AvailableCommandInput::Unstructured(acp::UnstructuredCommandInput::new(arguments))
            });
            acp::AvailableCommand::new(name, help).input(input)
        });
        SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(offered.collect()))
    }
}
