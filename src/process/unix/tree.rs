//! One command's processes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::select_all;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::io::Interest;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::session;
use super::stream::register;
use super::watchdog::{Report, Watchdog};
use crate::process::{Exit, GRACE};

/// The leader is reaped only when this is dropped. Until then no other process can be given its
/// pid, so the group and session of that number are certainly ours.
pub struct Tree {
    leader: Pid,
    started: Instant,
    child_changed: unix::Signal,
    watchdog: Arc<Watchdog>,
    /// Nothing is left to kill.
    ended: bool,
}

impl Tree {
    pub(super) fn spawn(
        watchdog: Arc<Watchdog>,
        launch: impl FnOnce(Report) -> io::Result<Pid>,
    ) -> io::Result<Self> {
        let (child_changed, started) = (unix::signal(SignalKind::child())?, Instant::now());
        Ok(Self { leader: watchdog.watch_new(launch)?, started, child_changed, watchdog, ended: false })
    }

    pub fn pid(&self) -> u32 {
        self.leader.as_raw_pid().unsigned_abs()
    }

    /// Waits for the leader alone.
    pub async fn exited(&mut self) -> Exit {
        loop {
            let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            match rustix::process::waitid(WaitId::Pid(self.leader), look) {
                Ok(None) => self.child_changed.recv().await,
                Ok(Some(status)) => {
                    return status
                        .terminating_signal()
                        .map_or(Exit::Code(status.exit_status().unwrap_or(-1)), Exit::Signal);
                }
                Err(_) => return Exit::Code(-1),
            };
        }
    }

    /// The names of the processes that are still running.
    pub fn survivors(&mut self) -> Vec<String> {
        let members = session::members_of_young(self.leader, self.started);
        self.ended = members.is_empty();
        members.into_iter().map(|member| member.name).collect()
    }

    /// Waits until nothing is running.
    pub async fn emptied(&mut self) {
        while let members @ [_, ..] = &session::members(self.leader)[..] {
            // Any one of them may detach instead of ending, which raises no event.
            let events: io::Result<Vec<_>> = (members.iter().take(8))
                .map(|member| register(session::exit_event(member.pid)?, Interest::READABLE))
                .collect();
            match events {
                Ok(events) => drop(select_all(events.iter().map(|event| Box::pin(event.readable()))).await),
                // One has just ended, or the kernel is older than process descriptors.
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// Asks every process to end, and after `grace` makes them.
    pub async fn stop(&mut self, grace: Duration) {
        if !grace.is_zero() {
            session::terminate(self.leader);
            let _ = timeout(grace, self.emptied()).await;
        }
        // Killing again catches a child that was forked in between. A process that cannot be killed is given up on.
        let pause = GRACE / 10;
        for _ in 0..5 {
            session::signal(self.leader, Signal::KILL);
            if timeout(pause, self.emptied()).await.is_ok() {
                break;
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let leader = self.leader;
        if !self.ended {
            session::signal(leader, Signal::KILL);
        }
        self.watchdog.forget(leader);
        if let Ok(None) = rustix::process::waitpid(Some(leader), WaitOptions::NOHANG) {
            std::thread::spawn(move || rustix::process::waitpid(Some(leader), WaitOptions::empty()));
        }
    }
}
