//! What takes the keys while it is open: a question, a picker, the pager or a job's terminal.

pub mod attach;
mod job_log;
pub mod key_prompt;
pub mod pager;
pub mod picker;
pub mod question;
