//! Why a call did not work. The model reads these, so each says what to do instead.

use crate::backend::BackendError;
use crate::jobs::JobError;
use crate::sandbox::SandboxError;

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("there is no tool called `{name}`. The tools are: {known}")]
    Unknown { name: String, known: String },
    #[error("wrong arguments: {0}")]
    Arguments(String),
    #[error(
        "the arguments were cut off or were not a JSON object, so nothing was run. Send the call again, shorter if it was long."
    )]
    CutOff,
    #[error("the user refused this, and it was not done.{}", .note.as_ref().map_or(" Do not try it another way; ask what they want.".into(), |note| format!(" They said: {note}")))]
    Refused { note: Option<String> },
    #[error("not done: the user's settings deny `{0}`. Do not try it another way.")]
    Denied(String),
    #[error("not done: this needs approval, and nobody can be asked.\n{concerns}\n{remedy}")]
    Unattended { concerns: String, remedy: String },
    #[error("interrupted by the user")]
    Interrupted,
    #[error("could not {verb} {path}: {source}")]
    File { verb: &'static str, path: String, source: std::io::Error },
    #[error("{0} has changed since you read it, so it was left alone. Read it again.")]
    Changed(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl ToolError {
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Refused { .. } => "refused",
            Self::Denied(_) => "denied",
            Self::Unattended { .. } => "not approved",
            Self::Interrupted => "interrupted",
            _ => "failed",
        }
    }
}

impl From<tokio::task::JoinError> for ToolError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Failed(error.to_string())
    }
}
