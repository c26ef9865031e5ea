//! Tells the sandbox what to protect in the workspace, before a command that may change it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::{Context, Executor};
use crate::approval::{Reason, Verdict, Workspace};
use crate::files;
use crate::output::first_line;
use crate::protocol::{Action, Answer, ApprovalMode};
use crate::sandbox::Survey;
use crate::settings::Scope;
use crate::tools::error::ToolError;

/// Each protected path is a mount that is checked before every command.
const MOST_PROTECTED: usize = 2000;
const MOST_NAMED: usize = 8;
/// A larger file is a key store or a state file, not a list of variables.
const LARGEST_DOTENV: u64 = 64 << 10;

impl Executor {
    /// Whether the model's commands now run in the sandbox. Starts it if that has not been tried.
    pub async fn has_sandbox(&self) -> bool {
        self.services.settings.get().approve == ApprovalMode::Auto
            && match self.backend.shell() {
                Ok(shell) => self.services.sandbox.is_available(&shell).await,
                Err(_) => false,
            }
    }

    /// Has the sandbox catch up with the user's files, in the background. Call this as a turn begins.
    pub fn prepare_sandbox(&self) {
        self.services.sandbox.invalidate();
        self.services.turn_loads_secrets.store(false, Relaxed);
        if let (ApprovalMode::Auto, Ok(shell)) = (self.services.settings.get().approve, self.backend.shell())
        {
            self.services.sandbox.prepare(shell);
        }
    }
}

impl Context {
    /// Returns false if the decision has to start again.
    pub(super) async fn protect_workspace(&self, verdict: &mut Verdict) -> Result<bool, ToolError> {
        let services = &self.executor.services;
        if services.sandbox.needs_survey() {
            match self.survey().await? {
                Ok(survey) => services.sandbox.protect(survey),
                Err(obstacle) => {
                    services.sandbox.disable(obstacle);
                    return Ok(false);
                }
            }
        }
        let secrets = services.sandbox.withheld_secrets();
        // git has no use for them, and the user may have just answered a question about it.
        let Some(leave) = verdict.sandbox.as_mut().filter(|leave| !leave.reads_secrets && !leave.writes_git)
        else {
            return Ok(true);
        };
        leave.reads_secrets = services.turn_loads_secrets.load(Relaxed);
        if secrets.is_empty()
            || leave.reads_secrets
            || services.settings.get().granted.loads_secrets.is_some()
            || !services.asker.is_attended()
        {
            return Ok(true);
        }
        let Some(answer) = self.ask_about_secrets(&secrets).await? else { return Ok(false) };
        match (Scope::of(&answer), answer) {
            (Some(scope), _) => self.grant(scope, |granted| granted.loads_secrets = Some(true)),
            (_, Answer::Once) => {
                leave.reads_secrets = true;
                services.turn_loads_secrets.store(true, Relaxed);
            }
            // Esc answers no as it stops the turn, which is no decision for the project.
            _ if self.cancel.is_cancelled() => return Err(ToolError::Interrupted),
            _ => self.grant(Scope::Project, |granted| granted.loads_secrets = Some(false)),
        }
        Ok(true)
    }

    /// Also has the values in the workspace's secret files masked. The inner error is why it cannot be protected.
    async fn survey(&self) -> Result<Result<Survey, String>, ToolError> {
        let services = self.executor.services.clone();
        let noticed = self.interruptible(services.checkpoints.survey()).await?;
        let complete = move |workspace: Option<&Workspace>| {
            let noticed = noticed.map_err(|error| error.to_string())?;
            let (survey, secrets) = workspace
                .ok_or(Reason::Remote)
                .and_then(|workspace| workspace.survey(noticed))
                .map_err(|reason| reason.to_string())?;
            for bytes in secrets.iter().flat_map(|path| files::read(path, LARGEST_DOTENV)) {
                services.secrets.add_from_file(&files::decode(&bytes));
            }
            if survey.repositories.len() + survey.irreplaceable.len() + survey.secrets.len() > MOST_PROTECTED
            {
                return Err(format!(
                    "the workspace has more than {MOST_PROTECTED} secrets, hard links and files too large to record"
                ));
            }
            Ok(survey)
        };
        self.with_workspace(true, complete).await
    }

    async fn ask_about_secrets(&self, secrets: &[PathBuf]) -> Result<Option<Answer>, ToolError> {
        let shown = |path: &PathBuf| {
            path.strip_prefix(self.executor.backend.workspace()).unwrap_or(path).display().to_string()
        };
        let mut names: Vec<_> = secrets.iter().take(MOST_NAMED).map(shown).collect();
        names
            .extend((secrets.len() > MOST_NAMED).then(|| format!("and {} more", secrets.len() - MOST_NAMED)));
        let action = Action::Tool { name: "loading secrets".into(), detail: names.join("\n") };
        let waiting = first_line(self.reporter.call().action.heading().1, 80);
        let reason = &format!(
            "`{waiting}` and later commands may need these. Their values are masked either way. \"Once\" lasts for this turn. After a no, commands in this project run without them"
        );
        let mut question = self.executor.services.asker.question(action, reason);
        question.for_run = Some("Allow it until peri exits".into());
        question.always = Some("Always allow it in this project".into());
        self.ask_in_mode(question, ApprovalMode::Auto).await
    }
}
