//! One command's processes.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::Duration;

use tokio::sync::watch;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, INFINITE, TerminateProcess, WaitForSingleObject,
};

use super::job::JobObject;
use crate::process::{Exit, GRACE};

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library does not give out the handle of a child's first thread, which `ResumeThread` needs.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// Waits for `process` on a thread, and publishes the exit code.
fn on_exit(process: OwnedHandle) -> watch::Receiver<Option<i32>> {
    let (sender, receiver) = watch::channel(None);
    std::thread::spawn(move || {
        let mut code = u32::MAX;
        // SAFETY: the handle is open, and `code` is valid for writes.
        unsafe {
            WaitForSingleObject(process.as_raw_handle(), INFINITE);
            GetExitCodeProcess(process.as_raw_handle(), &raw mut code);
        }
        sender.send_replace(Some(code as i32));
    });
    receiver
}

/// A command's first process and its descendants. Dropping the `Tree` kills them.
pub struct Tree {
    job: JobObject,
    pid: u32,
    exit: watch::Receiver<Option<i32>>,
    /// The wait for one survivor, kept so that cancelling and repeating `emptied` starts no second thread.
    awaited: Option<watch::Receiver<Option<i32>>>,
}

impl Tree {
    /// Puts a new process in the job and resumes it. A process that cannot be added is terminated.
    pub(super) fn adopt(job: JobObject, pid: u32, process: OwnedHandle) -> io::Result<Self> {
        let added = job.add(process.as_raw_handle());
        // SAFETY: the handle is open.
        unsafe {
            if added.is_ok() {
                NtResumeProcess(process.as_raw_handle())
            } else {
                TerminateProcess(process.as_raw_handle(), 1)
            }
        };
        added.map(|()| Self { job, pid, exit: on_exit(process), awaited: None })
    }

    /// The first process's pid as the command itself sees it.
    pub fn own_pid(&self) -> u32 {
        self.pid()
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the first process to exit. Its descendants may still be running.
    pub async fn exited(&mut self) -> Exit {
        Exit::Code(self.exit.wait_for(Option::is_some).await.ok().and_then(|code| *code).unwrap_or(-1))
    }

    /// The names of the processes that are still running.
    pub async fn survivors(&mut self) -> Vec<String> {
        self.job.members().into_iter().map(|(_, name)| name).collect()
    }

    /// No process can leave the job, so there are no daemons.
    pub async fn release_daemons(&mut self) -> Vec<crate::process::Daemon> {
        Vec::new()
    }

    /// Lets every process outlive peri, unless `stop` is called.
    pub fn release(&mut self) {
        self.job.release();
    }

    /// Waits until no process in the job is running.
    pub async fn wait_until_empty(&mut self) {
        while let Some((process, _)) = self.job.members().into_iter().next() {
            let _ = self.awaited.get_or_insert_with(|| on_exit(process)).wait_for(Option::is_some).await;
            self.awaited = None;
        }
    }

    /// Kills every process in the job. Windows has no way to ask a tree to end, so there is no grace period.
    pub async fn stop(&mut self, _grace: Duration) {
        self.job.terminate();
        let _ = tokio::time::timeout(GRACE, self.wait_until_empty()).await;
    }
}
