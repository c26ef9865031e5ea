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
    },
    Tool {
        name: String,
        detail: String,
    },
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
    /// Where the output is, if `output` is not all of it.
    pub log: Option<PathBuf>,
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
