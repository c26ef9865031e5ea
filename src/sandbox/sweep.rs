//! Sets aside a reserved path that a command has created.
//!
//! Nothing can be mounted on a path that does not exist, and a placeholder would litter the workspace. So such a path is
//! looked at for as long as commands run, and renamed if it appears.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How each reserved path was last seen.
#[derive(Default)]
pub struct Sweep(BTreeMap<PathBuf, Seen>);

#[derive(Default)]
struct Seen {
    /// Kept while the path is missing, since its folder may be moved away and back.
    itself: Option<Identity>,
    /// `None` while the path is missing.
    folder: Option<Identity>,
}

/// The inode, and its time of birth, since the number of a deleted file is soon used again.
#[derive(Clone, Copy, PartialEq)]
struct Identity(u64, Option<SystemTime>);

/// A path that had appeared, and its new name.
pub struct SetAside {
    pub path: PathBuf,
    pub renamed: io::Result<PathBuf>,
}

impl Sweep {
    /// Takes `paths` as they are now. Call this when whatever has changed them had the right to.
    pub fn accept(&mut self, paths: Vec<PathBuf>) {
        let mut earlier = std::mem::take(&mut self.0);
        for path in paths {
            let missing = Seen { itself: earlier.remove(&path).and_then(|seen| seen.itself), folder: None };
            let seen = look(&path).unwrap_or(missing);
            self.0.insert(path, seen);
        }
    }

    /// `is_users` says whether a new path is certainly not a command's work.
    pub fn run(&mut self, is_users: impl Fn(&Path) -> bool) -> Vec<SetAside> {
        let mut found = Vec::new();
        for (path, seen) in &mut self.0 {
            match look(path) {
                None => seen.folder = None,
                // An editor that saves by renaming gives a new file in the same folder. A command can only move the
                // whole folder away and make another.
                Some(now) if now.folder == seen.folder || now.itself == seen.itself || is_users(path) => {
                    *seen = now
                }
                Some(_) => {
                    seen.folder = None;
                    // Renaming through a link would reach outside the workspace.
                    let path = path.ancestors().filter(|step| step.is_symlink()).last().unwrap_or(path);
                    found.push(SetAside { path: path.to_owned(), renamed: set_aside(path) });
                }
            }
        }
        found
    }
}

fn look(path: &Path) -> Option<Seen> {
    let itself = identity(&path.symlink_metadata().ok()?);
    Some(Seen { itself: Some(itself), folder: Some(identity(&path.parent()?.metadata().ok()?)) })
}

fn identity(metadata: &Metadata) -> Identity {
    #[cfg(unix)]
    return Identity(std::os::unix::fs::MetadataExt::ino(metadata), metadata.created().ok());
    #[cfg(windows)]
    return Identity(0, metadata.created().ok());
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
