//! Finds what the sandbox must protect in a workspace, beyond what a checkpoint has noticed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::readers::Site;
use super::{Reason, Workspace, git};
use crate::files::{repository_top, resolve_links};
use crate::sandbox::Survey;
use crate::secrets::files::{is_in_secret_folder, is_secret};

/// How far the search for secrets goes in the part of a repository that is outside the workspace.
const MOST_ENTRIES: usize = 500_000;
/// A repository of dotfiles may hold what these link to.
const INTERACTIVE_START_UP: &[&str] = &[".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile"];

impl Workspace<'_> {
    /// Completes `survey`, whose `secrets` may so far include files that git tracks. Also returns every likely secret.
    pub fn survey(&self, mut survey: Survey) -> Result<(Survey, Vec<PathBuf>), Reason> {
        let top = repository_top(self.root)
            .filter(|top| !self.home().is_some_and(|home| home.starts_with(top)))
            .unwrap_or(self.root);
        let site = Site { workspace: self, folder: top, is_guarded: false };
        if top.join(".git").exists() && self.host.find_outside("git", self.root).is_some() {
            survey.controlling.extend(git::controlling_files(&site).ok_or(Reason::UnclearConfiguration)?);
        }
        let home = self.home().unwrap_or_default();
        let interactive = INTERACTIVE_START_UP.iter().map(|name| resolve_links(&home.join(name)));
        survey.controlling.extend(self.start_up_files().chain(interactive));

        // The workspace's own top is looked at again, since the user may have just put a secret there.
        let root = self.root.to_owned();
        let mut walk = WalkBuilder::new(top);
        walk.standard_filters(false).filter_entry(move |entry| {
            let is_skipped =
                [".git", "node_modules", "target", ".venv"].iter().any(|name| entry.file_name() == *name);
            !is_skipped
                && (entry.path().parent() != Some(&root)
                    || !entry.file_type().is_some_and(|kind| kind.is_dir()))
        });
        let files = walk.build().flatten().take(MOST_ENTRIES).map(ignore::DirEntry::into_path);
        let mut secrets: Vec<_> = files
            .filter(|path| is_secret(path) || is_in_secret_folder(path.strip_prefix(top).unwrap_or(path)))
            .chain(survey.secrets)
            .map(|path| resolve_links(&path))
            .collect();
        secrets.retain(|path| path.starts_with(top) && path.is_file());
        secrets.sort();
        secrets.dedup();

        let mut by_repository = BTreeMap::<&Path, Vec<&Path>>::new();
        for (top, path) in secrets.iter().filter_map(|path| Some((repository_top(path)?, path))) {
            by_repository.entry(top).or_default().push(path);
        }
        let tracked = by_repository
            .into_iter()
            .flat_map(|(folder, files)| git::tracked(&Site { folder, ..site }, &files));
        let tracked: HashSet<_> = tracked.collect();
        survey.secrets = secrets.iter().filter(|path| !tracked.contains(*path)).cloned().collect();
        Ok((survey, secrets))
    }
}
