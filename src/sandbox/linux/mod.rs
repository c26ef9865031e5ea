//! The sandbox on Linux: user, mount, PID, network and IPC namespaces, which one holder keeps open for the run.

mod covers;
pub mod holder;
mod listeners;
mod mounts;
mod ports;
mod restrict;
mod vanishing;
mod wire;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
use serde::Serialize;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

use self::ports::{Ports, Side};
use self::vanishing::Vanishing;
use self::wire::{Control, Launch, Reply, Setup};
use super::network::Network;
use super::policy::Policy;
use super::view::{View, Views};
use crate::process::{Invocation, Io, Launched, Mark, Scratch, Streams, Tree};
use crate::shell::Host;

/// A holder that takes longer than this to answer is given up on.
const PATIENCE: Duration = Duration::from_secs(20);

/// peri's ends of the holder's two sockets.
pub struct Holder {
    launches: Mutex<UnixStream>,
    control: Mutex<UnixStream>,
    is_lost: AtomicBool,
}

impl Holder {
    fn call(
        &self,
        socket: &Mutex<UnixStream>,
        request: &impl Serialize,
        descriptors: &[BorrowedFd],
    ) -> io::Result<(Reply, Vec<OwnedFd>)> {
        let socket = socket.lock();
        match wire::send(&socket, request, descriptors).and_then(|()| wire::receive(&socket)) {
            Ok((Reply::Failed(reason), _)) => Err(io::Error::other(reason)),
            Ok(reply) => Ok(reply),
            Err(error) => {
                self.is_lost.store(true, Relaxed);
                // A late reply must not be taken for the next request's.
                let _ = socket.shutdown(std::net::Shutdown::Both);
                Err(io::Error::other(format!("the process that holds the sandbox has ended ({error})")))
            }
        }
    }

    fn socket(&self, is_ipv6: bool) -> io::Result<OwnedFd> {
        let (_, mut descriptors) = self.call(&self.control, &Control::Socket { is_ipv6 }, &[])?;
        descriptors.pop().ok_or_else(|| io::Error::other("too many files are open"))
    }
}

/// One running sandbox. Dropping it ends every process inside.
pub struct Confinement {
    holder: Arc<Holder>,
    tree: tokio::sync::Mutex<Tree>,
    root: OwnedFd,
    refuses_sockets: bool,
    /// What the holder was last given.
    covers: Mutex<Views>,
    ports: Mutex<Ports>,
    vanishing: Mutex<Vanishing>,
}

impl Confinement {
    /// Also returns the socket on which commands will look for the proxy. `secrets` are variables to keep out.
    pub async fn start(
        policy: Arc<Policy>,
        scratch: &Scratch,
        host: Arc<Host>,
        secrets: &[String],
        network: Arc<Network>,
    ) -> io::Result<(Self, TcpListener)> {
        let [(launches, their_launches), (control, their_control)] =
            [UnixStream::pair()?, UnixStream::pair()?];
        launches.set_read_timeout(Some(PATIENCE))?;
        control.set_read_timeout(Some(PATIENCE))?;
        let invocation = Invocation {
            program: scratch.peri().to_owned(),
            args: vec![holder::FLAG.into()],
            folder: "/".into(),
            env: secrets.iter().map(|name| (name.clone(), None)).collect(),
            ..Invocation::default()
        };
        let streams =
            [their_launches.into(), their_control.into(), std::fs::File::create("/dev/null")?.into()];
        let tree = scratch.spawner().spawn_on(&invocation, streams, None)?;
        let holder =
            Arc::new(Holder { launches: launches.into(), control: control.into(), is_lost: false.into() });
        let refuses_sockets = restrict::can_refuse_sockets();
        let caller = holder.clone();
        let setting_up = spawn_blocking(move || {
            let setup = Setup { views: policy.views.clone(), state: policy.state().into(), refuses_sockets };
            let (_, descriptors) = caller.call(&caller.launches, &setup, &[]).map_err(with_remedy)?;
            let [root, diag] =
                descriptors.try_into().map_err(|_| io::Error::other("too many files are open"))?;
            Ok::<_, io::Error>((Vanishing::new(&policy, &host, &root), root, diag))
        });
        let (vanishing, root, diag) = setting_up.await??;
        let proxy = Side::Inside(holder.clone()).listen(Ipv4Addr::LOCALHOST.into(), 0)?;
        let ports = Ports::new(holder.clone(), diag, network, proxy.local_addr()?.port())?.into();
        let (tree, covers, vanishing) = (tree.into(), Mutex::default(), vanishing.into());
        Ok((Self { holder, tree, root, refuses_sockets, covers, ports, vanishing }, proxy))
    }

    /// Returns when every process inside has been killed.
    pub async fn stop(&self) {
        self.tree.lock().await.stop(Duration::ZERO).await;
    }

    pub fn is_lost(&self) -> bool {
        self.holder.is_lost.load(Relaxed)
    }

    pub fn temporary_folder(&self) -> String {
        "/tmp".into()
    }

