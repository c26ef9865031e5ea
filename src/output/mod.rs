//! Turns the bytes that a command writes into bounded, clean text.

mod capture;
mod cleaner;
mod clixml;
mod colours;
mod decoder;
mod diff;
mod lines;
mod log;
mod recent_logs;
mod screen;
mod store;
mod text;

pub use capture::{Capture, Cursor, Seen};
pub use clixml::Clixml;
pub use decoder::Encoding;
pub use diff::{Diff, cut_line};
pub use recent_logs::RecentLogs;
pub use store::WHOLE_BYTES;
pub use text::{bounded, byte_size, first_line, last_lines, printable, revealed};
