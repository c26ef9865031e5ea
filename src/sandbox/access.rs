//! Lets commands and the file tools into the sandbox, and watches over it while commands run.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio_util::sync::DropGuard;

use super::explain::{Fault, Ran, about_path, explain};
use super::instance::Pass;
use super::occupants::Occupants;
use super::policy::Policy;
use super::protection::is_shared_setting;
use super::repository::is_checked_out;
use super::sweep::{SetAside, Sweep};
use super::view::{View, Views};
use super::{Leave, Sandbox, SandboxError, Survey};
use crate::files::resolve_links;
use crate::protocol::Level;
use crate::secrets::is_secret_setting;
use crate::shell::{Shell, Variables};

/// No event says that a server has started, or that a mount has gone.
const WATCH_PERIOD: Duration = Duration::from_millis(100);
const MOST_NAMED: usize = 5;

/// What is known of the workspace, and what has been done to protect it.
#[derive(Default)]
pub struct Protection {
    survey: Survey,
    pub is_surveyed: bool,
    sweep: Sweep,
    exemptions: usize,
    /// What the model has yet to be told.
    notes: Vec<String>,
}

/// While this lives, a reserved path that appears is taken to be the work of something that the user has approved.
pub struct Exemption(Arc<Sandbox>);

impl Drop for Exemption {
    fn drop(&mut self) {
        self.0.protection.lock().exemptions -= 1;
        self.0.accept_reserved();
        self.0.invalidate();
    }
}

/// Lives for as long as a command has a process.
struct Stay {
    sandbox: Arc<Sandbox>,
    /// For a command that may write `.git`, which is therefore exempt from the usual sweep.
    own_sweep: Option<(Sweep, Exemption)>,
    _occupant: DropGuard,
}

impl Drop for Stay {
    fn drop(&mut self) {
        match &mut self.own_sweep {
            Some((sweep, _)) => self.sandbox.report(sweep.run(|_| false)),
            None => self.sandbox.sweep(),
        }
    }
}

pub async fn keep_watch(sandbox: Weak<Sandbox>, occupants: Arc<Occupants>) {
    let Some(mut state) = sandbox.upgrade().map(|sandbox| sandbox.changes()) else { return };
    let watching = async {
        loop {
            occupants.wait_for_any().await;
            tokio::time::sleep(WATCH_PERIOD).await;
            let Some(sandbox) = sandbox.upgrade() else { return };
            sandbox.sweep_if_occupied();
            if let Some(instance) = sandbox.instance() {
                instance.confinement.update_ports();
                // The next command is refused if this keeps failing.
                let _ = instance.check_covers();
            }
        }
    };
    tokio::select! {
        () = watching => {}
        // The state's sender goes with the sandbox.
        _ = state.wait_for(|_| false) => {}
    }
}

impl Sandbox {
    /// Whether `protect` has to be called before a command that may change files.
    pub fn needs_survey(&self) -> bool {
        !self.protection.lock().is_surveyed
    }

    pub fn protect(&self, survey: Survey) {
        let mut protection = self.protection.lock();
        protection.survey = survey;
        protection.is_surveyed = true;
    }

    /// The likely secrets in the workspace that commands cannot read without the user's consent.
    pub fn withheld_secrets(&self) -> Vec<PathBuf> {
        let Some(policy) = self.instance().map(|instance| instance.policy()) else { return Vec::new() };
        self.protection.lock().survey.withheld_secrets(&policy).cloned().collect()
    }

    fn usual_leave(&self) -> Leave {
        Leave {
            reads_secrets: self.surroundings.settings.get().granted.loads_secrets == Some(true),
            ..Leave::default()
        }
    }

    pub(super) fn usual_covers(&self, policy: &Policy) -> Views {
        self.protection.lock().survey.covers(policy, &self.usual_leave())
    }

