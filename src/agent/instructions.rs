//! `AGENTS.md`: the user's own, then each from the repository's root down to the workspace.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Shared;
use crate::backend::Backend;
use crate::files;
use crate::protocol::Level;
use crate::secrets::files::is_secret;

const NAME: &str = "AGENTS.md";
const LARGEST: u64 = 128 * 1024;

/// The files' text under their headings, ready to follow the prompt.
pub async fn load(shared: &Shared, backend: &Backend) -> String {
    let own = files::find(&shared.config_folder, NAME).map(|path| (files::read(&path, LARGEST), path));
    let project = if backend.shares_our_files() {
        local(Path::new(backend.workspace()))
    } else {
        remote(backend).await
    };
    let mut text = String::new();
    for (bytes, path) in own.into_iter().chain(project) {
        match bytes {
            Ok(bytes) => {
                text +=
                    &format!("\n\n# Instructions from {}\n{}", path.display(), files::decode(&bytes).trim())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                shared.events.notice(Level::Warning, format!("{} is not used: {error}", path.display()))
            }
        }
    }
    shared.secrets.mask_found(&text).into_owned()
}

fn local(workspace: &Path) -> Vec<(io::Result<Vec<u8>>, PathBuf)> {
    let root = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
    let read = |path: PathBuf| {
        // A cloned repository could link this name to any file of the user's.
        let target = files::resolve_links(&path);
        let is_safe = target.starts_with(root) && !is_secret(&target);
        (
            if is_safe {
                files::read(&path, LARGEST)
            } else {
                Err(io::Error::other("it links to a secret, or out of the repository"))
            },
            path,
        )
    };
    let mut found: Vec<_> = workspace
        .ancestors()
        .take_while(|folder| folder.starts_with(root))
        .filter_map(|folder| files::find(folder, NAME))
        .map(read)
        .collect();
    found.reverse();
    found
}

async fn remote(backend: &Backend) -> Vec<(io::Result<Vec<u8>>, PathBuf)> {
    let mut found = Vec::new();
    for path in backend.remote_repository_files(NAME).await {
        found.push((backend.read(&path, LARGEST).await, path.into()));
    }
    found
}
