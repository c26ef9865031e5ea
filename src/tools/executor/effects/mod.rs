//! The things that a call can do. Each is plain data until the executor has approved it.

mod child;
mod command;
mod command_result;
mod file;
mod job;
mod patch;
mod server;

pub use child::{Delegate, StartChild};
pub use command::Command;
pub use file::{OpenFile, Page, Read, Target, Write};
pub use job::{JobTarget, UseJobs};
pub use patch::{FileChange, Move};
pub use server::CallServer;

use super::{Context, Overlap};
use crate::approval::{Subject, Verdict};
use crate::protocol::Action;
use crate::tools::error::ToolError;

pub trait Effect: Send + Sync {
    /// What the user is shown.
    fn action(&self) -> Action;

    /// What approval must judge. `None` for an effect that needs no approval in any mode.
    fn subject(&self) -> Option<Subject>;

    fn overlap(&self) -> Overlap {
        Overlap::Never
    }

    /// What the user should know about how it would run.
    fn manner(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Takes on the conditions under which `verdict` was given.
    fn constrain(&mut self, _verdict: &Verdict) {}

    /// Takes the text that the user wrote in place of the model's. Only a command can be rewritten.
    fn rewrite(&mut self, _text: String) -> Result<(), ToolError> {
        Err(ToolError::Refused { note: None })
    }
}

/// An effect that may happen, with the methods that make it happen. Only `Context::approve` creates one.
pub struct Approved<'a, E> {
    effect: E,
    context: &'a mut Context,
}

impl Context {
    pub(super) async fn approve<E: Effect>(&mut self, mut effect: E) -> Result<Approved<'_, E>, ToolError> {
        self.decide(&mut effect).await?;
        self.reporter.start();
        Ok(Approved { effect, context: self })
    }
}
