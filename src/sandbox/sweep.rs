//! Sets aside a reserved path that a command has created.
//!
//! Nothing can be mounted on a path that does not exist, and a placeholder would litter the workspace. So such a path is
//! looked at for as long as commands run, and renamed if it appears.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// For each reserved path, the folder that it was last seen in, or `None` if it did not exist.
#[derive(Default)]
pub struct Sweep(BTreeMap<PathBuf, Option<u64>>);

/// A path that had appeared, and its new name.
pub struct SetAside {
    pub path: PathBuf,
    pub renamed: io::Result<PathBuf>,
}

impl Sweep {
    /// Takes `paths` as they are now. Call this when whatever has changed them had the right to.
    pub fn accept(paths: Vec<PathBuf>) -> Self {
        Self(
            paths.into_iter().map(|path| (folder_of(&path), path)).map(|(seen, path)| (path, seen)).collect(),
        )
    }

    pub fn run(&mut self) -> Vec<SetAside> {
        let mut found = Vec::new();
        for (path, seen) in &mut self.0 {
            match folder_of(path) {
                None => *seen = None,
                // An editor that saves by renaming gives a new file in the same folder. A command can only move the
                // whole folder away and make another.
                now if now == *seen => {}
                _ => {
                    *seen = None;
                    // Renaming through a link would reach outside the workspace.
                    let path = path.ancestors().filter(|step| step.is_symlink()).last().unwrap_or(path);
                    found.push(SetAside { path: path.to_owned(), renamed: set_aside(path) });
                }
            }
        }
        found
    }
}

/// Identifies the folder that holds `path`, if `path` exists.
fn folder_of(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok()?;
    let folder = path.parent()?.metadata().ok()?;
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(&folder));
    #[cfg(windows)]
    return Some(std::os::windows::fs::MetadataExt::creation_time(&folder));
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let endings =
        std::iter::once("blocked".to_owned()).chain((2..).map(|number| format!("blocked-{number}")));
    let mut names = endings.map(|ending| path.with_added_extension(ending));
    let name = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    // The command may have taken away the right to rename.
    #[cfg(unix)]
    if let Some(folder) = path.parent() {
        use std::os::unix::fs::PermissionsExt;
        let mode = folder.metadata()?.permissions().mode();
        let _ = std::fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700));
    }
    std::fs::rename(path, &name).map(|()| name)
}
