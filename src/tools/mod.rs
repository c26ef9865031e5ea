//! The tools that a model can call, and the one executor that runs them.
//!
//! Every call takes the same path: parse the arguments, prepare, decide, checkpoint, run, mask and bound, report. A tool only
//! prepares and runs. It is handed the means to act by the executor, once its effect has been approved.

mod arguments;
mod builtin;
mod document;
mod error;
mod executor;
mod mismatch;
mod result;
mod tool;

pub use executor::{Delegate, Executor, Request, Role, Services, Typed};
pub use result::{CallResult, Finding};