    /// Prepares the sandbox for one command, which may do what `leave` says.
    pub async fn enter(
        self: &Arc<Self>,
        shell: &Shell,
        folder: &Path,

        leave: &Leave,
    ) -> Result<Pass, SandboxError> {
        let usual = self.usual_leave();
        let own = Leave { reads_secrets: usual.reads_secrets || leave.reads_secrets, ..leave.clone() };
        let mut has_retried = false;
        let (instance, policy) = loop {
            let instance = self.ready(shell).await?;
            let policy = instance.policy();
            match instance.set_covers(self.usual_covers(&policy)) {
                Ok(()) => break (instance, policy),
                Err(_) if instance.confinement.is_lost() && !std::mem::replace(&mut has_retried, true) => {}
                Err(error) => return Err(SandboxError::Unprotected(error)),
            }
        };
        if folder != policy.inputs.workspace
            && self.locate(folder, false).is_none()
            && let Some(reason) =
                about_path(&resolve_links(folder), Fault::Missing, &policy, &instance.covers())
        {
            return Err(SandboxError::Folder(reason));
        }
        let preparing = instance.confinement.prepare(&self.surroundings.scratch, self.occupants.is_empty());
        preparing.await.map_err(SandboxError::Unprotected)?;
        self.sweep_if_occupied();
        self.accept_reserved();
        let exemption = own.writes_git.then(|| self.exempt());
        let protection = self.protection.lock();
        let own_covers = (own != usual).then(|| protection.survey.covers(&policy, &own));
        let own_sweep = exemption.map(|exemption| {
            let mut sweep = Sweep::default();
            sweep.accept(protection.survey.reserved(&policy, &own));
            (sweep, exemption)
        });
        drop(protection);
        Ok(Pass::new(
            instance,
            own_covers,
            Stay { sandbox: self.clone(), own_sweep, _occupant: self.occupants.enter() },
        ))
    }

    /// Removes the likely secrets from a command's environment, apart from those in `shell-pass-env`.
    pub fn variables(&self) -> Variables {
        let (settings, exported) = (self.surroundings.settings.get(), self.surroundings.exports.changes());
        let value = |name: &String| match settings.passes_variable(name) {
            true => exported
                .get(name)
                .map_or_else(|| std::env::var_os(name), |value| value.clone().map(Into::into)),
            // git refuses to run if one of its numbered settings is missing.
            false => name.starts_with("GIT_CONFIG_VALUE_").then(Default::default),
        };
        self.live_secret_variables().into_iter().map(|name| (name.clone(), value(&name))).collect()
    }

    pub fn withheld_variables(&self) -> Vec<String> {
        let settings = self.surroundings.settings.get();
        self.live_secret_variables().into_iter().filter(|name| !settings.passes_variable(name)).collect()
    }

    fn live_secret_variables(&self) -> std::collections::BTreeSet<String> {
        let exported = self.surroundings.exports.changes().into_iter();
        let exported = exported
            .filter(|(name, value)| value.as_ref().is_some_and(|value| is_secret_setting(name, value)));
        exported.map(|(name, _)| name).chain(self.secret_variables().iter().cloned()).collect()
    }

    /// Call this before something outside the sandbox changes the workspace with the user's approval.
    pub fn exempt(self: &Arc<Self>) -> Exemption {
        self.sweep_if_occupied();
        self.protection.lock().exemptions += 1;
        Exemption(self.clone())
    }

    fn accept_reserved(&self) {
        if let Some(instance) = self.instance() {
            let mut protection = self.protection.lock();
            let reserved = protection.survey.reserved(&instance.policy(), &Leave::default());
            protection.sweep.accept(reserved);
        }
    }

    pub(super) fn sweep_if_occupied(&self) {
        if !self.occupants.is_empty() {
            self.sweep();
        }
    }

    fn sweep(&self) {
        // The user may switch branches while a server runs. No ordinary command can write the index.
        let is_users = |path: &Path| {
            let dot_git = self.instance().and_then(|instance| instance.policy().git.last().cloned());
            is_shared_setting(&self.surroundings.workspace, path)
                && dot_git.is_some_and(|git| is_checked_out(&git, path))
        };
        let mut protection = self.protection.lock();
        let found = if protection.exemptions == 0 { protection.sweep.run(is_users) } else { Vec::new() };
        drop(protection);
        self.report(found);
    }

