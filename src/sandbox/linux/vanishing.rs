//! Notices installations and changes of configuration, which succeed in the sandbox but end with it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, statat};

use crate::sandbox::home::TOOLCHAINS;
use crate::sandbox::policy::Policy;
use crate::sandbox::view::View;
use crate::shell::Host;

/// Where tools install, whether or not the folder exists yet.
const INSTALL_FOLDERS: &str = "bin .cargo/bin go/bin .local/bin .local/lib .bun/bin .deno/bin .dotnet/tools .rustup/toolchains \
    .config/git .config/pip .config/go .config/systemd .config/autostart .ssh";
/// Programs write these in passing, and nobody will miss them.
const INCIDENTAL: &[&str] = &["hist", "hst", "viminfo", "zcompdump", "lock"];

/// The last known state of each watched file or folder.
pub struct Vanishing {
    home: PathBuf,
    watched: BTreeMap<PathBuf, Seen>,
}

#[derive(Default)]
struct Seen {
    changed: Option<(i64, i64)>,
    names: BTreeSet<OsString>,
}

impl Vanishing {
    pub fn new(policy: &Policy, host: &Host, root: &OwnedFd) -> Self {
        let home = policy.inputs.home.clone();
        let mut paths: Vec<_> =
            INSTALL_FOLDERS.split_whitespace().map(|name| home.join(name)).chain([home.clone()]).collect();
        for folder in host.path_folders().map(Path::new) {
            let lib = folder.with_file_name("lib");
            let pythons = glob::glob(&format!(
                "{}/python3*/site-packages",
                glob::Pattern::escape(&lib.to_string_lossy())
            ));
            paths.extend(
                pythons.into_iter().flatten().flatten().chain([folder.to_owned(), lib.join("node_modules")]),
            );
        }
        let is_copy = |view: &View| matches!(view, View::Copy(_) | View::Redacted(_));
        let copies = policy.views.0.iter().filter(|(path, view)| {
            is_copy(view) && path.parent().is_some_and(|folder| paths.iter().any(|watched| watched == folder))
        });
        paths.extend(copies.map(|(path, _)| path.clone()).collect::<Vec<_>>());
        paths.retain(|path| {
            policy
                .views
                .of(path)
                .is_some_and(|(_, view)| is_copy(view) || matches!(view, View::Cache | View::Throwaway))
        });
        let mut vanishing =
            Self { home, watched: paths.into_iter().map(|path| (path, Seen::default())).collect() };
        vanishing.changes(root);
        vanishing
    }

    /// What has been added or changed since the last call. `root` is the sandbox's root folder.
    pub fn changes(&mut self, root: &OwnedFd) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for (path, seen) in &mut self.watched {
            let status = statat(root, path.strip_prefix("/").unwrap_or(path), AtFlags::SYMLINK_NOFOLLOW).ok();
            let changed = status.map(|status| (status.st_ctime, status.st_ctime_nsec as i64));
            if std::mem::replace(&mut seen.changed, changed) == changed {
                continue;
            }
            let inside = super::through(root, path);
            let Ok(entries) = inside.read_dir() else {
                found.extend(inside.is_file().then(|| path.clone()));
                continue;
            };
            let before = std::mem::replace(
                &mut seen.names,
                entries.flatten().map(|entry| entry.file_name()).collect(),
            );
            for name in seen.names.difference(&before) {
                let text = name.to_string_lossy();
                let is_cache = (text.starts_with('.') && inside.join(name).is_dir())
                    || TOOLCHAINS.split_whitespace().any(|known| known == text);
                let is_incidental =
                    *path == self.home && (is_cache || INCIDENTAL.iter().any(|word| text.contains(word)));
                found.extend((!is_incidental && text != "__pycache__").then(|| path.join(name)));
            }
        }
        found
    }
}
