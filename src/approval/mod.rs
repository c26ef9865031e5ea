//! Decides whether something may happen without a question. Command text in, verdict out.
//!
//! A command is split into its simple commands, and each is judged. Only what is understood
//! completely can pass; everything else is asked about.

mod git;
mod judge;
mod options;
mod part;
mod plain;
mod posix;
mod powershell;
mod reach;
mod readers;
mod rules;
mod traps;

use std::path::Path;

pub use git::GitGuard;
pub use reach::{Workspace, is_secret};

use self::judge::Judge;
use self::part::Script;
use self::reach::Access;
use crate::protocol::{ApprovalMode, Syntax};
use crate::settings::Settings;
use crate::shell::Shell;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    /// The `deny` rule that forbids it.
    pub denied_by: Option<String>,
    /// What needs approval, and why. Nothing does if this is empty.
    pub concerns: Vec<String>,
    /// Narrow rules that would settle every concern from now on, if there are such.
    pub rules: Vec<String>,
    /// The `edits` mode would have allowed it.
    pub is_plain_edit: bool,
    /// Set if a git command passed as a read, which holds only with these variables.
    pub git_guard: Option<GitGuard>,
}

impl Verdict {
    fn asking(concern: Option<String>) -> Self {
        Self { concerns: concern.into_iter().collect(), ..Self::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.denied_by.is_none() && self.concerns.is_empty()
    }
}

pub struct Policy<'a> {
    pub settings: &'a Settings,
    /// `None` on a remote host, whose files cannot be looked at from here.
    pub workspace: Option<&'a Workspace<'a>>,
}

/// Whether `Policy::command` would allow the command without looking at anything.
pub fn is_plainly_allowed(settings: &Settings, command: &str, shell: &Shell) -> bool {
    settings.approve == ApprovalMode::All
        && settings.deny.is_empty()
        && !traps::may_be_present(command, shell.family.syntax())
}

impl Policy<'_> {
    /// In order of precedence: `deny` rules, traps, the mode, `allow` rules. May walk the disk.
    pub fn command(&self, command: &str, shell: &Shell, folder: &str) -> Verdict {
        let script = parse(command, shell.family.syntax());
        let mut verdict = match self.settings.approve {
            ApprovalMode::All => Verdict::default(),
            _ => Judge::new(self, shell).script(&script, folder),
        };
        verdict.denied_by = rules::denying(&self.settings.deny, &script).cloned();
        if !script.traps.is_empty() {
            verdict.concerns.splice(..0, script.traps);
            verdict.rules.clear();
        }
        verdict
    }

    /// Typing into a terminal can do anything, so no rule covers it. `deny` rules apply in case a shell is reading.
    pub fn input(&self, text: &str, shell: &Shell) -> Verdict {
        let denied_by =
            rules::denying(&self.settings.deny, &parse(&text.replace('\r', "\n"), shell.family.syntax()))
                .cloned();
        Verdict {
            denied_by,
            ..self
                .unless_all(|| Some("input to a running program can do anything that the program can".into()))
        }
    }

    /// A tool from an MCP server. Rules name it as they would a program.
    pub fn tool(&self, name: &str) -> Verdict {
        let listed = |rules: &[String]| rules.iter().find(|rule| rule.trim() == name).cloned();
        let verdict = self.unless_all(|| {
            listed(&self.settings.allow).is_none().then(|| "what this tool does is up to its server".into())
        });
        Verdict { denied_by: listed(&self.settings.deny), rules: vec![name.to_owned()], ..verdict }
    }

    pub fn read(&self, path: &str) -> Verdict {
        self.unless_all(|| self.look(|workspace| workspace.check(Path::new(path), Access::Contents)))
    }

    pub fn write(&self, path: &str) -> Verdict {
        let verdict =
            self.unless_all(|| self.look(|workspace| workspace.check(Path::new(path), Access::Write)));
        match self.settings.approve {
            ApprovalMode::Ask if verdict.is_allowed() => {
                Verdict { is_plain_edit: true, ..Verdict::asking(Some("it changes a file".into())) }
            }
            _ => verdict,
        }
    }

    fn unless_all(&self, concern: impl FnOnce() -> Option<String>) -> Verdict {
        Verdict::asking((self.settings.approve != ApprovalMode::All).then(concern).flatten())
    }

    fn look(&self, check: impl FnOnce(&Workspace) -> Result<(), String>) -> Option<String> {
        self.workspace.map_or(Some(reach::REMOTE.into()), |workspace| check(workspace).err())
    }
}

fn parse(command: &str, syntax: Syntax) -> Script {
    match syntax {
        Syntax::Posix => posix::parse(command, 0),
        Syntax::PowerShell => powershell::parse(command),
        Syntax::Fish | Syntax::Cmd => plain::parse(command, syntax),
    }
}

#[cfg(all(test, unix))]
mod tests;
