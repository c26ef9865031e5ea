//! Applies recorded changes to the workspace.
//!
//! A path is touched only while it is as the change found it, so nothing is lost that the store does not hold. Every step
//! can be repeated, so a restore that was cut short is finished by running it again, or its reverse.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::mem::discriminant;
use std::path::Path;

use super::scan::LARGEST_FILE;
use super::snapshot::{Change, Entry, Omission, mode_of};
use super::store::{self, Store};
use crate::files;

/// New contents are written here and then renamed. With a fixed name, the next restore can find a leftover one.
const TEMPORARY: &str = ".peri-restoring";

/// What a restore did. Each list holds paths, relative to the workspace.
#[derive(Debug, Default)]
pub struct Restored {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// Each with the reason.
    pub left_alone: Vec<(String, String)>,
    /// Unlike the lists, this counts folders too.
    pub has_changed: bool,
    /// The next undo will try the same turn.
    pub can_retry: bool,
}

impl Restored {
    /// Adds a later restore, so that each path is listed once, with what happened to it last.
    pub fn follow_with(&mut self, later: Self) {
        let left_alone = later.left_alone.iter().map(|(path, _)| path);
        let again: HashSet<_> = later.written.iter().chain(&later.removed).chain(left_alone).collect();
        self.written.retain(|path| !again.contains(path));
        self.removed.retain(|path| !again.contains(path));
        self.left_alone.retain(|(path, _)| !again.contains(path));
        self.written.extend(later.written);
        self.removed.extend(later.removed);
        self.left_alone.extend(later.left_alone);
        self.has_changed |= later.has_changed;
    }

    /// There was something to do, and none of it could be done.
    pub fn is_blocked(&self) -> bool {
        !self.has_changed && !self.left_alone.is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("it has changed since")]
    Changed,
    #[error("it holds other files")]
    NotEmpty,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// `changes` must list each folder before its contents.
pub fn apply(root: &Path, store: &Store, changes: &[Change], report: &mut Restored) {
    let mut pending = Vec::new();
    for change in changes {
        if has_plain_parents(root, change.path()) {
            let _ = fs::remove_file(root.join(change.path()).with_file_name(TEMPORARY));
        }
        match change.omission() {
            Some(why) => report.left_alone.push((change.name(), format!("no checkpoint holds it: {why}"))),
            None => pending.push(change),
        }
    }
    let moved = only_copies(root, changes, &pending);
    for change in
        pending.extract_if(.., |change| moved.contains(change.path())).filter(|change| change.is_of_file())
    {
        report
            .left_alone
            .push((change.name(), "it may be the only copy of what could not be put back".into()));
    }
    // What has to go, goes from the inside out. What comes, comes from the outside in.
    pending.reverse();
    pending.retain(|change| note(change, clear(root, change), report).is_some_and(|is_needed| is_needed));
    pending.reverse();
    pending.retain(|change| note(change, create(root, store, change), report).is_some());
    for change in pending.iter().rev() {
        // A folder's mode comes last, since it may forbid writing.
        if let Some(Entry::Folder { mode }) = change.after {
            note(change, set_mode(&root.join(change.path()), mode).map_err(Obstacle::from), report);
        }
    }
    report.has_changed |= !pending.is_empty();
    for change in pending.into_iter().filter(|change| change.is_of_file()) {
        if change.after.is_some() { &mut report.written } else { &mut report.removed }.push(change.name());
    }
}

/// The paths that must stay although `pending` would remove them, since they may be where something was moved to that
/// cannot return to its old place.
fn only_copies<'a>(root: &Path, changes: &[Change], pending: &[&'a Change]) -> HashSet<&'a Path> {
    let hash = |side: &Option<Entry>| side.as_ref()?.blob().map(|blob| blob.hash);
    let removals: Vec<_> = pending.iter().copied().filter(|change| change.after.is_none()).collect();
    let removed: HashSet<_> = removals.iter().filter_map(|change| hash(&change.before)).collect();
    let changed: HashSet<_> = changes.iter().map(Change::path).collect();
    let is_blocked = |change: &Change| {
        let path = change.path();
        let is_in_the_way = |parent: &Path| {
            !changed.contains(parent) && metadata(root, parent).is_some_and(|found| !found.is_dir())
        };
        let is_taken = metadata(root, path).is_some()
            && !holds(root, path, &change.before)
            && !holds(root, path, &change.after);
        is_taken || path.ancestors().skip(1).any(is_in_the_way)
    };
    let blocked: HashSet<_> = pending
        .iter()
        .filter_map(|change| hash(&change.after).filter(|hash| removed.contains(hash) && is_blocked(change)))
        .collect();
    // The contents of a folder that was left out are unknown, so any new folder could be that one.
    let has_lost_folder = changes.iter().any(|change| {
        change.before.is_none()
            && matches!(change.after, Some(Entry::LeftOut { why: Omission::Git | Omission::Rebuildable, .. }))
    });
    let mut kept = HashSet::new();
    for change in removals {
        let is_folder = matches!(change.before, Some(Entry::Folder { .. }));
        let is_in_kept = change.path().parent().is_some_and(|parent| kept.contains(parent));
        if (has_lost_folder && is_folder)
            || is_in_kept
            || hash(&change.before).is_some_and(|hash| blocked.contains(&hash))
        {
            kept.insert(change.path());
        }
    }
    kept
}

