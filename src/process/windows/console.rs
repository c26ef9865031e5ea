//! A helper that runs inside a command's console, for what can be done only from there.
//!
//! The helper switches the console to UTF-8, joins the job before any child can escape (ConPTY's launcher
//! cannot start a process suspended), and passes on a command line that must not be quoted again.

use std::ffi::OsString;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use windows_sys::Win32::System::Console::{SetConsoleCP, SetConsoleCtrlHandler, SetConsoleOutputCP};

use super::job::JobObject;
use crate::process::Invocation;

const FLAG: &str = "--internal-console";
const UTF_8: u32 = 65001;

/// Wraps `invocation` so that `peri` starts as the console helper, joins `job` and runs the original program.
pub fn around(invocation: &Invocation, peri: &Path, job: &JobObject) -> Invocation {
    let own = [
        FLAG.to_owned(),
        job.name.clone(),
        invocation.raw_tail.clone().unwrap_or_default(),
        invocation.program.display().to_string(),
    ];
    Invocation {
        program: peri.to_owned(),
        args: [&own[..], &invocation.args].concat(),
        raw_tail: None,
        ..invocation.clone()
    }
}

/// Runs the console helper if this process was started as one. Otherwise returns `None`.
pub fn run_internal_role() -> Option<ExitCode> {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let [flag, job, raw_tail, program, args @ ..] = &args[..] else { return None };
    if flag != FLAG {
        return None;
    }
    // Ctrl-C is for the command.
    unsafe extern "system" fn ignore_ctrl_c(_: u32) -> i32 {
        1
    }
    // SAFETY: these calls take plain numbers, and a handler that touches nothing.
    unsafe {
        SetConsoleCP(UTF_8);
        SetConsoleOutputCP(UTF_8);
        SetConsoleCtrlHandler(Some(ignore_ctrl_c), 1);
    }
    let mut command = Command::new(program);
    command.args(args);
    if !raw_tail.is_empty() {
        command.raw_arg(raw_tail);
    }
    match JobObject::join(&job.to_string_lossy()).and_then(|()| command.status()) {
        // An `ExitCode` holds only a byte.
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => eprintln!("peri: could not start {}: {error}", program.display()),
    }
    Some(ExitCode::from(127))
}
