//! Black-box tests: the real binary, real shells and a real terminal. Only the model is scripted.

mod support;

#[cfg(unix)]
mod acp;
#[cfg(unix)]
mod approvals;
#[cfg(unix)]
mod children;
mod command_line;
#[cfg(unix)]
mod commands;
mod connecting;
#[cfg(target_os = "linux")]
mod containers;
mod conversations;
mod cost;
#[cfg(unix)]
mod executor;
mod failed_replies;
mod files;
mod guidance;
#[cfg(unix)]
mod images;
#[cfg(unix)]
mod jobs;
#[cfg(unix)]
mod keeping;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
#[cfg(unix)]
mod mcp;
mod models;
#[cfg(unix)]
mod orphans;
#[cfg(unix)]
mod own_shell;
mod powershell;
mod providers;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(unix)]
mod round_trips;
#[cfg(unix)]
mod sandbox;
mod settings;
#[cfg(unix)]
mod shells;
#[cfg(target_os = "linux")]
mod soak;
#[cfg(unix)]
mod surroundings;
#[cfg(unix)]
mod suspension;
#[cfg(unix)]
mod terminals;
#[cfg(unix)]
mod tty;
#[cfg(unix)]
mod tui;
mod undo;
#[cfg(unix)]
mod upgrade;
#[cfg(windows)]
mod windows;
