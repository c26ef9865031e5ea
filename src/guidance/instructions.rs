//! `AGENTS.md`, else `CLAUDE.md`, with the files that it imports.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::{Guidance, LARGEST_FILE, Source};
use crate::backend::Backend;
use crate::files;

/// In order of preference.
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const DEEPEST_IMPORT: usize = 5;
const MOST_FILES: usize = 100;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|[ \t(])@([^ \t\n]*[^ \t\n.,;:!?)])").expect("the pattern is valid")
});

pub struct Instructions {
    pub path: PathBuf,
    text: String,
}

impl std::fmt::Display for Instructions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "# Instructions from {}\n{}", self.path.display(), self.text.trim())
    }
}

/// The instructions of `folders`, which are inside `workspace`. Blocks.
pub fn in_subfolders(workspace: &Path, folders: Vec<PathBuf>) -> Guidance {
    let bound = Source::of_project(workspace).pop().and_then(|source| source.bound);
    let mut guidance = Guidance::default();
    for folder in folders {
        guidance.add_instructions(&Source { folder, bound: bound.clone() });
    }
    guidance
}

impl Guidance {
    /// Returns whether the folder has such a file.
    pub(super) fn add_instructions(&mut self, source: &Source) -> bool {
        let mut found = NAMES.iter().filter_map(|name| files::find(&source.folder, name));
        let path = found.next().or_else(|| files::find(&source.folder.join(".claude"), NAMES[1]));
        path.map(|path| self.add_file(source, path, 0)).is_some()
    }

    fn add_file(&mut self, source: &Source, path: PathBuf, depth: usize) {
        let real = files::resolve_links(&path);
        if self.instructions.iter().any(|file| files::resolve_links(&file.path) == real) {
            return;
        }
        if depth > DEEPEST_IMPORT || self.instructions.len() == MOST_FILES {
            return self
                .skip(&path, format!("imports stop at {MOST_FILES} files and a depth of {DEEPEST_IMPORT}"));
        }
        match source.read(&path) {
            Ok(text) if text.contains('\0') => self.skip(&path, "it is not text"),
            Ok(text) => {
                let imported = imports(&text, path.parent().unwrap_or(&path));
                self.instructions.push(Instructions { path, text });
                imported.into_iter().for_each(|path| self.add_file(source, path, depth + 1));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.skip(&path, error),
        }
    }

    pub(super) async fn add_remote_instructions(&mut self, backend: &Backend) {
        let found = futures::future::join_all(NAMES.map(|name| backend.remote_repository_files(name))).await;
        // Of two in one folder, the preferred one comes later and stays.
        let by_folder: BTreeMap<_, _> =
            found.iter().rev().flatten().map(|path| (Path::new(path).parent(), path)).collect();
        for path in by_folder.into_values() {
            match backend.read(path, LARGEST_FILE).await {
                Ok(bytes) => {
                    self.instructions.push(Instructions { path: path.into(), text: files::decode(&bytes) })
                }
                Err(error) => self.skip(path.as_ref(), error),
            }
        }
    }
}

/// The files that `text` names after an `@`, outside code. A name that is no file is a person's or a package's.
fn imports(text: &str, folder: &Path) -> Vec<PathBuf> {
    if !text.contains('@') {
        return Vec::new();
    }
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let code: Vec<_> = Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).collect();
    let names = IMPORT.captures_iter(text).filter_map(|import| import.get(1));
    // Even looking at a network path would sign in to its server.
    let names = names
        .filter(|name| !["//", r"\\", r"/\", r"\/"].iter().any(|start| name.as_str().starts_with(start)));
    let locate = |name| folder.join(files::expand_home(name)).components().collect::<PathBuf>();
    (names.filter(|name| !code.iter().any(|(_, range)| range.contains(&name.start()))))
        .map(|name| locate(name.as_str()))
        .filter(|path| path.is_file())
        .collect()
}
