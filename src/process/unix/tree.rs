//! One command's processes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::select_all;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::io::Interest;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::session::{self, Mark, Member, Session};
use super::stream::register;
use super::watchdog::{Registration, Watchdog};
use crate::process::{Daemon, Enclosure, Exit, GRACE};

/// A command's processes. Dropping the `Tree` kills them all, unless only daemons were left when it last looked
/// and it has no enclosure.
pub struct Tree {
    leader: Arc<Leader>,
    started: Instant,
    child_changed: unix::Signal,
    /// Nothing is left in the command's own session.
    ended: bool,
    /// What the last scan found outside that session.
    daemons: Vec<Member>,
    enclosure: Option<Arc<dyn Enclosure>>,
    is_released: bool,
    /// The leader is known to have exited.
    has_exited: bool,
}

/// The session's first process, which is reaped only when this is dropped. Until then no other process can be given its
/// pid, so the group and session of that number are certainly ours.
struct Leader {
    session: Session,
    watchdog: Arc<Watchdog>,
}

impl Tree {
    pub(super) fn spawn(
        watchdog: Arc<Watchdog>,
        mark: Mark,
        enclosure: Option<Arc<dyn Enclosure>>,
        launch: impl FnOnce(Registration) -> io::Result<Pid>,
    ) -> io::Result<Self> {
        let child_changed = unix::signal(SignalKind::child())?;
        let started = Instant::now();
        let leader = Arc::new(Leader { session: watchdog.watch_new(mark, launch)?, watchdog });
        Ok(Self {
            leader,
            started,
            child_changed,
            ended: false,
            daemons: Vec::new(),
            enclosure,
            is_released: false,
            has_exited: false,
        })
    }

    pub fn pid(&self) -> u32 {
        self.leader.session.leader.as_raw_pid().unsigned_abs()
    }

    /// The leader's pid as the command itself sees it.
    pub fn own_pid(&self) -> u32 {
        self.as_seen_inside(self.leader.session.leader)
    }

    fn as_seen_inside(&self, pid: Pid) -> u32 {
        let inner = self.enclosure.as_ref().and_then(|_| session::innermost_pid(pid));
        inner.unwrap_or(pid.as_raw_pid().unsigned_abs())
    }

    /// Waits for the leader alone.
    pub async fn exited(&mut self) -> Exit {
        loop {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            match rustix::process::waitid(WaitId::Pid(self.leader.session.leader), peek) {
                Ok(None) => self.child_changed.recv().await,
                Ok(Some(status)) => {
                    self.has_exited = true;
                    return status
                        .terminating_signal()
                        .map_or(Exit::Code(status.exit_status().unwrap_or(-1)), Exit::Signal);
                }
                Err(_) => return Exit::Code(-1),
            };
        }
    }

    /// The names of the processes that are still running, daemons aside.
    pub async fn survivors(&mut self) -> Vec<String> {
        self.attached().await.into_iter().map(|member| member.name).collect()
    }

    /// Lists the daemons that the command has left running. From now on they outlive peri, unless they are
    /// enclosed or `stop` is called.
    pub async fn release_daemons(&mut self) -> Vec<Daemon> {
        if self.ended && !self.daemons.is_empty() {
            if self.enclosure.is_none() {
                self.leader.watchdog.forget(self.leader.session);
            }
            self.daemons = self.scan(Session::members).await;
        }
        let daemon = |member: &Member| Daemon {
            pid: self.as_seen_inside(member.pid),
            is_enclosed: self.enclosure.is_some(),
            name: member.name.clone(),
        };
        self.daemons.iter().map(daemon).collect()
    }

    /// Lets every process outlive peri, unless `stop` is called.
    pub fn release(&mut self) {
        self.is_released = true;
        self.leader.watchdog.forget(self.leader.session);
    }

    /// Waits until nothing is running but daemons.
    pub async fn wait_until_empty(&mut self) {
        while let members @ [_, ..] = &self.attached().await[..] {
            wait_for_any(members).await;
        }
    }

    /// Sends every process SIGTERM, daemons too, and after `grace` SIGKILL.
    pub async fn stop(&mut self, grace: Duration) {
        if !grace.is_zero() {
            self.scan(Session::terminate).await;
            let _ = timeout(grace, self.wait_until_all_gone()).await;
        }
        // Killing again catches a child that was forked in between. A process that cannot be killed is given up on.
        for _ in 0..5 {
            if self.ended && self.daemons.is_empty() {
                break;
            }
            self.scan(Session::kill).await;
            let _ = timeout(GRACE / 10, self.wait_until_all_gone()).await;
        }
    }

    async fn wait_until_all_gone(&mut self) {
        while let members @ [_, ..] = &[self.rescan().await, self.daemons.clone()].concat()[..] {
            wait_for_any(members).await;
        }
    }

    /// The processes in the command's own session.
    async fn attached(&mut self) -> Vec<Member> {
        self.ended = self.ended || self.has_exited && self.leader.session.is_plainly_empty(self.started);
        if self.ended { Vec::new() } else { self.rescan().await }
    }

    /// Looks at every process again, and returns those in the command's own session.
    async fn rescan(&mut self) -> Vec<Member> {
        let (daemons, attached): (_, Vec<_>) =
            self.scan(Session::members).await.into_iter().partition(|member| member.is_detached);
        self.daemons = daemons;
        self.ended = attached.is_empty();
        attached
    }

    /// Runs `work` on the session in another thread, since it looks at every process on the machine.
    async fn scan<T: Default + Send + 'static>(&self, work: fn(Session) -> T) -> T {
        let leader = self.leader.clone();
        tokio::task::spawn_blocking(move || work(leader.session)).await.unwrap_or_default()
    }
}

/// Waits for one of `members` to end. Any one of them may detach instead, which raises no event.
async fn wait_for_any(members: &[Member]) {
    let event = |member: &Member| register(session::exit_event(member.pid)?, Interest::READABLE);
    match members.iter().take(8).map(event).collect::<io::Result<Vec<_>>>() {
        Ok(events) => drop(select_all(events.iter().map(|event| Box::pin(event.readable()))).await),
        // One has just ended, or the kernel is older than process descriptors.
        Err(_) => sleep(Duration::from_millis(10)).await,
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if (!self.ended && !self.is_released) || (self.enclosure.is_some() && !self.daemons.is_empty()) {
            let _ = rustix::process::kill_process_group(self.leader.session.leader, Signal::KILL);
            // If peri exits before this thread has finished, the watchdog takes over.
            let leader = self.leader.clone();
            if std::thread::Builder::new().spawn(move || leader.session.kill()).is_err() {
                self.leader.session.kill();
            }
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        let pid = self.session.leader;
        self.watchdog.forget(self.session);
        if let Ok(None) = rustix::process::waitpid(Some(pid), WaitOptions::NOHANG) {
            // Without a thread, the process stays a zombie until peri exits.
            let _ = std::thread::Builder::new()
                .spawn(move || rustix::process::waitpid(Some(pid), WaitOptions::empty()));
        }
    }
}
