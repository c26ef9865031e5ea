//! Which git commands write to `.git`. In the sandbox a wrong "no" only makes the command fail, so this need not be exact.

use crate::approval::part::Word;

const NEVER: &str = "status log show diff rev-list shortlog blame annotate grep ls-files ls-tree ls-remote rev-parse \
    merge-base describe check-ignore check-attr check-ref-format cat-file show-ref show-branch for-each-ref diff-tree \
    diff-index diff-files range-diff cherry name-rev whatchanged format-patch archive bundle count-objects fsck \
    verify-commit verify-tag merge-file clean clone config help version var";
/// Subcommands, each with the verbs with which it only reads. An empty verb is the subcommand alone.
const READING_VERBS: &[(&str, &[&str])] = &[
    ("stash", &["list", "show"]),
    ("worktree", &["list"]),
    ("remote", &["", "show", "get-url"]),
    ("submodule", &["", "status", "summary"]),
    ("notes", &["", "list", "show"]),
    ("lfs", &["", "env", "version", "status", "ls-files"]),
    ("bisect", &["log"]),
];
const CHECKING_OUT: &str = "checkout switch restore reset merge rebase pull stash cherry-pick revert bisect";
const LISTING_OPTIONS: &[&str] = &["-l", "--list", "--contains", "--merged", "--no-merged", "--points-at"];

/// A git command line, split at its subcommand.
pub struct GitCall<'a> {
    /// The values of `-C`.
    pub folders: Vec<&'a Word>,
    /// The subcommand and what follows it.
    pub rest: &'a [Word],
}

impl<'a> GitCall<'a> {
    /// `words` are those after `git`.
    pub fn new(words: &'a [Word]) -> Self {
        let mut call = Self { folders: Vec::new(), rest: words };
        while let [option, after @ ..] = call.rest
            && let Some(option) = option.literal().filter(|word| word.starts_with('-'))
        {
            call.folders.extend(after.first().filter(|_| option == "-C"));
            call.rest = after.get(usize::from(option == "-C" || option == "-c")..).unwrap_or_default();
        }
        call
    }

    /// Whether it changes the files of the worktree to those of another commit.
    pub fn checks_out(&self) -> bool {
        self.rest
            .first()
            .and_then(Word::literal)
            .is_some_and(|subcommand| CHECKING_OUT.split(' ').any(|name| name == subcommand))
    }

    pub fn writes(&self) -> bool {
        let words: Vec<_> = self.rest.iter().map(|word| word.literal().unwrap_or("\0")).collect();
        let Some((&subcommand, arguments)) = words.split_first() else { return false };
        let has = |options: &[&str]| {
            arguments.iter().any(|word| options.contains(&word.split('=').next().unwrap_or_default()))
        };
        let operands: Vec<_> = arguments.iter().copied().filter(|word| !word.starts_with('-')).collect();
        let verb = operands.first().copied().unwrap_or_default();
        if let Some((_, verbs)) = READING_VERBS.iter().find(|(name, _)| *name == subcommand) {
            return !verbs.contains(&verb);
        }
        match subcommand {
            _ if has(&["--help", "--dry-run"]) || arguments == ["-h"] => false,
            "branch" | "tag" => !operands.is_empty() && !has(LISTING_OPTIONS),
            "reflog" => ["expire", "delete", "drop"].contains(&verb),
            "apply" => has(&["--index", "--cached", "--3way", "-3"]),
            "hash-object" => has(&["-w"]),
            "symbolic-ref" => operands.len() > 1,
            // A repository in a new folder is only more files.
            "init" => operands.is_empty() || operands.contains(&".") || has(&["-b"]) && operands.len() == 1,
            _ => !NEVER.split_whitespace().any(|name| name == subcommand),
        }
    }
}
