//! Keys and other events from the user's terminal, for both interfaces that read it.

mod burst;
#[cfg_attr(unix, path = "tty.rs")]
#[cfg_attr(windows, path = "console.rs")]
mod source;

pub use burst::Bursts;
pub use source::{Events, events};
