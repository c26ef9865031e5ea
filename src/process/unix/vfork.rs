//! A child that borrows our memory until it execs.

use std::convert::Infallible;
use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::{io, ptr};

use rustix::process::{Pid, WaitOptions, waitpid};

struct Errand<'a> {
    exec: &'a dyn Fn() -> io::Result<Infallible>,
    error: Option<io::Error>,
}

extern "C" fn child(errand: *mut c_void) -> c_int {
    // SAFETY: the thread that owns it is suspended until this process execs or exits.
    let errand = unsafe { &mut *errand.cast::<Errand>() };
    errand.error = (errand.exec)().err();
    127
}

/// # Safety
///
/// `exec` runs in our memory, so it must not allocate, lock or panic.
pub unsafe fn run_in_child(exec: &dyn Fn() -> io::Result<Infallible>) -> io::Result<Pid> {
    let mut errand = Errand { exec, error: None };
    // Of `u128`, for the alignment that a stack needs.
    let mut stack = [MaybeUninit::<u128>::uninit(); 4096];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: `clone` returns only once the child has done with the stack and the errand.
    // Signals are blocked meanwhile, so that no handler of ours runs in the child.
    let (pid, error) = unsafe {
        let (mut all, mut before) = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let pid = libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut errand).cast());
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        (pid, error)
    };
    let pid = Pid::from_raw(pid.max(0)).ok_or(error)?;
    errand.error.map_or(Ok(pid), |error| {
        let _ = waitpid(Some(pid), WaitOptions::empty());
        Err(error)
    })
}

/// Gives the program the signals that it would have in a terminal, whatever peri handles or ignores.
///
/// # Safety
///
/// Only for the child.
pub unsafe fn reset_signals() {
    // SAFETY: no code is installed, and the child has a table of handlers of its own.
    unsafe {
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), ptr::null_mut());
    }
}
