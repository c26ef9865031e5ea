//! What a call comes to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::images::Image;
use crate::jobs::Job;
use crate::protocol::Shown;

/// What a tool returns. The executor masks all of it.
#[derive(Default)]
pub struct Done {
    /// For the user and the model. The executor cuts this to the bounds of a command's output, and logs the whole.
    pub output: String,
    /// `output` has been masked and bounded already.
    pub is_bounded: bool,
    /// For the model alone, after the output.
    pub details: String,
    /// For the model, after the text.
    pub images: Vec<Image>,
    pub failed: bool,
    /// A few words on how the call ended, for the user.
    pub summary: String,
    pub exit_code: Option<i32>,
    pub log: Option<PathBuf>,
    /// The result without what differs with every call, such as a pid or a duration. `None` if nothing does.
    pub stable_text: Option<String>,
    /// The call's purpose was to let time pass, and some did.
    pub waited: bool,
    /// The job that the command goes on as.
    pub job: Option<String>,
    /// A typed command that wants the keyboard.
    pub waiting_job: Option<Arc<Job>>,
}

impl Done {
    pub fn new(summary: impl Into<String>, details: impl Into<String>) -> Self {
        Self { summary: summary.into(), details: details.into(), ..Self::default() }
    }
}

pub fn pointer_to_log(path: &Path) -> String {
    format!("More of the output is in {}", path.display())
}

/// What the executor returns to whoever made the call.
pub struct CallResult {
    pub content: Vec<Content>,
    /// The call could not be carried out. A command that ran and failed does not count.
    pub is_error: bool,
    /// The user said no, so the model should hear of it before any other call runs.
    pub is_refused: bool,
    pub shown: Shown,
    pub finding: Finding,
    /// A typed command that wants the keyboard.
    pub waiting_job: Option<Arc<Job>>,
}

/// One block of a result.
pub enum Content {
    Text(String),
    Image(Image),
}

impl CallResult {
    pub fn text(&self) -> String {
        self.content
            .iter()
            .filter_map(|block| if let Content::Text(text) = block { Some(text.as_str()) } else { None })
            .collect()
    }

    pub fn images(&self) -> Vec<Image> {
        self.content
            .iter()
            .filter_map(|block| if let Content::Image(image) = block { Some(image.clone()) } else { None })
            .collect()
    }
}

/// What a call found out, less what differs each time. Equal findings mean that a repeated call learned nothing.
#[derive(Debug)]
pub enum Finding {
    Success(String),
    Failure(String),
    /// Waiting is not repetition, however often it is done.
    Waited,
}

impl Finding {
    pub(super) fn of(done: &Done) -> Self {
        if done.waited {
            return Self::Waited;
        }
        let text = done.stable_text.clone().unwrap_or_else(|| done.output.clone() + &done.details);
        if done.failed { Self::Failure(text) } else { Self::Success(text) }
    }
}
