//! Skills and prompt commands: Markdown files that `/NAME` sends to the model.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::WalkBuilder;
use regex::{Captures, Regex};

use super::{Guidance, Source, front_matter};
use crate::files;
use crate::protocol::Input;

const MOST: usize = 1000;
/// The Agent Skills specification's limits, in characters.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\)?\$(?:ARGUMENTS\[([0-9]+)\]|([0-9]+)|ARGUMENTS)").expect("the pattern is valid")
});

pub struct Prompt {
    pub path: PathBuf,
    pub description: String,
    pub argument_hint: String,
    /// Set for a skill, with its links resolved.
    pub skill_folder: Option<PathBuf>,
    pub is_for_model: bool,
    body: String,
}

impl Prompt {
    /// `path` without the links to its folder, which the sandbox may not have.
    pub fn file(&self) -> PathBuf {
        self.skill_folder
            .as_ref()
            .zip(self.path.file_name())
            .map_or(self.path.clone(), |(folder, name)| folder.join(name))
    }

    /// The text with `arguments` in their places. They are numbered from 0, as Claude Code numbers them.
    pub fn expand(&self, arguments: &str) -> String {
        let words = shell_words::split(arguments)
            .unwrap_or_else(|_| arguments.split_whitespace().map(str::to_owned).collect());
        let body = match &self.skill_folder {
            Some(folder) => self.body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy()),
            None => self.body.clone(),
        };
        let mut is_used = false;
        let text = PLACEHOLDER.replace_all(&body, |found: &Captures| {
            let value = match found.get(2).or(found.get(3)) {
                _ if found.get(1).is_some() => return found[0][1..].to_owned(),
                Some(number) => {
                    number.as_str().parse().ok().and_then(|index: usize| words.get(index).cloned())
                }
                None => Some(arguments.to_owned()),
            };
            is_used |= value.is_some();
            value.unwrap_or_else(|| found[0].to_owned())
        });
        if is_used || arguments.is_empty() {
            text.into()
        } else {
            format!("{text}\n\nArguments: {arguments}")
        }
    }
}

impl Guidance {
    /// Adds those in the folders that other agents use too.
    pub(super) fn add_shared_prompts(&mut self, source: &Source, with_skills: bool) {
        for place in [".agents/skills", ".claude/skills"].into_iter().filter(|_| with_skills) {
            for folder in entries(&source.folder.join(place), 1) {
                if let Some(path) = files::find(&folder, "SKILL.md") {
                    let name = folder.file_name().unwrap_or_default().to_string_lossy();
                    self.add_prompt(source, &name, path, Some(files::resolve_links(&folder)));
                }
            }
        }
        self.add_commands(source, ".claude/commands");
    }

    /// `git/sync.md` becomes `/git:sync`.
    pub(super) fn add_commands(&mut self, source: &Source, place: &str) {
        let folder = source.folder.join(place);
        let is_markdown =
            |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
        for path in entries(&folder, 3).filter(is_markdown) {
            let stem = path.strip_prefix(&folder).unwrap_or(&path).with_extension("");
            self.add_prompt(source, &stem.to_string_lossy().replace(['/', '\\'], ":"), path, None);
        }
    }

    fn add_prompt(&mut self, source: &Source, name: &str, path: PathBuf, skill_folder: Option<PathBuf>) {
        let is_outside =
            |folder: &PathBuf| source.bound.as_ref().is_some_and(|bound| !folder.starts_with(bound));
        let text = match source.read(&path) {
            Ok(_) if skill_folder.as_ref().is_some_and(is_outside) => {
                return self.skip(&path, "it leads out of the repository");
            }
            Ok(text) => text,
            Err(error) => return self.skip(&path, error),
        };
        let (mut fields, body) = front_matter::split(&text);
        let mut field = |name: &str| fields.remove(name).filter(|value| !value.is_empty());
        let name = field("name").filter(|_| skill_folder.is_some()).unwrap_or(name.to_owned());
        let name = name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '.', "-");
        let first_line = || Some(body.trim().lines().next()?.trim_start_matches(['#', ' ']).to_owned());
        let Some(description) = field("description").or_else(first_line) else {
            return self.skip(&path, "it is empty");
        };
        if name.chars().count() > LONGEST_NAME || !name.chars().all(Input::is_in_command_name) {
            return self.skip(
                &path,
                format!("a name has up to {LONGEST_NAME} letters, digits, hyphens and underscores"),
            );
        }
        if self.prompts.len() == MOST {
            return self.skip(&path, format!("there can be {MOST} skills and commands"));
        }
        self.prompts.entry(name).or_insert(Prompt {
            description: crate::output::first_line(&description, LONGEST_DESCRIPTION),
            argument_hint: field("argument-hint").unwrap_or_default(),
            is_for_model: field("disable-model-invocation")
                .is_none_or(|value| !value.eq_ignore_ascii_case("true")),
            body: body.trim().to_owned(),
            path,
            skill_folder,
        });
    }
}

/// What is in `folder` and not hidden, sorted.
fn entries(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = folder.is_dir().then(|| {
        let mut walk = WalkBuilder::new(folder);
        walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(depth));
        walk.sort_by_file_name(Ord::cmp).build()
    });
    walk.into_iter().flatten().flatten().skip(1).take(10 * MOST).map(ignore::DirEntry::into_path)
}
