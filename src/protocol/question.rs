//! A request for the user's approval, and the answers to it.

use serde::Serialize;

use super::Call;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Question {
    pub id: u64,
    pub call: Call,
    /// Which parts need approval, and why.
    pub reasons: Vec<String>,
    /// What `Answer::Always` would do, if that answer is offered.
    pub always: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Once,
    Always,
    /// Run this command instead.
    Edited(String),
    No {
        note: Option<String>,
    },
}
