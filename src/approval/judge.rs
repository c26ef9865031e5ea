//! Judges each part of a script: does it only read inside the workspace, or does a rule allow it?

use std::path::{Component, Path, PathBuf};

use super::options::Argument;
use super::part::{Kind, Part, Route, Script, Word};
use super::path_access::{Access, Workspace};
use super::readers::{self, Site};
use super::{
    Concern, Dynamic, GitGuard, Grant, Policy, Reason, Verdict, git, powershell, rules, saved_rules,
};
use crate::output::first_line;
use crate::protocol::Syntax;
use crate::shell::Shell;

/// They change how output looks, and never what runs.
const HARMLESS_VARIABLES: &[&str] = &[
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "CARGO_TERM_COLOR",
    "TERM",
    "LANG",
    "LC_ALL",
    "LC_COLLATE",
    "TZ",
    "CI",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "NODE_ENV",
    "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE",
];
/// With `HARMLESS_VARIABLES`, the only ones of the environment that can be expanded without a question.
const PUBLIC_VARIABLES: &[&str] = &[
    "HOME",
    "PWD",
    "OLDPWD",
    "PATH",
    "USER",
    "LOGNAME",
    "UID",
    "EUID",
    "PPID",
    "HOSTNAME",
    "SHELL",
    "SHLVL",
    "OSTYPE",
    "TMPDIR",
    "EDITOR",
    "RANDOM",
    "SECONDS",
    "LINENO",
    "PIPESTATUS",
    "BASH_VERSION",
    "ZSH_VERSION",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "JAVA_HOME",
    "GOPATH",
    "CARGO_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
];
const DISCARDS: &[&str] = &["/dev/null", "/dev/stdout", "/dev/stderr"];

/// The user has enough to go on after this many, and the parts that follow could be a great many.
const MOST_CONCERNS: usize = 20;

pub struct Judge<'a> {
    policy: &'a Policy<'a>,
    shell: &'a Shell,
    /// Whether git's reads are taken to run with a `GitGuard`.
    is_guarded: bool,
    /// The guard that the git reads judged so far need.
    git_guard: Option<GitGuard>,
    /// The command runs more than the readers that peri knows.
    runs_other_programs: bool,
    /// Some part is not a plain read, and can pass only by a rule.
    needs_rule: bool,
}

/// Why a part cannot pass, and the rule that would let it.
struct Objection {
    reason: Reason,
    rule: Option<String>,
}

impl From<Reason> for Objection {
    fn from(reason: Reason) -> Self {
        Self { reason, rule: None }
    }
}

impl<'a> Judge<'a> {
    /// A guard's variables reach every program of a command, and would change how any other program uses git. So a
    /// command that runs others has no guard, and its git reads must be harmless without one.
    pub fn verdict(policy: &'a Policy<'a>, shell: &'a Shell, script: &Script, start: &Path) -> Verdict {
        let mut judge = Self {
            policy,
            shell,
            is_guarded: true,
            git_guard: None,
            runs_other_programs: false,
            needs_rule: false,
        };
        let verdict = judge.script(script, start);
        if judge.git_guard.is_some() && judge.runs_other_programs {
            judge.is_guarded = false;
            return judge.script(script, start);
        }
        Verdict { git_guard: judge.git_guard, ..verdict }
    }

    fn script(&mut self, script: &Script, start: &Path) -> Verdict {
        let elsewhere =
            self.policy.workspace.and_then(|workspace| workspace.check(start, Access::Listing).err());
        let mut concerns: Vec<Concern> = elsewhere.into_iter().map(Concern::from).collect();
        let mut rules_suffice = concerns.is_empty();
        let mut rules = Vec::new();
        for part in &script.parts {
            let Err(Objection { reason, rule }) = self.part(part, script, start) else { continue };
            let concern = Concern { part: Some(first_line(&part.source, 80)), reason };
            if !concerns.contains(&concern) {
                concerns.push(concern);
            }
            rules_suffice &= rule.is_some();
            rules.extend(rule.filter(|rule| !rules.contains(rule)));
            self.runs_other_programs |= part.kind == Kind::NotUnderstood;
            if concerns.len() >= MOST_CONCERNS {
                concerns.push(Reason::RestNotJudged.into());
                rules_suffice = false;
                self.runs_other_programs = true;
                break;
            }
            if part.kind == Kind::NotUnderstood && self.syntax() != Syntax::Posix {
                break;
            }
        }
        let grant = (rules_suffice && !rules.is_empty()).then_some(Grant::Rules(rules));
        Verdict { only_reads: concerns.is_empty() && !self.needs_rule, concerns, grant, ..Verdict::default() }
    }

    fn syntax(&self) -> Syntax {
        self.shell.family.syntax()
    }

