//! The git commands that only read, and the settings that keep them so.

use std::path::Path;
use std::process::Stdio;

use super::options::{Argument, Parsed};
use super::part::Word;
use super::reach::{Access, is_secret};
use super::readers::Site;
use crate::shell::Variables;

/// A bare repository committed in a subfolder brings its own configuration, which can name programs to run.
const GUARD: [(&str, &str); 2] = [("safe.bareRepository", "explicit"), ("core.fsmonitor", "false")];

const HISTORY_SHORT: &str = "0123456789abcipqrsuwzMCRWEFPn:U::S:G:L:";
const HISTORY_LONG: &str = "oneline graph decorate no-decorate all branches tags remotes stat shortstat numstat summary name-only name-status patch no-patch \
    cached staged check quiet exit-code color no-color word-diff unified diff-filter= ignore-all-space ignore-space-change find-renames no-renames \
    no-ext-diff merge-base pretty format date abbrev-commit abbrev author= since= until= after= before= grep= max-count= skip= reverse follow merges \
    no-merges first-parent left-right count parents topo-order relative regexp-ignore-case numbered email";

/// Each subcommand with its short and long options, and whether it takes operands without doing something else.
const READERS: &[(&str, &str, &str, bool)] = &[
    ("status", "bszu::", "short branch porcelain long untracked-files ignored", true),
    ("log", HISTORY_SHORT, HISTORY_LONG, true),
    ("show", HISTORY_SHORT, HISTORY_LONG, true),
    ("diff", HISTORY_SHORT, HISTORY_LONG, true),
    ("rev-list", HISTORY_SHORT, HISTORY_LONG, true),
    ("shortlog", "ens", HISTORY_LONG, true),
    ("blame", "elswMCL:", "date porcelain line-porcelain", true),
    (
        "grep",
        "cEFhHiIlLnoPqvwe:A:B:C:",
        "line-number ignore-case count name-only files-with-matches cached",
        true,
    ),
    ("ls-files", "cdmostz", "cached deleted modified others stage exclude-standard", true),
    ("ls-tree", "dlrt", "name-only long", true),
    (
        "rev-parse",
        "q",
        "abbrev-ref short show-toplevel show-prefix git-dir is-inside-work-tree verify symbolic-full-name",
        true,
    ),
    ("merge-base", "", "is-ancestor", true),
    ("describe", "", "tags always long abbrev all", true),
    ("check-ignore", "v", "verbose", true),
    (
        "branch",
        "arv",
        "all remotes verbose list show-current merged no-merged contains= sort= format=",
        false,
    ),
    ("tag", "ln::", "list sort= contains= points-at=", false),
    ("remote", "v", "verbose", false),
    ("reflog", HISTORY_SHORT, HISTORY_LONG, false),
    ("stash list", "", "", false),
    ("worktree list", "", "porcelain", false),
];

/// `inherited` is the value of `GIT_CONFIG_COUNT`, whose entries must stay.
pub fn guard_variables(inherited: Option<&str>) -> Variables {
    let first: usize = inherited.and_then(|count| count.parse().ok()).unwrap_or(0);
    let entries = GUARD.iter().zip(first..).flat_map(|((key, value), index)| {
        [
            (format!("GIT_CONFIG_KEY_{index}"), (*key).to_owned()),
            (format!("GIT_CONFIG_VALUE_{index}"), (*value).to_owned()),
        ]
    });
    let others = [
        ("GIT_CONFIG_COUNT".into(), (first + GUARD.len()).to_string()),
        ("GIT_OPTIONAL_LOCKS".into(), "0".into()),
    ];
    entries.chain(others).map(|(name, value)| (name, Some(value.into()))).collect()
}

/// Whether this looks like a read, however it is then judged. The user who approves one expects no more of it.
pub fn names_a_reader(words: &[Word]) -> bool {
    words
        .iter()
        .take(4)
        .filter_map(Word::literal)
        .any(|word| READERS.iter().any(|(name, ..)| name.split(' ').next() == Some(word)))
}

