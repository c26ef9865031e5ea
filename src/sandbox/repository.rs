//! Finds a repository's own folders without running git, whose answers the repository could steer.

use std::path::{Path, PathBuf};

use crate::files::{self, resolve_links};

/// What decides which programs git runs, or leads git to another folder that does.
const CONTROLLING: &[&str] = &["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// The `.git` of the repository that holds `workspace`. A repository of the whole home folder does not count.
pub fn dot_git(workspace: &Path, home: &Path) -> Option<PathBuf> {
    let tops = workspace.ancestors().take_while(|top| !home.starts_with(top));
    tops.map(|top| top.join(".git")).find(|git| git.is_file() || git.join("HEAD").exists())
}

/// The folder with the repository's data, if `dot_git` is the file of a linked worktree or a submodule.
///
/// An archive can bring a file that names any folder, so only one that belongs to this worktree is taken.
pub fn linked_data(dot_git: &Path) -> Option<PathBuf> {
    let own = named(dot_git, "gitdir:").filter(|folder| folder.join("HEAD").is_file())?;
    if named(&own.join("gitdir"), "").is_some_and(|back| back == dot_git) {
        // A worktree's own folder is `worktrees/NAME` in the common one.
        return named(&own.join("commondir"), "").filter(|common| own.ancestors().nth(2) == Some(common));
    }
    dot_git.ancestors().skip(2).any(|top| own.starts_with(top.join(".git/modules"))).then_some(own)
}

/// The hooks and the configuration in the folder `data`, and in those of its worktrees and submodules. Some may not
/// exist.
pub fn controlling_files(data: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = vec![data.to_owned()];
    while let Some(folder) = folders.pop() {
        let holders = if folder.join("HEAD").exists() {
            found.extend(CONTROLLING.iter().map(|name| folder.join(name)));
            vec![folder.join("worktrees"), folder.join("modules")]
        } else {
            // A submodule's name can have slashes.
            vec![folder]
        };
        let entries = holders.iter().flat_map(|holder| holder.read_dir()).flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    found
}

/// The `.git` file of each linked worktree of the repository whose data is in `data`.
pub fn worktree_links(data: &Path) -> Vec<PathBuf> {
    let folders = data.join("worktrees").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let link = |folder: PathBuf| {
        named(&folder.join("gitdir"), "").filter(|link| named(link, "gitdir:") == Some(folder))
    };
    folders.filter_map(link).collect()
}

/// The path that `file` holds after `prefix`.
fn named(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = files::decode(&files::read(file, 4096).ok()?);
    Some(resolve_links(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
}

/// Whether git has been changing the files of the worktree of `dot_git` since `path` was written.
pub fn is_checked_out(dot_git: &Path, path: &Path) -> bool {
    let data = named(dot_git, "gitdir:").unwrap_or_else(|| dot_git.to_owned());
    let born = path.symlink_metadata().and_then(|metadata| metadata.created());
    let indexed = data.join("index").metadata().and_then(|metadata| metadata.modified());
    data.join("index.lock").exists() || born.is_ok_and(|born| indexed.is_ok_and(|indexed| indexed >= born))
}
