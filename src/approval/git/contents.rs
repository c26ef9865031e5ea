//! Finds which files' contents a git command would show, by asking git for just their names.

use std::path::Path;

use super::query::ask;
use crate::approval::Reason;
use crate::approval::options::{Argument, Parsed};
use crate::approval::path_access::Access;
use crate::approval::readers::Site;
use crate::files::resolve_links;
use crate::secrets::files::{has_login_in_url, is_secret, may_be_secret};

/// `arguments` are those after the subcommand, and are known to be harmless.
pub fn check(subcommand: &str, arguments: &[Argument], parsed: &Parsed, site: &Site) -> Result<(), Reason> {
    let Some(top) = ask(site, ["rev-parse", "--show-toplevel"]) else {
        // Outside a repository, `git diff` compares any two folders. With no operand it only fails.
        return if parsed.operands.is_empty() { Ok(()) } else { Err(Reason::UnclearContents) };
    };
    let top = resolve_links(Path::new(top.trim_end_matches('\n')));
    let operands: Vec<_> = parsed
        .operands
        .iter()
        .skip(super::patterns(subcommand, parsed))
        .map(|operand| operand.text.as_str())
        .collect();
    for operand in &operands {
        match operand.split_once(':') {
            Some((_, path)) if may_be_secret(Path::new(path)) => {
                return Err(Reason::ShowsSecret(path.to_owned()));
            }
            Some((_, path)) => site.workspace.check(&top.join(path), Access::Contents)?,
            None if is_hash(operand)
                && ask(site, ["cat-file", "-t", operand]).is_some_and(|kind| kind.trim() == "blob") =>
            {
                return Err(Reason::UnclearContents);
            }
            None => {}
        }
    }
    let words = arguments.iter().flat_map(|argument| {
        if argument.matches.is_empty() { std::slice::from_ref(&argument.text) } else { &argument.matches }
    });
    let listing = match subcommand {
        // These name their files.
        "blame" => return check_named(&operands),
        "show" if !operands.is_empty() && operands.iter().all(|operand| operand.contains(':')) => {
            return Ok(());
        }
        _ if subcommand != "grep" && parsed.has(&["L"]) => {
            return check_named(&parsed.values_of(&["L"]).collect::<Vec<_>>());
        }
        "show" if parsed.has(super::SUMMARIES) && !parsed.has(super::PATCHES) => return Ok(()),
        "grep" => ask(site, ["grep", "-lz", "--full-name"].into_iter().chain(words.map(String::as_str))),
        _ => ask(
            site,
            [subcommand, "--name-only", "-z", "--no-renames", "--format="]
                .into_iter()
                .chain(words.map(String::as_str).filter(|word| *word != "--check")),
        ),
    };
    for name in listing.ok_or(Reason::UnclearContents)?.split(['\0', '\n']).filter(|name| !name.is_empty()) {
        // `git grep REVISION` puts that before each name.
        let inside = Path::new(name.rsplit(':').next().unwrap_or(name));
        let path = top.join(inside);
        // git may show a version of the file that is no longer on the disk.
        if may_be_secret(inside) || is_secret(&path) {
            return Err(Reason::ShowsSecret(name.to_owned()));
        } else if !path.starts_with(site.workspace.root) {
            return Err(Reason::ShowsOutside(name.to_owned()));
        } else if site.workspace.is_personal(&path) {
            return Err(Reason::Personal(name.to_owned()));
        }
    }
    Ok(())
}

fn check_named(names: &[&str]) -> Result<(), Reason> {
    let mut paths = names.iter().filter_map(|name| name.rsplit(':').next());
    paths
        .find(|path| may_be_secret(Path::new(path)))
        .map_or(Ok(()), |path| Err(Reason::ShowsSecret(path.to_owned())))
}

pub fn check_remotes(site: &Site) -> Result<(), Reason> {
    match ask(site, ["remote", "-v"]).is_some_and(|remotes| has_login_in_url(&remotes)) {
        true => Err(Reason::Secret("a remote's address".into())),
        false => Ok(()),
    }
}

fn is_hash(text: &str) -> bool {
    text.len() >= 4 && text.bytes().take(4).all(|byte| byte.is_ascii_hexdigit())
}
