//! The process that owns a sandbox's namespaces and starts its commands.
//!
//! The holder stays outside the PID namespace that it makes, so no command can see or signal it. Its main thread gives
//! up every privilege and starts the commands, which inherit that. A second thread keeps the right to mount. When peri's
//! sockets close the holder exits, and with it the namespace's first process and so every other.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::mount::{MountFlags, mount, mount_remount};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{
    DumpableBehavior, Signal, getgid, getuid, set_dumpable_behavior, set_parent_process_death_signal,
};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::covers::Covers;
use super::listeners;
use super::mounts::Stage;
use super::restrict::{drop_capabilities, restrict_thread};
use super::wire::{self, Control, Launch, Reply, Setup};
use crate::process::{self, Invocation, Mark, Parent};
use crate::sandbox::view::View;

pub const FLAG: &str = "--internal-sandbox";

/// What the privileged thread works with.
struct Privileged {
    pid_namespace: fs::File,
    overlays: Vec<PathBuf>,
    refuses_sockets: bool,
    covers: Covers,
}

/// Serves peri until it closes the sockets, which are stdin for launches and stdout for `Control`.
pub fn run() -> io::Result<()> {
    let launches = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let control = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (setup, _) = wire::receive::<Setup>(&launches)?;
    match set_up(&setup, control) {
        Ok(descriptors) => wire::send(&launches, &Reply::Done, &descriptors.each_ref().map(AsFd::as_fd))?,
        Err(error) => return wire::send(&launches, &Reply::Failed(error.to_string()), &[]),
    }
    loop {
        let (command, streams) = wire::receive(&launches)?;
        wire::send(&launches, &launch(command, streams).unwrap_or_else(failed), &[])?;
    }
}

fn failed(error: io::Error) -> Reply {
    Reply::Failed(error.to_string())
}

fn set_up(setup: &Setup, control: UnixStream) -> io::Result<[OwnedFd; 2]> {
    enter_namespaces()
        .map_err(|error| io::Error::other(format!("user namespaces are not allowed here ({error})")))?;
    // A thread cannot be started once its parent's children go to another PID namespace.
    let (hand_over, handed) = mpsc::channel::<Privileged>();
    std::thread::Builder::new().spawn(move || handed.recv().map(|privileged| privileged.serve(&control)))?;
    unshare(UnshareFlags::NEWPID)?;
    bring_up_loopback()?;
    let stage = Stage::build(&setup.views, setup.state.as_ref())?;
    start_init(&stage.at("/proc"))?;
    let pid_namespace = fs::File::open("/proc/thread-self/ns/pid_for_children")?;
    stage.enter()?;
    let overlays = setup
        .views
        .0
        .iter()
        .filter(|(_, view)| **view == View::Cache)
        .map(|(path, _)| path.clone())
        .collect();
    let _ = hand_over.send(Privileged {
        pid_namespace,
        overlays,
        refuses_sockets: setup.refuses_sockets,
        covers: Covers::default(),
    });
    let descriptors = [fs::File::open("/")?.into(), listeners::open()?];
    restrict_thread(setup.refuses_sockets)?;
    Ok(descriptors)
}

fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe, and no caller asks for that.
    Ok(unsafe { unshare_unsafe(namespaces) }?)
}

fn enter_namespaces() -> io::Result<()> {
    let (user, group) = (getuid().as_raw(), getgid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // A new command shares our memory until exec, and must not be traced meanwhile.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: an `ifreq` of zeros is valid, and the call only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result != 0 {
        return Err(io::Error::last_os_error());
    }
    // Root could use the low ports outside, and has no capability for that here.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    Ok(())
}

