//! Follows the user's configuration to the files that it includes, without which git and shells go wrong.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::home;
use crate::sandbox::view::View;
use crate::secrets::files::{is_in_secret_folder, is_secret};

const STARTS: &[&str] = &[".gitconfig", ".config/git/config", ".zshenv", ".config/fish/config.fish"];
const MOST: usize = 100;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let git = r"^[ \t]*(?i:path|excludesfile|attributesfile|hookspath|template)[ \t]*=[ \t]*";
    let shell = r"(?:^|[;&][ \t]*|then |and )[ \t]*(?:source|\.)[ \t]+";
    Regex::new(&format!(r#"(?m)(?:{git}|{shell})(?:"([^"\n]+)"|'([^'\n]+)'|([^ \t\r\n;]+))"#))
        .expect("the pattern is valid")
});

/// The files, and folders of hooks, that git's and the shells' start-up files name. Likely secrets are left out.
pub fn referenced(home: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = STARTS.iter().map(|name| home.join(name)).collect();
    for index in 0..MOST {
        let Some(file) = found.get(index).cloned() else { break };
        let Some(View::Copy(text) | View::Redacted(text)) = home::configuration_file(&file) else { continue };
        for reference in REFERENCE.captures_iter(&text) {
            let written = reference.iter().skip(1).flatten().next().map_or("", |path| path.as_str());
            let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|prefix| written.strip_prefix(prefix));
            let path = in_home.map_or_else(|| file.with_file_name(written), |rest| home.join(rest));
            let is_hooks =
                reference[0].to_lowercase().contains("hookspath") && written.starts_with(['~', '/']);
            let is_private = is_secret(&path) || is_in_secret_folder(&path) || home::has_private_name(&path);
            if (path.is_file() || (is_hooks && path.is_dir())) && !is_private && !found.contains(&path) {
                found.push(path);
            }
        }
    }
    found.split_off(STARTS.len())
}
