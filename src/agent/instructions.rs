//! `AGENTS.md`: the user's own, then each from the repository's root down to the workspace.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::approval;
use crate::files;
use crate::protocol::Level;
use crate::tools::Toolbox;

const NAME: &str = "AGENTS.md";
const LARGEST: u64 = 128 * 1024;

/// The files' text under their headings, ready to follow the prompt.
pub async fn load(tools: &Toolbox) -> String {
    let own =
        files::find(&tools.services.places.config, NAME).map(|path| (files::read(&path, LARGEST), path));
    let project = if tools.backend.local().is_ok() {
        local(Path::new(tools.backend.workspace()))
    } else {
        remote(tools).await
    };
    let mut text = String::new();
    for (bytes, path) in own.into_iter().chain(project) {
        match bytes {
            Ok(bytes) => {
                text +=
                    &format!("\n\n# Instructions from {}\n{}", path.display(), files::decode(&bytes).trim())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => tools
                .services
                .events
                .notice(Level::Warning, format!("{} is not used: {error}", path.display())),
        }
    }
    tools.services.secrets.mask(text)
}

fn local(workspace: &Path) -> Vec<(io::Result<Vec<u8>>, PathBuf)> {
    let root = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
    let read = |path: PathBuf| {
        // A cloned repository could link this name to any file of the user's.
        let target = files::physical(&path);
        let is_safe = target.starts_with(root) && !approval::is_secret(&target);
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

async fn remote(tools: &Toolbox) -> Vec<(io::Result<Vec<u8>>, PathBuf)> {
    let mut found = Vec::new();
    for path in tools.backend.remote_repository_files(NAME).await {
        found.push((tools.backend.read(&path, LARGEST).await, path.into()));
    }
    found
}