/// What is at `path`, unless a link stands in the way.
fn metadata(root: &Path, path: &Path) -> Option<fs::Metadata> {
    root.join(path).symlink_metadata().ok().filter(|_| has_plain_parents(root, path))
}

/// Whether `path` is as `entry` describes it.
fn holds(root: &Path, path: &Path, entry: &Option<Entry>) -> bool {
    let present = metadata(root, path);
    let path = root.join(path);
    match (entry, &present) {
        (None, None) => true,
        (Some(Entry::Folder { mode }), Some(found)) => found.is_dir() && mode_of(found) == *mode,
        (Some(Entry::Link(target)), Some(_)) => {
            fs::read_link(&path).is_ok_and(|found| found.as_os_str() == target)
        }
        (Some(Entry::File { mode, blob, .. }), Some(found)) if found.is_file() && mode_of(found) == *mode => {
            files::read(&path, LARGEST_FILE).is_ok_and(|bytes| store::hash(&bytes) == blob.hash)
        }
        _ => false,
    }
}

fn note<T>(change: &Change, result: Result<T, Obstacle>, report: &mut Restored) -> Option<T> {
    result.map_err(|obstacle| report.left_alone.push((change.name(), obstacle.to_string()))).ok()
}

/// Removes what is at the path, unless it can be replaced in one step. Returns false if the change is there already.
fn clear(root: &Path, change: &Change) -> Result<bool, Obstacle> {
    let path = root.join(change.path());
    let present = metadata(root, change.path());
    let is = |entry| holds(root, change.path(), entry);
    let is_folder = |entry: &Option<Entry>| matches!(entry, Some(Entry::Folder { .. }));
    let changes_kind = change.before.as_ref().map(discriminant) != change.after.as_ref().map(discriminant);
    // A change of kind takes several steps, and an earlier restore may have ended between them.
    let is_halfway = changes_kind
        && match &present {
            None => true,
            Some(found) => found.is_dir() && (is_folder(&change.before) || is_folder(&change.after)),
        };
    if is(&change.after) {
        return Ok(false);
    } else if !is(&change.before) && !is_halfway {
        return Err(Obstacle::Changed);
    }
    match present.filter(|_| changes_kind) {
        Some(found) if found.is_dir() && !is_folder(&change.after) => {
            in_writable_folder(&path, || fs::remove_dir(&path)).map_err(|error| match error.kind() {
                ErrorKind::DirectoryNotEmpty => Obstacle::NotEmpty,
                _ => error.into(),
            })?
        }
        Some(found) if !found.is_dir() => in_writable_folder(&path, || fs::remove_file(&path))?,
        _ => {}
    }
    Ok(true)
}

fn create(root: &Path, store: &Store, change: &Change) -> Result<(), Obstacle> {
    let Some(entry) = &change.after else { return Ok(()) };
    if !has_plain_parents(root, change.path()) {
        return Err(Obstacle::Changed);
    }
    let path = root.join(change.path());
    let temporary = path.with_file_name(TEMPORARY);
    fs::create_dir_all(path.with_file_name(""))?;
    Ok(in_writable_folder(&path, || match entry {
        Entry::Folder { .. } => fs::create_dir_all(&path),
        Entry::Link(target) => {
            symlink(target.as_ref(), &temporary).and_then(|()| fs::rename(&temporary, &path))
        }
        Entry::File { mode, blob, .. } => write_file(&path, &temporary, &store.contents(blob)?, *mode),
        Entry::LeftOut { .. } => Ok(()),
    })?)
}

fn write_file(path: &Path, temporary: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    // On Windows a rename would lose the access control list. The store has both versions if this is cut short.
    if cfg!(windows)
        && path.symlink_metadata().is_ok_and(|found| found.is_file())
        && let Ok(file) = File::options().write(true).open(path)
        && files::link_count(&file)? == 1
    {
        return files::overwrite(file, bytes).and_then(|()| set_mode(path, mode));
    }
    let mut file = files::create(temporary)?;
    let written = file.write_all(bytes).and_then(|()| {
        // As root, peri must not take the user's files from them.
        #[cfg(unix)]
        if let Ok(model) = path.symlink_metadata().or_else(|_| path.with_file_name("").metadata()) {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(&file, Some(model.uid()), Some(model.gid()));
        }
        drop(file);
        set_mode(temporary, mode)?;
        fs::rename(temporary, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(temporary);
    }
    match written {
        // A mount point cannot be renamed over.
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            files::overwrite(File::options().write(true).open(path)?, bytes)
                .and_then(|()| set_mode(path, mode))
        }
        result => result,
    }
}

/// Whether no link or file stands where one of the path's folders should be. A link could lead anywhere.
fn has_plain_parents(root: &Path, path: &Path) -> bool {
    let mut parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    parents.all(|parent| root.join(parent).symlink_metadata().map_or(true, |found| found.is_dir()))
}

/// Runs `work`, with leave to write in the folder of `path` if its mode denies that.
fn in_writable_folder(path: &Path, work: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match work() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let folder = path.with_file_name("");
            let mode = mode_of(&folder.metadata()?);
            set_mode(&folder, mode | 0o700).map_err(|_| error)?;
            work().and(set_mode(&folder, mode))
        }
        result => result,
    }
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(windows)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return if link.with_file_name("").join(target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
}
