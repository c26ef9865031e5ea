//! The sandbox in which commands run unasked.
//!
//! `policy` says what commands can see, as plain data, and each OS enforces that in its own way. This file decides when a
//! sandbox starts and is renewed. `access` lets commands in, and `network` decides which connections get out.

mod access;
mod environment;
mod explain;
mod instance;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod network;
mod occupants;
mod policy;
#[cfg(unix)]
mod proof;
mod protection;
mod repository;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
mod sweep;
mod view;
#[cfg(windows)]
mod windows;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

pub use access::Exemption;
pub use explain::Ran;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(target_os = "macos")]
use macos as os;
pub use protection::{Leave, Survey};
#[cfg(windows)]
use windows as os;

use self::access::Protection;
use self::instance::Instance;
use self::network::Network;
use self::occupants::Occupants;
use self::policy::{Inputs, Policy};
use self::view::View;
use crate::files::resolve_links;
use crate::process::Scratch;
use crate::protocol::{Asker, Events, Level, SandboxState};
use crate::settings::{Places, SettingsStore};
use crate::shell::{Exports, Shell};

/// Runs the holder or the probe, if this process was started as one of them.
pub fn run_internal_role() -> Option<ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        // An error means that peri has gone.
        #[cfg(target_os = "linux")]
        linux::holder::FLAG => Some(linux::holder::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)),
        #[cfg(unix)]
        proof::FLAG => Some(proof::run_probe()),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "the sandbox has stopped working, so the command was not run: {0}. Send it again, and the user will be asked."
    )]
    Unavailable(String),
    #[error("the command was not run, because the sandbox could not protect {0}")]
    Unprotected(std::io::Error),
    #[error("the command was not run. {0}")]
    Folder(String),
}

/// What a sandbox is built from.
pub struct Surroundings {
    pub workspace: PathBuf,
    pub exports: Arc<Exports>,
    pub scratch: Arc<Scratch>,
    pub places: Places,
    pub settings: Arc<SettingsStore>,
    pub asker: Arc<Asker>,
    pub events: Events,
    /// The variables that hold provider keys.
    pub key_variables: Vec<String>,
}

/// One runtime's sandbox, shared by its agents. Nothing is started until it is needed.
pub struct Sandbox {
    surroundings: Surroundings,
    network: Arc<Network>,
    occupants: Arc<Occupants>,
    state: watch::Sender<SandboxState>,
    instance: Mutex<Option<Arc<Instance>>>,
    /// Held while an instance is being started or renewed.
    renewing: Arc<tokio::sync::Mutex<()>>,
    /// Files outside may have changed since the policy was made.
    is_stale: AtomicBool,
    /// The policy has views that the instance lacks, which could not be replaced while commands were running.
    is_outdated: AtomicBool,
    protection: Mutex<Protection>,
    fixed_inputs: OnceLock<Inputs>,
    skill_folders: Mutex<Vec<PathBuf>>,
    secret_variables: OnceLock<Vec<String>>,
    has_said_why_not: AtomicBool,
    is_closed: AtomicBool,
}

impl Sandbox {
    pub fn new(surroundings: Surroundings) -> Arc<Self> {
        let occupants = Arc::new(Occupants::default());
        let Surroundings { settings, asker, events, .. } = &surroundings;
        let network =
            Arc::new(Network::new(settings.clone(), asker.clone(), events.clone(), occupants.clone()));
        let state = if cfg!(windows) {
            SandboxState::Unavailable("Windows has none".into())
        } else {
            SandboxState::Untried
        };
        Arc::new(Self {
            surroundings,
            network,
            occupants,
            state: watch::Sender::new(state),
            instance: Mutex::default(),
            renewing: Default::default(),
            is_stale: false.into(),
            is_outdated: false.into(),
            protection: Mutex::default(),
            fixed_inputs: OnceLock::new(),
            skill_folders: Mutex::default(),
            secret_variables: OnceLock::new(),
            has_said_why_not: false.into(),
            is_closed: false.into(),
        })
    }

