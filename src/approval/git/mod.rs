//! The git commands that only read.

mod config;
mod contents;
mod controlling_files;
mod guard;
mod query;
mod writes;

pub use controlling_files::{check_write, controlling_files, has_active_hooks};
pub use guard::GitGuard;
pub use query::tracked;
pub use writes::GitCall;

use super::Reason;
use super::options::{Argument, Parsed};
use super::part::Word;
use super::path_access::Access;
use super::readers::Site;

/// The options of `git diff` that give names or totals instead of a patch.
const SUMMARIES: &[&str] =
    &["stat", "shortstat", "numstat", "summary", "name-only", "name-status", "s", "no-patch", "quiet"];
const PATCHES: &[&str] = &["p", "u", "patch", "U", "unified", "c", "W", "word-diff", "check", "L"];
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
    ("remote get-url", "", "all push", true),
    ("remote", "v", "verbose", false),
    ("reflog", HISTORY_SHORT, HISTORY_LONG, false),
    ("stash list", "", "", false),
    ("worktree list", "", "porcelain", false),
];

/// Whether this looks like a read, however it is then judged. The user who approves one expects no more of it.
pub fn names_a_reader(words: &[Word]) -> bool {
    GitCall::new(words)
        .rest
        .first()
        .and_then(Word::literal)
        .is_some_and(|word| READERS.iter().any(|(name, ..)| name.split(' ').next() == Some(word)))
}

pub fn needs_fresh_index(words: &[Word]) -> bool {
    let plain = || words.iter().filter_map(Word::literal);
    let is_summary = |word: &str| {
        word.strip_prefix("--")
            .and_then(|option| option.split('=').next())
            .is_some_and(|name| SUMMARIES.contains(&name) || name == "exit-code")
    };
    plain().any(|word| word == "diff") && plain().any(is_summary)
}

/// How many operands at the start are patterns, and so name no file.
fn patterns(subcommand: &str, parsed: &Parsed) -> usize {
    usize::from(subcommand == "grep" && !parsed.has(&["e"]))
}

/// Whether a format has a placeholder that checks signatures, which git does by running a program.
fn checks_signatures(format: &str) -> bool {
    format.replace(['+', '-', ' '], "").contains("%G") || format.contains("signature")
}

pub fn judge(arguments: &[Argument], site: &Site) -> Result<(), Reason> {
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
        READERS.iter().find(|(name, ..)| is_named(name)).ok_or(Reason::NotAReader)?;
    let arguments = &arguments[name.split(' ').count()..];
    let parsed = Parsed::new(arguments, short, long)?;
    let only_lists =
        parsed.operands.is_empty() || (name != "reflog" && parsed.has(&["l", "list", "merged", "no-merged"]));
    if !takes_operands && !only_lists {
        return Err(Reason::MoreThanReads("with an operand it makes a change"));
    }
    if parsed.values_of(&["format", "pretty", "sort"]).any(checks_signatures) {
        return Err(Reason::MoreThanReads("its format runs a program"));
    }
    site.check(".", Access::Listing)?;
    if name.starts_with("remote") {
        return contents::check_remotes(site);
    }
    // This comes first, since the questions that follow would run those programs too.
    if !["rev-parse", "worktree list"].contains(&name) {
        // Only a patch, or a search in one, runs a diff driver.
        let is_summary =
            name == "status" || (name == "log" && !parsed.has(PATCHES) && !parsed.has(&["S", "G"]));
        config::check(site, ["status", "diff", "grep", "ls-files"].contains(&name), !is_summary)?;
    }
    let asks_for_patch = short == HISTORY_SHORT && parsed.has(PATCHES);
    let shows_contents =
        asks_for_patch || (name == "diff" && !parsed.has(SUMMARIES)) || ["grep", "blame"].contains(&name);
    // `git show` prints a blob whatever its options say.
    let access = if shows_contents || name == "show" { Access::Contents } else { Access::Listing };
    let paths = parsed.operands.iter().skip(patterns(name, &parsed)).flat_map(|operand| operand.readings());
    paths.clone().try_for_each(|path| site.check(path, access))?;
    // `REVISION:PATH` and `-L RANGE:PATH` name files too.
    let mut after_colon =
        paths.chain(parsed.values_of(&["L"])).filter_map(|text| Some(text.rsplit_once(':')?.1));
    after_colon.try_for_each(|path| site.check(path, Access::Contents))?;
    if access == Access::Contents { contents::check(name, arguments, &parsed, site) } else { Ok(()) }
}
