//! What front ends and the runtime say to each other: `Op`s in, `Event`s out, plain data in both.

mod asker;
mod call;
mod channel;
mod input;
pub mod keys;
mod menu;
mod query;
mod question;

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

pub use asker::Asker;
pub use call::{Action, Call, CallEnd, CallId, FileDiff, FileTexts, Shown, Syntax, ToolSpec, elapsed};
pub use channel::{EventReceiver, Events, event_channel};
pub use input::Input;
pub use menu::{Menu, MenuItem, Topic};
pub use query::{Choices, Environment, JobInfo, Os, Query, QueryAnswer, ShellInfo, Shells};
pub use question::{Answer, Question};

use crate::images::Attachment;

/// A slash command that comes from a file.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PromptInfo {
    pub name: String,
    pub description: String,
    pub arguments: String,
}

/// Who drives a runtime, as far as that changes what the runtime does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FrontEnd {
    /// The TUI or `--plain`. The end of a job starts a turn.
    #[default]
    Terminal,
    /// peri exits when the first turn ends.
    Exec,
    /// It opens conversations itself, cannot take a key unseen, and listens only during a prompt.
    Editor,
    /// `peri mcp`. Another agent makes the calls.
    ToolServer,
}

/// Something that the user did.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    /// Input that waits for the running turn, unless it is a slash command that acts at once.
    Submit(Input),
    /// A message that joins the running turn instead of waiting for its end.
    Steer(String),
    /// An image for the next message.
    Attach(Attachment),
    /// Ask for `Event::ImagePasted`.
    PasteImage,
    /// Return the last queued line to the draft.
    TakeBack,
    Interrupt,
    /// Move the running command to the background.
    Background,
    /// Change to the next approval mode, at once.
    NextApprovalMode,
    Answer {
        question: u64,
        answer: Answer,
    },
    /// The answer to `Event::KeyPrompt`, or `None` to decline. It is never shown or recorded.
    ProviderKey(Option<String>),
    /// Follow a job's log with `Event::JobLog`, or stop following.
    Watch(Option<String>),
    /// Follow all of a job's log with `Event::JobOutput`, or stop following.
    ReadLog(Option<String>),
    /// Raw input for the attached terminal. It is never recorded.
    Keys(Vec<u8>),
    /// The room that the front end has for an attached terminal.
    Resize(Size),
    Detach,
    /// Ask for `Event::Completions` of a partly typed slash command.
    Complete(String),
    /// `Event::Answered` follows, with the same `id`.
    Query {
        id: u64,
        query: Query,
    },
    Shutdown,
}

/// Something to show.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Status(Status),
    /// Work has begun; `Idle` follows when none is left.
    Busy,
    /// The user's message or slash command, as it takes effect.
    User {
        text: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// The model's reply is whole.
    ReplyEnd,
    /// The reply so far is void, because it failed or was refused.
    ReplyDropped,
    CallStart(Call),
    /// `text` follows the output so far. `partial` is the part that can still change.
    CallOutput {
        id: CallId,
        text: String,
        partial: String,
    },
    CallEnd(CallEnd),
    Question(Question),
    QuestionClosed {
        id: u64,
    },
    /// Asks for a provider's key, which must not be echoed.
    KeyPrompt {
        title: String,
    },
    KeyPromptClosed,
    Notice {
        level: Level,
        text: String,
    },
    Menu(Menu),
    /// New contents for a menu, if it is still open.
    MenuUpdate(Menu),
    JobLog {
        id: String,
        text: String,
    },
    /// As `CallOutput`, from the start of the log.
    JobOutput {
        id: String,
        text: String,
        partial: String,
    },
    /// The job `old` has been started again as `new`.
    JobRestarted {
        old: String,
        new: String,
    },
    /// The lines that wait for the running turn.
    Queue {
        lines: Vec<String>,
        /// So many at the start wait only for the running call.
        steering: usize,
    },
    /// Inputs that were not carried out, and go back to the user in this order.
    Draft {
        #[serde(skip)]
        inputs: Vec<Input>,
    },
    /// The skills and prompt commands, if there are any.
    Prompts {
        prompts: Vec<PromptInfo>,
    },
    Completions {
        line: String,
        choices: Vec<Completion>,
    },
    /// The image on the clipboard has been saved, for the draft to mention.
    ImagePasted {
        path: std::path::PathBuf,
    },
    Attached {
        id: String,
    },
    /// Escape sequences that draw the attached terminal. They are generated from its cells, never copied from the program.
    Screen {
        drawing: String,
        application_cursor: bool,
    },
    Detached,
    /// Put part of the transcript on the clipboard.
    Copy {
        what: Copyable,
    },
    /// The answer to `/diff`. Its secrets have been masked.
    Diff {
        files: Vec<FileDiff>,
    },
    /// The answer to `/help`. Front ends add their keys.
    Help {
        text: String,
    },
    Answered {
        id: u64,
        result: Result<QueryAnswer, String>,
    },
    /// Another conversation has begun; if it has a past, that is replayed next.
    Conversation {
        id: String,
    },
    Idle {
        outcome: Outcome,
        /// How many calls and connections were refused since the last `Idle` because nobody could be asked.
        refused: u64,
    },
    /// Everything has been stopped. No event follows.
    Exited {
        resume: Option<String>,
    },
}

