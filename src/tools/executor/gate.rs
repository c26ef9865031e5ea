//! Decides whether an effect may happen, asking the user if it has to, and has the workspace recorded first.

use std::path::Path;
use std::time::Duration;

use tokio::runtime::Handle;

use super::{Context, Effect};
use crate::approval::{Policy, SandboxAccess, Subject, Verdict, Workspace};
use crate::files::resolve_links;
use crate::process::{Bounds, Invocation};
use crate::protocol::{Answer, ApprovalMode};
use crate::tools::error::ToolError;

/// For each program that approval runs. Past either bound, the user is asked instead.
const BOUNDS: Bounds = Bounds { time: Duration::from_secs(10), bytes: 64 << 20 };

impl Context {
    /// Returns `Ok` if `effect` may happen, having applied any change that the user made to it.
    pub(super) async fn decide(&mut self, effect: &mut impl Effect) -> Result<(), ToolError> {
        self.reporter.plan(effect.action());
        if self.is_in_batch {
            // It is known to need no question, and is shown in its order, however long judging takes.
            self.reporter.start();
        }
        let services = self.executor.services.clone();
        // The decision starts again if the mode changes during a question, or the sandbox is lost.
        while let Some(subject) = effect.subject() {
            let mode = services.settings.get().approve;
            let has_sandbox = self.interruptible(self.executor.has_sandbox()).await?;
            if mode == ApprovalMode::Auto && !matches!(subject, Subject::Read { .. }) {
                services.sandbox.say_why_not();
            }
            let mut verdict = self.judge(subject.clone(), has_sandbox).await?;
            if let Some(rule) = verdict.denied_by {
                return Err(ToolError::Denied(rule));
            }
            let was_asked = !verdict.is_allowed();
            if was_asked {
                match self.ask(&verdict, effect.manner(), mode).await? {
                    None => continue,
                    Some(Answer::No { note }) => return Err(ToolError::Refused { note }),
                    Some(Answer::Edited(text)) => {
                        effect.rewrite(text)?;
                        self.reporter.plan(effect.action());
                        verdict = Verdict { sandbox: verdict.sandbox, ..Verdict::default() };
                    }
                    Some(Answer::Once | Answer::ForRun | Answer::Always) => {}
                }
            }
            if !verdict.only_reads {
                let recorded = self.interruptible(services.checkpoints.before_change(was_asked)).await?;
                if has_sandbox && let Err(error) = recorded {
                    services.sandbox.disable(error);
                    continue;
                }
                if verdict.sandbox.is_some() && !self.protect_workspace(&mut verdict).await? {
                    continue;
                }
            }
            if matches!(subject, Subject::Write { .. }) && (was_asked || !has_sandbox) {
                self.exemption = Some(services.sandbox.exempt());
            }
            effect.constrain(&verdict);
            break;
        }
        if self.cancel.is_cancelled() { Err(ToolError::Interrupted) } else { Ok(()) }
    }

    pub(super) async fn judge(&self, subject: Subject, has_sandbox: bool) -> Result<Verdict, ToolError> {
        let services = &self.executor.services;
        let settings = services.settings.get();
        let wants_only_reads = self.is_in_batch || !services.checkpoints.is_changing();
        if subject.is_plainly_allowed(&settings)
            && !(wants_only_reads && matches!(subject, Subject::Command { .. }))
        {
            return Ok(Verdict { only_reads: matches!(subject, Subject::Read { .. }), ..Verdict::default() });
        }
        let judge = move |workspace: Option<&Workspace>| {
            Policy { settings: &settings, workspace, wants_only_reads }.judge(&subject)
        };
        self.with_workspace(has_sandbox, judge).await
    }

    /// Looking at the workspace can walk a large tree and run git, so it happens on another thread. `work` gets `None`
    /// on a remote host.
    pub(super) async fn with_workspace<T: Send + 'static>(
        &self,
        has_sandbox: bool,
        work: impl FnOnce(Option<&Workspace>) -> T + Send + 'static,
    ) -> Result<T, ToolError> {
        let executor = self.executor.clone();
        let cancel = self.cancel.clone();
        let working = tokio::task::spawn_blocking(move || {
            let services = &executor.services;
            let backend = &executor.backend;
            let scratch = executor.jobs.scratch();
            let run = |mut invocation: Invocation| {
                // git has to see the repository and the configuration that the command will.
                let exported = services.exports.variables().into_iter();
                invocation.env.splice(
                    ..0,
                    exported.filter(|(name, _)| name.starts_with("GIT_") || name == "XDG_CONFIG_HOME"),
                );
                invocation.env.extend(services.key_variables.iter().map(|name| (name.clone(), None)));
                let running = cancel.run_until_cancelled(scratch.spawner().collect(&invocation, BOUNDS));
                Handle::current().block_on(running)?.ok()
            };
            let sandbox: SandboxAccess = &|path, writes| services.sandbox.allows(path, writes);
            let skills = services.guidance.borrow().skill_folders();
            let workspace = Workspace {
                skills: &skills,
                root: &resolve_links(Path::new(backend.workspace())),
                logs: scratch.path(),
                config: &services.places.config,
                host: &services.exports.host(),
                resolve: &|path| backend.resolve(path),
                run: &run,
                sandbox: has_sandbox.then_some(sandbox),
            };
            work(backend.shares_our_files().then_some(&workspace))
        });
        Ok(self.interruptible(working).await??)
    }
}
