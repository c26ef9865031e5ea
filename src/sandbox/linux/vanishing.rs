//! Notices installations and changes of configuration, which succeed in the sandbox but end with it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, statat};

use crate::sandbox::policy::{Policy, home};
use crate::sandbox::view::View;
use crate::shell::Host;

/// Where tools install or configure, whether or not the folder exists yet.
const FOLDERS: &str = "bin .cargo/bin go/bin .local/bin .local/lib .local/share .bun/bin .deno/bin .dotnet/tools \
    .rustup/toolchains .config .config/git .config/pip .config/go";
/// Programs write these in passing, and nobody will miss them.
const INCIDENTAL: &str =
    "hist hst viminfo zcompdump lock __pycache__ telemetry configstore fish_variables .pki .java";

type Stamp = (i64, i64);

/// The last known state of each watched file or folder.
pub struct Vanishing {
    home: PathBuf,
    folders: BTreeMap<PathBuf, Folder>,
    /// A change in place does not show in the file's folder.
    files: BTreeMap<PathBuf, Option<Stamp>>,
}

#[derive(Default)]
struct Folder {
    stamp: Option<Stamp>,
    /// Subfolders have no stamp, since only their coming and going matters.
    entries: BTreeMap<OsString, Option<Stamp>>,
}

impl Vanishing {
    pub fn new(policy: &Policy, host: &Host, root: &OwnedFd) -> Self {
        let home = policy.inputs.home.clone();
        let in_home = |list: &'static str| list.split_whitespace().map(|name| home.join(name));
        let mut folders: Vec<_> = in_home(FOLDERS).chain([home.clone()]).collect();
        for folder in host.path_folders().map(Path::new) {
            let lib = folder.with_file_name("lib");
            let pythons = glob::glob(&format!(
                "{}/python3*/site-packages",
                glob::Pattern::escape(&lib.to_string_lossy())
            ));
            folders.extend(
                pythons.into_iter().flatten().flatten().chain([folder.to_owned(), lib.join("node_modules")]),
            );
        }
        let is_passing = |path: &PathBuf| {
            matches!(
                policy.views.of(path),
                Some((_, View::Cache | View::Throwaway | View::Copy(_) | View::Redacted(_)))
            )
        };
        let copies =
            policy.views.0.iter().filter(|(_, view)| matches!(view, View::Copy(_) | View::Redacted(_)));
        let files = copies
            .map(|(path, _)| path.clone())
            .chain(in_home(home::KNOWN_CONFIGURATION).filter(|path| path.extension().is_some()));
        let mut vanishing = Self {
            files: files.filter(is_passing).map(|path| (path, None)).collect(),
            folders: folders.into_iter().filter(is_passing).map(|path| (path, Folder::default())).collect(),
            home,
        };
        vanishing.changes(root, true);
        vanishing
    }

    /// What has been added, changed or removed since the last call. `root` is the sandbox's root folder. Unless
    /// `is_thorough`, changes in place wait for a later call.
    pub fn changes(&mut self, root: &OwnedFd, is_thorough: bool) -> Vec<PathBuf> {
        let stamp = |path: &Path| {
            let status =
                statat(root, path.strip_prefix("/").unwrap_or(path), AtFlags::SYMLINK_NOFOLLOW).ok()?;
            Some((status.st_ctime, status.st_ctime_nsec as i64))
        };
        let mut found = Vec::new();
        for (path, seen) in &mut self.folders {
            let now = stamp(path);
            if std::mem::replace(&mut seen.stamp, now) == now {
                continue;
            }
            let entries =
                super::through(root, path).read_dir().into_iter().flatten().flatten().map(|entry| {
                    let file = entry.metadata().ok().filter(|metadata| !metadata.is_dir());
                    (entry.file_name(), file.map(|metadata| (metadata.ctime(), metadata.ctime_nsec())))
                });
            let before = std::mem::replace(&mut seen.entries, entries.collect());
            let names = before.keys().chain(seen.entries.keys());
            found.extend(
                names.filter(|name| before.get(*name) != seen.entries.get(*name)).map(|name| path.join(name)),
            );
        }
        if is_thorough || !found.is_empty() {
            for (path, seen) in &mut self.files {
                let now = stamp(path);
                found.extend((std::mem::replace(seen, now) != now).then(|| path.clone()));
            }
        }
        found.retain(|path| !self.is_incidental(path));
        found.sort();
        found.dedup();
        found
    }

    /// Whether `path` is a tool's cache or state, or a folder whose contents are watched instead.
    fn is_incidental(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.home) else { return path.ends_with("__pycache__") };
        let name = relative.file_name().unwrap_or_default().to_string_lossy();
        let shells =
            [".config/fish", ".local/share/fish", ".config/powershell", ".local/share/powershell", "go"];
        let is_program = relative.parent().is_some_and(|folder| folder.ends_with("bin"));
        self.folders.contains_key(path)
            || home::is_container(relative)
            || home::TOOLCHAINS.split_whitespace().chain(shells).any(|known| relative == Path::new(known))
            || (!is_program && INCIDENTAL.split_whitespace().any(|word| name.contains(word)))
    }
}
