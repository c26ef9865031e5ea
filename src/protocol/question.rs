//! A request for the user's approval, and the answers to it.

use serde::Serialize;

use super::Call;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Question {
    pub id: u64,
    pub call: Call,
    /// How a command would run, where that is not plainly: `outside the sandbox`, `as a job`, `in a terminal`.
    pub manner: Vec<&'static str>,
    /// Which parts need approval, and why.
    pub reasons: Vec<String>,
    /// What `Answer::ForRun` would do, if that answer is offered.
    pub for_run: Option<String>,
    /// What `Answer::Always` would do, if that answer is offered.
    pub always: Option<String>,
    /// Whether `Answer::Edited` is offered.
    #[serde(skip)]
    pub is_editable: bool,
    /// No call follows the answer, as none does after a question about a connection.
    #[serde(skip)]
    pub stands_alone: bool,
}

impl Question {
    /// `manner` as the end of a sentence.
    pub fn manner_phrase(&self) -> String {
        self.manner.iter().map(|manner| format!(", {manner}")).collect()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Once,
    /// Until peri exits.
    ForRun,
    Always,
    /// Use this text instead of the action's own.
    Edited(String),
    No {
        note: Option<String>,
    },
}