/// Starts the namespace's first process, which mounts `/proc` and then only reaps orphans.
fn start_init(proc: &Path) -> io::Result<()> {
    let proc = std::ffi::CString::new(proc.as_os_str().as_bytes())?;
    let (mut outcome, mut report) = io::pipe()?;
    // SAFETY: the child makes only system calls, and never returns.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let prepare = || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            mount(
                c"proc",
                proc.as_c_str(),
                c"proc",
                MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
                None,
            )?;
            rustix::process::chdir(c"/")?;
            drop_capabilities()
        };
        drop(outcome);
        let code = prepare().err().and_then(|error| error.raw_os_error()).unwrap_or(0);
        // SAFETY: nothing uses a descriptor after they are closed, and ignoring SIGCHLD installs no code.
        unsafe {
            // This fails if the holder died before its death could kill us.
            if report.write_all(&code.to_ne_bytes()).is_err() || code != 0 {
                libc::_exit(1);
            }
            libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            loop {
                libc::pause();
            }
        }
    }
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(report);
    let mut code = [0; 4];
    outcome.read_exact(&mut code)?;
    match i32::from_ne_bytes(code) {
        0 => Ok(()),
        code => Err(io::Error::other(format!(
            "/proc could not be mounted ({})",
            io::Error::from_raw_os_error(code)
        ))),
    }
}

fn launch(command: Launch, streams: Vec<OwnedFd>) -> io::Result<Reply> {
    let Launch { program, args, folder, env, has_terminal, mark } = command;
    let invocation =
        Invocation { program: program.into(), args, folder: folder.into(), env, ..Invocation::default() };
    let streams = streams.try_into().map_err(|_| io::Error::other("too many files are open"))?;
    let prepare = || {
        Mark(mark).apply();
        process::lead_session(has_terminal)
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls, and needs next to no stack.
    let launched = unsafe { process::launch(&invocation, streams, Parent::CallersParent, prepare) }?;
    Ok(Reply::Launched(launched.pid.as_raw_pid(), launched.failure.and_then(|error| error.raw_os_error())))
}

impl Privileged {
    fn serve(mut self, socket: &UnixStream) -> io::Result<()> {
        loop {
            let (request, streams) = wire::receive(socket)?;
            let (reply, descriptor) =
                self.perform(request, streams).unwrap_or_else(|error| (failed(error), None));
            wire::send(socket, &reply, descriptor.as_ref().map(AsFd::as_fd).as_slice())?;
        }
    }

    fn perform(&mut self, request: Control, streams: Vec<OwnedFd>) -> io::Result<(Reply, Option<OwnedFd>)> {
        match request {
            Control::Cover(wanted) => {
                if let Some(wanted) = wanted {
                    self.covers.change_to(wanted);
                }
                self.covers.check()?;
            }
            Control::LaunchWith(covers, command) => {
                self.covers.check()?;
                // Namespaces and restrictions belong to a thread, so this one is used once.
                let work = || {
                    unshare(UnshareFlags::FS | UnshareFlags::NEWNS)?;
                    self.covers.replace_in_copy(covers)?;
                    move_into_link_name_space(
                        self.pid_namespace.as_fd(),
                        Some(LinkNameSpaceType::ProcessID),
                    )?;
                    restrict_thread(self.refuses_sockets)?;
                    launch(command, streams)
                };
                let joined = std::thread::scope(|scope| {
                    std::thread::Builder::new().spawn_scoped(scope, work).map(|thread| thread.join())
                });
                return Ok((joined?.map_err(|_| io::Error::other("the holder failed"))??, None));
            }
            Control::Refresh => {
                for overlay in &self.overlays {
                    // This fails for a folder that could not be overlaid, which has nothing to forget.
                    if rustix::fs::statfs(overlay)
                        .is_ok_and(|system| system.f_type == libc::OVERLAYFS_SUPER_MAGIC)
                    {
                        let _ = mount_remount(overlay, MountFlags::NOSUID | MountFlags::NODEV, "");
                    }
                }
            }
            Control::Socket { is_ipv6 } => {
                let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
                return Ok((Reply::Done, Some(socket_with(family, SocketType::STREAM, flags, None)?)));
            }
        }
        Ok((Reply::Done, None))
    }
}
