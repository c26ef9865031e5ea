//! Keeps covers mounted over the paths that they protect. This runs in the holder.
//!
//! A mount silently goes when its file is replaced from outside, as git does with its configuration, so each is
//! checked before every command.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::mount::{UnmountFlags, unmount};

use super::mounts::{COVER_FILES, about, bind, create_file, create_like};
use crate::sandbox::view::{View, Views};

#[derive(Default)]
pub struct Covers {
    wanted: Views,
    /// The ID of the mount that covers each path.
    mounted: BTreeMap<PathBuf, u64>,
}

impl Covers {
    /// Removes the covers that `wanted` does not have. `check` then mounts the new ones.
    pub fn change_to(&mut self, wanted: Views) {
        let gone = self.mounted.extract_if(.., |path, _| wanted.0.get(path) != self.wanted.0.get(path));
        for (path, id) in gone.collect::<Vec<_>>().into_iter().rev() {
            if mount_id(&path) == Some(id) {
                uncover(&path);
            }
        }
        self.wanted = wanted;
    }

    /// Mounts each cover that is missing, if its path exists.
    pub fn check(&mut self) -> io::Result<()> {
        for (path, view) in &self.wanted.0 {
            match mount_id(path) {
                None => drop(self.mounted.remove(path)),
                Some(id) if self.mounted.get(path) == Some(&id) => {}
                Some(_) => {
                    cover(path, view)
                        .or_else(|error| mount_id(path).map_or(Ok(()), |_| Err(about(path)(error))))?;
                    self.mounted.extend(mount_id(path).map(|id| (path.clone(), id)));
                }
            }
        }
        Ok(())
    }

    /// Puts `wanted` in the place of these covers, in a copy of the mount namespace.
    pub fn replace_in_copy(&self, wanted: Views) -> io::Result<()> {
        self.mounted.keys().rev().for_each(|path| uncover(path));
        Self { wanted, mounted: BTreeMap::new() }.check()
    }
}

fn mount_id(path: &Path) -> Option<u64> {
    statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::MNT_ID).ok().map(|status| status.stx_mnt_id)
}

fn cover(path: &Path, view: &View) -> io::Result<()> {
    let source = match view {
        View::Hidden if !path.is_symlink() => {
            let stub = Path::new(COVER_FILES).join(if path.is_dir() { "folder" } else { "file" });
            create_like(path, &stub)?;
            stub
        }
        View::Redacted(text) => {
            let copy = Path::new(COVER_FILES).join(crate::files::digest(text));
            if !copy.exists() {
                create_file(&copy, 0o644)?.write_all(text.as_bytes())?;
            }
            copy
        }
        _ => path.to_owned(),
    };
    bind(&source, path, *view != View::Write)
}

fn uncover(path: &Path) {
    // A cover that stays protects more than it has to.
    let _ = unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
}
