//! Starts a child that shares our memory until exec, as `vfork` does.

use std::convert::Infallible;
use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::{io, ptr};

use rustix::process::Pid;

use super::launch::{Launched, Parent};

/// What the parent passes to the child, and where the child leaves its error if exec fails.
struct ChildContext<'a> {
    exec: &'a dyn Fn() -> io::Result<Infallible>,
    error: Option<io::Error>,
}

extern "C" fn child(context: *mut c_void) -> c_int {
    // SAFETY: the thread that owns the context is suspended until this process execs or exits.
    let context = unsafe { &mut *context.cast::<ChildContext>() };
    context.error = (context.exec)().err();
    127
}

/// Calls `exec` in a new process, and blocks until that process has replaced its program or exited.
///
/// # Safety
///
/// `exec` runs in our memory, on a 64 KiB stack with no guard page, so it must not allocate, lock, panic or
/// use much stack.
pub unsafe fn run_in_child(
    exec: &dyn Fn() -> io::Result<Infallible>,
    parent: Parent,
) -> io::Result<Launched> {
    let mut context = ChildContext { exec, error: None };
    // 64 KiB, made of `u128` for the alignment that a stack needs.
    let mut stack = [MaybeUninit::<u128>::uninit(); 4096];
    let adoption = if parent == Parent::CallersParent { libc::CLONE_PARENT } else { 0 };
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | adoption;
    // SAFETY: `clone` returns only once the child has done with the stack and the context.
    // Signals are blocked meanwhile, so that no handler of ours runs in the child.
    let (pid, error) = unsafe {
        let (mut all, mut before) = zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let pid = libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut context).cast());
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        (pid, error)
    };
    Ok(Launched { pid: Pid::from_raw(pid.max(0)).ok_or(error)?, failure: context.error })
}

/// Gives the program the signals that it would have in a terminal, whatever peri handles or ignores.
///
/// # Safety
///
/// Call only in the child of `run_in_child`. In peri itself this would remove every signal handler.
pub unsafe fn reset_signals() {
    // SAFETY: no handler is installed, and the child has its own table of handlers.
    unsafe {
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), ptr::null_mut());
    }
}
