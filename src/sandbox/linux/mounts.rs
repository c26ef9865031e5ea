//! Builds the file system that commands see, from a policy's views. This runs in the holder.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_change,
    move_mount, open_tree, unmount,
};
use rustix::process::{getuid, pivot_root, umask};

use crate::sandbox::policy::Policy;
use crate::sandbox::view::{View, Views};

/// A folder for the files that covers are made of. Its parent is closed to all but the holder.
pub const COVER_FILES: &str = "/.peri/covers";

const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];
/// Tools look for such files in every folder above a project, and fail if one cannot be read.
const MANIFEST_EXTENSIONS: &[&str] =
    &["toml", "json", "ini", "cfg", "yaml", "yml", "js", "py", "lock", "mod", "work"];
const MOST_STUBS: usize = 2000;

/// Says which path an error is about.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// The new root, while it is still a folder in the old one.
pub struct Stage<'a> {
    root: PathBuf,
    state: &'a Path,
    views: &'a Views,
    /// The file systems to make read-only once they are filled.
    to_seal: Vec<PathBuf>,
}

impl<'a> Stage<'a> {
    pub fn build(views: &'a Views, state: &'a Path) -> io::Result<Self> {
        let mut stage = Self { root: state.join("root"), state, views, to_seal: Vec::new() };
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let users_mask = umask(Mode::empty());
        for (path, view) in &views.0 {
            match stage.place(path, view) {
                // It has been deleted since the policy was made.
                Err(_) if view.exposes() && !path.exists() => {}
                result => result.map_err(about(path))?,
            }
        }
        stage.add_special_folders()?;
        for (path, _) in views.0.iter().filter(|(_, view)| matches!(view, View::Passage | View::Throwaway)) {
            stage.add_stubs(path);
        }
        umask(users_mask);
        Ok(stage)
    }

    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    fn place(&mut self, path: &Path, view: &View) -> io::Result<()> {
        let target = self.at(path);
        let around = self.views.around(path);
        let is_in_memory = matches!(around, Some(View::Passage | View::Throwaway | View::Empty));
        match view {
            View::Read | View::Write => {
                create_like(path, &target)?;
                bind(path, &target, *view == View::Read)
            }
            View::Cache => {
                create_like(path, &target)?;
                // A folder with a mount in it cannot be overlaid, nor can any on some file systems.
                self.overlay(path, &target).or_else(|_| bind(path, &target, true))
            }
            View::Temporary => {
                let backing = Policy::backing(self.state, path);
                create_folder(&backing, 0o1777)?;
                create_folder(&target, 0o755)?;
                bind(&backing, &target, false)
            }
            View::Passage if is_in_memory => create_folder(&target, 0o555),
            View::Throwaway if around == Some(&View::Throwaway) => create_folder(&target, 0o700),
            View::Passage | View::Throwaway | View::Empty => {
                tmpfs(&target)?;
                if around.is_none() {
                    // The stage lies in a folder that is itself shown inside.
                    mount_change(&target, MountPropagationFlags::UNBINDABLE)?;
                }
                self.to_seal.extend((*view == View::Passage).then_some(target));
                Ok(())
            }
            View::Copy(text) | View::Redacted(text) => {
                create_file(&target, 0o644)?.write_all(text.as_bytes())
            }
            View::Link(destination) => symlink(destination, &target).or_else(ignore_existing),
            View::Hidden => create_like(path, &target),
        }
    }