    pub fn state(&self) -> SandboxState {
        self.state.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<SandboxState> {
        self.state.subscribe()
    }

    /// From now on there is no sandbox. The commands that are in it stay there.
    pub fn disable(&self, reason: impl ToString) {
        self.state.send_replace(SandboxState::Unavailable(reason.to_string()));
    }

    /// Tells the user why `auto` is asking, the first time that it does.
    pub fn say_why_not(&self) {
        if let SandboxState::Unavailable(reason) = self.state()
            && !self.has_said_why_not.swap(true, Relaxed)
        {
            let text = format!("There is no sandbox, so `auto` asks as `ask` does: {reason}.");
            self.surroundings.events.notice(Level::Warning, text);
        }
    }

    /// What the user can do to get a sandbox, if that is known.
    pub fn remedy(&self) -> Option<String> {
        os::remedy(&resolve_links(self.surroundings.scratch.peri()))
    }

    /// Lets commands read `folders`, apart from the secrets in them.
    pub fn show_skills(&self, folders: Vec<PathBuf>) {
        *self.skill_folders.lock() = folders;
    }

    /// Call this when files outside the sandbox may have changed: at each turn, and after a command outside.
    pub fn invalidate(&self) {
        self.is_stale.store(true, Relaxed);
        self.protection.lock().is_surveyed = false;
    }

    /// Starts the sandbox if that has not been tried, and returns whether there is one.
    pub async fn is_available(self: &Arc<Self>, shell: &Shell) -> bool {
        match self.state() {
            SandboxState::Untried => self.ready(shell).await.is_ok(),
            state => state == SandboxState::On,
        }
    }

    /// Brings the sandbox up to date in the background, so that the next command does not wait for that.
    pub fn prepare(self: &Arc<Self>, shell: Shell) {
        let sandbox = self.clone();
        tokio::spawn(async move { drop(sandbox.ready(&shell).await) });
    }

    /// Returns an instance that follows the present policy, as far as running commands allow.
    async fn ready(self: &Arc<Self>, shell: &Shell) -> Result<Arc<Instance>, SandboxError> {
        let renewing = self.renewing.clone().lock_owned().await;
        if let SandboxState::Unavailable(reason) = self.state() {
            return Err(SandboxError::Unavailable(reason));
        } else if self.is_closed.load(Relaxed) {
            return Err(SandboxError::Unavailable("peri is shutting down".into()));
        }
        let inputs = self.inputs(shell);
        let present = self.instance().filter(|instance| !instance.confinement.is_lost());
        let is_current = |instance: &Instance| {
            instance.policy().inputs == inputs
                && !self.is_stale.load(Relaxed)
                && !(self.is_outdated.load(Relaxed) && self.occupants.is_empty())
        };
        if let Some(instance) = present.as_ref().filter(|instance| is_current(instance)) {
            return Ok(instance.clone());
        }
        // An interrupt must not leave a sandbox half started, so this is a task of its own.
        let sandbox = self.clone();
        let renewal = tokio::spawn(async move {
            let _renewing = renewing;
            sandbox.renew(inputs, present).await.inspect_err(|error| sandbox.disable(error))
        });
        renewal
            .await
            .map_err(std::io::Error::from)
            .flatten()
            .map_err(|error| SandboxError::Unavailable(error.to_string()))
    }

    async fn renew(
        self: &Arc<Self>,
        inputs: Inputs,
        present: Option<Arc<Instance>>,
    ) -> std::io::Result<Arc<Instance>> {
        self.is_stale.store(false, Relaxed);
        let (host, refreshed) = (self.surroundings.exports.host(), present.clone());
        let looking = spawn_blocking(move || {
            refreshed.inspect(|instance| instance.confinement.refresh());
            Policy::new(inputs, &host)
        });
        let policy = looking.await?;
        if let Some(instance) = present {
            let old = instance.policy();
            self.is_outdated.store(old.views != policy.views, Relaxed);
            if old.views == policy.views || !self.occupants.is_empty() {
                if old.views != policy.views && old.inputs != policy.inputs {
                    let text = "The sandbox's folders will change once the jobs in it have ended.";
                    self.surroundings.events.notice(Level::Warning, text);
                }
                instance.update(policy);
                return Ok(instance);
            }
        }
        // Two overlays must not share a layer.
        self.stop().await;
        let instance = Instance::start(policy, self).await?;
        self.is_outdated.store(false, Relaxed);
        *self.instance.lock() = Some(instance.clone());
        if self.state() == SandboxState::Untried {
            self.state.send_replace(SandboxState::On);
            tokio::spawn(access::keep_watch(Arc::downgrade(self), self.occupants.clone()));
        }
        Ok(instance)
    }

    fn instance(&self) -> Option<Arc<Instance>> {
        self.instance.lock().clone()
    }

    fn inputs(&self, shell: &Shell) -> Inputs {
        let Surroundings { workspace, exports, scratch, places, settings, .. } = &self.surroundings;
        let fixed = self.fixed_inputs.get_or_init(|| Inputs {
            workspace: workspace.clone(),
            home: resolve_links(exports.host().variable("HOME").unwrap_or("/nonexistent").as_ref()),
            scratch: scratch.path().to_owned(),
            own_folders: [&places.config, &places.data].map(|folder| resolve_links(folder)),
            peri: resolve_links(scratch.peri()),
            shell: PathBuf::new(),
            read: Vec::new(),
            write: Vec::new(),
            skills: Vec::new(),
        });
        let resolve = |paths: &[String]| {
            let absolute = |path: &Path| {
                path.strip_prefix("~").map_or_else(|_| workspace.join(path), |rest| fixed.home.join(rest))
            };
            paths.iter().map(|path| resolve_links(&absolute(path.as_ref()))).collect()
        };
        let settings = settings.get();
        Inputs {
            shell: shell.path.clone().into(),
            read: resolve(&settings.sandbox_read),
            write: resolve(&settings.sandbox_write),
            skills: self.skill_folders.lock().clone(),
            ..fixed.clone()
        }
    }

    fn secret_variables(&self) -> &[String] {
        self.secret_variables.get_or_init(|| {
            let keys = self.surroundings.key_variables.iter().filter(|name| std::env::var_os(name).is_some());
            let mut names: Vec<_> = keys.cloned().chain(environment::secret_names()).collect();
            names.sort();
            names.dedup();
            names
        })
    }

    /// The instance stays in its place, since the file tools go by its policy until another has started.
    async fn stop(&self) {
        if let Some(instance) = self.instance() {
            instance.confinement.stop().await;
        }
    }

    /// Ends every process in the sandbox. None can be started afterwards.
    pub async fn close(&self) {
        let _renewing = self.renewing.lock().await;
        self.stop().await;
        self.sweep_if_occupied();
        self.is_closed.store(true, Relaxed);
    }

    /// The policy in words, as pairs of an access and the paths that have it.
    pub fn describe(&self) -> Vec<(&'static str, Vec<PathBuf>)> {
        let Some(instance) = self.instance() else { return Vec::new() };
        let policy = instance.policy();
        let covers = self.usual_covers(&policy);
        let having = |views: &view::Views, wanted: View| {
            let paths = views.0.iter().filter(|(_, view)| **view == wanted).map(|(path, _)| path.clone());
            paths
                .filter(|path| {
                    path.exists() && !path.starts_with(&policy.inputs.scratch) && *path != policy.inputs.peri
                })
                .collect::<Vec<_>>()
        };
        let mut withheld = having(&covers, View::Hidden);
        withheld.retain(|path| !path.starts_with("/etc") && !path.starts_with("/private/etc"));
        vec![
            ("Writable", having(&policy.views, View::Write)),
            ("Protected", having(&covers, View::Read)),
            ("Private", having(&policy.views, View::Temporary)),
            ("Caches, in an overlay", having(&policy.views, View::Cache)),
            ("Readable", having(&policy.views, View::Read)),
            ("Withheld files", withheld),
        ]
    }
}
