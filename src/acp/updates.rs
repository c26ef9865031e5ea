//! Events in the protocol's terms.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{
    self as acp, ContentChunk, PermissionOptionKind, SessionUpdate, ToolCallContent, ToolCallStatus, ToolKind,
};
use serde_json::json;

use crate::output::{first_line, last_lines, revealed};
use crate::protocol::{Action, Call, CallId, Event, FileTexts, PromptInfo, Question};
use crate::runtime::COMMANDS;

pub const ONCE: &str = "once";
pub const FOR_RUN: &str = "run";
pub const ALWAYS: &str = "always";
/// An editor has its own ways to do these, or no terminal to do them in.
const NOT_OFFERED: [&str; 7] = ["new", "resume", "copy", "tty", "env", "login", "quit"];

pub struct Updates {
    /// The session's folder, which the paths of calls start at.
    folder: PathBuf,
    /// The calls that the client knows of, each with what it shows so far.
    open: HashMap<CallId, Open>,
    pub prompts: Vec<PromptInfo>,
}

#[derive(Default)]
struct Open {
    changes: Vec<ToolCallContent>,
    output: String,
    /// It is only a question, and ends with its answer.
    stands_alone: bool,
}

impl Updates {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: HashMap::new(), prompts: Vec::new() }
    }

    pub fn of(&mut self, event: Event) -> Option<SessionUpdate> {
        let say = |text: String| SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into()));
        Some(match event {
            Event::User { text } => SessionUpdate::UserMessageChunk(ContentChunk::new(text.into())),
            Event::Text { text } => say(text),
            Event::QuestionClosed { id } if self.open.get(&id)?.stands_alone => {
                self.open.remove(&id);
                change(id, acp::ToolCallUpdateFields::new().status(ToolCallStatus::Completed))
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
                // A patch is asked about file by file, and the user may have edited a command.
                let acp::ToolCall { title, content, locations, .. } = self.announce(&call);
                let fields =
                    acp::ToolCallUpdateFields::new().title(title).content(content).locations(locations);
                change(call.id, fields.status(ToolCallStatus::InProgress))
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
                let mut content = self.open.remove(&end.id).unwrap_or_default().changes;
                content.extend((!end.output.is_empty()).then(|| fenced("", &end.output).into()));
                content.push(end.summary.clone().into());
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
        let (kind, changes, locations) = match &call.action {
            Action::Command { .. } => (ToolKind::Execute, Vec::new(), Vec::new()),
            Action::Read { path } => (ToolKind::Read, Vec::new(), vec![self.location(path)]),
            Action::Edit { path, diff, files, .. } if files.is_empty() => {
                let shown = (!diff.is_empty()).then(|| fenced("diff", &revealed(diff)).into());
                (ToolKind::Edit, Vec::from_iter(shown), vec![self.location(path)])
            }
            Action::Edit { files, .. } => {
                let diff = |file: &FileTexts| {
                    acp::Diff::new(self.folder.join(&file.path), &file.new).old_text(file.old.clone()).into()
                };
                let location = |file: &FileTexts| self.location(&file.path).line(first_changed_line(file));
                (ToolKind::Edit, files.iter().map(diff).collect(), files.iter().map(location).collect())
            }
            Action::Tool { .. } => (ToolKind::Other, Vec::new(), Vec::new()),
        };
        self.open.insert(call.id, Open { changes: changes.clone(), ..Open::default() });
        let agent = call.agent.as_ref().map(|agent| format!("(child agent: {agent}) ")).unwrap_or_default();
        acp::ToolCall::new(
            format!("call_{}", call.id),
            format!("{agent}{who}: {}", revealed(&first_line(what, 200))),
        )
        .kind(kind)
        .content(changes)
        .locations(locations)
        .raw_input(json!(call.action))
    }

    fn location(&self, path: &str) -> acp::ToolCallLocation {
        acp::ToolCallLocation::new(self.folder.join(path))
    }

    /// The call, for the client to show, and the question about it.
    pub fn permission(
        &mut self,
        session: &str,
        question: &Question,
    ) -> (SessionUpdate, acp::RequestPermissionRequest) {
        let mut call = self.announce(&question.call);
        self.open.entry(question.id).or_default().stands_alone = question.stands_alone;
        let subject = match &question.call.action {
            Action::Edit { .. } => None,
            Action::Command { command, folder, .. } => {
                Some(format!("{command}\n\nin {folder}{}", question.manner_phrase()))
            }
            action => Some(action.heading().1.to_owned()),
        };
        let texts = subject.into_iter().chain([question.reasons.join("\n")]);
        call.content.extend(texts.map(|text| fenced("", &revealed(&text)).into()));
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

fn first_changed_line(file: &FileTexts) -> u32 {
    let pairs = file.old.as_deref().unwrap_or_default().lines().zip(file.new.lines());
    pairs.take_while(|(old, new)| old == new).count() as u32 + 1
}

fn change(id: CallId, fields: acp::ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(format!("call_{id}"), fields))
}

/// Clients render Markdown, so the fence is longer than any run of backticks inside.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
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
