//! peri's own tools, a file for each. A new one also needs a line in `TOOLS`.

mod delegate;
mod edit;
mod patch;
mod read;
mod shell;
mod tasks;
mod write;

pub use patch::Patch;

use super::executor::Registration;

/// In the order in which the model is told of them.
pub const TOOLS: &[Registration] = &[
    Registration::of::<shell::RunShellCommand>(),
    Registration::of::<tasks::CheckAsyncTasks>(),
    Registration::of::<read::ReadFile>(),
    Registration::of::<write::WriteFile>(),
    Registration::of::<edit::EditFile>(),
    Registration::of::<delegate::Delegate>(),
];
