//! A tool call, or a command of the user's, as front ends show it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub type CallId = u64;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Call {
    pub id: CallId,
    /// The child agent that made the call, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// A `!` command.
    #[serde(skip)]
    pub by_user: bool,
    #[serde(flatten)]
    pub action: Action,
}

/// What a call does, as the user is shown it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Command {
        command: String,
        shell: String,
        syntax: Syntax,
        folder: String,
    },
    Read {
        path: String,
    },
    /// `diff` is in unified form, without file headers.
    Edit {
        path: String,
        diff: String,
        /// The file does not exist yet.
        #[serde(skip)]
        is_new: bool,
        /// Only for an editor, which makes its own diff. Empty if a file is too large for that, or is moved.
        #[serde(skip)]
        files: Vec<FileTexts>,
    },
    Tool {
        name: String,
        detail: String,
    },
}

/// A file before and after an edit, with its secrets masked.
#[derive(Debug, Clone, PartialEq)]
pub struct FileTexts {
    pub path: String,
    /// `None` for a new file.
    pub old: Option<String>,
    pub new: String,
}

/// The language that a command is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    Posix,
    Fish,
    PowerShell,
    Cmd,
}

impl Action {
    /// Visits the texts that came from a model, a user or a file.
    pub fn for_each_text(&mut self, visit: &mut dyn FnMut(&mut String)) {
        match self {
            Self::Command { command, folder, .. } => [command, folder].into_iter().for_each(visit),
            Self::Read { path } => visit(path),
            Self::Edit { path, diff, .. } => [path, diff].into_iter().for_each(visit),
            Self::Tool { name, detail } => [name, detail].into_iter().for_each(visit),
        }
    }

    /// Who acts, and on what: `("Bash", "ls")`, `("Read", "a.txt")`.
    pub fn heading(&self) -> (&str, &str) {
        match self {
            Self::Command { shell, command, .. } => (shell, command),
            Self::Read { path } => ("Read", path),
            Self::Edit { path, .. } => ("Edit", path),
            Self::Tool { name, detail } => (name, detail),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct CallEnd {
    pub id: CallId,
    pub ok: bool,
    /// A few words on how it ended, such as `exit 0` or `timed out`.
    pub summary: String,
    pub exit_code: Option<i32>,
    pub millis: u64,
    /// The start and end of a command's output, or another tool's result.
    pub output: String,
    /// The call could not be carried out, and `output` is peri's own explanation.
    #[serde(skip)]
    pub is_error: bool,
    /// Where the output is, if `output` is not all of it.
    pub log: Option<PathBuf>,
    /// The job that the command goes on as.
    #[serde(skip)]
    pub job: Option<String>,
}

/// How a call looked on the screen, to show it again on resuming. This is part of the saved format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub action: Action,
    pub ok: bool,
    pub summary: String,
    pub millis: u64,
    /// How many bytes at the start of the result's text are the output that was shown.
    pub output_bytes: usize,
}

/// One file's part in `/diff`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FileDiff {
    pub path: String,
    /// In words, such as `new, +3 -0`.
    pub status: String,
    /// In unified form, without file headers. Empty if `status` says why it is not shown.
    pub diff: String,
}

impl FileDiff {
    pub fn heading(&self) -> String {
        format!("{} ({})", self.path, self.status)
    }

    pub fn to_text(&self) -> String {
        format!("{}\n{}", self.heading(), self.diff)
    }
}

/// A tool as a model is told of it. `parameters` is a JSON Schema.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// Shared, since the list of tools is made and compared for every request.
    pub parameters: std::sync::Arc<serde_json::Value>,
}

/// A duration as people read it: `12ms`, `3.4s`, `5m07s`, `2h05m`, `3d`.
pub fn elapsed(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f32()),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ 3600..86_400 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d", s / 86_400),
    }
}
