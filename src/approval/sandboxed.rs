//! Judges a command when there is a sandbox. It asks only about what the sandbox would have to let through.

use std::path::{Path, PathBuf};

use super::git::{self, GitCall};
use super::judge::{Judge, destinations};
use super::part::{Kind, Part, Script, Word};
use super::readers::{self, Site};
use super::rules::{self, RUNNERS};
use super::{Concern, Grant, Policy, Reason, Verdict, Workspace};
use crate::files::{repository_top, resolve_links};
use crate::output::first_line;
use crate::sandbox::Leave;
use crate::secrets::files::{is_in_secret_folder, is_secret, may_be_secret};
use crate::settings::{Granted, Settings};
use crate::shell::{Shell, program_name};

/// Programs that print the files that they are given.
const PRINTERS: &str = "cat head tail less more bat nl tac rev cut sort uniq xxd od hexdump strings base64 column paste \
    diff get-content gc type";
/// These do too, after a first operand that is a pattern or a script.
const SEARCHERS: &str = "grep egrep fgrep rg sed awk jq select-string sls";
const STAGING_AND_COMMITTING: [&str; 2] = ["git add", "git commit"];
/// Commands that need the user's keys or services, and run nothing that the workspace supplies.
const SELF_CONTAINED: &str = "git push,git fetch,git ls-remote,gh pr,gh issue,gh run,gh search,gh status,gh repo view,\
    docker ps,docker images,docker logs,docker info,docker version,docker compose ps,docker compose logs,podman ps,\
    podman images,podman logs,kubectl get,kubectl describe,kubectl logs,systemctl status,journalctl,brew list,brew info";

pub struct Sandboxed<'a> {
    pub policy: &'a Policy<'a>,
    pub workspace: &'a Workspace<'a>,
    pub shell: &'a Shell,
    pub script: &'a Script,
    pub start: &'a Path,
}

