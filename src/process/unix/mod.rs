//! Processes on Linux and macOS. Each command leads a POSIX session of its own, which gives it
//! a process group, takes away peri's terminal, and marks every descendant that does not detach.

mod foreground;
mod session;
mod stream;
mod tree;
mod watchdog;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

pub use foreground::TerminalLoan;
pub use stream::{Input, Output};
pub use tree::Tree;
use watchdog::Watchdog;
pub use watchdog::run_internal_role;

use super::{Invocation, Io, Process, SpawnError};

pub struct Spawner {
    watchdog: Arc<Watchdog>,
}

impl Spawner {
    /// `peri` is this program. `scratch` is a folder to remove if it is killed.
    pub fn new(peri: PathBuf, scratch: PathBuf) -> Self {
        Self { watchdog: Arc::new(Watchdog::new(peri, scratch)) }
    }

    pub fn spawn(&self, invocation: &Invocation) -> Result<Process, SpawnError> {
        self.try_spawn(invocation).map_err(|error| invocation.explain(error))
    }

    fn try_spawn(&self, invocation: &Invocation) -> io::Result<Process> {
        let mut command = invocation.command();
        let has_terminal = matches!(invocation.io, Io::Terminal(_));
        let (mut input, mut errors) = (None, None);
        let (ours, theirs) = match invocation.io {
            Io::Terminal(size) => stream::open_terminal(size)?,
            _ => pipe()?,
        };
        if has_terminal {
            command.stdin(theirs.try_clone()?);
            input = Some(Input::new(ours.try_clone()?)?);
        } else if invocation.keeps_stdin() {
            let (reader, writer) = pipe()?;
            command.stdin(reader);
            input = Some(Input::new(writer)?);
        } else {
            command.stdin(Stdio::null());
        }
        if invocation.keeps_stderr_apart() {
            let (reader, writer) = pipe()?;
            command.stderr(writer);
            errors = Some(Output::new(reader)?);
        } else {
            command.stderr(theirs.try_clone()?);
        }
        command.stdout(theirs);
        let output = Output::new(ours)?;
        // SAFETY: between fork and exec this makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                rustix::process::setsid()?;
                if has_terminal {
                    rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
                }
                Ok(())
            });
        }
        let tree = Tree::spawn(command, self.watchdog.clone())?;
        Ok(Process { tree, output, errors, input })
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}
