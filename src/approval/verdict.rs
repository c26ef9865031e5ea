//! What approval decides, and why.

use std::fmt;

use super::GitGuard;
use crate::sandbox::Leave;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    /// The `deny` rule that forbids the call.
    pub denied_by: Option<String>,
    /// What needs approval. Nothing does if this is empty.
    pub concerns: Vec<Concern>,
    /// What the user could grant to settle every concern from now on.
    pub grant: Option<Grant>,
    /// Set if git passed as a read only on the condition that it runs with these variables.
    pub git_guard: Option<GitGuard>,
    /// Set if the call is to run in the sandbox, with what it may do there beyond the usual.
    pub sandbox: Option<Leave>,
    /// The call is known to change nothing, and so needs no checkpoint.
    pub only_reads: bool,
}

impl Verdict {
    /// The concerns in words. Neighbouring parts with one reason share a line.
    pub fn reasons(&self) -> Vec<String> {
        let alike = |a: &Concern, b: &Concern| a.reason == b.reason && a.part.is_some() && b.part.is_some();
        let line = |concerns: &[Concern]| {
            let parts: Vec<_> = concerns.iter().filter_map(|concern| concern.part.as_deref()).collect();
            Concern { part: (!parts.is_empty()).then(|| parts.join("`, `")), ..concerns[0].clone() }
                .to_string()
        };
        self.concerns.chunk_by(alike).map(line).collect()
    }

    pub fn is_allowed(&self) -> bool {
        self.denied_by.is_none() && self.concerns.is_empty()
    }

    /// Whether the call would be asked about in every mode.
    pub fn has_trap(&self) -> bool {
        self.concerns.iter().any(|concern| matches!(concern.reason, Reason::Trap(_)))
    }

    /// Whether a wider sandbox might do instead.
    pub fn leaves_sandbox(&self) -> bool {
        self.concerns.last().is_some_and(|concern| concern.reason == Reason::LeavesSandbox)
    }
}

/// What an answer of "always", or "for this run", gives.
#[derive(Debug, Clone, PartialEq)]
pub enum Grant {
    /// Narrow rules.
    Rules(Vec<String>),
    /// Narrow rules for leaving the sandbox.
    Outside(Vec<String>),
    /// This very call, until peri exits.
    Repeat(String),
    /// Any input to one job.
    Input(String),
    /// The `edits` mode, until peri exits.
    Edits,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Concern {
    /// The part of a command line that raises the concern. `None` if the whole call does.
    pub part: Option<String>,
    pub reason: Reason,
}

impl From<Reason> for Concern {
    fn from(reason: Reason) -> Self {
        Self { part: None, reason }
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.part {
            Some(part) => write!(f, "`{part}`: {}", self.reason),
            None => self.reason.fmt(f),
        }
    }
}

/// Why something cannot happen without a question. Paths are as the user is shown them.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Reason {
    #[error("it uses files on a remote host, which cannot be checked from here")]
    Remote,
    #[error("{0} is outside the workspace")]
    Outside(String),
    #[error("{0} goes through a link that cannot be followed")]
    BrokenLink(String),
    #[error("{0} is likely to hold a secret")]
    Secret(String),
    #[error("{0} is one of your own settings or histories")]
    Personal(String),
    #[error("{0} has another hard link, which may be outside the workspace")]
    HardLink(String),
    #[error("{0} can change which programs run")]
    ControlsPrograms(String),
    #[error("{0} has too many files to check")]
    TooManyFiles(String),
    #[error("it changes a file")]
    Edit,
    #[error("it writes to a file")]
    Redirect,

    #[error("this is not understood well enough to judge")]
    NotUnderstood,
    #[error("it is not known to only read")]
    NotAReader,
    #[error(
        "an answer of \"always\" does not cover this form, which may destroy, write elsewhere or show a secret"
    )]
    BeyondSavedRule,
    #[error("this {0} is a program in the workspace")]
    WorkspaceProgram(String),
    #[error("{0} is not known to be harmless")]
    UnknownOption(String),
    /// A reader is used in a way that may do more than read. The text says how.
    #[error("{0}")]
    MoreThanReads(&'static str),
    #[error("{0} decided as it runs")]
    Dynamic(Dynamic),
    #[error("what {0} matches cannot be checked")]
    UnclearGlob(String),
    #[error("{pattern} matches {name}, which would be read as an option")]
    GlobMatchesOption { pattern: String, name: String },
    #[error("it may hold a secret")]
    SecretVariable,
    #[error("this variable can change what runs")]
    ControllingVariable,

    #[error("it would show {0}, which is likely to hold a secret")]
    ShowsSecret(String),
    #[error("it would show {0}, which is outside the workspace")]
    ShowsOutside(String),
    #[error("which files it would show cannot be checked")]
    UnclearContents,
    #[error("this repository's own configuration ({0}) would run a program")]
    RepositoryRunsProgram(String),
    #[error("git's configuration could not be checked")]
    UnclearConfiguration,

    #[error("this may change the repository, and /undo cannot take that back")]
    WritesGit,
    #[error(
        "a rule allows that in a call of its own, but here the rest of the line would get the same access"
    )]
    RuleIsForItAlone,
    #[error("outside the sandbox it can read, change and send anything that you can")]
    LeavesSandbox,
    #[error("it goes on running after peri has exited")]
    OutlivesPeri,
    #[error("{0} is protected, as are all files that decide which programs run or that /undo cannot restore")]
    Protected(String),

    /// A dangerous mistake, which is asked about in every mode.
    #[error("{0}")]
    Trap(String),
    #[error("input to a running program can do anything that the program can")]
    TerminalInput,
    #[error("what this tool does is up to its server")]
    ServerTool,
    #[error("and perhaps more")]
    RestNotJudged,
}

/// What cannot be known about a command before it runs.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Dynamic {
    #[error("which program this runs is")]
    Program,
    #[error("its arguments are")]
    Arguments,
    #[error("which files it reads is")]
    Files,
    #[error("the folder is")]
    Folder,
}
