//! Finds out whether a command in a terminal is waiting for input.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::{Activity, Discipline};

const MOST_PROCESSES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Thread {
    Running,
    ReadingTerminal,
    Polling,
    Sleeping,
    /// It belongs to another user, as `sudo` does, or this is not Linux.
    Unseen,
}

/// Looks at every thread under `leader`. Blocks.
pub fn activity(leader: u32, discipline: Discipline) -> Activity {
    let mut pending = vec![leader.to_string()];
    let mut processes = Vec::<Vec<Thread>>::new();
    while let Some(pid) = pending.pop().filter(|_| processes.len() < MOST_PROCESSES) {
        let tasks: Vec<PathBuf> = fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|task| task.path())
            .collect();
        for children in tasks.iter().flat_map(|task| fs::read_to_string(task.join("children"))) {
            pending.extend(children.split_whitespace().map(str::to_owned));
        }
        processes.push(if cfg!(target_os = "linux") {
            tasks.iter().map(|task| thread(task)).collect()
        } else {
            vec![Thread::Unseen]
        });
    }
    let any = |wanted| processes.iter().any(|threads| threads.contains(&wanted));
    let is_reading = |threads: &Vec<Thread>| {
        threads.contains(&Thread::ReadingTerminal) && !threads.contains(&Thread::Running)
    };
    match discipline {
        _ if processes.iter().any(is_reading) => Activity::Reading,
        _ if any(Thread::Running) => Activity::Busy,
        Discipline::Password => Activity::Reading,
        Discipline::Keys if any(Thread::Polling) => Activity::Listening,
        _ if any(Thread::Polling) || any(Thread::Unseen) => Activity::Unknown,
        _ => Activity::Busy,
    }
}

fn thread(task: &Path) -> Thread {
    let Ok(call) = fs::read_to_string(task.join("syscall")) else {
        let has_ended = fs::read_to_string(task.join("stat")).map_or(true, |stat| stat.contains(") Z "));
        return if has_ended { Thread::Sleeping } else { Thread::Unseen };
    };
    let mut fields = call.split_whitespace();
    let Some(number) = fields.next().and_then(|number| number.parse::<i64>().ok()) else {
        return Thread::Running;
    };
    let is_terminal = |descriptor: &str| {
        let file = u32::from_str_radix(descriptor.trim_start_matches("0x"), 16)
            .map(|number| task.join(format!("fd/{number}")).read_link());
        matches!(file, Ok(Ok(path)) if path.starts_with("/dev/pts") || path == Path::new("/dev/tty"))
    };
    if READS.contains(&number) && fields.next().is_some_and(is_terminal) {
        Thread::ReadingTerminal
    } else if POLLS.contains(&number) {
        Thread::Polling
    } else {
        Thread::Sleeping
    }
}

#[cfg(target_os = "linux")]
const READS: &[i64] = &[libc::SYS_read, libc::SYS_readv, libc::SYS_splice];
#[cfg(target_os = "linux")]
const POLLS: &[i64] = &[
    libc::SYS_pselect6,
    libc::SYS_ppoll,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
];
#[cfg(not(target_os = "linux"))]
const READS: &[i64] = &[];
#[cfg(not(target_os = "linux"))]
const POLLS: &[i64] = &[];
