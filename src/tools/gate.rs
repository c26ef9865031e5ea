//! Turns a verdict into a yes or a no, asking the user if it has to.

use std::collections::HashMap;
use std::path::Path;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Card, ToolError, Toolbox};
use crate::approval::{Policy, Verdict, Workspace};
use crate::files::physical;
use crate::output::revealed;
use crate::protocol::{Action, Answer, ApprovalMode, Event, Events, Level, Question};

/// The questions that are waiting for the user.
pub struct Asker {
    /// Whether anybody is there to answer.
    pub attended: bool,
    open: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl Asker {
    pub fn new(attended: bool) -> Self {
        Self { attended, open: Mutex::default() }
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        if let Some(waiting) = self.open.lock().remove(&question) {
            let _ = waiting.send(answer);
        }
    }

    async fn ask(&self, question: Question, events: &Events, cancel: &CancellationToken) -> Option<Answer> {
        let (id, (sender, answered)) = (question.id, oneshot::channel());
        self.open.lock().insert(id, sender);
        events.send(Event::Question(question));
        let answer = cancel.run_until_cancelled(answered).await;
        self.open.lock().remove(&id);
        events.send(Event::QuestionClosed { id });
        answer?.ok()
    }
}

impl Toolbox {
    /// Judging can walk a large tree, so it runs off the main thread.
    pub(super) async fn judge(
        &self,
        judge: impl FnOnce(&Policy) -> Verdict + Send + 'static,
    ) -> Result<Verdict, ToolError> {
        let (services, backend, logs) =
            (self.services.clone(), self.backend.snapshot(), self.jobs.scratch().to_owned());
        let verdict = tokio::task::spawn_blocking(move || {
            let root = physical(Path::new(backend.workspace()));
            let resolve = |path: &str| backend.resolve(path);
            let workspace = Workspace {
                root: &root,
                logs: &logs,
                config: &services.places.config,
                host: &services.host,
                resolve: &resolve,
            };
            judge(&Policy {
                settings: &services.settings.get(),
                workspace: backend.local().is_ok().then_some(&workspace),
            })
        });
        verdict.await.map_err(|error| ToolError::Failed(error.to_string()))
    }

    /// Returns the command that the user wrote in place of the model's, if they did.
    pub(super) async fn approve(
        &self,
        card: &Card<'_>,
        verdict: Verdict,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, ToolError> {
        let services = &self.services;
        if cancel.is_cancelled() {
            return Err(ToolError::Interrupted);
        } else if let Some(rule) = verdict.denied_by {
            return Err(ToolError::Denied(rule));
        } else if verdict.concerns.is_empty() {
            return Ok(None);
        }
        let reasons: Vec<_> = verdict.concerns.iter().map(|concern| services.secrets.mask(concern)).collect();
        if !services.asker.attended {
            let remedy = match (services.settings.get().approve, verdict.rules.first()) {
                (ApprovalMode::All, _) => "Correct the command.".into(),
                _ if verdict.is_plain_edit => {
                    "The user can allow it with --approve edits or --approve all.".into()
                }
                (_, Some(rule)) => {
                    format!("The user can allow it with --set allow='{rule}' or --approve all.")
                }
                _ => "The user can allow it with --approve all.".into(),
            };
            return Err(ToolError::Unattended { concerns: reasons.join("\n"), remedy });
        }
        let rules: Vec<_> =
            verdict.rules.into_iter().filter(|rule| services.secrets.mask(rule) == *rule).collect();
        let always = match &rules[..] {
            [] => verdict.is_plain_edit.then(|| "Allow edits in the workspace until peri exits".into()),
            rules => Some(format!("Always allow `{}` in this project", revealed(&rules.join("`, `")))),
        };
        let question = Question { id: card.call.id, call: card.call.clone(), reasons, always };
        match services.asker.ask(question, &services.events, cancel).await.ok_or(ToolError::Interrupted)? {
            Answer::Once => Ok(None),
            Answer::Always => {
                let kept = if verdict.is_plain_edit {
                    services.settings.set("approve", "edits").map(drop)
                } else {
                    services.settings.save_rules(&rules)
                };
                kept.unwrap_or_else(|error| services.events.notice(Level::Warning, error));
                Ok(None)
            }
            Answer::Edited(command) if matches!(card.call.action, Action::Command { .. }) => {
                Ok(Some(command))
            }
            Answer::Edited(_) => Err(ToolError::Refused { note: None }),
            Answer::No { note } => Err(ToolError::Refused { note }),
        }
    }
}