    fn report(&self, found: Vec<SetAside>) {
        for SetAside { path, renamed } in found {
            let path = self.shown(&path);
            let (outcome, undoing) = match renamed.map(|name| self.shown(&name)) {
                Ok(name) => (
                    format!("It has been renamed to {name}."),
                    format!(" If it is yours, type !{}", shell_words::join(["mv", &name, &path])),
                ),
                Err(error) => (
                    format!("It could not be renamed: {error}."),
                    " Check it before you run anything here.".into(),
                ),
            };
            let text = format!(
                "{path} appeared while a command was in the sandbox. It can make other programs run code, so commands may not create it. {outcome}"
            );
            self.surroundings.events.notice(Level::Warning, format!("{text}{undoing}"));
            self.protection.lock().notes.push(format!(
                "{text} If it is wanted, rename it back with outside_sandbox: true, which asks the user."
            ));
        }
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.surroundings.workspace).unwrap_or(path).display().to_string()
    }

    /// What the model should know about a command that has run in the sandbox, a line each.
    pub fn notes(&self, ran: &Ran) -> Vec<String> {
        let Some(instance) = self.instance() else { return Vec::new() };
        if !self.occupants.is_empty() {
            self.sweep();
            // The model may be about to tell the user of a server.
            instance.confinement.update_ports();
        }
        let mut notes = self.network.take_notes();
        notes.append(&mut self.protection.lock().notes);
        if let changes @ [_, ..] = &instance.confinement.vanishing_changes(ran.may_have_configured())[..] {
            let mut names: Vec<_> = changes.iter().take(MOST_NAMED).map(|path| self.shown(path)).collect();
            names.extend(
                (changes.len() > MOST_NAMED).then(|| format!("and {} more", changes.len() - MOST_NAMED)),
            );
            let text =
                format!("Changed only inside the sandbox, and only until peri exits: {}.", names.join(", "));
            self.surroundings.events.notice(Level::Warning, &text);
            notes.push(format!("{text} If that should last, run it with outside_sandbox: true."));
        }
        notes.extend(explain(ran, &instance.policy(), &instance.covers()));
        notes.into_iter().map(|note| format!("Sandbox: {note}")).collect()
    }

    /// Where peri finds the file that commands see at `path`, if that is somewhere else.
    ///
    /// A file in the real temporary folder stays within reach, unless `is_new` says that it would be replaced.
    pub fn locate(&self, path: &Path, is_new: bool) -> Option<PathBuf> {
        let policy = self.instance()?.policy();
        let is_plain = !path.components().any(|part| part == std::path::Component::ParentDir);
        let (place, view) = policy.views.of(path).filter(|_| is_plain)?;
        let own = Policy::backing(&policy.state(), place).join(path.strip_prefix(place).ok()?);
        match view {
            View::Temporary if is_new || own.exists() || !path.exists() => Some(own),
            View::Cache if !is_new && own.is_file() => Some(own),
            _ => None,
        }
    }

    /// Whether commands can read, or write, the file that peri finds at `real`.
    pub fn allows(&self, real: &Path, writes: bool) -> bool {
        let Some(instance) = self.instance() else { return false };
        let policy = instance.policy();
        let state = policy.state();
        let backed =
            || policy.views.0.iter().filter(|(_, view)| matches!(view, View::Temporary | View::Cache));
        if real.starts_with(&state) {
            return backed().any(|(place, view)| {
                real.starts_with(Policy::backing(&state, place)) && (*view == View::Temporary || !writes)
            });
        }
        let covers = self.protection.lock().survey.covers(&policy, &Leave::default());
        match (covers.of(real), policy.views.of(real)) {
            (Some((_, cover)), _) if writes || *cover != View::Read => false,
            (_, Some((_, View::Write))) => true,
            (_, Some((_, View::Read | View::Cache | View::Copy(_)))) => !writes,
            _ => false,
        }
    }
}