pub fn judge(arguments: &[Argument], site: &Site) -> Result<(), String> {
    let texts: Vec<_> = arguments.iter().map(|argument| argument.text.as_str()).collect();
    match texts[..] {
        ["--version"] => return Ok(()),
        ["--no-pager" | "-P", ..] => return judge(&arguments[1..], site),
        ["-C", folder, ..] if arguments[1].matches.is_empty() => {
            return judge(
                &arguments[2..],
                &Site { folder: &site.workspace.join(site.folder, folder), ..*site },
            );
        }
        _ => {}
    }
    let is_named = |name: &str| texts.starts_with(&name.split(' ').collect::<Vec<_>>());
    let &(name, short, long, takes_operands) =
        READERS.iter().find(|(name, ..)| is_named(name)).ok_or("it is not known to only read")?;
    let parsed = Parsed::new(&arguments[name.split(' ').count()..], short, long)?;
    let only_lists = parsed.operands.is_empty() || (name != "reflog" && parsed.has(&["l", "list"]));
    if !takes_operands && !only_lists {
        return Err("with an operand it makes a change".into());
    }
    // This placeholder checks signatures, by running a program.
    if parsed
        .values_of(&["format", "pretty"])
        .any(|format| format.contains("%G") || format.contains("signature"))
    {
        return Err("its format runs a program".into());
    }
    site.check(".", Access::Listing)?;
    let summarises =
        parsed.has(&["stat", "shortstat", "numstat", "name-only", "name-status", "s", "no-patch", "quiet"]);
    let shows_contents = parsed.has(&["p", "u", "patch", "U", "unified", "c", "W", "word-diff", "check"])
        && name != "status"
        && name != "ls-files"
        || (["show", "diff"].contains(&name) && !summarises)
        || ["grep", "blame"].contains(&name);
    let access = if shows_contents || name == "show" { Access::Contents } else { Access::Listing };
    let is_search = name == "grep" && !parsed.has(&["e"]);
    let paths: Vec<_> =
        parsed.operands.iter().skip(usize::from(is_search)).flat_map(|operand| operand.readings()).collect();
    // `REVISION:PATH` and `-L RANGE:PATH` name files too.
    let after_colon = paths
        .iter()
        .copied()
        .chain(parsed.values_of(&["L"]))
        .filter_map(|text| Some(text.rsplit_once(':')?.1));
    paths.iter().try_for_each(|path| site.check(path, access))?;
    after_colon.into_iter().try_for_each(|path| site.check(path, Access::Contents))?;
    let is_file = |path: &&str| {
        site.folder.join(path).is_file()
            || path.rsplit_once(':').is_some_and(|(_, path)| site.folder.join(path).is_file())
    };
    let names_only_files = !paths.is_empty()
        && if name == "show" {
            paths.iter().all(is_file)
        } else {
            paths.last().is_some_and(is_file) && !paths.iter().any(|path| site.folder.join(path).is_dir())
        };
    if shows_contents && !names_only_files { no_tracked_secret(site.folder) } else { Ok(()) }
}

fn no_tracked_secret(folder: &Path) -> Result<(), String> {
    let mut git = crate::process::helper("git");
    let git = git
        .as_std_mut()
        .args(GUARD.iter().flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]));
    // A relative entry must not find a `git` in the repository.
    let path = std::env::var_os("PATH").unwrap_or_default();
    git.env(
        "PATH",
        std::env::join_paths(std::env::split_paths(&path).filter(|entry| entry.is_absolute()))
            .unwrap_or_default(),
    );
    let listing = git
        .args(["ls-files", "-z", ":/"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("git could not be asked what it tracks: {error}"))?;
    match String::from_utf8_lossy(&listing.stdout)
        .split('\0')
        .find(|name| !name.is_empty() && is_secret(&folder.join(name)))
    {
        Some(name) => Err(format!("it may show {name}, which is likely to hold a secret")),
        None => Ok(()),
    }
}
