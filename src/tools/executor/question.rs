//! Asks the user about a verdict, and keeps what their answer grants.

use super::Context;
use crate::approval::{Grant, Verdict};
use crate::output::revealed;
use crate::protocol::{Action, Answer, ApprovalMode, Level, Question};
use crate::settings::{Granted, Scope};
use crate::tools::error::ToolError;

impl Context {
    /// Returns `None` if the user changes from `mode` to another instead of answering.
    pub(super) async fn ask(
        &self,
        verdict: &Verdict,
        manner: Vec<&'static str>,
        mode: ApprovalMode,
    ) -> Result<Option<Answer>, ToolError> {
        let services = &self.executor.services;
        let reasons = verdict.reasons();
        if !services.asker.is_attended() {
            services.asker.count_refusal();
            return Err(ToolError::Unattended {
                concerns: reasons.join("\n"),
                remedy: remedy(mode, verdict),
            });
        }
        let call = self.reporter.call().clone();
        let grant = verdict.grant.as_ref();
        let (for_run, always) = grant.map(offers).unwrap_or_default();
        let is_editable = matches!(call.action, Action::Command { .. });
        let question = Question {
            id: call.id,
            call,
            manner,
            reasons,
            for_run,
            always,
            is_editable,
            stands_alone: false,
        };
        let answer = self.ask_in_mode(question, mode).await?;
        if let Some((grant, scope)) = grant.zip(answer.as_ref().and_then(Scope::of)) {
            self.keep(grant.clone(), scope);
        }
        Ok(answer)
    }

    pub(super) async fn ask_in_mode(
        &self,
        question: Question,
        mode: ApprovalMode,
    ) -> Result<Option<Answer>, ToolError> {
        let services = &self.executor.services;
        let mut settings = services.settings.changes();
        let answered = async {
            tokio::select! {
                biased;
                answer = services.asker.ask(question, &services.events) => answer,
                _ = settings.wait_for(|settings| settings.approve != mode) => None,
            }
        };
        self.interruptible(answered).await
    }

    fn keep(&self, grant: Grant, scope: Scope) {
        match grant {
            // The name and the value are both valid.
            Grant::Edits => drop(self.executor.services.settings.set("approve", "edits")),
            Grant::Rules(rules) => self.grant(scope, |granted| granted.rules.extend(rules)),
            Grant::Outside(rules) => self.grant(scope, |granted| granted.outside.extend(rules)),
            Grant::Repeat(call) | Grant::Input(call) => {
                self.grant(Scope::Run, |granted| _ = granted.calls.insert(call))
            }
        }
    }

    pub(super) fn grant(&self, scope: Scope, change: impl FnOnce(&mut Granted)) {
        let services = &self.executor.services;
        if let Err(error) = services.settings.grant(scope, change) {
            services.events.notice(Level::Warning, error);
        }
    }
}

/// What the answers "for this run" and "always" would do.
fn offers(grant: &Grant) -> (Option<String>, Option<String>) {
    let both = |rules: &[String], place: &str| {
        let rules = revealed(&rules.join("`, `"));
        (
            Some(format!("Allow `{rules}`{place} until peri exits")),
            Some(format!("Always allow `{rules}`{place} in this project")),
        )
    };
    match grant {
        Grant::Edits => (None, Some("Allow edits in the workspace until peri exits".into())),
        Grant::Rules(rules) => both(rules, ""),
        Grant::Outside(rules) => both(rules, " outside the sandbox"),
        Grant::Repeat(_) => (Some("Allow exactly this until peri exits".into()), None),
        Grant::Input(_) => (Some("Allow all further input to this job".into()), None),
    }
}

/// What would let a call through when nobody can be asked.
fn remedy(mode: ApprovalMode, verdict: &Verdict) -> String {
    match &verdict.grant {
        _ if mode == ApprovalMode::All || verdict.has_trap() => "Correct the command.".into(),
        Some(Grant::Edits) => "The user can allow it with --approve edits or --approve all.".into(),
        Some(Grant::Rules(rules)) => {
            let flags: Vec<_> = rules.iter().map(|rule| format!("--set allow='{rule}'")).collect();
            format!("The user can allow it with {} or --approve all.", flags.join(" "))
        }
        _ if verdict.leaves_sandbox() => {
            "The user can widen the sandbox with sandbox-read, sandbox-write or sandbox-hosts, or do without it by --approve all.".into()
        }
        _ => "The user can allow it with --approve all.".into(),
    }
}
