//! Makes absolute the paths that the model writes.

use std::path::{Path, PathBuf};

use super::ShellChooser;
use crate::protocol::Environment;
use crate::shell::Host;
use crate::wsl;

/// On this machine: expands `~`, translates WSL and MSYS paths, and joins relative ones to the workspace.
pub fn resolve_here(path: &str, workspace: &str, host: &Host, shells: &ShellChooser) -> String {
    let home = host.variable(if host.is_windows() { "USERPROFILE" } else { "HOME" });
    let path = match (path.strip_prefix('~'), home) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
            format!("{home}{rest}")
        }
        _ if host.is_windows() => to_windows(path, workspace, shells).unwrap_or_else(|| path.to_owned()),
        _ => path.to_owned(),
    };
    if host.is_absolute(&path) && !cfg!(windows) { path } else { join(workspace, &path) }
}

/// Joins `path` to a folder on this machine, with this machine's separators.
fn join(folder: &str, path: &str) -> String {
    Path::new(folder).join(path).components().collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Converts an absolute WSL or MSYS path. `None` if no translation applies.
fn to_windows(path: &str, workspace: &str, shells: &ShellChooser) -> Option<String> {
    if !path.starts_with('/') || path.starts_with("//") {
        return None;
    }
    let shell = shells.shell().ok()?;
    match &shell.environment {
        Environment::Wsl { distribution } => {
            Some(wsl::to_windows(path, distribution, &shells.mounts_of(distribution)?, workspace))
        }
        _ => wsl::on_drive(path, "/").filter(|_| shell.family.is_posix()),
    }
}

/// On a POSIX system behind a relay.
pub fn resolve_far(path: &str, workspace: &str, home: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ if path.starts_with('/') => path.to_owned(),
        _ if path.is_empty() || path == "." => workspace.to_owned(),
        _ => format!("{}/{}", workspace.trim_end_matches('/'), path.trim_start_matches("./")),
    }
}