    fn part(&mut self, part: &Part, script: &Script, start: &Path) -> Result<(), Objection> {
        match &part.kind {
            Kind::NotUnderstood => Err(Reason::NotUnderstood.into()),
            Kind::Command { words, piped } => self.command(words, *piped, part, script, start),
            Kind::Wrapper(program) => self.not_from_workspace(program, part, start),
            Kind::Assignment { name, value, exported } => self.assignment(name, value, *exported),
            Kind::Expansion { name } => self.expansion(name, script),
            Kind::Lists(word) => self.at_each_site(part, start, |site| {
                site.check_all(&self.arguments(site, std::slice::from_ref(word))?, Access::Listing)
            }),
            Kind::Writes(target) | Kind::Reads(target)
                if target.literal().is_some_and(|path| DISCARDS.contains(&path)) =>
            {
                Ok(())
            }
            Kind::Writes(_) => Err(Reason::Redirect.into()),
            Kind::Reads(source) => self.at_each_site(part, start, |site| {
                site.check_all(&self.arguments(site, std::slice::from_ref(source))?, Access::Contents)
            }),
        }
    }

    fn expansion(&self, name: &str, script: &Script) -> Result<(), Objection> {
        let is_special = !name.contains(char::is_alphabetic);
        // Whether the script may assign the variable is judged where it does so.
        let is_assigned =
            |part: &Part| matches!(&part.kind, Kind::Assignment { name: assigned, .. } if assigned == name);
        let is_listed = PUBLIC_VARIABLES.contains(&name) || HARMLESS_VARIABLES.contains(&name);
        if is_special || is_listed || script.parts.iter().any(is_assigned) {
            Ok(())
        } else {
            Err(Reason::SecretVariable.into())
        }
    }

    fn assignment(&self, name: &str, value: &Word, exported: bool) -> Result<(), Objection> {
        let is_plain = value
            .literal()
            .is_some_and(|text| !text.starts_with(['/', '.', ':']) && !text.contains(['[', '$']));
        let is_no_pager = ["PAGER", "GIT_PAGER"].contains(&name) && value.literal() == Some("cat");
        // zsh ties lower-case arrays such as `path` to the environment.
        let is_own = !exported
            && !name.contains(char::is_uppercase)
            && !name.ends_with("path")
            && !["prompt", "commands", "functions", "aliases", "options", "histchars", "watch", "argv"]
                .contains(&name)
            && self.policy.workspace.is_none_or(|workspace| workspace.host.variable(name).is_none());
        if (HARMLESS_VARIABLES.contains(&name) && is_plain) || is_no_pager || is_own {
            Ok(())
        } else {
            Err(Reason::ControllingVariable.into())
        }
    }

    fn command(
        &mut self,
        words: &[Word],
        piped: bool,
        part: &Part,
        script: &Script,
        start: &Path,
    ) -> Result<(), Objection> {
        let Some((program, rest)) = words.split_first() else { return Ok(()) };
        let Some(program) = program.literal() else {
            self.runs_other_programs = true;
            return Err(Reason::Dynamic(Dynamic::Program).into());
        };
        let ignore_case = self.shell.is_on_windows() || self.syntax() == Syntax::PowerShell;
        let program = if ignore_case {
            program.to_lowercase().trim_end_matches(".exe").to_owned()
        } else {
            program.to_owned()
        };
        let is_reader = readers::is_known(&program, self.shell);
        let reading = match rest {
            [folder]
                if program == "cd"
                    || (self.syntax() == Syntax::PowerShell
                        && powershell::CD.contains(&program.as_str())) =>
            {
                let routes = super::part::entering(&part.routes, folder);
                self.at_each_site(&Part { routes, ..part.clone() }, start, |site| {
                    site.check(".", Access::Listing)
                })
            }
            _ if rest.iter().any(|word| matches!(word, Word::Glob(_)))
                && readers::only_prints(&program, rest, self.shell) =>
            {
                let globs: Vec<_> =
                    rest.iter().filter(|word| matches!(word, Word::Glob(_))).cloned().collect();
                self.at_each_site(part, start, |site| {
                    site.check_all(&self.arguments(site, &globs)?, Access::Listing)
                })
                .and_then(|()| self.not_from_workspace(&program, part, start))
            }
            _ if readers::only_prints(&program, rest, self.shell) => {
                self.not_from_workspace(&program, part, start)
            }
            _ if is_reader => self.not_from_workspace(&program, part, start).and_then(|()| {
                self.at_each_site(part, start, |site| {
                    readers::judge(
                        &program,
                        &self.arguments(site, rest)?,
                        site,
                        self.shell,
                        piped.then_some(script),
                    )
                })
            }),
            _ => Err(Reason::NotAReader.into()),
        };
        if program == "git" && git::names_a_reader(rest) {
            self.git_guard.get_or_insert_default().refreshes_index |= git::needs_fresh_index(rest);
        } else if reading.is_err() {
            self.runs_other_programs = true;
        }
        let Err(Objection { reason, .. }) = reading else { return Ok(()) };
        self.needs_rule = true;
        let settings = self.policy.settings;
        let starts_command = |rule: &&String| rules::allows(rule, words, ignore_case);
        if settings.allow.iter().any(|rule| starts_command(&rule)) {
            return Ok(());
        }
        let covers = |rule: &String| self.saved_rule_covers(rule, &program, rest, &reason, part, start);
        let mut saved = settings.granted.rules.iter().filter(starts_command).peekable();
        if saved.peek().is_some() {
            return if saved.any(covers) { Ok(()) } else { Err(Reason::BeyondSavedRule.into()) };
        }
        // A rule for `cat` or `find` would cover far more than this one use.
        let rule = rules::suggest(words).filter(|_| !is_reader || program == "git").filter(covers);
        Err(Objection { reason, rule })
    }

