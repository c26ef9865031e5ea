//! Runs git for approval's own questions.

use std::path::{Path, PathBuf};

use super::guard::{KEEP_INDEX, NO_PROGRAMS, ONLY_EXPLICIT_BARE};
use crate::approval::readers::Site;
use crate::process::{Invocation, Io};

/// Returns what git prints in the site's folder, or `None` if it fails. No hook or monitor runs.
pub fn ask<'a>(site: &Site, arguments: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let settings = NO_PROGRAMS.into_iter().chain([KEEP_INDEX]);
    let options = settings.flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]);
    run(site, options.chain(arguments.into_iter().map(str::to_owned)))
}

/// Like `ask`, with the configuration as it is. Only for questions that read neither the index nor the files.
pub fn ask_plainly<'a>(site: &Site, arguments: impl IntoIterator<Item = &'a str>) -> Option<String> {
    run(site, arguments.into_iter().map(str::to_owned))
}

/// Those of `files` that the repository whose top is the site's folder tracks.
pub fn tracked(site: &Site, files: &[&Path]) -> Vec<PathBuf> {
    let names = files.iter().filter_map(|file| file.strip_prefix(site.folder).ok()?.to_str());
    let listing = ask(site, ["--literal-pathspecs", "ls-files", "-z", "--"].into_iter().chain(names));
    listing.unwrap_or_default().split_terminator('\0').map(|name| site.folder.join(name)).collect()
}

fn run(site: &Site, arguments: impl Iterator<Item = String>) -> Option<String> {
    // This git must find the same repository as the command's will.
    let (key, value) = ONLY_EXPLICIT_BARE;
    let discovery =
        if site.is_guarded { vec!["-c".to_owned(), format!("{key}={value}")] } else { Vec::new() };
    let output = (site.workspace.run)(Invocation {
        program: site.workspace.host.find_outside("git", site.workspace.root)?.into(),
        args: discovery.into_iter().chain(arguments).collect(),
        folder: site.folder.to_owned(),
        env: vec![
            ("GIT_OPTIONAL_LOCKS".into(), Some("0".into())),
            ("GIT_NO_LAZY_FETCH".into(), Some("1".into())),
        ],
        io: Io::TwoPipes,
        ..Invocation::default()
    })?;
    // Exit code 1 means only that there is no match, or a difference.
    matches!(output.exit.code(), Some(0 | 1)).then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