    /// Makes `covers` those of every ordinary command, running ones too.
    pub fn cover(&self, policy: &Policy, covers: &Views) -> io::Result<()> {
        let covers = self.with_sockets(policy, covers);
        let mut given = self.covers.lock();
        let change = (*given != covers).then(|| covers.clone());
        *given = covers;
        self.holder.call(&self.holder.control, &Control::Cover(change), &[]).map(drop)
    }

    /// Where Landlock cannot refuse the sockets outside, each one that would be in view is hidden.
    fn with_sockets(&self, policy: &Policy, covers: &Views) -> Views {
        let mut covers = covers.clone();
        if !self.refuses_sockets {
            let sockets = listeners::socket_files().into_iter().filter(|path| policy.views.exposes(path));
            covers.0.extend(sockets.map(|path| (path, View::Hidden)));
        }
        covers
    }

    /// Shows what has been installed outside since the sandbox first looked. Blocks.
    pub fn refresh(&self) {
        // If the holder has gone, the next command finds out.
        let _ = self.holder.call(&self.holder.control, &Control::Refresh, &[]);
    }

    /// Call this before each command.
    pub async fn prepare(&self, _: &Scratch, _is_idle: bool) -> io::Result<()> {
        self.update_ports();
        Ok(())
    }

    pub fn update_ports(&self) {
        if let Err(error) = self.ports.lock().update() {
            tracing::debug!("the sandbox's ports were not updated: {error}");
        }
    }

    /// What commands have installed or configured since the last call, which will not last.
    pub fn vanishing_changes(&self, is_thorough: bool) -> Vec<PathBuf> {
        self.vanishing.lock().changes(&self.root, is_thorough)
    }

    /// Nothing about a command has to change, since the holder starts it.
    pub fn adapt(&self, _: &mut Invocation, _: &Policy, _covers: &Views) {}

    pub fn devices(&self) -> PathBuf {
        through(&self.root, "/dev".as_ref())
    }

    /// Starts a command, with `own_covers` in place of the usual ones if there are any.
    pub fn launch(
        &self,
        invocation: &Invocation,
        streams: Streams,
        mark: Mark,
        own_covers: Option<(&Policy, &Views)>,
    ) -> io::Result<Launched> {
        let launch = Launch {
            program: invocation.program.clone().into(),
            args: invocation.args.clone(),
            folder: invocation.folder.clone().into(),
            env: invocation.env.clone(),
            has_terminal: matches!(invocation.io, Io::Terminal(_)),
            mark: mark.0,
        };
        let (holder, streams) = (&self.holder, streams.each_ref().map(AsFd::as_fd));
        let (reply, _) = match own_covers {
            Some((policy, covers)) => holder.call(
                &holder.control,
                &Control::LaunchWith(self.with_sockets(policy, covers), launch),
                &streams,
            )?,
            None => holder.call(&holder.launches, &launch, &streams)?,
        };
        let Reply::Launched(pid, failure) = reply else { return Err(io::ErrorKind::InvalidData.into()) };
        let pid = Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Launched { pid, failure: failure.map(io::Error::from_raw_os_error) })
    }
}

/// The path by which peri reaches what commands see at `path`.
fn through(root: &OwnedFd, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", root.as_raw_fd())).join(path.strip_prefix("/").unwrap_or(path))
}

fn with_remedy(error: io::Error) -> io::Error {
    if is_forbidden_by_apparmor() {
        io::Error::other(
            "AppArmor does not let peri use user namespaces. `peri doctor` prints the profile to add",
        )
    } else {
        error
    }
}

fn is_forbidden_by_apparmor() -> bool {
    let is_restricted = std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|value| value.starts_with(b"1"));
    let has_profile =
        std::fs::read("/proc/self/attr/current").is_ok_and(|label| !label.starts_with(b"unconfined"));
    is_restricted && !has_profile
}

/// What the user can do to get a sandbox, if that is known.
pub fn remedy(peri: &Path) -> Option<String> {
    is_forbidden_by_apparmor().then(|| apparmor_remedy(peri))
}

fn apparmor_remedy(peri: &Path) -> String {
    // In a profile's path, these would be patterns.
    let escape = |c: char| if "\\\"*?[]{}^".contains(c) { format!("\\{c}") } else { c.into() };
    let path: String = peri.to_string_lossy().chars().map(escape).collect();
    format!(
        "Save this as /etc/apparmor.d/peri, and run `sudo apparmor_parser -r /etc/apparmor.d/peri`:\n\n\
         abi <abi/4.0>,\nprofile peri \"{path}\" flags=(unconfined) {{\n  userns,\n}}"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_apparmor_profile_names_this_program_and_nothing_wider() {
        let remedy = super::apparmor_remedy("/opt/my tools/[1]/peri".as_ref());
        assert!(
            remedy
                .ends_with("profile peri \"/opt/my tools/\\[1\\]/peri\" flags=(unconfined) {\n  userns,\n}"),
            "{remedy}"
        );
    }
}
