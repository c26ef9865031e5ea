//! Covers the secrets that lie inside folders which commands otherwise need.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::{Policy, home};
use crate::files::resolve_links;
use crate::sandbox::view::View;
use crate::secrets::files::is_secret;
use crate::shell::Host;

/// Tools keep their logins near the top of their folders. Below that are packages, whose tests have dummy keys.
const DEPTH_IN_TOOLS: usize = 2;
const MOST_IN_TOOLS: usize = 2000;

impl Policy {
    /// `configuration` are the files to show without their secrets.
    pub(super) fn cover_secrets(&mut self, host: &Host, configuration: Vec<PathBuf>) {
        let home = self.inputs.home.clone();
        let moved = [(".cache", "XDG_CACHE_HOME"), (".cargo", "CARGO_HOME"), (".config", "XDG_CONFIG_HOME")];
        let places = |name: &str| {
            let elsewhere = moved.iter().filter_map(|(usual, variable)| {
                Some(Path::new(host.variable(variable)?).join(Path::new(name).strip_prefix(usual).ok()?))
            });
            elsewhere.chain([home.join(name)]).collect::<Vec<_>>()
        };
        let listed = |list: &'static str| list.split_whitespace().flat_map(places);
        let mut secrets: Vec<_> =
            listed(home::PRIVATE).filter(|path| path.exists()).chain(listed(home::CREDENTIALS)).collect();
        secrets.extend(self.tool_folders.iter().flat_map(|folder| secrets_in_tool(folder)));
        secrets.extend(
            private_system_files().into_iter().chain(self.inputs.own_folders.clone()).chain([self.state()]),
        );
        for path in secrets {
            self.cover(&path, View::Hidden);
        }

        // In a repository of dotfiles, git would take a redacted file for a change, and commit it.
        let top = self.git.last().and_then(|git| git.parent()).unwrap_or(&self.inputs.workspace).to_owned();
        let users = listed(home::KNOWN_CONFIGURATION)
            .chain(configuration)
            .filter(|path| !resolve_links(path).starts_with(&top));
        for path in users.chain(self.git.iter().map(|git| git.join("config"))).collect::<Vec<_>>() {
            if let Some(view @ View::Redacted(_)) = home::configuration_file(&path) {
                self.cover(&path, view);
            }
        }
    }

    /// Covers a path that would be exposed, unless the user has asked for that very path.
    fn cover(&mut self, path: &Path, view: View) {
        let real = resolve_links(path);
        let inputs = &self.inputs;
        let is_wanted = inputs.workspace.starts_with(&real)
            || inputs.read.contains(&real)
            || inputs.write.contains(&real);
        if self.views.exposes(&real) && !is_wanted {
            self.covers.set(real, view);
        }
    }
}

fn secrets_in_tool(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries =
        WalkBuilder::new(folder).standard_filters(false).max_depth(Some(DEPTH_IN_TOOLS)).build().flatten();
    let is_login = |entry: &ignore::DirEntry| {
        home::has_private_name(entry.path())
            && entry.metadata().is_ok_and(|metadata| home::is_for_owner_only(&metadata))
    };
    let files =
        entries.take(MOST_IN_TOOLS).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.filter(move |entry| is_secret(entry.path()) || is_login(entry)).map(ignore::DirEntry::into_path)
}

/// What other users may not read in `/etc`, such as password hashes and host keys, which root could.
fn private_system_files() -> Vec<PathBuf> {
    let mut found = Vec::<PathBuf>::new();
    for entry in WalkBuilder::new("/etc").standard_filters(false).max_depth(Some(3)).build().flatten() {
        let is_private =
            !entry.path_is_symlink() && entry.metadata().is_ok_and(|data| home::is_for_owner_only(&data));
        if is_private && !found.last().is_some_and(|last| entry.path().starts_with(last)) {
            found.push(entry.into_path());
        }
    }
    found
}