impl Sandboxed<'_> {
    /// The verdict on a command that is to run in the sandbox.
    pub fn inside(&self) -> Verdict {
        let concern = |part: &Part, reason| Concern { part: Some(first_line(&part.source, 80)), reason };
        let parts = || self.script.parts.iter();
        let git_writes: Vec<_> = parts()
            .filter(|part| self.writes_git(part))
            .map(|part| concern(part, Reason::WritesGit))
            .collect();
        let prints: Vec<_> = parts()
            .filter_map(|part| Some(concern(part, Reason::ShowsSecret(self.printed_secret(part)?))))
            .collect();
        let checks_out = !git_writes.is_empty() && parts().filter_map(git_call).any(|call| call.checks_out());
        let leave =
            Leave { writes_git: !git_writes.is_empty(), checks_out, reads_secrets: !prints.is_empty() };
        let mut verdict = Verdict { sandbox: Some(leave.clone()), ..Verdict::default() };
        if leave == Leave::default() {
            return verdict;
        }
        // The leave is for every program in the command, so rules have to cover them all.
        let by_rules = Judge::verdict(self.policy, self.shell, self.script, self.start);
        if !by_rules.is_allowed() {
            verdict.concerns = [git_writes, prints].concat();
            verdict.concerns.dedup();
            let is_about_rest = |other: &Concern| verdict.concerns.iter().all(|own| own.part != other.part);
            if by_rules.concerns.iter().all(is_about_rest) {
                verdict.concerns.push(Reason::RuleIsForItAlone.into());
            }
            verdict.grant = by_rules.grant.and_then(git_rules);
        }
        verdict
    }

    /// The verdict on a command that wants to leave the sandbox. No `allow` rule counts here.
    pub fn outside(&self) -> Verdict {
        let asks = Verdict { concerns: vec![Reason::LeavesSandbox.into()], ..Verdict::default() };
        if !self.script.parts.iter().all(|part| self.is_self_contained(part)) {
            return asks;
        }
        let granted = Granted { rules: self.policy.settings.granted.outside.clone(), ..Granted::default() };
        let policy = Policy { settings: &Settings { granted, ..Settings::default() }, ..*self.policy };
        match Judge::verdict(&policy, self.shell, self.script, self.start) {
            verdict if verdict.is_allowed() && !verdict.only_reads => verdict,
            Verdict { grant: Some(Grant::Rules(rules)), .. } => {
                Verdict { grant: Some(Grant::Outside(rules)), ..asks }
            }
            _ => asks,
        }
    }

    /// Every folder that `part` may run in, after `more` steps. `None` if that is known only as it runs.
    fn folders(&self, part: &Part, more: &[&Word]) -> Option<Vec<PathBuf>> {
        let unparsed = [Vec::new()];
        let routes = if part.routes.is_empty() { &unparsed[..] } else { &part.routes };
        let ends = routes.iter().map(|route| {
            let route = route.iter().chain(more.iter().copied()).cloned().collect();
            destinations(self.workspace, self.start, &route).ok()
        });
        Some(ends.collect::<Option<Vec<_>>>()?.concat())
    }

    fn writes_git(&self, part: &Part) -> bool {
        let Some(call) = git_call(part) else { return self.makes_repository(part) };
        let root = self.workspace.root;
        let repository = repository_top(root).unwrap_or(root);
        let is_in_project = |folder: &PathBuf| resolve_links(folder).starts_with(repository);
        call.writes()
            && self.folders(part, &call.folders).is_none_or(|folders| folders.iter().any(is_in_project))
    }

    /// Whether `part` starts a project in the workspace itself, which comes with a `.git`.
    fn makes_repository(&self, part: &Part) -> bool {
        let Some((program, words)) = program_and_arguments(part) else { return false };
        let words: Vec<_> = words.iter().filter_map(Word::literal).collect();
        let is_init = ["cargo", "uv"].contains(&program.as_str())
            && words.first() == Some(&"init")
            && !words.iter().any(|word| word.ends_with("none"));
        let names_folder = words.get(1).is_some_and(|word| !word.starts_with(['-', '.']));
        let root = self.workspace.root;
        is_init
            && !names_folder
            && repository_top(root).is_none()
            && self.folders(part, &[]).is_none_or(|folders| folders.iter().any(|folder| folder == root))
    }

    /// The name of a likely secret in the workspace that `part` would plainly print.
    fn printed_secret(&self, part: &Part) -> Option<String> {
        let is_among = |list: &str, program: &str| list.split_whitespace().any(|name| name == program);
        let (program, words) = match &part.kind {
            Kind::Reads(source)
                if self
                    .script
                    .parts
                    .iter()
                    .filter_map(program_and_arguments)
                    .any(|(program, _)| is_among(PRINTERS, &program)) =>
            {
                ("cat".into(), std::slice::from_ref(source))
            }
            _ => program_and_arguments(part)?,
        };
        let operands = words.iter().filter(|word| !word.literal().is_some_and(|text| text.starts_with('-')));
        if program == "git" {
            let mut stored = operands.filter_map(|word| Some(word.literal()?.split_once(':')?.1));
            return stored
                .find(|path| may_be_secret(path.as_ref()))
                .filter(|_| git::names_a_reader(words))
                .map(str::to_owned);
        }
        let is_search = is_among(SEARCHERS, &program);
        if !is_search && !is_among(PRINTERS, &program) {
            return None;
        }
        let folders = self.folders(part, &[]).unwrap_or_else(|| vec![self.start.to_owned()]);
        let is_secret_here = |folder: &Path, name: &str| {
            let real = resolve_links(&folder.join(name));
            let inside = real.strip_prefix(self.workspace.root);
            inside.is_ok_and(|inside| is_secret(&real) || is_in_secret_folder(inside)) && real.is_file()
        };
        operands.skip(is_search.into()).find_map(|word| {
            folders.iter().find_map(|folder| {
                let names = match word {
                    Word::Literal(name) => vec![name.clone()],
                    Word::Glob(pattern) if !is_search => {
                        self.workspace.expand(folder, pattern, false).unwrap_or_default()
                    }
                    _ => Vec::new(),
                };
                names.into_iter().find(|name| is_secret_here(folder, name))
            })
        })
    }

    fn is_self_contained(&self, part: &Part) -> bool {
        let Kind::Command { words, .. } = &part.kind else { return true };
        let Some(program) = words.first().and_then(Word::literal) else { return false };
        if !SELF_CONTAINED.split(',').any(|prefix| rules::allows(prefix, words, false)) {
            return program != "git"
                && (readers::is_known(program, self.shell)
                    || readers::only_prints(program, &words[1..], self.shell));
        }
        // A command may have made another repository, with hooks of its own, to run in or to push to.
        let root = self.workspace.root;
        let is_at_root = self
            .folders(part, &[])
            .is_some_and(|folders| folders.iter().all(|folder| resolve_links(folder) == root));
        let is_local_remote = |word: &Word| {
            word.literal().is_none_or(|text| {
                text.contains("file:")
                    || text.contains("::")
                    || (!text.starts_with('-')
                        && ["", ".git"].iter().any(|ending| root.join(format!("{text}{ending}")).exists()))
            })
        };
        let uses_git = ["git", "gh"].contains(&program);
        let site = Site { workspace: self.workspace, folder: root, is_guarded: false };
        let runs_workspace_code = self.workspace.supplies(program, root, false)
            || (program == "git" && words[2..].iter().any(is_local_remote))
            || (uses_git && git::has_active_hooks(&site));
        is_at_root && !runs_workspace_code
    }
}

/// The program that a part runs, past any variables and runners before it.
fn program_and_arguments(part: &Part) -> Option<(String, &[Word])> {
    let Kind::Command { words, .. } = &part.kind else { return None };
    let is_prefix =
        |word: &&Word| word.literal().is_some_and(|text| text.contains('=') || RUNNERS.contains(&text));
    let (program, arguments) = words[words.iter().take_while(is_prefix).count()..].split_first()?;
    Some((program_name(program.literal()?), arguments))
}

fn git_call(part: &Part) -> Option<GitCall<'_>> {
    program_and_arguments(part).filter(|(program, _)| program == "git").map(|(_, words)| GitCall::new(words))
}

/// Keeps a grant only if it is all about git. Staging and committing go together.
fn git_rules(grant: Grant) -> Option<Grant> {
    let Grant::Rules(mut rules) = grant else { return None };
    if rules.iter().any(|rule| STAGING_AND_COMMITTING.contains(&rule.as_str())) {
        rules.retain(|rule| !STAGING_AND_COMMITTING.contains(&rule.as_str()));
        rules.splice(..0, STAGING_AND_COMMITTING.map(String::from));
    }
    rules.iter().all(|rule| rule.starts_with("git ")).then_some(Grant::Rules(rules))
}
