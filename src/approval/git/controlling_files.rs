//! Finds the files in the workspace that decide what git runs: its hooks, and its configuration.

use std::path::{Path, PathBuf};

use super::query::ask_plainly;
use crate::approval::readers::Site;
use crate::approval::{Reason, Workspace};
use crate::files::{repository_top, resolve_links};

/// Fails if writing `path` could change what git runs, in the workspace's repository or the file's own.
pub fn check_write(workspace: &Workspace, path: &Path) -> Result<(), Reason> {
    if workspace.host.find_outside("git", workspace.root).is_none() {
        return Ok(());
    }
    let real = resolve_links(path);
    let mut tops = vec![repository_top(workspace.root).unwrap_or(workspace.root)];
    tops.extend(repository_top(&real).filter(|top| *top != tops[0]));
    for folder in tops {
        let site = Site { workspace, folder, is_guarded: false };
        if controlling_files(&site)
            .ok_or(Reason::UnclearConfiguration)?
            .iter()
            .any(|place| real.starts_with(place))
        {
            return Err(Reason::ControlsPrograms(workspace.shown(&real)));
        }
    }
    Ok(())
}

/// The hooks and the configuration of the site's repository, with their links resolved. `None` if git cannot say.
pub fn controlling_files(site: &Site) -> Option<Vec<PathBuf>> {
    Some(configuration(site)?.into_iter().chain(hooks(site)).map(|place| resolve_links(&place)).collect())
}

/// Whether a git command may run a hook, which could in turn run the workspace's code.
pub fn has_active_hooks(site: &Site) -> bool {
    let is_active =
        |hook: &PathBuf| hook.is_file() && hook.extension().is_none_or(|ending| ending != "sample");
    hooks(site).iter().any(is_active)
        || ask_plainly(site, ["config", "--get-regexp", "^hook\\."]).is_none_or(|named| !named.is_empty())
}

/// Every file that git's configuration comes from, or would come from if it existed.
fn configuration(site: &Site) -> Option<Vec<PathBuf>> {
    let listing = ask_plainly(site, ["config", "--list", "--show-origin", "-z"])?;
    let fields: Vec<_> = listing.split('\0').collect();
    let mut files = Vec::new();
    for [origin, setting] in fields.as_chunks().0 {
        let Some(file) = origin.strip_prefix("file:").map(|file| site.folder.join(file)) else { continue };
        if let Some((key, value)) = setting.split_once('\n')
            && key.starts_with("include")
            && key.ends_with(".path")
        {
            let included =
                if value.starts_with('~') { (site.workspace.resolve)(value) } else { value.to_owned() };
            files.push(file.with_file_name("").join(included));
        }
        files.push(file);
    }
    files.dedup();
    Some(files)
}

/// The folder of hooks, and each hook in it, which may be a link to a script elsewhere.
fn hooks(site: &Site) -> Vec<PathBuf> {
    let Some(answer) = ask_plainly(site, ["rev-parse", "--git-path", "hooks"]) else { return Vec::new() };
    let mut folder = site.folder.join(answer.trim_end_matches('\n'));
    let mut hooks: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|hook| hook.path()).collect();
    // Husky's hooks, in `.husky/_`, run their namesakes in `.husky`.
    if folder.ends_with("_") {
        folder.pop();
    }
    hooks.push(folder);
    hooks
}