    fn overlay(&self, lower: &Path, target: &Path) -> io::Result<()> {
        let upper = Policy::backing(self.state, lower);
        let work = upper.with_extension("work");
        // An earlier sandbox of this run has marked it as unsynchronised.
        crate::files::remove_tree(&work);
        create_folder(&upper, 0o755)?;
        create_folder(&work, 0o700)?;
        // By descriptor, since the options cannot hold every character of a path.
        let folders = [File::open(lower)?, File::open(upper)?, File::open(work)?];
        let [lower, upper, work] =
            folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let options =
            CString::new(format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"))?;
        Ok(mount("overlay", target, "overlay", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())?)
    }

    /// With the real `/dev`, commands could write to the user's terminals.
    fn add_special_folders(&mut self) -> io::Result<()> {
        let dev = self.at("/dev");
        tmpfs(&dev)?;
        for name in DEVICES {
            create_file(&dev.join(name), 0)?;
            // A device on a read-only mount can still be written, but not given another mode.
            bind(&Path::new("/dev").join(name), &dev.join(name), true)?;
        }
        create_folder(&dev.join("pts"), 0o755)?;
        mount("devpts", dev.join("pts"), "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666,mode=620")?;
        tmpfs(&dev.join("shm"))?;
        let links = [
            ("ptmx", "pts/ptmx"),
            ("fd", "/proc/self/fd"),
            ("stdin", "fd/0"),
            ("stdout", "fd/1"),
            ("stderr", "fd/2"),
        ];
        links.iter().try_for_each(|(name, destination)| symlink(destination, dev.join(name)))?;
        self.to_seal.push(dev);
        for folder in ["/proc", "/run/lock", "/run/postgresql", &format!("/run/user/{}", getuid().as_raw())] {
            create_folder(&self.at(folder), 0o700)?;
        }
        create_folder(&self.at("/.peri"), 0)?;
        tmpfs(&self.at(COVER_FILES))
    }

    /// Gives everything else in the real folder a stand-in that cannot be opened, so that a refusal is loud.
    fn add_stubs(&self, folder: &Path) {
        let is_settings = self.views.0.get(folder) == Some(&View::Throwaway)
            && self.views.around(folder) == Some(&View::Throwaway);
        let target = self.at(folder);
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MOST_STUBS) {
            let path = entry.path();
            let is_manifest = path
                .extension()
                .is_some_and(|ending| MANIFEST_EXTENSIONS.iter().any(|known| ending == *known));
            let stub = target.join(entry.file_name());
            // Without a stub the path is missing, which refuses it too.
            let _ = match entry.file_type() {
                Ok(kind) if kind.is_symlink() => {
                    path.read_link().and_then(|destination| symlink(destination, stub))
                }
                Ok(kind) if kind.is_dir() => DirBuilder::new().mode(0o000).create(stub),
                _ if is_manifest && !is_settings => Ok(()),
                _ => create_file(&stub, 0).map(drop),
            };
        }
    }

    /// Makes the stage the root, once `/proc` has been mounted in it.
    pub fn enter(self) -> io::Result<()> {
        if self.at("/proc/sys").metadata()?.uid() == getuid().as_raw() {
            // Even without capabilities, root, who owns these files, could change the kernel's settings.
            for entry in fs::read_dir(self.at("/proc"))?.flatten() {
                if !entry.file_type()?.is_symlink() && entry.file_name() != "1" {
                    bind(&entry.path(), &entry.path(), true)?;
                }
            }
        }
        mount_change(&self.root, MountPropagationFlags::PRIVATE)?;
        for target in &self.to_seal {
            make_read_only(&File::open(target)?.into(), 0)?;
        }
        std::env::set_current_dir(&self.root)?;
        pivot_root(".", ".")?;
        unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

/// Shows `source` at `target`. A link at the end of either is not followed.
pub fn bind(source: &Path, target: &Path, is_read_only: bool) -> io::Result<()> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, source, flags | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?;
    if is_read_only {
        make_read_only(&tree, libc::AT_RECURSIVE)?;
    }
    Ok(move_mount(&tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn make_read_only(mount: &OwnedFd, flags: libc::c_int) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = flags | libc::AT_EMPTY_PATH;
    // SAFETY: the call only reads `change`, whose true size it is given. rustix has no `mount_setattr`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn tmpfs(target: &Path) -> io::Result<()> {
    create_folder(target, 0o755)?;
    if target.is_symlink() {
        // An earlier command has left it in a temporary folder.
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(mount("tmpfs", target, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?)
}

/// Creates a file or a folder, whichever `original` is, that cannot be opened.
pub fn create_like(original: &Path, target: &Path) -> io::Result<()> {
    let created = if original.is_dir() {
        DirBuilder::new().mode(0o000).create(target)
    } else {
        create_file(target, 0).map(drop)
    };
    // On a read-only mount, the error for an existing file is about the mount.
    created.or_else(|error| target.symlink_metadata().map(drop).map_err(|_| error))
}

fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

pub fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(mode).open(path)
}

fn ignore_existing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
}
