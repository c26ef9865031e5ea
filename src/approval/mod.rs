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
mod sandboxed;
mod saved_rules;
mod survey;
mod traps;
mod verdict;

use std::path::Path;

pub use git::GitGuard;
pub use path_access::{SandboxAccess, Workspace};
pub use verdict::{Concern, Dynamic, Grant, Reason, Verdict};

use self::judge::Judge;
use self::part::Script;
use self::path_access::Access;
use self::sandboxed::Sandboxed;
use crate::files::resolve_links;
use crate::protocol::{ApprovalMode, Syntax};
use crate::sandbox::Leave;
use crate::secrets::files::{has_component, is_secret};
use crate::settings::Settings;
use crate::shell::Shell;

/// What a call would do, in the terms that approval judges. Paths are absolute.
#[derive(Debug, Clone)]
pub enum Subject {
    Command {
        text: String,
        shell: Shell,
        folder: String,
        leaves_sandbox: bool,
        outlives_peri: bool,
    },
    /// Keys for a program that is running in a terminal.
    Input {
        text: String,
        shell: Shell,
        job: String,
        /// The program can do no more than any command in the sandbox.
        is_confined: bool,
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
    /// Whether `Verdict::only_reads` is worth finding out in the modes that have no other need to.
    pub wants_only_reads: bool,
}

impl Policy<'_> {
    /// May walk the disk and run git, so this must not be called on the runtime's thread.
    pub fn judge(&self, subject: &Subject) -> Verdict {
        match subject {
            Subject::Command { text, shell, folder, leaves_sandbox, outlives_peri } => {
                let mut verdict = self.command(text, shell, folder, *leaves_sandbox);
                if *outlives_peri && self.mode() != ApprovalMode::All {
                    verdict.concerns.push(Reason::OutlivesPeri.into());
                    verdict.grant = None;
                }
                verdict
            }
            Subject::Input { text, shell, job, is_confined } => self.input(text, shell, job, *is_confined),
            Subject::ServerTool { name } => self.server_tool(name),
            Subject::Read { path } => Verdict {
                only_reads: true,
                ..self.unless_repeated(self.file(path, Access::Contents), format!("read {path}"))
            },
            Subject::Write { path } => self.write(path),
        }
    }

    /// The mode in force, which is `Auto` only with a sandbox.
    fn mode(&self) -> ApprovalMode {
        match self.settings.approve {
            ApprovalMode::Auto if self.workspace.is_none_or(|workspace| workspace.sandbox.is_none()) => {
                ApprovalMode::Ask
            }
            mode => mode,
        }
    }

    /// In order of precedence: `deny` rules, traps, the mode, `allow` rules.
    fn command(&self, command: &str, shell: &Shell, folder: &str, leaves_sandbox: bool) -> Verdict {
        let script = parse(command, shell.family.syntax());
        let start = Path::new(folder);
        let as_read = || {
            let without_rules = Policy { settings: &Settings::default(), ..*self };
            self.wants_only_reads
                .then(|| Judge::verdict(&without_rules, shell, &script, start))
                .filter(|verdict| verdict.only_reads)
        };
        let mut verdict = match (self.mode(), self.workspace) {
            (ApprovalMode::All, _) => Verdict { only_reads: as_read().is_some(), ..Verdict::default() },
            (ApprovalMode::Auto, Some(workspace)) => {
                let sandboxed = Sandboxed { policy: self, workspace, shell, script: &script, start };
                if leaves_sandbox {
                    sandboxed.outside()
                } else {
                    as_read().map_or_else(
                        || sandboxed.inside(),
                        |read| Verdict { sandbox: Some(Leave::default()), ..read },
                    )
                }
            }
            _ => self.unless_repeated(
                Judge::verdict(self, shell, &script, start),
                format!("{command} ({} in {folder})", shell.name),
            ),
        };
        verdict.denied_by = deny::matching_rule(&self.settings.deny, &script, shell.family.syntax()).cloned();
        if !script.traps.is_empty() {
            verdict.concerns.splice(..0, script.traps.into_iter().map(|trap| Reason::Trap(trap).into()));
            verdict.grant = None;
        }
        verdict
    }

    /// Lets `call` pass if the user has allowed exactly that for this run, and otherwise offers to where no rule fits.
    fn unless_repeated(&self, mut verdict: Verdict, call: String) -> Verdict {
        if self.settings.granted.calls.contains(&call) {
            verdict.concerns.clear();
        } else if !verdict.is_allowed() {
            verdict.grant.get_or_insert(Grant::Repeat(call));
        }
        verdict
    }

    /// Typing into a terminal can do anything that its program can, so no rule covers it. `deny` rules apply in case a
    /// shell is reading.
    fn input(&self, text: &str, shell: &Shell, job: &str, is_confined: bool) -> Verdict {
        let script = parse(&text.replace('\r', "\n"), shell.family.syntax());
        let denied_by = deny::matching_rule(&self.settings.deny, &script, shell.family.syntax()).cloned();
        let call = format!("input to {job}");
        let is_sandboxed = is_confined && self.mode() == ApprovalMode::Auto;
        let passes = is_sandboxed || self.settings.granted.calls.contains(&call);
        Verdict {
            denied_by,
            grant: Some(Grant::Input(call)),
            sandbox: is_sandboxed.then(Leave::default),
            ..self.ask_unless_all(|| if passes { Ok(()) } else { Err(Reason::TerminalInput) })
        }
    }

    fn server_tool(&self, name: &str) -> Verdict {
        let is_named = |rule: &&String| rule.trim() == name;
        let allowed = self.settings.allow.iter().chain(&self.settings.granted.rules).find(is_named);
        Verdict {
            denied_by: self.settings.deny.iter().find(is_named).cloned(),
            grant: Some(Grant::Rules(vec![name.to_owned()])),
            ..self.ask_unless_all(|| allowed.map(drop).ok_or(Reason::ServerTool))
        }
    }

    fn file(&self, path: &str, access: Access) -> Verdict {
        self.ask_unless_all(|| match self.workspace.ok_or(Reason::Remote)?.check(Path::new(path), access) {
            Err(Reason::Outside(_))
                if self.sandbox_allows(path, access) && !is_secret(&resolve_links(path.as_ref())) =>
            {
                Ok(())
            }
            checked => checked,
        })
    }

    fn sandbox_allows(&self, path: &str, access: Access) -> bool {
        let sandbox = self.workspace.and_then(|workspace| workspace.sandbox);
        sandbox.is_some_and(|allows| allows(&resolve_links(path.as_ref()), access == Access::Write))
    }

    fn write(&self, path: &str) -> Verdict {
        let verdict = self.file(path, Access::Write);
        match (self.mode(), self.workspace) {
            _ if !verdict.is_allowed() => verdict,
            (ApprovalMode::Ask, _) => {
                Verdict { concerns: vec![Reason::Edit.into()], grant: Some(Grant::Edits), ..verdict }
            }
            (ApprovalMode::Auto, Some(workspace))
                if !self.sandbox_allows(path, Access::Write)
                    || has_component(path.as_ref(), &[".mcp.json"]) =>
            {
                Verdict {
                    concerns: vec![Reason::Protected(workspace.shown(path.as_ref())).into()],
                    ..verdict
                }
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
