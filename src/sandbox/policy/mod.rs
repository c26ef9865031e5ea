//! What commands in the sandbox can see and change, as plain data that each OS then enforces.

pub mod home;
mod references;
mod toolchains;
mod withholding;

use std::path::{Path, PathBuf};

use super::repository;
use super::view::{View, Views};
use crate::files::resolve_links;
use crate::process::Scratch;
use crate::protocol::Os;
use crate::shell::Host;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /snap /sys /nix/store /gnu/store \
    /home/linuxbrew /run/current-system /var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/pacman /var/lib/alternatives \
    /var/lib/ca-certificates /var/lib/gems /var/lib/ghc /var/lib/texmf /var/lib/locales /var/cache/apt /var/cache/fontconfig \
    /var/cache/man";
const MACOS_SYSTEM: &str = "/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple \
    /Library/Developer /Library/Frameworks /Library/Java /Library/Perl /Library/Preferences /Library/Ruby /Applications \
    /var/db/timezone /var/db/dyld /var/db/xcode_select_link /var/select";

/// What a policy is made from. Every path has its links resolved.
#[derive(Debug, Clone, PartialEq)]
pub struct Inputs {
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// The runtime's temporary folder, which has the commands' logs.
    pub scratch: PathBuf,
    /// peri's own settings and data.
    pub own_folders: [PathBuf; 2],
    pub peri: PathBuf,
    /// As the user chose it, with its links.
    pub shell: PathBuf,
    /// The settings `sandbox-read` and `sandbox-write`.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub inputs: Inputs,
    /// Fixed for as long as a sandbox runs.
    pub views: Views,
    /// Laid over `views`, and checked before each command. Only `Read`, `Redacted` and `Hidden` occur.
    pub covers: Views,
    /// The folder that the `.git` of the workspace's repository leads to, if any, and then that `.git`.
    pub git: Vec<PathBuf>,
    tool_folders: Vec<PathBuf>,
}

impl Policy {
    /// Looks at the disk, so this must not be called on the runtime's thread.
    pub fn new(inputs: Inputs, host: &Host) -> Self {
        let mut policy = Self {
            inputs,
            views: Views::default(),
            covers: Views::default(),
            git: Vec::new(),
            tool_folders: Vec::new(),
        };
        policy.add_system(host.os);
        let included = policy.add_home(host);
        policy.add_toolchains(host);
        policy.inputs.skills.clone().iter().for_each(|folder| policy.expose_tools(folder, View::Read));
        policy.add_project();
        policy.add_passages();
        policy.cover_secrets(host, included);
        policy
    }

    /// Where the sandbox keeps its own files.
    pub fn state(&self) -> PathBuf {
        self.inputs.scratch.join(Scratch::PRIVATE)
    }

    /// The folder that holds what commands write under `place`, whose view is `Temporary` or `Cache`.
    pub fn backing(state: &Path, place: &Path) -> PathBuf {
        state.join(crate::files::digest(&place.to_string_lossy()))
    }

    fn add_system(&mut self, os: Os) {
        self.views.set("/", View::Passage);
        let own = if os == Os::Mac { MACOS_SYSTEM } else { "" };
        for path in SYSTEM.split_whitespace().chain(own.split_whitespace()) {
            self.expose(path.as_ref(), View::Read);
        }
        if os == Os::Mac {
            // Seatbelt cannot put one folder in another's place, so only `TMPDIR` leads to this one.
            self.views.set(self.inputs.scratch.join("tmp"), View::Write);
        } else {
            self.views.set("/run", View::Empty);
            self.views.set("/tmp", View::Temporary);
            self.views.set(resolve_links("/var/tmp".as_ref()), View::Temporary);
        }
    }

    /// Returns the files that the user's configuration includes.
    fn add_home(&mut self, host: &Host) -> Vec<PathBuf> {
        let home = self.inputs.home.clone();
        if !self.views.exposes(&home) && home.parent().is_some() {
            home::copy_configuration(&home, &mut self.views);
        }
        self.keep_links(host.variable("HOME").unwrap_or_default().as_ref());
        let included = references::referenced(&home);
        for path in &included {
            if !matches!(self.views.0.get(path), Some(View::Copy(_) | View::Redacted(_)))
                && !self.views.exposes(&resolve_links(path))
            {
                self.expose_tools(path, View::Read);
            }
        }
        included
    }

    fn add_project(&mut self) {
        let Inputs { workspace, home, scratch, read, write, .. } = self.inputs.clone();
        if let Some(git) = repository::dot_git(&workspace, &home) {
            self.expose(git.parent().unwrap_or(&workspace), View::Read);
            self.git = repository::linked_data(&git).into_iter().chain([git]).collect();
            // git takes a worktree whose `.git` it cannot see for one that has been deleted.
            for link in repository::worktree_links(&self.git[0]) {
                self.expose(&link, View::Read);
            }
        }
        for path in read {
            self.expose(&path, View::Read);
        }
        // A cover keeps git's folders read-only until the user lets a command write them.
        for path in self.git.clone().iter().chain(&write).filter(|path| !path.starts_with(&workspace)) {
            self.expose(path, View::Write);
        }
        self.expose(&workspace, View::Write);
        self.views.set(scratch, View::Read);
    }

    /// Shows the real `path`, if there is one, in place of any copies under it.
    fn expose(&mut self, path: &Path, view: View) {
        let Some(real) = dunce::canonicalize(path).ok().filter(|_| path.is_absolute()) else { return };
        self.keep_links(path);
        let stays = |view: &View| matches!(view, View::Write | View::Cache | View::Temporary | View::Empty);
        self.views.0.retain(|inside, old| !inside.starts_with(&real) || (view != View::Write && stays(old)));
        if self.views.of(&real).is_none_or(|(_, around)| *around != view) {
            self.views.set(real, view);
        }
    }

    /// Makes the links on the way to `path` lead where they do outside.
    fn keep_links(&mut self, path: &Path) {
        for step in path.ancestors().filter(|step| step.is_absolute() && step.is_symlink()) {
            let (Some(folder), Some(name)) = (step.parent(), step.file_name()) else { continue };
            let link = resolve_links(folder).join(name);
            if !self.views.exposes(&link) && !self.views.0.contains_key(&link) {
                self.views.set(link, View::Link(resolve_links(step).into()));
            }
        }
    }

    fn add_passages(&mut self) {
        // What is exposed shows its own links, and a link has nothing under it.
        for (path, view) in self.views.0.clone() {
            let around = self.views.around(&path);
            if matches!(around, Some(View::Link(_)))
                || (around.is_some_and(View::exposes) && matches!(view, View::Link(_)))
            {
                self.views.0.remove(&path);
            }
        }
        let paths: Vec<_> = self.views.0.keys().cloned().collect();
        for folder in paths.iter().flat_map(|path| path.ancestors().skip(1)) {
            if !self.views.0.contains_key(folder) && !self.views.exposes(folder) {
                self.views.set(folder, View::Passage);
            }
        }
    }
}
