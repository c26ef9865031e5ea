//! Job Objects.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr;

use windows_sys::Win32::Foundation::{HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    QueryFullProcessImageNameW, WaitForSingleObject,
};

fn checked(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` must be null, or open and owned by nothing else.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: as the caller promises.
    checked(i32::from(!handle.is_null())).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// A command's Job Object, whose processes are killed when its last handle closes.
///
/// It is two, one inside the other. A program that asks to break away would fail to start unless its job allows that, and
/// MSYS asks for every program where it is allowed. So the inner job allows it, and the outer one holds on.
pub struct JobObject {
    outer: OwnedHandle,
    inner: OwnedHandle,
    pub name: String,
}

fn set_limits(job: &OwnedHandle, flags: u32) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags;
    // SAFETY: the structure is of the kind named, and its true size is given.
    checked(unsafe {
        SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
            size_of_val(&limits) as u32,
        )
    })
}

fn contains(job: &OwnedHandle, process: HANDLE) -> bool {
    let mut inside = 0;
    // SAFETY: both handles are open, and `inside` is valid for writes.
    unsafe { IsProcessInJob(process, job.as_raw_handle(), &raw mut inside) };
    inside != 0
}

impl JobObject {
    pub fn new() -> io::Result<Self> {
        let job = Self::named(&format!("peri-{:032x}", fastrand::u128(..)))?;
        set_limits(&job.outer, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        set_limits(&job.inner, JOB_OBJECT_LIMIT_BREAKAWAY_OK)?;
        Ok(job)
    }

    /// Opens the job called `name`, creating one if none exists.
    fn named(name: &str) -> io::Result<Self> {
        let open = |part: &str| {
            let wide: Vec<u16> = format!("{name}-{part}\0").encode_utf16().collect();
            // SAFETY: the name ends with a NUL, and the handle is new.
            unsafe { owned(CreateJobObjectW(ptr::null(), wide.as_ptr())) }
        };
        Ok(Self { outer: open("outer")?, inner: open("inner")?, name: name.to_owned() })
    }

    /// Puts this process in the job, and keeps no handle that would hold the job open.
    pub fn join(name: &str) -> io::Result<()> {
        // SAFETY: `GetCurrentProcess` takes no arguments, and its pseudo-handle needs no closing.
        Self::named(name)?.add(unsafe { GetCurrentProcess() })
    }

    /// The order in which a process joins jobs is what nests them.
    pub fn add(&self, process: HANDLE) -> io::Result<()> {
        [&self.outer, &self.inner].into_iter().try_for_each(|job| {
            // SAFETY: both handles are open.
            checked(unsafe { AssignProcessToJobObject(job.as_raw_handle(), process) })
                .or_else(|error| if contains(job, process) { Ok(()) } else { Err(error) })
        })
    }

    /// Lets the processes outlive the job's last handle.
    pub fn release(&self) {
        // This cannot fail for a job of our own.
        let _ = set_limits(&self.outer, 0);
    }

    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.outer.as_raw_handle(), 1) };
    }

    /// Lists the job's running processes (at most 256), with their names.
    pub fn members(&self) -> Vec<(OwnedHandle, String)> {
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
                self.outer.as_raw_handle(),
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