    fn saved_rule_covers(
        &self,
        rule: &str,
        program: &str,
        words: &[Word],
        objection: &Reason,
        part: &Part,
        start: &Path,
    ) -> bool {
        let named = rule.split_whitespace().count().saturating_sub(1);
        let follows_text_option =
            |index: usize| index > named && words[index - 1].literal().is_some_and(saved_rules::takes_text);
        let words: Vec<_> = (0..words.len())
            .filter(|index| !follows_text_option(*index))
            .map(|index| words[index].clone())
            .collect();
        if self.policy.workspace.is_none() {
            let as_written = |word: &Word| match word {
                Word::Literal(text) | Word::Glob(text) => {
                    Some(Argument { text: text.clone(), matches: Vec::new() })
                }
                Word::Home(_) | Word::Unknown => None,
            };
            let arguments: Option<Vec<_>> = words.iter().map(as_written).collect();
            return arguments
                .is_some_and(|arguments| saved_rules::covers(program, &arguments, named, objection, None));
        }
        let check = |site: &Site| {
            let is_covered =
                saved_rules::covers(program, &self.arguments(site, &words)?, named, objection, Some(site));
            if is_covered { Ok(()) } else { Err(Reason::BeyondSavedRule) }
        };
        self.at_each_site(part, start, check).is_ok()
    }

    fn not_from_workspace(&self, program: &str, part: &Part, start: &Path) -> Result<(), Objection> {
        if self.policy.workspace.is_none() {
            return Ok(());
        }
        self.at_each_site(part, start, |site| {
            match site.workspace.supplies(program, site.folder, self.syntax() == Syntax::Cmd) {
                true => Err(Reason::WorkspaceProgram(program.to_owned())),
                false => Ok(()),
            }
        })
    }

    fn at_each_site(
        &self,
        part: &Part,
        start: &Path,
        check: impl Fn(&Site) -> Result<(), Reason>,
    ) -> Result<(), Objection> {
        let workspace = self.policy.workspace.ok_or(Reason::Remote)?;
        for route in &part.routes {
            for folder in destinations(workspace, start, route)? {
                check(&Site { workspace, folder: &folder, is_guarded: self.is_guarded })?;
            }
        }
        Ok(())
    }

    fn arguments(&self, site: &Site, words: &[Word]) -> Result<Vec<Argument>, Reason> {
        let expand = |word: &Word| match word {
            Word::Literal(text) => Ok(Argument { text: text.clone(), matches: Vec::new() }),
            Word::Home(rest) => {
                Ok(Argument { text: home(site.workspace, rest, self.shell)?, matches: Vec::new() })
            }
            Word::Unknown => Err(Reason::Dynamic(Dynamic::Arguments)),
            Word::Glob(pattern) => {
                let matches = site.workspace.expand(site.folder, pattern, !self.shell.family.is_posix())?;
                match matches.iter().find(|name| name.starts_with('-')) {
                    Some(name) => {
                        Err(Reason::GlobMatchesOption { pattern: pattern.clone(), name: name.clone() })
                    }
                    None => Ok(Argument { text: pattern.clone(), matches }),
                }
            }
        };
        words.iter().map(expand).collect()
    }
}

fn home(workspace: &Workspace, rest: &str, shell: &Shell) -> Result<String, Reason> {
    // Inside WSL it is a different home.
    if shell.is_local() {
        Ok((workspace.resolve)(&format!("~{rest}")))
    } else {
        Err(Reason::Outside(format!("~{rest}")))
    }
}

/// A shell takes `link/..` back to where the link is, and the OS to the parent of its target. Both count.
pub(super) fn destinations(
    workspace: &Workspace,
    start: &Path,
    route: &Route,
) -> Result<Vec<PathBuf>, Reason> {
    let mut literal = start.to_owned();
    for step in route {
        let searches =
            |text: &str| workspace.host.variable("CDPATH").is_some() && !text.starts_with(['/', '.']);
        literal = match step {
            Word::Literal(text)
                if !text.is_empty()
                    && !text.starts_with(['-', '+'])
                    && !text.contains([',', ':'])
                    && (workspace.host.is_windows() || !text.contains('\\'))
                    && !searches(text) =>
            {
                workspace.join(&literal, text)
            }
            Word::Literal(text) if workspace.host.is_absolute(text) => text.into(),
            Word::Home(rest) if !workspace.host.is_windows() => {
                (workspace.resolve)(&format!("~{rest}")).into()
            }
            _ => return Err(Reason::Dynamic(Dynamic::Folder)),
        };
    }
    let mut logical = PathBuf::new();
    for part in literal.components() {
        match part {
            Component::ParentDir => drop(logical.pop()),
            part => logical.push(part),
        }
    }
    Ok(if logical == literal { vec![logical] } else { vec![logical, literal] })
}
