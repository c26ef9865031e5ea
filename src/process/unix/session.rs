//! Finds and signals the living processes of a command.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

/// Identifies a command's processes: those in its POSIX session, and those that have left it but carry its mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Session {
    pub leader: Pid,
    pub mark: Mark,
}

/// A random number that every descendant of a command inherits, however it detaches.
///
/// On Linux it is the soft limit on file locks, which the kernel has long ignored. Unlike the environment, a limit
/// survives `env -i` and a server that rewrites its title. macOS has no such limit, so there it is a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark(pub u64);

impl Mark {
    pub fn random() -> Self {
        Self(fastrand::u64(1 << 40..1 << 62))
    }

    /// Marks the calling process, on Linux. Async-signal-safe.
    pub fn apply(self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            // Under a hard limit this fails, and only the session is found.
            let _ =
                setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
        }
    }

    /// The variable that marks a process on macOS.
    #[cfg(not(target_os = "linux"))]
    pub fn variable(self) -> (&'static str, String) {
        ("PERI_COMMAND", self.0.to_string())
    }
}

/// A living process of a command.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub pid: Pid,
    pub name: String,
    /// The process has moved to a session of its own, as a daemon does.
    pub is_detached: bool,
}

impl Session {
    /// Lists the living processes, by checking every process on the machine.
    pub fn members(self) -> Vec<Member> {
        self.members_among(os::all_pids())
    }

    /// Whether a quick command whose leader has exited has certainly left nothing behind, which saves a scan of every
    /// process. The descendants of such a command can only have the pids that were allocated since the leader's.
    pub fn is_plainly_empty(self, started: Instant) -> bool {
        const TOO_SOON_TO_WRAP: Duration = Duration::from_millis(20);
        let leader = self.leader.as_raw_pid();
        let Some(last) = os::last_pid().filter(|last| (leader..leader + 64).contains(last)) else {
            return false;
        };
        let later = (leader + 1..=last).filter_map(Pid::from_raw);
        (last == leader || self.members_among(later).is_empty() && os::last_pid() == Some(last))
            && started.elapsed() < TOO_SOON_TO_WRAP
    }

    fn members_among(self, pids: impl Iterator<Item = Pid>) -> Vec<Member> {
        let member = |pid| Some(Member { pid, name: os::name_if_alive(pid)?, is_detached: !self.holds(pid) });
        pids.filter(|&pid| self.owns(pid)).filter_map(member).collect()
    }

    fn owns(self, pid: Pid) -> bool {
        self.holds(pid) || os::has_mark(pid, self.mark)
    }

    fn holds(self, pid: Pid) -> bool {
        // SAFETY: `getsid` takes and returns plain numbers. rustix's version cannot return the 0 of a kernel
        // thread.
        unsafe { libc::getsid(pid.as_raw_pid()) == self.leader.as_raw_pid() }
    }

    /// Signals the leader's process group, and the members that have moved to others.
    pub fn signal(self, signal: Signal) {
        // Sending a signal fails only if the target has ended already, or now belongs to another user.
        let _ = rustix::process::kill_process_group(self.leader, signal);
        for member in self.members() {
            if rustix::process::getpgid(Some(member.pid)) != Ok(self.leader) {
                let _ = os::signal_member(member.pid, self, signal);
            }
        }
    }

    /// Sends SIGTERM, then SIGCONT, since a stopped process acts on SIGTERM only once continued.
    pub fn terminate(self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    pub fn kill(self) {
        self.signal(Signal::KILL);
    }
}

/// The number that `pid` has in its own PID namespace. `None` where there are no such namespaces.
pub fn innermost_pid(pid: Pid) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

/// A descriptor that becomes readable when `pid`, which need not be our child, ends.
pub fn exit_event(pid: Pid) -> io::Result<OwnedFd> {
    os::exit_event(pid)
}

#[cfg(target_os = "linux")]
mod os {
    use rustix::process::{PidfdFlags, kill_process, pidfd_open, pidfd_send_signal};

