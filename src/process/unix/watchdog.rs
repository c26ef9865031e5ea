//! A second process that ends every command if peri dies without doing so, even by SIGKILL.
//!
//! It reads a pipe that only peri holds open. Each message is one `i32`: a session to watch,
//! the negative of one to forget, or 0 to forget them all.

use std::collections::HashSet;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};

use super::session;
use crate::process::GRACE;

const FLAG: &str = "--internal-watchdog";

pub struct Watchdog {
    peri: PathBuf,
    scratch: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    sessions: HashSet<Pid>,
}

struct Running {
    child: Child,
    pipe: PipeWriter,
    /// Held so that a write never raises SIGPIPE in a command that is starting.
    _reader: PipeReader,
}

/// How a new child makes itself known.
pub struct Report(PipeWriter);

impl Report {
    /// Async-signal-safe.
    pub fn own_pid(&self) -> io::Result<()> {
        (&self.0).write_all(&rustix::process::getpid().as_raw_pid().to_ne_bytes())
    }
}

impl Running {
    fn tell(&mut self, message: i32) {
        // If it has died, the next command starts another.
        let _ = self.pipe.write_all(&message.to_ne_bytes());
    }
}

impl Watchdog {
    pub fn new(peri: PathBuf, scratch: PathBuf) -> Self {
        Self { peri, scratch, state: Mutex::default() }
    }

    /// The child reports itself before it runs anything, so there is no moment at which it is unwatched.
    pub fn watch_new(&self, launch: impl FnOnce(Report) -> io::Result<Pid>) -> io::Result<Pid> {
        let state = &mut *self.state.lock();
        state.running.take_if(|running| !matches!(running.child.try_wait(), Ok(None)));
        let running = match &mut state.running {
            Some(running) => running,
            none => none.insert(self.start(&state.sessions)?),
        };
        let session = launch(Report(running.pipe.try_clone()?)).inspect_err(|_| {
            // Which pid reported itself, if any did, is unknown here: send the whole list again.
            running.tell(0);
            state.sessions.iter().for_each(|session| running.tell(session.as_raw_pid()));
        })?;
        state.sessions.insert(session);
        Ok(session)
    }

    pub fn forget(&self, session: Pid) {
        let mut state = self.state.lock();
        state.sessions.remove(&session);
        if let Some(running) = &mut state.running {
            running.tell(-session.as_raw_pid());
        }
    }

    fn start(&self, sessions: &HashSet<Pid>) -> io::Result<Running> {
        let (reader, pipe) = io::pipe()?;
        let mut command = Command::new(&self.peri);
        command.arg0("peri").arg(FLAG).arg(&self.scratch).env_clear().current_dir("/");
        // In a group of its own, it is spared a signal to peri's.
        command.process_group(0).stdin(reader.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command
            .spawn()
            .map_err(|error| io::Error::other(format!("its watchdog did not start: {error}")))?;
        let mut running = Running { child, pipe, _reader: reader };
        sessions.iter().for_each(|session| running.tell(session.as_raw_pid()));
        Ok(running)
    }
}

impl Drop for Watchdog {
    /// Every tree holds the watchdog, so none is left by now.
    fn drop(&mut self) {
        if let Some(running) = &mut self.state.get_mut().running {
            let _ = running.child.kill();
            let _ = running.child.wait();
        }
    }
}

/// Acts as the watchdog, if that is what this process was started as.
pub fn run_internal_role() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let scratch = args.next().filter(|flag| flag == FLAG).and(args.next())?;
    watch(scratch.as_ref());
    Some(ExitCode::SUCCESS)
}

fn watch(scratch: &Path) {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let mut sessions = HashSet::new();
    let mut message = [0; 4];
    while io::stdin().read_exact(&mut message).is_ok() {
        let number = i32::from_ne_bytes(message);
        match Pid::from_raw(number.saturating_abs()) {
            Some(session) if number > 0 => drop(sessions.insert(session)),
            Some(session) => drop(sessions.remove(&session)),
            None => sessions.clear(),
        }
    }
    sessions.iter().copied().for_each(session::terminate);
    let began = Instant::now();
    while !sessions.is_empty() && began.elapsed() < GRACE * 2 {
        std::thread::sleep(GRACE / 50);
        // An empty session's number is free for reuse, so it is never looked at again.
        sessions.retain(|&session| !session::members(session).is_empty());
        if began.elapsed() > GRACE / 2 {
            sessions.iter().for_each(|&session| session::signal(session, Signal::KILL));
        }
    }
    // Whatever it was started with, it removes only a folder of peri's.
    if scratch.file_name().is_some_and(|name| name.to_string_lossy().starts_with("peri-")) {
        let _ = std::fs::remove_dir_all(scratch);
    }
}