impl Event {
    /// Visits every text that could hold a secret. What goes back to the user's own draft is left as they wrote it.
    fn for_each_text(&mut self, visit: &mut dyn FnMut(&mut String)) {
        match self {
            Self::User { text }
            | Self::Text { text }
            | Self::Reasoning { text }
            | Self::Notice { text, .. }
            | Self::JobLog { text, .. }
            | Self::Screen { drawing: text, .. }
            | Self::Answered { result: Err(text), .. } => visit(text),
            Self::CallStart(call) => call.action.for_each_text(visit),
            Self::CallOutput { text, partial, .. } | Self::JobOutput { text, partial, .. } => {
                [text, partial].into_iter().for_each(visit)
            }
            Self::CallEnd(end) => [&mut end.summary, &mut end.output].into_iter().for_each(visit),
            Self::Question(question) => {
                question.call.action.for_each_text(visit);
                question
                    .reasons
                    .iter_mut()
                    .chain(&mut question.for_run)
                    .chain(&mut question.always)
                    .for_each(visit);
            }
            Self::Menu(menu) | Self::MenuUpdate(menu) => {
                let cells = menu.items.iter_mut().flat_map(|item| &mut item.columns);
                cells.chain(&mut menu.error).chain([&mut menu.title]).for_each(visit);
            }
            Self::Prompts { prompts } => prompts.iter_mut().for_each(|prompt| visit(&mut prompt.description)),
            Self::Queue { lines, .. } => lines.iter_mut().for_each(visit),
            // Listed, so that a new kind of event has to be considered.
            Self::Status(_)
            | Self::Busy
            | Self::ReplyEnd
            | Self::ReplyDropped
            | Self::QuestionClosed { .. }
            | Self::KeyPrompt { .. }
            | Self::KeyPromptClosed
            | Self::Draft { .. }
            | Self::Completions { .. }
            | Self::ImagePasted { .. }
            | Self::JobRestarted { .. }
            | Self::Attached { .. }
            | Self::Detached
            | Self::Copy { .. }
            | Self::Diff { .. }
            | Self::Help { .. }
            | Self::Answered { result: Ok(_), .. }
            | Self::Conversation { .. }
            | Self::Idle { .. }
            | Self::Exited { .. } => {}
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// How the last piece of work ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Interrupted,
    Failed,
    /// The model refused. For scripts that is one more way to fail.
    #[serde(rename = "failed")]
    Refused,
    /// No model has been chosen, or its key is missing.
    #[serde(rename = "failed")]
    NeedsSignIn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Copyable {
    Answer,
    Code,
    Command,
}

/// A whole line that completes what was typed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Completion {
    pub line: String,
    pub help: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Status {
    pub model: Option<String>,
    pub shell: String,
    /// The workspace, with its host if that is remote.
    pub folder: String,
    pub approve: ApprovalMode,
    pub sandbox: SandboxState,
    pub jobs: usize,
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Usage {
    /// The size of the conversation as the model last saw it.
    pub context_tokens: u64,
    pub context_window: Option<u64>,
    /// US dollars so far, where the price is known.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalMode {
    /// Commands run in the sandbox. Without one, this is `Ask`.
    #[default]
    Auto,
    Ask,
    Edits,
    All,
}

impl ApprovalMode {
    pub const ALL: [Self; 4] = [Self::Auto, Self::Ask, Self::Edits, Self::All];

    /// The mode that Shift-Tab leads to, which is never `All`.
    pub fn next(self) -> Self {
        match self {
            Self::Auto => Self::Ask,
            Self::Ask => Self::Edits,
            Self::Edits | Self::All => Self::Auto,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Ask => "ask",
            Self::Edits => "edits",
            Self::All => "all",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxState {
    /// It has not been needed yet, or is starting.
    #[default]
    Untried,
    /// It has proved itself.
    On,
    /// There is none, for this reason.
    Unavailable(String),
}

/// The size of a terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub rows: NonZeroU16,
    pub cols: NonZeroU16,
}

impl Size {
    /// Anything smaller than 2x2 is rounded up: a wide character needs two columns.
    pub fn new(rows: u16, cols: u16) -> Self {
        let side = |n: u16| NonZeroU16::MIN.saturating_add(n.clamp(2, 1000) - 1);
        Self { rows: side(rows), cols: side(cols) }
    }
}

impl Default for Size {
    fn default() -> Self {
        Self::new(40, 120)
    }
}
