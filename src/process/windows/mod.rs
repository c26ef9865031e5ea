//! Processes on Windows. Each command is in a Job Object that ends its processes when peri's handle closes,
//! however peri ends, so no watchdog is needed.

mod console;
mod job;
mod stream;
mod tree;

use std::io;
use std::os::windows::io::BorrowedHandle;
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

pub use console::run_internal_role;
pub use stream::{Input, Output};
pub use tree::Tree;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use self::job::JobObject;
use super::{Activity, Discipline, Enclosure, Invocation, Io, Process, SpawnError};
use crate::protocol::Size;

/// Starts commands, each in a Job Object of its own.
pub struct Spawner {
    peri: PathBuf,
}

impl Spawner {
    /// `peri` is the path of this program, which doubles as the console helper.
    pub fn new(peri: PathBuf, _scratch: PathBuf) -> Self {
        Self { peri }
    }

    /// Windows has no enclosures, and a command that was meant for one must not run without.
    pub fn spawn_in(
        &self,
        invocation: &Invocation,
        enclosure: Option<Arc<dyn Enclosure>>,
    ) -> Result<Process, SpawnError> {
        match enclosure {
            Some(_) => Err(invocation.explain(io::ErrorKind::Unsupported.into())),
            None => self.spawn(invocation),
        }
    }

    pub fn spawn(&self, invocation: &Invocation) -> Result<Process, SpawnError> {
        // Spawning would hide a missing program or folder: the console helper would still start, and ConPTY's
        // launcher would pick another folder.
        let paths_exist = invocation.folder.is_dir()
            && (invocation.program.is_relative() || invocation.program.symlink_metadata().is_ok());
        let spawned = JobObject::new().and_then(|job| match invocation.io {
            _ if !paths_exist => Err(io::ErrorKind::NotFound.into()),
            Io::Terminal(size) => in_terminal(&console::around(invocation, &self.peri, &job), size, job),
            _ if invocation.raw_tail.is_some() => piped(&console::around(invocation, &self.peri, &job), job),
            _ => piped(invocation, job),
        });
        spawned.map_err(|error| invocation.explain(error))
    }
}

/// Windows does not show what a process is waiting for.
pub fn activity(_: u32, _: Discipline) -> Activity {
    Activity::Unknown
}

fn piped(invocation: &Invocation, job: JobObject) -> io::Result<Process> {
    let mut command = invocation.command();
    let (reader, writer) = io::pipe()?;
    let errors = invocation.keeps_stderr_apart().then(io::pipe).transpose()?;
    let (errors, error_writer) = errors.unzip();
    command.stderr(error_writer.map_or_else(|| writer.try_clone(), Ok)?).stdout(writer);
    if let Io::Log(path) = &invocation.io {
        // MSYS programs cannot write to a handle that may only append.
        let log = crate::files::create(path)?;
        command.stderr(log.try_clone()?).stdout(log);
    }
    command.stdin(if invocation.keeps_stdin() { Stdio::piped() } else { Stdio::null() });
    // The child gets a hidden console of its own, and stays suspended until it is in the job.
    let mut child = command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED).spawn()?;
    let input = child.stdin.take().map(|stdin| Input::new(Box::new(stdin), None));
    let tree = Tree::adopt(job, child.id(), child.into())?;
    Ok(Process { tree, output: Output::new(reader), errors: errors.map(Output::new), input })
}

fn in_terminal(invocation: &Invocation, size: Size, job: JobObject) -> io::Result<Process> {
    let pair = portable_pty::native_pty_system().openpty(stream::pty_size(size)).map_err(io::Error::other)?;
    let mut command = portable_pty::CommandBuilder::new(&invocation.program);
    command.args(&invocation.args);
    command.cwd(&invocation.folder);
    // portable-pty starts from the registry's variables, which would undo the user's PATH.
    command.env_clear();
    for (name, value) in std::env::vars_os() {
        command.env(name, value);
    }
    for (name, value) in &invocation.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        }
    }
    let child = pair.slave.spawn_command(command).map_err(io::Error::other)?;
    let (pid, handle) = child.process_id().zip(child.as_raw_handle()).ok_or(io::ErrorKind::NotFound)?;
    // SAFETY: `child` keeps the handle open until it has been duplicated.
    let tree = Tree::adopt(job, pid, unsafe { BorrowedHandle::borrow_raw(handle) }.try_clone_to_owned()?)?;
    let output = Output::new(pair.master.try_clone_reader().map_err(io::Error::other)?);
    let input = Input::new(pair.master.take_writer().map_err(io::Error::other)?, Some(pair.master));
    Ok(Process { tree, output, errors: None, input: Some(input) })
}
