//! Judges each part of a script: does it only read inside the workspace, or does a rule allow it?

use std::path::{Component, Path, PathBuf};

use super::options::Argument;
use super::part::{Kind, Part, Route, Script, Word};
use super::reach::{Access, REMOTE, Workspace};
use super::readers::{self, Site};
use super::{Policy, Verdict, git, powershell, rules};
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
const SECRET_WORDS: &[&str] =
    &["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "COOKIE", "DSN", "_URL", "_URI", "PROXY"];
const DISCARDS: &[&str] = &["/dev/null", "/dev/stdout", "/dev/stderr"];

pub struct Judge<'a> {
    policy: &'a Policy<'a>,
    shell: &'a Shell,
    verdict: Verdict,
    used_rule: bool,
}

/// Why a part cannot pass, and the rule that would let it.
struct Concern {
    why: String,
    rule: Option<String>,
}

impl<T: Into<String>> From<T> for Concern {
    fn from(why: T) -> Self {
        Self { why: why.into(), rule: None }
    }
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Policy<'a>, shell: &'a Shell) -> Self {
        Self { policy, shell, verdict: Verdict::default(), used_rule: false }
    }

    pub fn script(mut self, script: &Script, folder: &str) -> Verdict {
        let start = Path::new(folder);
        let elsewhere =
            self.policy.workspace.and_then(|workspace| workspace.check(start, Access::Listing).err());
        let mut rules_suffice = elsewhere.is_none();
        self.verdict.concerns.extend(elsewhere);
        for part in &script.parts {
            let Err(Concern { why, rule }) = self.part(part, script, start) else { continue };
            let concern = format!("`{}`: {why}", first_line(&part.source, 80));
            if !self.verdict.concerns.contains(&concern) {
                self.verdict.concerns.push(concern);
            }
            rules_suffice &= rule.is_some();
            self.verdict.rules.extend(rule.filter(|rule| !self.verdict.rules.contains(rule)));
            // The user has enough to go on, and the parts that follow could be a great many.
            if self.verdict.concerns.len() >= 20
                || (part.kind == Kind::NotUnderstood && self.syntax() != Syntax::Posix)
            {
                self.verdict
                    .concerns
                    .extend((self.verdict.concerns.len() >= 20).then(|| "and perhaps more".into()));
                rules_suffice = false;
                self.verdict.git_guard.get_or_insert_default();
                break;
            }
        }
        if !rules_suffice {
            self.verdict.rules.clear();
        }
        let keeps_hooks = self.used_rule || !self.verdict.concerns.is_empty();
        self.verdict.git_guard.iter_mut().for_each(|guard| guard.keeps_hooks = keeps_hooks);
        self.verdict
    }

    fn syntax(&self) -> Syntax {
        self.shell.family.syntax()
    }

    fn part(&mut self, part: &Part, script: &Script, start: &Path) -> Result<(), Concern> {
        match &part.kind {
            Kind::NotUnderstood => Err("this is not understood well enough to judge".into()),
            Kind::Command { words, piped } => self.command(words, *piped, part, script, start),
            Kind::Wrapper(program) => self.not_from_workspace(program, part, start),
            Kind::Assignment { name, value, exported } => self.assignment(name, value, *exported),
            Kind::Expansion { name }
                if SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word)) =>
            {
                Err("it is likely to hold a secret".into())
            }
            Kind::Expansion { .. } => Ok(()),
            Kind::Lists(word) => self.at_each_site(part, start, |site| {
                site.check_all(&self.arguments(site, std::slice::from_ref(word))?, Access::Listing)
            }),
            Kind::Writes(target) | Kind::Reads(target)
                if target.literal().is_some_and(|path| DISCARDS.contains(&path)) =>
            {
                Ok(())
            }
            Kind::Writes(_) => Err("it writes to a file".into()),
            Kind::Reads(source) => self.at_each_site(part, start, |site| {
                site.check_all(&self.arguments(site, std::slice::from_ref(source))?, Access::Contents)
            }),
        }
    }

    fn assignment(&self, name: &str, value: &Word, exported: bool) -> Result<(), Concern> {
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
            Err("this variable can change what runs".into())
        }
    }

    fn command(
        &mut self,
        words: &[Word],
        piped: bool,
        part: &Part,
        script: &Script,
        start: &Path,
    ) -> Result<(), Concern> {
        let Some((program, rest)) = words.split_first() else { return Ok(()) };
        let program = program.literal().ok_or("which program this runs is decided as it runs")?;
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
            _ => Err("it is not known to only read".into()),
        };
        if program == "git" && git::names_a_reader(rest) {
            self.verdict.git_guard.get_or_insert_default().refreshes_index |= git::needs_fresh_index(rest);
        }
        match reading {
            Err(_)
                if self.policy.settings.allow.iter().any(|rule| rules::allows(rule, words, ignore_case)) =>
            {
                self.used_rule = true;
                Ok(())
            }
            // A rule for `cat` or `find` would cover far more than this one use.
            Err(concern) if !is_reader || program == "git" => {
                Err(Concern { rule: rules::suggest(words), ..concern })
            }
            other => other,
        }
    }

    fn not_from_workspace(&self, program: &str, part: &Part, start: &Path) -> Result<(), Concern> {
        if self.policy.workspace.is_none() {
            return Ok(());
        }
        self.at_each_site(part, start, |site| {
            match site.workspace.supplies(program, site.folder, self.syntax() == Syntax::Cmd) {
                true => Err(format!("this {program} is a program in the workspace")),
                false => Ok(()),
            }
        })
    }

    fn at_each_site(
        &self,
        part: &Part,
        start: &Path,
        check: impl Fn(&Site) -> Result<(), String>,
    ) -> Result<(), Concern> {
        let workspace = self.policy.workspace.ok_or(REMOTE)?;
        for route in &part.routes {
            for folder in destinations(workspace, start, route)? {
                check(&Site { workspace, folder: &folder })?;
            }
        }
        Ok(())
    }

    fn arguments(&self, site: &Site, words: &[Word]) -> Result<Vec<Argument>, String> {
        let expand = |word: &Word| match word {
            Word::Literal(text) => Ok(Argument { text: text.clone(), matches: Vec::new() }),
            Word::Home(rest) => {
                Ok(Argument { text: home(site.workspace, rest, self.shell)?, matches: Vec::new() })
            }
            Word::Unknown => Err("its arguments are decided as it runs".to_owned()),
            Word::Glob(pattern) => {
                let matches = site.workspace.expand(site.folder, pattern, !self.shell.family.is_posix())?;
                match matches.iter().find(|name| name.starts_with('-')) {
                    Some(name) => Err(format!("{pattern} matches {name}, which would be read as an option")),
                    None => Ok(Argument { text: pattern.clone(), matches }),
                }
            }
        };
        words.iter().map(expand).collect()
    }
}

fn home(workspace: &Workspace, rest: &str, shell: &Shell) -> Result<String, String> {
    // Inside WSL it is a different home.
    if shell.is_local() {
        Ok((workspace.resolve)(&format!("~{rest}")))
    } else {
        Err(format!("~{rest} is outside the workspace"))
    }
}

/// A shell takes `link/..` back to where the link is, and the OS to the parent of its target. Both count.
fn destinations(workspace: &Workspace, start: &Path, route: &Route) -> Result<Vec<PathBuf>, String> {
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
            _ => return Err("the folder is decided as it runs".into()),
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
