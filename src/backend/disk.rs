//! Writes one of the user's files so that a crash loses neither the old nor the new, and nothing else about it changes.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::pinned::Pinned;
use super::{LARGEST_FILE, Links, ReplaceError, Replacement, Version};
use crate::files::{self, overwrite, resolve_links};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Orders this process's own writes, even on a file system that has no locks.
static WRITING: Mutex<()> = Mutex::new(());

pub fn replace(replacement: &Replacement, workspace: &str) -> Result<(), ReplaceError> {
    // Creating the file's folders must not bring back a workspace that has been renamed.
    if !Path::new(workspace).is_dir() {
        return Err(ReplaceError::NoWorkspace(workspace.to_owned()));
    }
    let named = Path::new(&replacement.path);
    let real = if replacement.links == Links::Follow { resolve_links(named) } else { named.to_owned() };
    let (pinned, path) = pin(&real, replacement.links)?;
    let folder = &pinned.path;
    let _writing = WRITING.lock();
    let _lock = lock(folder)?;
    let present = match files::read(&path, LARGEST_FILE) {
        Ok(bytes) => Some(Version::of(&bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    if present != replacement.expected {
        return Err(ReplaceError::Changed);
    }
    Ok(write(&path, folder, &replacement.bytes)?)
}

pub fn relocate(from: &Path, to: Option<&Path>, links: Links) -> io::Result<()> {
    let (_folder, from) = pin(from, links)?;
    match to.map(|to| pin(to, links)).transpose()? {
        None => std::fs::remove_file(from),
        Some((_folder, to)) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
        Some((_folder, to)) => std::fs::rename(from, to),
    }
}

/// Pins the folder of `path`, creating it if need be, and returns the way to the file through that.
fn pin(path: &Path, links: Links) -> io::Result<(Pinned, PathBuf)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
    let folder = Pinned::folder(folder, links)?;
    let file = folder.path.join(name);
    Ok((folder, file))
}

/// Keeps other peri processes from writing in `folder`. Returns `None` where the system offers no such lock.
///
/// The file itself cannot hold the lock, since it may not exist yet and is replaced by a rename.
fn lock(folder: &Path) -> io::Result<Option<File>> {
    // Windows cannot lock a folder, so one file stands for them all.
    let opened = if cfg!(windows) {
        File::create(std::env::temp_dir().join("peri-edit.lock"))
    } else {
        File::open(folder)
    };
    let Ok(file) = opened else { return Ok(None) };
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(_)) => return Ok(None),
            // A blocking lock could not be given up on.
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(1))
            }
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another program has locked its folder"));
            }
        }
    }
}

fn write(path: &Path, folder: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming would replace even a file that may not be written, so ask first.
    let mut options = File::options();
    // The path's links have been resolved, so a link here has been put in since.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let existing = match options.write(true).open(path) {
        Ok(file) => Some((file.metadata()?, file)),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    if existing.is_none() {
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let (mut replacement, existing) = match (builder.prefix(".peri-").tempfile_in(folder), existing) {
        (Err(error), Some((_, file)))
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
        {
            return overwrite(file, bytes);
        }
        (replacement, existing) => (replacement?, existing),
    };
    replacement.write_all(bytes)?;
    files::sync(replacement.as_file())?;
    if let Some((metadata, file)) = existing {
        if !can_stand_in(replacement.as_file(), &file, &metadata) {
            // The copy has shown that there is room, and is there to recover from if this is cut short.
            return overwrite(file, bytes);
        }
        replacement.as_file().set_permissions(metadata.permissions())?;
    }
    files::move_into_place(replacement, path)
}

/// Gives `replacement` the owner, the extended attributes and the access control list. Returns false if it cannot.
#[cfg(unix)]
fn can_stand_in(replacement: &File, original: &File, metadata: &Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;
    let copy = |name: std::ffi::OsString| match (original.get_xattr(&name)?, replacement.get_xattr(&name)?) {
        (wanted, present) if wanted == present => Ok(()),
        // These vouch for the old contents.
        _ if ["security.capability", "security.ima", "security.evm"].iter().any(|void| name == *void) => {
            Ok(())
        }
        (Some(wanted), _) => replacement.set_xattr(name, &wanted),
        (None, _) => replacement.remove_xattr(name),
    };
    metadata.nlink() == 1
        && fchown(replacement, Some(metadata.uid()), Some(metadata.gid())).is_ok()
        && [original, replacement]
            .into_iter()
            .flat_map(FileExt::list_xattr)
            .flatten()
            .try_for_each(copy)
            .is_ok()
        && copy_access_list(original, replacement)
}

#[cfg(target_os = "macos")]
fn copy_access_list(from: &File, to: &File) -> bool {
    use std::os::fd::AsRawFd;
    // SAFETY: both descriptors are open, and no state is passed.
    unsafe {
        libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL) == 0
    }
}

/// On Linux the list is among the extended attributes.
#[cfg(all(unix, not(target_os = "macos")))]
fn copy_access_list(_: &File, _: &File) -> bool {
    true
}

/// A rename would lose the access control list, fail while another program has the file open, and on a WSL share drop
/// the execute bit.
#[cfg(windows)]
fn can_stand_in(_: &File, _: &File, _: &Metadata) -> bool {
    false
}
