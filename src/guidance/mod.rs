//! What users have written for agents: instructions, skills and prompt commands. All of it is only text.

mod front_matter;
mod instructions;
mod prompts;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;

pub use instructions::{Instructions, in_subfolders};
pub use prompts::Prompt;

use crate::backend::Backend;
use crate::files;
use crate::secrets::files::is_secret;

const LARGEST_FILE: u64 = 128 * 1024;

/// Read once for a conversation, so that the start of every request is the same.
#[derive(Default)]
pub struct Guidance {
    pub instructions: Vec<Instructions>,
    /// Skills and commands, by their names in lower case.
    pub prompts: BTreeMap<String, Prompt>,
    /// A sentence for each file that was skipped.
    pub problems: Vec<String>,
}

/// A folder that files are read from.
struct Source {
    folder: PathBuf,
    /// What a link or an import must not leave. A cloned repository could otherwise name any file of the user's.
    bound: Option<PathBuf>,
}

impl Source {
    fn users(folder: PathBuf) -> Self {
        Self { folder, bound: None }
    }

    /// Each folder from the repository's root down to `workspace`.
    fn of_project(workspace: &Path) -> Vec<Self> {
        let root = files::repository_top(workspace).unwrap_or(workspace);
        let folders: Vec<_> = workspace.ancestors().take_while(|folder| folder.starts_with(root)).collect();
        folders.iter().rev().map(|folder| Self { folder: folder.into(), bound: Some(root.into()) }).collect()
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        let target = files::resolve_links(path);
        if is_secret(&target) || self.bound.as_ref().is_some_and(|bound| !target.starts_with(bound)) {
            return Err(io::Error::other("it leads to a secret, or out of the repository"));
        }
        files::read(path, LARGEST_FILE).map(|bytes| files::decode(&bytes).replace('\r', "\n"))
    }
}

impl Guidance {
    /// `config` is peri's configuration folder.
    pub async fn load(backend: &Backend, config: PathBuf) -> Self {
        let workspace = backend.shares_our_files().then(|| PathBuf::from(backend.workspace()));
        let sees_home = backend.sees_this_machine();
        let loading = spawn_blocking(move || {
            let mut guidance = Self::default();
            let project = workspace.as_deref().map(Source::of_project).unwrap_or_default();
            let home = std::env::home_dir().unwrap_or_default();
            let own = [config.clone(), home.join(".claude")].map(Source::users);
            own.iter().find(|source| guidance.add_instructions(source));
            project.iter().for_each(|source| _ = guidance.add_instructions(source));

            // The nearest of a name wins. The home folder's are the user's own, even if it is the workspace.
            for source in project.iter().rev().filter(|source| source.folder != home) {
                guidance.add_commands(source, ".periwinkle/commands");
                guidance.add_shared_prompts(source, true);
            }
            guidance.add_commands(&Source::users(config), "commands");
            // On another host or in a container, the model could not read a skill's files.
            guidance.add_shared_prompts(&Source::users(home), sees_home);
            guidance
        });
        let mut guidance = loading.await.expect("a panic ends the process, and the task is never aborted");
        guidance.add_remote_instructions(backend).await;
        guidance
    }

    fn skip(&mut self, path: &Path, reason: impl std::fmt::Display) {
        self.problems.push(format!("{} is not used: {reason}", path.display()));
    }

    pub fn skills(&self) -> impl Iterator<Item = (&String, &Prompt)> {
        self.prompts.iter().filter(|(_, prompt)| prompt.skill_folder.is_some())
    }

    /// The folders that the model may read besides the workspace, with their links resolved.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        self.prompts.values().filter_map(|prompt| prompt.skill_folder.clone()).collect()
    }

    /// The instructions and the list of skills, under headings, ready to follow the prompt.
    pub fn for_model(&self) -> String {
        let mut text: String = self.instructions.iter().map(|file| format!("\n\n{file}")).collect();
        let offered = self.skills().filter(|(_, skill)| skill.is_for_model);
        let skills: String = offered
            .map(|(name, skill)| format!("\n- {name} ({}): {}", skill.file().display(), skill.description))
            .collect();
        if !skills.is_empty() {
            text += "\n\n# Skills\nBefore a task that one of these fits, read its file. Paths in it start at its folder.";
        }
        text + &skills
    }

    /// What was loaded, in a sentence. `None` if nothing was.
    pub fn summary(&self, workspace: &Path) -> Option<String> {
        let skills = self.skills().count();
        let counts = [(skills, "skill"), (self.prompts.len() - skills, "command")].into_iter();
        let counts = counts.filter(|(count, _)| *count > 0);
        let parts: Vec<_> = (self.instructions.iter())
            .map(|file| file.path.strip_prefix(workspace).unwrap_or(&file.path).display().to_string())
            .chain(counts.map(|(count, kind)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" })))
            .collect();
        (!parts.is_empty()).then(|| format!("Loaded {}.", parts.join(", ")))
    }
}
