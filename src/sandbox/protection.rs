//! The parts of the workspace that commands must not change or read.

use std::path::{Path, PathBuf};

use super::policy::Policy;
use super::repository;
use super::view::{View, Views};
use crate::files::resolve_links;

/// What loosens peri's own rules, or is run by an editor or another agent. A command may not even create these.
const RESERVED: &[&str] = &[
    ".periwinkle",
    ".mcp.json",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".cursor/mcp.json",
    ".codex/config.toml",
];
/// Their programs create these at any time, so they are protected only once they exist.
const WRITTEN_BY_OTHERS: &[&str] = &[".vscode/settings.json", ".claude/settings.local.json"];

/// Whether `path` is reserved in the workspace, and yet is the kind of file that a repository tracks.
pub fn is_shared_setting(workspace: &Path, path: &Path) -> bool {
    RESERVED.iter().any(|name| workspace.join(name) == path)
}

/// What a look at the workspace has found. Paths are absolute.
#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// The `.git` of each repository.
    pub repositories: Vec<PathBuf>,
    /// What a checkpoint could not bring back.
    pub irreplaceable: Vec<PathBuf>,
    /// Active hooks, and configuration that git or a shell reads. Some may not exist.
    pub controlling: Vec<PathBuf>,
    /// The likely secrets that git does not track.
    pub secrets: Vec<PathBuf>,
}

/// What one command may do beyond the rest, because the user has approved it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Leave {
    /// It may write git's data, but not the hooks or the configuration.
    pub writes_git: bool,
    /// It checks files out, so it may change the settings that the repository tracks.
    pub checks_out: bool,
    pub reads_secrets: bool,
}

impl Survey {
    fn git_folders<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a PathBuf> {
        self.repositories.iter().chain(&policy.git)
    }

    /// The paths that a command must neither change nor create.
    pub fn reserved(&self, policy: &Policy, leave: &Leave) -> Vec<PathBuf> {
        let workspace = &policy.inputs.workspace;
        let settings = RESERVED.iter().filter(|_| !leave.checks_out);
        let own = settings.chain((!leave.writes_git).then_some(&".git")).map(|name| workspace.join(name));
        let mut paths: Vec<_> = own.collect();
        for git in self.git_folders(policy) {
            if leave.writes_git && git.is_dir() {
                paths.extend(repository::controlling_files(git));
            } else {
                paths.push(git.clone());
            }
        }
        // Both a link and what it leads to.
        let targets: Vec<_> =
            paths.iter().filter(|path| path.is_symlink()).map(|path| resolve_links(path)).collect();
        // The survey has resolved the links in `controlling`.
        paths.extend(targets.into_iter().chain(self.controlling.iter().cloned()));
        paths.retain(|path| is_writable(policy, path));
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        paths
    }

    /// Every cover that a command needs.
    pub fn covers(&self, policy: &Policy, leave: &Leave) -> Views {
        let inputs = &policy.inputs;
        let mut covers = Views::default();
        let others =
            WRITTEN_BY_OTHERS.iter().filter(|_| !leave.checks_out).map(|name| inputs.workspace.join(name));
        let kept =
            others.chain(self.irreplaceable.iter().cloned()).filter(|path| !is_under(path, &inputs.write));
        // As a mount of its own, the folder cannot be swapped for one with other hooks.
        for git in self.git_folders(policy).filter(|git| leave.writes_git && git.is_dir()) {
            covers.set(git, View::Write);
        }
        for path in self.reserved(policy, leave).into_iter().chain(kept) {
            covers.set(path, View::Read);
        }
        for path in self.withheld_secrets(policy).filter(|_| !leave.reads_secrets) {
            covers.set(path, View::Hidden);
        }
        covers.0.extend(policy.covers.0.clone());
        covers
    }

    /// The secrets that no setting lets commands read.
    pub fn withheld_secrets<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a PathBuf> {
        self.secrets.iter().filter(|path| !policy.inputs.read.contains(path))
    }
}

fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

fn is_writable(policy: &Policy, path: &Path) -> bool {
    matches!(policy.views.of(path), Some((_, View::Write)))
}
