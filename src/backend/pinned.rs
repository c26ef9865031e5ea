//! Holds on to the very file that a path names, so that a link put in its way afterwards leads nowhere.
//!
//! A job in the sandbox could otherwise swap a folder for a link between the check of a path and its use, and have
//! peri read or write what the job itself cannot.

use std::io;
use std::path::{Path, PathBuf};

/// Whether a path may go through symbolic links.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Follow,
    /// The path had its links resolved when it was judged. Only Linux can enforce this.
    Refuse,
}

/// A path that leads to the same file for as long as this lives.
pub struct Pinned {
    pub path: PathBuf,
    #[cfg(target_os = "linux")]
    _descriptor: Option<std::os::fd::OwnedFd>,
}

impl Pinned {
    #[cfg(target_os = "linux")]
    pub fn new(path: &Path, links: Links) -> io::Result<Self> {
        use std::os::fd::AsRawFd;

        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        if links == Links::Follow {
            return Ok(Self { path: path.to_owned(), _descriptor: None });
        }
        let descriptor =
            openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        Ok(Self {
            path: format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into(),
            _descriptor: Some(descriptor),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new(path: &Path, _: Links) -> io::Result<Self> {
        Ok(Self { path: path.to_owned() })
    }

    /// Creates the folder first, with any missing parents.
    pub fn folder(path: &Path, links: Links) -> io::Result<Self> {
        if let Some((parent, name)) = path.parent().zip(path.file_name()).filter(|_| !path.is_dir()) {
            std::fs::create_dir_all(Self::folder(parent, links)?.path.join(name))?;
        }
        Self::new(path, links)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_takes_a_folders_place_is_not_followed() {
        let temporary = tempfile::tempdir().unwrap();
        let [inside, moved, outside] =
            ["inside", "moved", "outside"].map(|name| temporary.path().canonicalize().unwrap().join(name));
        std::fs::create_dir(&outside).unwrap();
        let pinned = Pinned::folder(&inside, Links::Refuse).unwrap();
        std::fs::rename(&inside, &moved).unwrap();
        std::os::unix::fs::symlink(&outside, &inside).unwrap();
        std::fs::write(pinned.path.join("file"), "").unwrap();
        assert!(Pinned::folder(&inside.join("more"), Links::Refuse).is_err());
        assert!(moved.join("file").exists() && outside.read_dir().unwrap().next().is_none());
    }
}
