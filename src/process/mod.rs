//! Starts a process tree, waits for it and stops it, in the same way on every OS.

mod collect;
mod memory;
mod scratch;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;
use std::fmt;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub use collect::{Bounds, Collected, RunError};
pub use memory::{release_freed_memory, tune_allocator};
pub use scratch::Scratch;
#[cfg(unix)]
pub use unix::{
    Input, Mark, Output, Spawner, Streams, TerminalLoan, Tree, activity, fail_background_reads,
    hide_variables, is_ignored, is_in_background, normalise_signals, register, run_internal_role, suspend,
};
#[cfg(target_os = "linux")]
pub use unix::{Launched, Parent, launch, lead_session, raise_descriptor_limit};
#[cfg(windows)]
pub use windows::{Input, Output, Spawner, Tree, activity, run_internal_role};

use crate::protocol::Size;

/// How long a tree has to end by itself once it has been asked to.
pub const GRACE: Duration = Duration::from_secs(1);

/// Exactly what to start.
#[derive(Debug, Clone, Default)]
pub struct Invocation {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Ends a Windows command line exactly as it is, for programs with quoting rules of their own.
    pub raw_tail: Option<String>,
    pub folder: PathBuf,
    /// Changes to peri's own environment; `None` removes a variable.
    pub env: Vec<(String, Option<OsString>)>,
    pub io: Io,
    /// Set when the program only relays to a command that runs elsewhere.
    pub relay: Option<Relay>,
}

/// What a process's standard streams are connected to.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Io {
    /// Stdin is closed. Stdout and stderr share one pipe, which keeps their order.
    #[default]
    Pipe,
    TwoPipes,
    /// Three pipes, for a server that peri talks to.
    Duplex,
    /// PowerShell writes its stdout and stderr to these files itself.
    Files([PathBuf; 2]),
    Terminal(Size),
    /// Stdout and stderr go straight to this new file, so that the command does not need peri.
    Log(PathBuf),
}

/// `ssh`, `wsl.exe` or a container engine. Its stdin is held open as a lifeline: closing that ends the far command.
#[derive(Debug, Clone)]
pub struct Relay {
    /// Names the command on the far side.
    pub id: String,
    /// Whether the far side's reports can get through.
    pub has_reports: bool,
    /// What it means when the relay ends without a report.
    pub failure: String,
    /// Every process on the far side ends with peri.
    pub is_enclosed: bool,
    /// Takes `id` when the relay is stopped, where the far terminal would otherwise stay open.
    pub hang_ups: Option<tokio::sync::mpsc::UnboundedSender<String>>,
}

impl Relay {
    /// What each of the far side's reports starts with.
    pub fn marker(&self) -> Option<String> {
        self.has_reports.then(|| format!("\x1e{}", self.id))
    }
}

/// A place that confines the commands started in it, none of whose processes may outlive peri.
pub trait Enclosure: Send + Sync {
    /// The path by which peri reaches the commands' `/dev`.
    fn devices(&self) -> PathBuf;

    /// Starts the program inside, as a child of peri's that leads a session and carries `mark`.
    #[cfg(target_os = "linux")]
    fn launch(&self, invocation: &Invocation, streams: Streams, mark: Mark) -> io::Result<Launched>;
}

pub struct Process {
    pub tree: Tree,
    pub output: Output,
    /// Stderr, if it is kept apart.
    pub errors: Option<Output>,
    pub input: Option<Input>,
}

/// A process that has left its command's POSIX session, in order to outlive the command.
#[derive(Debug, Clone, PartialEq)]
pub struct Daemon {
    /// As its command sees it.
    pub pid: u32,
    pub name: String,
    /// It is in the sandbox or a throw-away container, and so ends with peri after all.
    pub is_enclosed: bool,
}

impl Daemon {
    /// Names the first few of `daemons`.
    pub fn list(daemons: &[Self]) -> String {
        const MOST: usize = 8;
        let mut names: Vec<_> =
            daemons.iter().take(MOST).map(|daemon| format!("{} (pid {})", daemon.name, daemon.pid)).collect();
        names.extend((daemons.len() > MOST).then(|| format!("and {} more", daemons.len() - MOST)));
        names.join(", ")
    }
}

/// The path by which to start this program again.
pub fn own_program() -> io::Result<PathBuf> {
    // This link holds even when the program's file has been replaced by an upgrade.
    let link =
        Some(PathBuf::from("/proc/self/exe")).filter(|link| cfg!(target_os = "linux") && link.exists());
    link.map_or_else(std::env::current_exe, Ok)
}

/// How a terminal is set to pass input on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discipline {
    Lines,
    /// By the line, without echo.
    Password,
    /// Key by key.
    Keys,
}

/// What a command in a terminal is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// It is blocked until input comes.
    Reading,
    /// It takes keys, and waits for several things at once, of which those may be one.
    Listening,
    /// It is computing, or waiting for something else.
    Busy,
    Unknown,
}

/// How the first process of a tree ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) => None,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Only these numbers are the same on every Unix.
        let names = [
            (1, "HUP"),
            (2, "INT"),
            (3, "QUIT"),
            (4, "ILL"),
            (6, "ABRT"),
            (8, "FPE"),
            (9, "KILL"),
            (11, "SEGV"),
            (13, "PIPE"),
            (14, "ALRM"),
            (15, "TERM"),
        ];
        match *self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => match names.iter().find(|(number, _)| *number == signal) {
                Some((_, name)) => write!(f, "signal {signal} (SIG{name})"),
                None => write!(f, "signal {signal}"),
            },
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("the folder {} does not exist, so the command was not run", .0.display())]
    NoFolder(PathBuf),
    #[error("{} is no longer there, so the command was not run. Choose a shell with /shell.", .0.display())]
    NoProgram(PathBuf),
    #[error("the command is too long for this system ({0} bytes). Put it in a script file and run that.")]
    TooLong(usize),
    #[error("the command contains a NUL character, which no program can receive")]
    Nul,
    #[error("could not start {} in {}: {source}", .program.display(), .folder.display())]
    Other { program: PathBuf, folder: PathBuf, source: io::Error },
}

impl Invocation {
    fn keeps_stdin(&self) -> bool {
        self.relay.is_some() || self.io == Io::Duplex
    }

    fn keeps_stderr_apart(&self) -> bool {
        matches!(self.io, Io::TwoPipes | Io::Duplex)
    }

    #[cfg(not(target_os = "linux"))]
    fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).current_dir(&self.folder);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The OS gives one error for several causes; this finds which it was.
    fn explain(&self, source: io::Error) -> SpawnError {
        if !self.folder.is_dir() {
            SpawnError::NoFolder(self.folder.clone())
        } else if self.program.is_absolute() && !self.program.exists() {
            SpawnError::NoProgram(self.program.clone())
        } else if self.args.iter().any(|arg| arg.contains('\0')) {
            SpawnError::Nul
        } else if matches!(source.kind(), io::ErrorKind::ArgumentListTooLong | io::ErrorKind::InvalidFilename)
        {
            SpawnError::TooLong(self.args.iter().map(String::len).max().unwrap_or(0))
        } else {
            SpawnError::Other { program: self.program.clone(), folder: self.folder.clone(), source }
        }
    }
}
