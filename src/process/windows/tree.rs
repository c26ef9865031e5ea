//! One command's processes.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr;
use std::time::Duration;

use tokio::sync::watch;
use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetExitCodeProcess, INFINITE, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW, TerminateProcess, WaitForSingleObject,
};

use crate::process::{Exit, GRACE};

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library does not give out the handle of a child's first thread, which `ResumeThread` needs.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

fn checked(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` must be null, or open and owned by nothing else.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: as the caller promises.
    checked(i32::from(!handle.is_null())).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// A named Job Object, whose processes are killed when its last handle closes.
pub struct JobObject {
    handle: OwnedHandle,
    pub name: String,
}

impl JobObject {
    pub fn new() -> io::Result<Self> {
        let job = Self::named(&format!("peri-{:032x}", fastrand::u128(..)))?;
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;
        Ok(job)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        // SAFETY: the structure is of the kind named, and its true size is given.
        checked(unsafe {
            SetInformationJobObject(
                self.raw(),
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            )
        })
    }

    /// Opens the Job Object called `name`, creating one if none exists.
    fn named(name: &str) -> io::Result<Self> {
        let wide: Vec<u16> = name.encode_utf16().chain([0]).collect();
        // SAFETY: the name ends with a NUL, and the handle is new.
        Ok(Self {
            handle: unsafe { owned(CreateJobObjectW(ptr::null(), wide.as_ptr())) }?,
            name: name.to_owned(),
        })
    }

    /// Puts this process in the job, and keeps no handle that would hold the job open.
    pub fn join(name: &str) -> io::Result<()> {
        // SAFETY: `GetCurrentProcess` takes no arguments, and its pseudo-handle needs no closing.
        Self::named(name)?.add(unsafe { GetCurrentProcess() })
    }

    fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    fn contains(&self, process: HANDLE) -> bool {
        let mut inside = 0;
        // SAFETY: both handles are open, and `inside` is valid for writes.
        unsafe { IsProcessInJob(process, self.raw(), &raw mut inside) };
        inside != 0
    }

    fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(self.raw(), process) })
            .or_else(|error| if self.contains(process) { Ok(()) } else { Err(error) })
    }

    /// Lists the job's running processes (at most 256), with their names.
    fn members(&self) -> Vec<(OwnedHandle, String)> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; 256],
        }
        let mut list = List { assigned: 0, listed: 0, pids: [0; 256] };
        // SAFETY: `List` is JOBOBJECT_BASIC_PROCESS_ID_LIST with more room, and its true size is given.
        unsafe {
            QueryInformationJobObject(
                self.raw(),
                JobObjectBasicProcessIdList,
                (&raw mut list).cast(),
                size_of::<List>() as u32,
                ptr::null_mut(),
            )
        };
        let member = |&pid: &usize| {
            let mut path = [0; 1024];
            let mut length = 1024;
            // SAFETY: the handle is new, and the buffer's true length is given.
            let (process, is_running) = unsafe {
                let process = owned(OpenProcess(
                    PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE,
                    0,
                    pid as u32,
                ))
                .ok()?;
                QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &raw mut length);
                let is_running = WaitForSingleObject(process.as_raw_handle(), 0) != WAIT_OBJECT_0;
                (process, is_running)
            };
            let name = String::from_utf16_lossy(path.split(|&unit| unit == 0).next()?)
                .rsplit('\\')
                .next()?
                .to_owned();
            // conhost exits with its last client, so it is not a survivor.
            (is_running && !name.eq_ignore_ascii_case("conhost.exe")).then_some((process, name))
        };
        list.pids.iter().take(list.listed as usize).filter_map(member).collect()
    }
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

    /// Only a process that asks to can leave a Job Object, and it cannot be traced afterwards.
    pub async fn release_daemons(&mut self) -> Vec<crate::process::Daemon> {
        Vec::new()
    }

    /// Lets every process outlive peri, unless `stop` is called.
    pub fn release(&mut self) {
        // This cannot fail for a job of our own.
        let _ = self.job.set_limits(JOB_OBJECT_LIMIT_BREAKAWAY_OK);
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
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.raw(), 1) };
        let _ = tokio::time::timeout(GRACE, self.wait_until_empty()).await;
    }
}
