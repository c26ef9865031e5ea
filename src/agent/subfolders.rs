//! Gives the model a subfolder's instructions when it first works there.

use std::path::{Component, Path, PathBuf};

use tokio::task::spawn_blocking;

use super::Agent;
use crate::guidance;
use crate::model::Message;
use crate::protocol::{Action, Level};

/// Other people's code, whose instructions are not the user's. So is a hidden folder.
const DEPENDENCIES: &[&str] = &["node_modules", "vendor", "third_party", "site-packages", "target"];
const MOST_WORDS: usize = 64;

impl Agent {
    /// Adds a note for each folder that `actions` are the first to touch, if it has instructions.
    pub(super) async fn enter_folders(&mut self, actions: &[Action]) {
        let backend = self.tools.backend();
        let workspace = PathBuf::from(backend.workspace());
        let mut entered = Vec::new();
        for path in actions.iter().filter(|_| backend.shares_our_files()).flat_map(named_paths) {
            let path = workspace.join(path);
            let Ok(inside) = path.strip_prefix(&workspace) else { continue };
            let mut folder = workspace.clone();
            for name in inside.components().take_while(is_users) {
                folder.push(name);
                if !self.entered_folders.contains(&folder) && folder.is_dir() {
                    self.entered_folders.insert(folder.clone());
                    entered.push(folder.clone());
                }
            }
        }
        if entered.is_empty() {
            return;
        }
        let root = workspace.clone();
        let Ok(mut found) = spawn_blocking(move || guidance::in_subfolders(&root, entered)).await else {
            return;
        };
        let known = self.shared.guidance.borrow().clone();
        found.instructions.retain(|file| known.instructions.iter().all(|known| known.path != file.path));
        found.problems.iter().for_each(|problem| self.notify(Level::Warning, problem));
        if let Some(summary) = found.summary(&workspace) {
            self.notify(Level::Info, summary);
            let text = self.shared.secrets.mask_found(&found.for_model()).into_owned();
            self.conversation.push(Message::note(format!(
                "The user's instructions for the folder that you are working in:{text}"
            )));
        }
    }
}

fn is_users(name: &Component) -> bool {
    let name = name.as_os_str().to_string_lossy();
    !name.starts_with('.') && !DEPENDENCIES.contains(&&*name)
}

/// For a command, any word may be a path.
fn named_paths(action: &Action) -> Vec<PathBuf> {
    match action {
        Action::Read { path } | Action::Edit { path, .. } => vec![path.into()],
        Action::Command { command, folder, .. } => {
            let words = command.split(|c: char| c.is_whitespace() || "'\";&|<>()=".contains(c));
            let words = words.filter(|word| !word.is_empty()).take(MOST_WORDS);
            words.chain([""]).map(|word| Path::new(folder).join(word)).collect()
        }
        _ => Vec::new(),
    }
}
