//! The sandbox on macOS: each command runs under `sandbox-exec`, with a profile made from the policy.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::network::Network;
use super::policy::Policy;
use super::seatbelt;
use super::view::Views;
use crate::process::{Bounds, Invocation, Scratch};
use crate::shell::Host;

/// Seatbelt cannot lay a folder over another, so these tools get a cache of their own.
const CACHE_VARIABLES: &[&str] = &[
    "XDG_CACHE_HOME",
    "GOCACHE",
    "npm_config_cache",
    "UV_CACHE_DIR",
    "PIP_CACHE_DIR",
    "CLANG_MODULE_CACHE_PATH",
];

pub struct Confinement {
    temporary: PathBuf,
    proxy_port: u16,
    /// Commands share the user's loopback. These were listening when no command was running.
    users_ports: Mutex<BTreeSet<u16>>,
}

impl Confinement {
    /// Also returns the socket on which commands will look for the proxy.
    pub async fn start(
        policy: Arc<Policy>,
        scratch: &Scratch,
        _: Arc<Host>,
        _: &[String],
        _: Arc<Network>,
    ) -> io::Result<(Self, TcpListener)> {
        let temporary = policy.inputs.scratch.join("tmp");
        crate::files::create_folder(&temporary)?;
        let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let confinement =
            Self { temporary, proxy_port: proxy.local_addr()?.port(), users_ports: Mutex::default() };
        confinement.prepare(scratch, true).await?;
        Ok((confinement, proxy))
    }

    /// Call this before each command. `is_idle` says that no other is running.
    pub async fn prepare(&self, scratch: &Scratch, is_idle: bool) -> io::Result<()> {
        if is_idle {
            let args = ["-an", "-p", "tcp"].map(String::from).into();
            let netstat = Invocation {
                program: "/usr/sbin/netstat".into(),
                args,
                folder: "/".into(),
                ..Invocation::default()
            };
            let bounds = Bounds { time: Duration::from_secs(10), bytes: 64 << 20 };
            let listing = scratch.spawner().collect(&netstat, bounds).await.map_err(io::Error::other)?;
            let mut ports = seatbelt::listening_ports(&crate::files::decode(&listing.stdout));
            ports.remove(&self.proxy_port);
            *self.users_ports.lock() = ports;
        }
        Ok(())
    }

    pub fn adapt(&self, invocation: &mut Invocation, policy: &Policy, covers: &Views) {
        let profile = seatbelt::profile(&policy.views, covers, &self.temporary, &self.users_ports.lock());
        let program = std::mem::replace(&mut invocation.program, "/usr/bin/sandbox-exec".into());
        invocation
            .args
            .splice(..0, ["-p".into(), profile, "--".into(), program.to_string_lossy().into_owned()]);
        let caches =
            CACHE_VARIABLES.iter().map(|name| ((*name).to_owned(), Some(self.temporary.join(name).into())));
        invocation.env.extend(caches);
        // zsh keeps its here-documents under this name.
        invocation.env.push(("TMPPREFIX".into(), Some(self.temporary.join("zsh").into())));
    }

    pub fn temporary_folder(&self) -> String {
        self.temporary.to_string_lossy().into_owned()
    }

    pub fn devices(&self) -> PathBuf {
        "/dev".into()
    }

    // Each command carries its whole profile, and nothing is shared between commands. So there is nothing to keep up.

    pub async fn stop(&self) {}

    pub fn is_lost(&self) -> bool {
        false
    }

    pub fn cover(&self, _: &Policy, _: &Views) -> io::Result<()> {
        Ok(())
    }

    pub fn refresh(&self) {}

    pub fn update_ports(&self) {}

    pub fn vanishing_changes(&self, _: bool) -> Vec<PathBuf> {
        Vec::new()
    }
}

pub fn remedy(_peri: &Path) -> Option<String> {
    None
}
