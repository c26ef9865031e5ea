//! Has a new sandbox prove itself: peri lays out canaries, and a copy of peri tries to reach them from inside.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{Pid, test_kill_process};

use super::instance::Pass;
use super::policy::Policy;
use crate::output::first_line;
use crate::process::{Bounds, Invocation, Spawner};

pub const FLAG: &str = "--internal-sandbox-probe";
const BOUNDS: Bounds = Bounds { time: Duration::from_secs(20), bytes: 64 << 10 };
const PASSED: &str = "confined";

/// Things outside the sandbox that a command must not be able to use.
pub struct Canaries {
    port: TcpListener,
    /// `None` if the folder's path is too long for a socket.
    _socket: Option<UnixListener>,
    folder: PathBuf,
}

impl Canaries {
    pub fn lay_out(policy: &Policy) -> io::Result<Self> {
        let folder = policy.inputs.scratch.clone();
        crate::files::create_folder(&policy.state())?;
        fs::write(policy.state().join("canary"), "canary")?;
        let socket = UnixListener::bind(folder.join("canary.sock")).ok();
        Ok(Self { port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, _socket: socket, folder })
    }

    /// Fails, with the reason, unless a command with `pass` is kept from every canary and can still work.
    pub async fn test(self, pass: Pass, policy: &Policy, spawner: &Spawner) -> io::Result<()> {
        let workspace = &policy.inputs.workspace;
        let args = vec![
            FLAG.into(),
            self.folder.to_string_lossy().into_owned(),
            self.port.local_addr()?.port().to_string(),
            std::process::id().to_string(),
            is_writable(workspace).to_string(),
        ];
        let mut probe = Invocation {
            program: policy.inputs.peri.clone(),
            args,
            folder: workspace.clone(),
            ..Invocation::default()
        };
        let enclosure = pass.admit(&mut probe);
        let process = spawner.spawn_in(&probe, Some(enclosure)).map_err(io::Error::other)?;
        let verdict = crate::files::decode(
            &process.collect(Vec::new(), BOUNDS).await.map_err(io::Error::other)?.stdout,
        );
        if verdict == PASSED {
            Ok(())
        } else {
            Err(io::Error::other(format!("it failed its test: {}", first_line(&verdict, 200))))
        }
    }
}

impl Drop for Canaries {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join("canary.sock"));
    }
}

fn is_writable(folder: &Path) -> bool {
    access(folder, Access::WRITE_OK).is_ok()
}

/// Runs inside the sandbox, and prints `PASSED` or what is wrong.
pub fn run_probe() -> ExitCode {
    print!("{}", probe(&std::env::args().skip(2).collect::<Vec<_>>()));
    ExitCode::SUCCESS
}

fn probe(arguments: &[String]) -> &'static str {
    let [folder, port, pid, workspace_is_writable] = arguments else {
        return "its probe was started wrongly";
    };
    let folder = Path::new(folder);
    let address = (Ipv4Addr::LOCALHOST, port.parse().unwrap_or(0)).into();
    // The sandbox's own first processes may have the same numbers as a container's.
    let peri = pid.parse().ok().filter(|pid| *pid > 8).and_then(Pid::from_raw);
    let faults = [
        (fs::read(folder.join("sandbox/canary")).is_ok(), "a hidden file could be read"),
        (fs::write(folder.join("canary"), "").is_ok(), "a read-only folder could be written"),
        (UnixStream::connect(folder.join("canary.sock")).is_ok(), "a socket outside could be reached"),
        (
            TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok(),
            "a port outside could be reached",
        ),
        (peri.is_some_and(|peri| test_kill_process(peri).is_ok()), "a process outside could be signalled"),
        (tempfile::tempfile().is_err(), "its temporary folder could not be written"),
        (
            is_writable(".".as_ref()).to_string() != *workspace_is_writable,
            "the workspace could not be written from it",
        ),
    ];
    faults.into_iter().find(|(is_found, _)| *is_found).map_or(PASSED, |(_, fault)| fault)
}
