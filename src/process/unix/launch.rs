//! Starts a program, running a hook in the child just before exec.

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::Pid;

use crate::process::Invocation;

/// Stdin, stdout and stderr.
pub type Streams = [OwnedFd; 3];

/// Whose child a new process is. Only Linux can give it to another.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy, PartialEq)]
pub enum Parent {
    Caller,
    CallersParent,
}

/// A new process, which its parent has to reap even if it could not start the program.
#[cfg(target_os = "linux")]
pub struct Launched {
    pub pid: Pid,
    pub failure: Option<io::Error>,
}

#[cfg(target_os = "linux")]
impl Launched {
    /// Call this in the parent.
    pub fn into_pid(self) -> io::Result<Pid> {
        let Some(failure) = self.failure else { return Ok(self.pid) };
        let _ = rustix::process::waitpid(Some(self.pid), rustix::process::WaitOptions::empty());
        Err(failure)
    }
}

/// Makes the calling process the leader of a new session. With `has_terminal`, stdin becomes that session's terminal.
/// Async-signal-safe.
pub fn lead_session(has_terminal: bool) -> io::Result<()> {
    rustix::process::setsid()?;
    if has_terminal {
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    Ok(())
}

/// Starts the program, and calls `prepare` in the child just before exec.
///
/// # Safety
///
/// `prepare` must be async-signal-safe. Callers are shared with Linux, where the child shares our memory and
/// runs on a small stack (64 KiB) with no guard page, so `prepare` must not allocate, lock, panic or use much
/// stack.
#[cfg(not(target_os = "linux"))]
pub unsafe fn launch(
    invocation: &Invocation,
    [stdin, stdout, stderr]: Streams,
    prepare: impl Fn() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Pid> {
    let mut command = invocation.command();
    // SAFETY: as the caller has promised.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, prepare) };
    Ok(Pid::from_child(&command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?))
}

/// Starts the program, and calls `prepare` in the child just before exec.
///
/// For a `pre_exec` hook the standard library forks, which takes longer the more memory peri holds. Here the
/// child shares our memory until exec, as in `posix_spawn`.
///
/// # Safety
///
/// `prepare` must be async-signal-safe. On Linux the child shares our memory and runs on a small stack (64
/// KiB) with no guard page, so `prepare` must not allocate, lock, panic or use much stack.
#[cfg(target_os = "linux")]
pub unsafe fn launch(
    invocation: &Invocation,
    streams: Streams,
    parent: Parent,
    prepare: impl Fn() -> io::Result<()>,
) -> io::Result<Launched> {
    use std::collections::BTreeMap;
    use std::ffi::{CString, OsStr};
    use std::os::unix::ffi::OsStrExt;

    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    for (name, value) in &invocation.env {
        match value {
            Some(value) => variables.insert(name.into(), value.to_owned()),
            None => variables.remove(OsStr::new(name)),
        };
    }
    let variables = variables.into_iter().map(|(name, value)| c_string(&[name, value].join("=".as_ref())));
    let variables = variables.collect::<Result<Vec<_>, _>>()?;
    let words = [invocation.program.as_ref()].into_iter().chain(invocation.args.iter().map(OsStr::new));
    let words = words.map(c_string).collect::<Result<Vec<_>, _>>()?;
    let folder = c_string(invocation.folder.as_ref())?;
    let [argv, envp] = [&words, &variables]
        .map(|list| list.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    let exec = || {
        rustix::stdio::dup2_stdin(&streams[0])?;
        rustix::stdio::dup2_stdout(&streams[1])?;
        rustix::stdio::dup2_stderr(&streams[2])?;
        rustix::process::chdir(folder.as_c_str())?;
        prepare()?;
        super::descriptors::restore_descriptor_limit();
        // SAFETY: this is the child, and both lists end in a null and point at strings that outlive the call.
        unsafe {
            super::vfork::reset_signals();
            libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
        }
        Err(io::Error::last_os_error())
    };
    // SAFETY: besides `prepare`, `exec` makes only system calls, on memory that was allocated above.
    unsafe { super::vfork::run_in_child(&exec, parent) }
}
