//! Finds which files' contents a git command would show, by asking git for just their names.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use super::guard::{ALWAYS, KEEP_INDEX};
use crate::approval::options::{Argument, Parsed};
use crate::approval::reach::{Access, has_login_in_url, is_secret};
use crate::approval::readers::Site;
use crate::files::physical;

const LONGEST_LISTING: u64 = 16 << 20;

/// `arguments` are those after the subcommand, and are known to be harmless.
pub fn check(subcommand: &str, arguments: &[Argument], parsed: &Parsed, site: &Site) -> Result<(), String> {
    let unclear = || "which files it would show cannot be checked".to_owned();
    let Some(top) = ask(site.folder, ["rev-parse", "--show-toplevel"]) else {
        // Outside a repository, `git diff` compares any two folders. With no operand it only fails.
        return if parsed.operands.is_empty() { Ok(()) } else { Err(unclear()) };
    };
    let top = physical(Path::new(top.trim_end_matches('\n')));
    let operands: Vec<_> = parsed
        .operands
        .iter()
        .skip(super::patterns(subcommand, parsed))
        .map(|operand| operand.text.as_str())
        .collect();
    for operand in &operands {
        match operand.split_once(':') {
            Some((_, path)) => site.workspace.check(&top.join(path), Access::Contents)?,
            None if is_hash(operand)
                && ask(site.folder, ["cat-file", "-t", operand])
                    .is_some_and(|kind| kind.trim() == "blob") =>
            {
                return Err(unclear());
            }
            None => {}
        }
    }
    let words = arguments.iter().flat_map(|argument| {
        if argument.matches.is_empty() { std::slice::from_ref(&argument.text) } else { &argument.matches }
    });
    let listing = match subcommand {
        // These name their files, which have been checked.
        "blame" => return Ok(()),
        "show" if !operands.is_empty() && operands.iter().all(|operand| operand.contains(':')) => {
            return Ok(());
        }
        _ if subcommand != "grep" && parsed.has(&["L"]) => return Ok(()),
        "grep" => {
            ask(site.folder, ["grep", "-lz", "--full-name"].into_iter().chain(words.map(String::as_str)))
        }
        _ => ask(
            site.folder,
            [subcommand, "--name-only", "-z", "--no-renames", "--format="]
                .into_iter()
                .chain(words.map(String::as_str).filter(|word| *word != "--check")),
        ),
    };
    for name in listing.ok_or_else(unclear)?.split(['\0', '\n']).filter(|name| !name.is_empty()) {
        // `git grep REVISION` puts that before each name.
        let path = top.join(name.rsplit(':').next().unwrap_or(name));
        if is_secret(&path) {
            return Err(format!("it would show {name}, which is likely to hold a secret"));
        } else if !path.starts_with(site.workspace.root) {
            return Err(format!("it would show {name}, which is outside the workspace"));
        }
    }
    Ok(())
}

pub fn check_remotes(site: &Site) -> Result<(), String> {
    match ask(site.folder, ["remote", "-v"]).is_some_and(|remotes| has_login_in_url(remotes.as_bytes())) {
        true => Err("a remote's address is likely to hold a secret".into()),
        false => Ok(()),
    }
}

fn is_hash(text: &str) -> bool {
    text.len() >= 4 && text.bytes().take(4).all(|byte| byte.is_ascii_hexdigit())
}

/// `None` if git fails or says too much. Exit code 1 means only that there is no match, or a difference.
fn ask<'a>(folder: &Path, arguments: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut git = crate::process::helper("git");
    let git = git.as_std_mut().args(
        ALWAYS
            .iter()
            .chain([&KEEP_INDEX])
            .flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]),
    );
    // A relative entry must not find a `git` in the repository.
    let path = std::env::var_os("PATH")?;
    git.env(
        "PATH",
        std::env::join_paths(std::env::split_paths(&path).filter(|entry| entry.is_absolute())).ok()?,
    )
    .env("GIT_OPTIONAL_LOCKS", "0");
    let mut child = git
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let mut bytes = Vec::new();
    // Dropping the pipe ends a git that has more to say.
    let length =
        child.stdout.take().and_then(|stdout| stdout.take(LONGEST_LISTING).read_to_end(&mut bytes).ok());
    let succeeded = matches!(child.wait().ok()?.code(), Some(0 | 1));
    (succeeded && (length? as u64) < LONGEST_LISTING).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
