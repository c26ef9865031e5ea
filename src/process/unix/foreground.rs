//! Lets a program prompt on the user's terminal, without Ctrl-C reaching it afterwards.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Signal, getpgrp, kill_current_process_group, setpgid};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// Dropping it takes the terminal back.
pub struct TerminalLoan(OwnedFd);

impl TerminalLoan {
    /// Makes `command` start as the foreground process group, as a shell would. `None` if peri is not that itself.
    pub fn to(command: &mut tokio::process::Command) -> Option<Self> {
        let terminal = io::stdin().as_fd().try_clone_to_owned().ok()?;
        let lent = terminal.try_clone().ok().filter(|_| tcgetpgrp(&terminal) == Ok(getpgrp()))?;
        // SAFETY: between fork and exec this makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                setpgid(None, None)?;
                // Nobody would continue it.
                libc::signal(libc::SIGTSTP, libc::SIG_IGN);
                take(&lent)
            });
        }
        Some(Self(terminal))
    }

    /// A Ctrl-C that ended the borrower was meant for us too, and for any script that runs us.
    pub fn end(self, borrower: ExitStatus) {
        drop(self);
        if borrower.signal() == Some(libc::SIGINT) {
            let _ = kill_current_process_group(Signal::INT);
        }
    }
}

impl Drop for TerminalLoan {
    fn drop(&mut self) {
        let _ = take(&self.0);
    }
}

fn take(terminal: &OwnedFd) -> io::Result<()> {
    // SAFETY: no code is installed. Unless it is ignored, this signal stops whoever asks from the background.
    let before = unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    let taken = tcsetpgrp(terminal, getpgrp());
    // SAFETY: puts back what was there.
    unsafe { libc::signal(libc::SIGTTOU, before) };
    Ok(taken?)
}
