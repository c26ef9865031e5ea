//! A second process that ends every command if peri dies without doing so, even by SIGKILL.
//!
//! The watchdog reads a pipe that only peri holds open. Each message is an `i32` and a mark: the leader of a
//! session to watch, the negative of one to forget, or 0 to forget them all.

use std::collections::HashSet;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::process::Pid;

use super::session::{Mark, Session};
use crate::process::GRACE;

pub const FLAG: &str = "--internal-watchdog";
/// The variable that names the folder to remove. Other users can see an argument, and could create the folder first.
pub const SCRATCH: &str = "PERI_SCRATCH";

/// Peri's handle to the watchdog process, which starts before the first command and is restarted if found dead.
pub struct Watchdog {
    peri: PathBuf,
    scratch: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    sessions: HashSet<Session>,
}

struct Running {
    child: Child,
    pipe: PipeWriter,
    /// Held so that a write never raises SIGPIPE in a command that is starting.
    _reader: PipeReader,
}

/// The watchdog's pipe, on which a new child registers itself before exec.
pub struct Registration(PipeWriter, Mark);

fn encode(number: i32, mark: Mark) -> [u8; 16] {
    (i128::from(number) << 64 | i128::from(mark.0)).to_ne_bytes()
}

impl Registration {
    /// Marks the calling process, and tells the watchdog to watch its session. Async-signal-safe.
    pub fn register(&self) -> io::Result<()> {
        self.1.apply();
        (&self.0).write_all(&encode(rustix::process::getpid().as_raw_pid(), self.1))
    }
}

impl Running {
    fn send(&mut self, number: i32, mark: Mark) {
        // If the watchdog has died, the next command starts another.
        let _ = self.pipe.write_all(&encode(number, mark));
    }
}

impl Watchdog {
    pub fn new(peri: PathBuf, scratch: PathBuf) -> Self {
        Self { peri, scratch, state: Mutex::default() }
    }

    pub fn start_ahead(&self) {
        let state = &mut *self.state.lock();
        let _ = self.revive(&mut state.running, &state.sessions);
    }

    fn revive<'a>(
        &self,
        running: &'a mut Option<Running>,
        sessions: &HashSet<Session>,
    ) -> io::Result<&'a mut Running> {
        running.take_if(|running| !matches!(running.child.try_wait(), Ok(None)));
        Ok(match running {
            Some(running) => running,
            none => none.insert(self.start(sessions)?),
        })
    }

    /// Starts a watched session. `launch` must have the child call `Registration::register` before exec, so that the
    /// command is never running unwatched.
    pub fn watch_new(
        &self,
        mark: Mark,
        launch: impl FnOnce(Registration) -> io::Result<Pid>,
    ) -> io::Result<Session> {
        let state = &mut *self.state.lock();
        let running = self.revive(&mut state.running, &state.sessions)?;
        let leader = launch(Registration(running.pipe.try_clone()?, mark)).inspect_err(|_| {
            // Which pid reported itself, if any did, is unknown here: send the whole list again.
            running.send(0, mark);
            for session in &state.sessions {
                running.send(session.leader.as_raw_pid(), session.mark);
            }
        })?;
        let session = Session { leader, mark };
        state.sessions.insert(session);
        Ok(session)
    }

    /// Stops watching `session`, so that a later reuse of its ID is not signalled.
    pub fn forget(&self, session: Session) {
        let mut state = self.state.lock();
        state.sessions.remove(&session);
        if let Some(running) = &mut state.running {
            running.send(-session.leader.as_raw_pid(), session.mark);
        }
    }

    fn start(&self, sessions: &HashSet<Session>) -> io::Result<Running> {
        let (reader, pipe) = io::pipe()?;
        let mut command = Command::new(&self.peri);
        command.arg0("peri").arg(FLAG).env_clear().env(SCRATCH, &self.scratch).current_dir("/");
        // In its own process group, the watchdog is spared signals sent to peri's group.
        command.process_group(0).stdin(reader.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command
            .spawn()
            .map_err(|error| io::Error::other(format!("its watchdog did not start: {error}")))?;
        let mut running = Running { child, pipe, _reader: reader };
        for session in sessions {
            running.send(session.leader.as_raw_pid(), session.mark);
        }
        Ok(running)
    }
}

impl Drop for Watchdog {
    /// Kills the watchdog process. Every `Tree` holds the `Watchdog`, so no tree is left by now.
    fn drop(&mut self) {
        if let Some(running) = &mut self.state.get_mut().running {
            let _ = running.child.kill();
            let _ = running.child.wait();
        }
    }
}

/// Tracks sessions until peri's pipe closes, then ends those sessions and removes `scratch`.
pub fn watch(scratch: &Path) {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let mut sessions = HashSet::new();
    let mut message = [0; 16];
    while io::stdin().read_exact(&mut message).is_ok() {
        let message = i128::from_ne_bytes(message);
        let number = (message >> 64) as i32;
        match Pid::from_raw(number.saturating_abs())
            .map(|leader| Session { leader, mark: Mark(message as u64) })
        {
            Some(session) if number > 0 => drop(sessions.insert(session)),
            Some(session) => drop(sessions.remove(&session)),
            None => sessions.clear(),
        }
    }
    for &session in &sessions {
        session.terminate();
    }
    let began = Instant::now();
    while !sessions.is_empty() && began.elapsed() < GRACE * 2 {
        std::thread::sleep(GRACE / 50);
        // An empty session's ID is free for reuse, so that session is never looked at again.
        sessions.retain(|&session| !session.members().is_empty());
        if began.elapsed() > GRACE / 2 {
            for &session in &sessions {
                session.kill();
            }
        }
    }
    // Whatever path the watchdog was given, only a folder named like peri's own is removed.
    if scratch.file_name().is_some_and(|name| name.to_string_lossy().starts_with("peri-")) {
        crate::files::remove_tree(scratch);
    }
}
