//! What an answer of "always" covers. The user saw one use of a program, and did not agree to its worst.

use std::path::{Component, Path};

use super::Reason;
use super::options::Argument;
use super::path_access::Access;
use super::readers::Site;
use crate::secrets::files::may_be_secret;

/// Whatever the program, a word or a long option that starts with one of these destroys something.
const DESTRUCTIVE: &[&str] = &[
    "rm",
    "rmi",
    "rb",
    "remove",
    "del",
    "delete",
    "destroy",
    "drop",
    "prune",
    "purge",
    "uninstall",
    "unpublish",
    "wipe",
    "erase",
    "terminate",
    "force",
    "hard",
];
/// The options whose value is prose or a filter, and no path or subcommand.
const TAKE_TEXT: &[&str] = &["--message", "-k", "--title", "--body"];

/// For git's subcommands: the letters, long options and first operands that discard work, write elsewhere or run a
/// program.
const GIT_RISKS: &[(&str, &str, &str, &[&str])] = &[
    ("reset", "p", "hard merge keep patch", &[]),
    ("checkout", "fBpm", "ours theirs patch merge pathspec-from-file", &[]),
    ("switch", "fC", "discard-changes", &[]),
    ("restore", "Wp", "worktree patch", &[]),
    ("push", "fd", "mirror receive-pack exec", &[]),
    ("branch", "dDfMC", "", &[]),
    ("tag", "df", "", &[]),
    ("commit", "vp", "verbose patch", &[]),
    ("status", "v", "verbose", &[]),
    ("add", "fpe", "patch edit", &[]),
    ("rm", "f", "", &[]),
    ("mv", "f", "", &[]),
    ("rebase", "x", "exec", &[]),
    ("fetch", "fpP", "upload-pack", &[]),
    ("pull", "f", "upload-pack", &[]),
    ("clone", "uc", "upload-pack config template", &[]),
    ("grep", "O", "open-files-in-pager untracked", &[]),
    ("stash", "", "", &["clear"]),
    ("reflog", "", "", &["expire"]),
    ("remote", "", "", &["set-url"]),
    ("submodule", "f", "", &["deinit", "foreach"]),
    ("bisect", "", "", &["run"]),
];
const GIT_RISKS_ANYWHERE: &str = "force hard delete prune output no-index ext-diff";
/// No use of these is safe to repeat with other arguments.
const GIT_NEVER: &[&str] = &[
    "config",
    "update-ref",
    "filter-branch",
    "read-tree",
    "checkout-index",
    "difftool",
    "credential",
    "cat-file",
    "format-patch",
    "whatchanged",
    "diff-tree",
    "diff-index",
    "diff-files",
    "range-diff",
    "archive",
    "annotate",
];
const GIT_SHOWS_CONTENTS: &[&str] = &["diff", "show", "log", "grep", "blame", "reflog"];

/// Whether `word` is followed by text that says nothing about what a command does.
pub fn takes_text(word: &str) -> bool {
    let ends_in_message =
        word.strip_prefix('-').is_some_and(|letters| letters.ends_with('m') && letters.len() <= 4);
    ends_in_message || TAKE_TEXT.contains(&word)
}

/// Whether a saved rule covers `program` with `arguments`, of which the first `named` are part of the rule.
///
/// `objection` is why the command is not a plain read. `site` is `None` on a remote host.
pub fn covers(
    program: &str,
    arguments: &[Argument],
    named: usize,
    objection: &Reason,
    site: Option<&Site>,
) -> bool {
    let words: Vec<_> = arguments.iter().map(|argument| argument.text.as_str()).collect();
    let is_risky_git = program == "git" && is_risky_git(&words, objection, site);
    // What follows `test` is the name of one.
    let names_tests = words[..named.min(words.len())].last() == Some(&"test");
    let mut added = arguments.iter().skip(named).flat_map(Argument::readings);
    !is_risky_git && !added.any(|word| (is_destructive(word) && !names_tests) || reaches_too_far(word, site))
}

fn is_destructive(word: &str) -> bool {
    let first = word.trim_start_matches("--").split(['-', '=', ':']).next().unwrap_or_default();
    DESTRUCTIVE.contains(&first.to_lowercase().as_str())
}

/// Whether `word`, or the value attached to it, may be a path that leaves the workspace or holds a secret.
fn reaches_too_far(word: &str, site: Option<&Site>) -> bool {
    let after_letter =
        word.strip_prefix('-').filter(|rest| !rest.starts_with('-')).and_then(|rest| rest.get(1..));
    let after_sign = word.split_once(['=', ':']).filter(|_| !word.contains("://")).map(|(_, value)| value);
    let mut paths =
        [Some(word), after_letter, after_sign].into_iter().flatten().map(|path| path.trim_start_matches('@'));
    paths.any(|text| {
        let path = Path::new(text);
        let leaves = text.starts_with('/') || path.components().any(|part| part == Component::ParentDir);
        match site {
            _ if text.starts_with('~') => true,
            Some(site) => site.check(text, Access::Contents).is_err(),
            None => text != "/dev/null" && (leaves || may_be_secret(path)),
        }
    })
}

fn is_risky_git(words: &[&str], objection: &Reason, site: Option<&Site>) -> bool {
    let Some((&subcommand, rest)) = words.split_first() else { return false };
    let has_letter = |letters: &str| {
        let mut clusters =
            rest.iter().filter_map(|word| word.strip_prefix('-')).filter(|cluster| !cluster.starts_with('-'));
        clusters.any(|cluster| cluster.contains(|letter| letters.contains(letter)))
    };
    // git accepts any unique start of a long option.
    let has_long = |names: &str| {
        let written = rest.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next());
        written
            .filter(|name| !name.is_empty())
            .any(|written| names.split_whitespace().any(|name| name.starts_with(written)))
    };
    let operands: Vec<_> = rest.iter().copied().filter(|word| !word.starts_with('-')).collect();
    let is_listed =
        GIT_RISKS.iter().filter(|(name, ..)| *name == subcommand).any(|(_, letters, long, verbs)| {
            has_letter(letters) || has_long(long) || operands.first().is_some_and(|verb| verbs.contains(verb))
        });
    let is_risky_form = match subcommand {
        // The value of `-e` can hide an `n`.
        "clean" => {
            !(has_letter("n") || rest.contains(&"--dry-run"))
                || has_letter("ef")
                || has_long("no-dry-run exclude")
        }
        "restore" => !(has_letter("S") || has_long("staged")),
        "push" => operands.iter().any(|refspec| refspec.starts_with(['+', ':'])),
        "stash" => {
            matches!(operands.first(), Some(&("show" | "list")))
                && rest.iter().any(|word| word.starts_with('-'))
                || has_letter("p")
                || has_long("patch")
        }
        // Given a path, checkout discards the changes to it.
        "checkout" => {
            let is_path = |name: &&str| {
                name.contains(['*', '?', ':'])
                    || site.map_or(name.contains(['.', '/']), |site| site.folder.join(name).exists())
            };
            rest.contains(&"--") || (!has_letter("b") && (operands.len() > 1 || operands.iter().any(is_path)))
        }
        // Here the judge has either found a secret or been unable to look.
        _ if GIT_SHOWS_CONTENTS.contains(&subcommand) => *objection != Reason::Remote,
        _ => GIT_NEVER.contains(&subcommand) || matches!(objection, Reason::Secret(_)),
    };
    is_listed || is_risky_form || has_long(GIT_RISKS_ANYWHERE)
}
