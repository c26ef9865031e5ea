//! The backend for this machine, which also holds the selected shell. The selection is never saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::BackendError;
use crate::process::{Invocation, Scratch};
use crate::protocol::Environment;
use crate::shell::{self, Host, Request, Shell};
use crate::wsl::{self, Distribution, Wsl};

/// Runs commands on this machine, in a native shell or one inside WSL.
pub struct Local {
    pub host: Arc<Host>,
    pub wsl: Option<Wsl>,
    pub workspace: String,
    selection: Mutex<Selection>,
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

impl Local {
    pub fn new(host: Arc<Host>, scratch: Arc<Scratch>, workspace: String) -> Self {
        Self { wsl: Wsl::find(&host, scratch), host, workspace, selection: Mutex::default() }
    }

    /// Copies the backend. Later selections in either copy do not affect the other.
    pub(super) fn snapshot(&self) -> Self {
        let selection = Mutex::new(self.selection.lock().clone());
        Self { host: self.host.clone(), wsl: self.wsl.clone(), workspace: self.workspace.clone(), selection }
    }

    /// Returns the shell that commands run in. A chosen shell is returned even if its program has gone, since
    /// no other shell may run in its place.
    pub fn shell(&self) -> Result<Shell, BackendError> {
        let selection = &mut *self.selection.lock();
        if selection.chosen.is_none()
            && !selection.automatic.as_ref().is_some_and(|shell| Path::new(&shell.path).exists())
        {
            selection.automatic = shell::automatic(&self.host);
        }
        selection.chosen.as_ref().or(selection.automatic.as_ref()).cloned().ok_or(BackendError::NoShell)
    }

    /// Searches the disk for shells, and refreshes the cache behind `last_discovered`.
    pub fn discover(&self) -> ShellList {
        let mut shells = shell::discover(&self.host);
        let automatic = shell::automatic(&self.host);
        let mut selection = self.selection.lock();
        selection.automatic.clone_from(&automatic);
        let selected = selection.chosen.clone();
        // Discovery does not find a shell that was chosen by its path, or is inside WSL.
        let unlisted = selected.iter().filter(|chosen| !shells.iter().any(|shell| shell.id == chosen.id));
        shells.extend(
            unlisted
                .filter(|chosen| !chosen.is_local() || self.host.files.program(&chosen.path).is_some())
                .cloned()
                .collect::<Vec<_>>(),
        );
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
        if let Some(Shell { environment: Environment::Wsl { distribution }, .. }) = &chosen {
            wsl::start_folder(&self.workspace, distribution)?;
        }
        self.selection.lock().chosen = chosen;
        self.shell()
    }

    async fn look_up(&self, which: &str) -> Result<Option<Shell>, BackendError> {
        if ["auto", "automatic"].contains(&which.to_lowercase().as_str()) {
            return Ok(None);
        }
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
        if let Some(shell) = shell::at_path(&self.host, which) {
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

    /// Makes `path` absolute: expands `~`, translates WSL and MSYS paths, and joins relative ones to the
    /// workspace.
    pub(super) fn resolve(&self, path: &str) -> String {
        let home = self.host.variable(if self.host.is_windows() { "USERPROFILE" } else { "HOME" });
        let path = match (path.strip_prefix('~'), home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
                format!("{home}{rest}")
            }
            _ => self.translate(path).unwrap_or_else(|| path.to_owned()),
        };
        if self.host.is_absolute(&path) && !cfg!(windows) {
            return path;
        }
        Path::new(&self.workspace).join(path).components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    /// Converts an absolute WSL or MSYS path to its Windows form. `None` if no translation applies.
    fn translate(&self, path: &str) -> Option<String> {
        if !self.host.is_windows() || !path.starts_with('/') || path.starts_with("//") {
            return None;
        }
        let shell = self.shell().ok()?;
        let Environment::Wsl { distribution } = &shell.environment else {
            return wsl::on_drive(path, "/").filter(|_| shell.family.is_posix());
        };
        let selection = self.selection.lock();
        let opened = selection
            .opened
            .iter()
            .find(|opened| opened.name.to_lowercase() == distribution.to_lowercase())?;
        Some(wsl::to_windows(path, distribution, &opened.mounts))
    }

    pub(super) fn invocation(&self, shell: &Shell, request: Request) -> Result<Invocation, BackendError> {
        Ok(match &shell.environment {
            Environment::Wsl { distribution } => {
                self.wsl.as_ref().ok_or(BackendError::NoWsl)?.invocation(shell, distribution, &request)?
            }
            _ => shell::invocation(shell, request)?,
        })
    }
}
