//! Processes on Linux and macOS. Each command leads a POSIX session of its own, which gives it
//! a process group, takes away peri's terminal, and marks every descendant that does not detach.

#[cfg(target_os = "linux")]
mod descriptors;
mod foreground;
mod launch;
mod session;
mod startup;
mod stream;
mod suspend;
mod tree;
#[cfg(target_os = "linux")]
mod vfork;
mod waiting;
mod watchdog;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

#[cfg(target_os = "linux")]
pub use descriptors::raise_descriptor_limit;
pub use foreground::{TerminalLoan, fail_background_reads, is_in_background};
pub use launch::Streams;
#[cfg(target_os = "linux")]
pub use launch::{Launched, Parent, launch, lead_session};
pub use session::Mark;
pub use startup::{hide_variables, is_ignored, normalise_signals};
pub use stream::{Input, Output, register};
pub use suspend::suspend;
pub use tree::Tree;
pub use waiting::activity;
use watchdog::Watchdog;

use super::{Enclosure, Invocation, Io, Process, SpawnError};

/// Runs the watchdog or the spooler, if this process was started as one of them.
pub fn run_internal_role() -> Option<ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        watchdog::FLAG => watchdog::watch(std::env::var_os(watchdog::SCRATCH)?.as_ref()),
        suspend::FLAG => drop(suspend::spool()),
        _ => return None,
    }
    Some(ExitCode::SUCCESS)
}

pub struct Spawner {
    watchdog: Arc<Watchdog>,
}

impl Spawner {
    /// `peri` is this program. `scratch` is a folder to remove if it is killed.
    pub fn new(peri: PathBuf, scratch: PathBuf) -> Self {
        Self { watchdog: Arc::new(Watchdog::new(peri, scratch)) }
    }

    /// If the watchdog does not start, the next command tries again and reports why.
    pub(super) fn start_watchdog(&self) {
        self.watchdog.start_ahead();
    }

    pub fn spawn(&self, invocation: &Invocation) -> Result<Process, SpawnError> {
        self.spawn_in(invocation, None)
    }

    /// The tree holds on to `enclosure` for as long as it lives.
    pub fn spawn_in(
        &self,
        invocation: &Invocation,
        enclosure: Option<Arc<dyn Enclosure>>,
    ) -> Result<Process, SpawnError> {
        self.try_spawn(invocation, enclosure).map_err(|error| invocation.explain(error))
    }

    fn try_spawn(
        &self,
        invocation: &Invocation,
        enclosure: Option<Arc<dyn Enclosure>>,
    ) -> io::Result<Process> {
        let has_terminal = matches!(invocation.io, Io::Terminal(_));
        let devices = enclosure.as_ref().map_or("/dev".into(), |enclosure| enclosure.devices());
        let mut input = None;
        let mut errors = None;
        let mut with_terminal = None;
        let (ours, theirs) = match &invocation.io {
            Io::Terminal(size) => {
                let (ours, theirs, name) = stream::open_terminal(&devices, *size)?;
                // gpg's agent prompts for a passphrase on the terminal that this names.
                with_terminal.insert(invocation.clone()).env.push(("GPG_TTY".into(), Some(name.into())));
                (ours, theirs)
            }
            Io::Log(path) => (pipe()?.0, crate::files::append(path)?.into()),
            _ => pipe()?,
        };
        let invocation = with_terminal.as_ref().unwrap_or(invocation);
        let stdin = if has_terminal {
            input = Some(Input::new(ours.try_clone()?)?);
            theirs.try_clone()?
        } else if invocation.keeps_stdin() {
            let (reader, writer) = pipe()?;
            input = Some(Input::new(writer)?);
            reader
        } else {
            std::fs::File::open(devices.join("null"))?.into()
        };
        let stderr = if invocation.keeps_stderr_apart() {
            let (reader, writer) = pipe()?;
            errors = Some(Output::new(reader)?);
            writer
        } else {
            theirs.try_clone()?
        };
        let output = Output::new(ours)?;
        let tree = self.spawn_on(invocation, [stdin, theirs, stderr], enclosure)?;
        Ok(Process { tree, output, errors, input })
    }

    /// Starts a program on streams that the caller has made.
    pub fn spawn_on(
        &self,
        invocation: &Invocation,
        streams: Streams,
        enclosure: Option<Arc<dyn Enclosure>>,
    ) -> io::Result<Tree> {
        let has_terminal = matches!(invocation.io, Io::Terminal(_));
        let mark = Mark::random();
        #[cfg(not(target_os = "linux"))]
        let invocation = &{
            let (name, value) = mark.variable();
            let mut marked = invocation.clone();
            marked.env.push((name.into(), Some(value.into())));
            marked
        };
        Tree::spawn(self.watchdog.clone(), mark, enclosure.clone(), |registration| {
            // The watchdog ends the enclosure, and so need not know of this command.
            #[cfg(target_os = "linux")]
            if let Some(enclosure) = enclosure {
                return enclosure.launch(invocation, streams, mark)?.into_pid();
            }
            let prepare = move || launch::lead_session(has_terminal).and_then(|()| registration.register());
            // SAFETY: `prepare` makes only async-signal-safe system calls, writes to no shared memory, and needs
            // next to no stack.
            unsafe {
                #[cfg(target_os = "linux")]
                return launch(invocation, streams, Parent::Caller, prepare)?.into_pid();
                #[cfg(not(target_os = "linux"))]
                return launch::launch(invocation, streams, prepare);
            }
        })
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}
