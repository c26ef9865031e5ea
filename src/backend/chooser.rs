//! Holds the selected shell, and finds the others. The selection is never saved.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::BackendError;
use crate::process::Scratch;
use crate::protocol::Environment;
use crate::shell::{self, Host, Shell};
use crate::wsl::{self, Distribution, Wsl};

pub struct ShellChooser {
    source: Source,
    pub wsl: Option<Wsl>,
    selection: Mutex<Selection>,
}

#[derive(Clone)]
enum Source {
    /// This machine, and its WSL distributions if they can work in the workspace.
    Host { host: Arc<Host>, workspace: String },
    /// The shells that were found behind a relay, of which the first is Automatic.
    Far(Vec<Shell>),
}

#[derive(Clone, Default)]
struct Selection {
    chosen: Option<Shell>,
    automatic: Option<Shell>,
    /// Kept for completion, which must not search the disk at every key.
    discovered: Vec<Shell>,
    /// The distributions that have been probed, so that choosing one of their shells does not probe again.
    opened: Vec<Distribution>,
}

/// The shells that the user can choose from, and the current choice.
#[derive(Debug, Clone)]
pub struct ShellList {
    /// What Automatic resolves to.
    pub automatic: Option<Shell>,
    /// The shell that the user chose, or `None` for Automatic.
    pub selected: Option<Shell>,
    pub shells: Vec<Shell>,
}

impl ShellChooser {
    pub(super) fn on_host(host: Arc<Host>, scratch: Arc<Scratch>, workspace: String) -> Self {
        let wsl = Wsl::find(&host, scratch);
        Self { source: Source::Host { host, workspace }, wsl, selection: Mutex::default() }
    }

    pub(super) fn among(shells: Vec<Shell>) -> Self {
        Self { source: Source::Far(shells), wsl: None, selection: Mutex::default() }
    }

    /// Later selections in either copy do not affect the other.
    pub(super) fn snapshot(&self) -> Self {
        let selection = Mutex::new(self.selection.lock().clone());
        Self { source: self.source.clone(), wsl: self.wsl.clone(), selection }
    }

    fn automatic(&self) -> Option<Shell> {
        match &self.source {
            Source::Host { host, .. } => shell::automatic(host),
            Source::Far(shells) => shells.first().cloned(),
        }
    }

    /// Returns the shell that commands run in. A chosen shell is returned even if its program has gone, since
    /// no other shell may run in its place.
    pub fn shell(&self) -> Result<Shell, BackendError> {
        let selection = &mut *self.selection.lock();
        if selection.chosen.is_none() && !selection.automatic.as_ref().is_some_and(is_present) {
            selection.automatic = self.automatic();
        }
        selection.chosen.as_ref().or(selection.automatic.as_ref()).cloned().ok_or(BackendError::NoShell)
    }

    /// Searches the disk for shells, and refreshes the cache behind `last_discovered`.
    pub fn discover(&self) -> ShellList {
        let mut shells = match &self.source {
            Source::Host { host, .. } => shell::discover(host),
            Source::Far(shells) => shells.clone(),
        };
        let automatic = self.automatic();
        let mut selection = self.selection.lock();
        selection.automatic.clone_from(&automatic);
        let selected = selection.chosen.clone();
        // Discovery does not find a shell that was chosen by its path, or is inside WSL.
        let unlisted = selected.iter().filter(|chosen| !shells.iter().any(|shell| shell.id == chosen.id));
        shells.extend(unlisted.filter(|chosen| is_present(chosen)).cloned().collect::<Vec<_>>());
        selection.discovered.clone_from(&shells);
        ShellList { automatic, selected, shells }
    }

    /// Returns the cached list of shells, searching the disk only if the cache is empty.
    pub fn last_discovered(&self) -> Vec<Shell> {
        let known = self.selection.lock().discovered.clone();
        if known.is_empty() { self.discover().shells } else { known }
    }

    /// Starts a distribution if need be, and finds its shells.
    pub async fn open_distribution(&self, name: &str) -> Result<Distribution, BackendError> {
        let distribution = self.wsl.as_ref().ok_or(BackendError::NoWsl)?.probe(name).await?;
        let mut selection = self.selection.lock();
        selection.opened.retain(|opened| opened.name.to_lowercase() != name.to_lowercase());
        selection.opened.push(distribution.clone());
        Ok(distribution)
    }

    /// Selects the shell that `which` names: `auto`, an ID, a path, a name, or `wsl:DISTRIBUTION/NAME`. If
    /// `which` is refused, the selection is unchanged.
    pub async fn select(&self, which: &str) -> Result<Shell, BackendError> {
        let chosen = self.look_up(shell::unquote(which)).await?;
        if let Some(Shell { environment: Environment::Wsl { distribution }, .. }) = &chosen
            && let Source::Host { workspace, .. } = &self.source
        {
            wsl::start_folder(workspace, distribution)?;
        }
        self.selection.lock().chosen = chosen;
        self.shell()
    }

    async fn look_up(&self, which: &str) -> Result<Option<Shell>, BackendError> {
        if ["auto", "automatic"].contains(&which.to_lowercase().as_str()) {
            return Ok(None);
        }
        let host = match &self.source {
            Source::Host { host, .. } => host,
            Source::Far(shells) => return Ok(Some(shell::find(shells, which)?.clone())),
        };
        if let Some((prefix, rest)) = which.split_once(':')
            && prefix.eq_ignore_ascii_case("wsl")
        {
            let (name, which) = rest.split_once('/').unwrap_or((rest, "bash"));
            let known = self.selection.lock().opened.iter().find(|opened| opened.name == name).cloned();
            let distribution = match known {
                Some(distribution) => distribution,
                None => self.open_distribution(name).await?,
            };
            return Ok(Some(shell::find(&distribution.shells, which)?.clone()));
        }
        if let Some(shell) = shell::at_path(host, which) {
            return Ok(Some(shell));
        }
        let mut shells = self.discover().shells;
        let inside: Vec<_> =
            self.selection.lock().opened.iter().flat_map(|opened| opened.shells.clone()).collect();
        shells.retain(Shell::is_local);
        // A name means a native shell if there is one, whichever distributions have been looked into.
        if let Ok(native) = shell::find(&shells, which) {
            return Ok(Some(native.clone()));
        }
        shells.extend(inside);
        Ok(Some(shell::find(&shells, which)?.clone()))
    }

    /// Where Windows drives are mounted in a distribution that has been opened.
    pub(super) fn mounts_of(&self, distribution: &str) -> Option<String> {
        let opened = &self.selection.lock().opened;
        let found = opened.iter().find(|opened| opened.name.to_lowercase() == distribution.to_lowercase());
        found.map(|opened| opened.mounts.clone())
    }
}

/// A shell behind a relay cannot be looked for, and is taken to be there.
fn is_present(shell: &Shell) -> bool {
    !shell.is_local() || Path::new(&shell.path).exists()
}
