//! Decides whether something may happen without a question. A `Subject` in, a `Verdict` out.
//!
//! A command is split into its simple commands, and each is judged. Only what is understood
//! completely can pass; everything else is asked about.

mod deny;
mod git;
mod judge;
mod options;
mod part;
mod path_access;
mod plain;
mod posix;
mod powershell;
mod readers;
mod rules;
mod saved_rules;
mod traps;
mod verdict;

use std::path::Path;

pub use git::GitGuard;
pub use path_access::Workspace;
pub use verdict::{Concern, Dynamic, Grant, Reason, Verdict};

use self::judge::Judge;
use self::part::Script;
use self::path_access::Access;
use crate::protocol::{ApprovalMode, Syntax};
use crate::settings::Settings;
use crate::shell::Shell;

/// What a call would do, in the terms that approval judges. Paths are absolute.
#[derive(Debug, Clone)]
pub enum Subject {
    Command {
        text: String,
        shell: Shell,
        folder: String,
    },
    /// Keys for a program that is running in a terminal.
    Input {
        text: String,
        shell: Shell,
    },
    /// A tool of an MCP server. Rules name it as they would a program.
    ServerTool {
        name: String,
    },
    Read {
        path: String,
    },
    Write {
        path: String,
    },
}

impl Subject {
    /// Whether `Policy::judge` would allow this without looking at anything.
    pub fn is_plainly_allowed(&self, settings: &Settings) -> bool {
        let may_hold_trap = matches!(self, Self::Command { text, shell, .. } if traps::may_be_present(text, shell.family.syntax()));
        settings.approve == ApprovalMode::All && settings.deny.is_empty() && !may_hold_trap
    }
}

pub struct Policy<'a> {
    pub settings: &'a Settings,
    /// `None` on a remote host, whose files cannot be looked at from here.
    pub workspace: Option<&'a Workspace<'a>>,
}

impl Policy<'_> {
    /// May walk the disk and run git, so this must not be called on the runtime's thread.
    pub fn judge(&self, subject: &Subject) -> Verdict {
        match subject {
            Subject::Command { text, shell, folder } => self.command(text, shell, folder),
            Subject::Input { text, shell } => self.input(text, shell),
            Subject::ServerTool { name } => self.server_tool(name),
            Subject::Read { path } => self.file(path, Access::Contents),
            Subject::Write { path } => self.write(path),
        }
    }

    /// Whether `subject` would pass as a read, whatever the mode and the rules allow.
    pub fn only_reads(&self, subject: &Subject) -> bool {
        let strictest = Policy { settings: &Settings::default(), workspace: self.workspace };
        matches!(subject, Subject::Command { .. } | Subject::Read { .. })
            && strictest.judge(subject).is_allowed()
    }

    /// In order of precedence: `deny` rules, traps, the mode, `allow` rules.
    fn command(&self, command: &str, shell: &Shell, folder: &str) -> Verdict {
        let script = parse(command, shell.family.syntax());
        let mut verdict = match self.settings.approve {
            ApprovalMode::All => Verdict::default(),
            _ => Judge::verdict(self, shell, &script, folder.as_ref()),
        };
        verdict.denied_by = deny::matching_rule(&self.settings.deny, &script, shell.family.syntax()).cloned();
        if !script.traps.is_empty() {
            verdict.concerns.splice(..0, script.traps.into_iter().map(|trap| Reason::Trap(trap).into()));
            verdict.grant = None;
        }
        verdict
    }

    /// Typing into a terminal can do anything, so no rule covers it. `deny` rules apply in case a shell is reading.
    fn input(&self, text: &str, shell: &Shell) -> Verdict {
        let script = parse(&text.replace('\r', "\n"), shell.family.syntax());
        let denied_by = deny::matching_rule(&self.settings.deny, &script, shell.family.syntax()).cloned();
        Verdict { denied_by, ..self.ask_unless_all(|| Err(Reason::TerminalInput)) }
    }

    fn server_tool(&self, name: &str) -> Verdict {
        let is_named = |rule: &&String| rule.trim() == name;
        let allowed = self.settings.allow.iter().chain(&self.settings.saved_rules).find(is_named);
        Verdict {
            denied_by: self.settings.deny.iter().find(is_named).cloned(),
            grant: Some(Grant::Rules(vec![name.to_owned()])),
            ..self.ask_unless_all(|| allowed.map(drop).ok_or(Reason::ServerTool))
        }
    }

    fn file(&self, path: &str, access: Access) -> Verdict {
        self.ask_unless_all(|| self.workspace.ok_or(Reason::Remote)?.check(Path::new(path), access))
    }

    fn write(&self, path: &str) -> Verdict {
        let verdict = self.file(path, Access::Write);
        match (self.settings.approve, self.workspace) {
            _ if !verdict.is_allowed() => verdict,
            (ApprovalMode::Ask, _) => {
                Verdict { concerns: vec![Reason::Edit.into()], grant: Some(Grant::Edits), ..verdict }
            }
            (_, Some(workspace)) => self.ask_unless_all(|| git::check_write(workspace, Path::new(path))),
            (_, None) => verdict,
        }
    }

    /// Asks about whatever `check` finds, except in the `all` mode.
    fn ask_unless_all(&self, check: impl FnOnce() -> Result<(), Reason>) -> Verdict {
        let concern = if self.settings.approve == ApprovalMode::All { None } else { check().err() };
        Verdict { concerns: concern.into_iter().map(Concern::from).collect(), ..Verdict::default() }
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