    use super::*;

    pub fn all_pids() -> impl Iterator<Item = Pid> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
    }

    pub fn last_pid() -> Option<i32> {
        std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
    }

    pub fn has_mark(pid: Pid, mark: Mark) -> bool {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only fills in `limit`. rustix's version cannot read a limit without setting it.
        let read =
            unsafe { libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
        read == 0 && limit.rlim_cur == mark.0
    }

    pub fn name_if_alive(pid: Pid) -> Option<String> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, state) = stat.split_once('(')?.1.rsplit_once(") ")?;
        (!state.starts_with(['Z', 'X'])).then(|| name.to_owned())
    }

    pub fn exit_event(pid: Pid) -> io::Result<OwnedFd> {
        Ok(pidfd_open(pid, PidfdFlags::empty())?)
    }

    /// Signals `pid` if it is in `session`. A pidfd names one process for good, so a pid that is reused after
    /// the check is not hit.
    pub fn signal_member(pid: Pid, session: Session, signal: Signal) -> rustix::io::Result<()> {
        match exit_event(pid) {
            _ if !session.owns(pid) => Ok(()),
            Ok(fd) => pidfd_send_signal(fd, signal),
            Err(_) => kill_process(pid, signal),
        }
    }
}

#[cfg(target_os = "macos")]
mod os {
    use std::ptr;

    use rustix::event::kqueue::{self, Event, EventFilter, EventFlags, ProcessEvents};

    use super::*;

    pub fn all_pids() -> impl Iterator<Item = Pid> {
        // SAFETY: with no buffer the call only counts; with one, it is given the true size in bytes.
        let pids = unsafe {
            let room = usize::try_from(libc::proc_listallpids(ptr::null_mut(), 0)).unwrap_or(0) + 256;
            let mut pids = vec![0; room];
            libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32);
            pids
        };
        pids.into_iter().filter_map(Pid::from_raw)
    }

    pub fn last_pid() -> Option<i32> {
        None
    }

    pub fn has_mark(pid: Pid, mark: Mark) -> bool {
        let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw_pid()];
        let mut arguments = vec![0u8; 1 << 18];
        let mut length = arguments.len();
        // SAFETY: the call is given the true size of the buffer, and writes back how much of it was filled.
        let read = unsafe {
            libc::sysctl(name.as_mut_ptr(), 3, arguments.as_mut_ptr().cast(), &mut length, ptr::null_mut(), 0)
        };
        let (variable, value) = mark.variable();
        read == 0
            && memchr::memmem::find(&arguments[..length], format!("\0{variable}={value}\0").as_bytes())
                .is_some()
    }

    /// Needs no check for zombies: on macOS they have no session, so `Session::owns` has already excluded them.
    pub fn name_if_alive(pid: Pid) -> Option<String> {
        let mut name = [0u8; 256];
        // SAFETY: the call is given the true size of the buffer.
        let length =
            unsafe { libc::proc_name(pid.as_raw_pid(), name.as_mut_ptr().cast(), name.len() as u32) };
        Some(String::from_utf8_lossy(name.get(..usize::try_from(length).ok()?)?).into_owned())
    }

    pub fn exit_event(pid: Pid) -> io::Result<OwnedFd> {
        let queue = kqueue::kqueue()?;
        let exit = Event::new(
            EventFilter::Proc { pid, flags: ProcessEvents::EXIT },
            EventFlags::ADD,
            ptr::null_mut(),
        );
        // SAFETY: the event names no descriptor that could be closed before the queue.
        unsafe { kqueue::kevent(&queue, &[exit], &mut [] as &mut [Event; 0], None)? };
        Ok(queue)
    }

    pub fn signal_member(pid: Pid, session: Session, signal: Signal) -> rustix::io::Result<()> {
        if session.owns(pid) { rustix::process::kill_process(pid, signal) } else { Ok(()) }
    }
}
