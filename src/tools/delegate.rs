//! `delegate`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Card, Done, Role, Services, ToolError, Toolbox};
use crate::jobs::{Label, Origin};
use crate::model::ToolSpec;
use crate::output::{bounded, first_line};
use crate::protocol::Action;

pub const NAME: &str = "delegate";

/// A way to run a child agent, handed down from the layer that has one.
pub trait Delegate: Send + Sync {
    /// Returns the child's report.
    fn run(
        &self,
        task: String,
        tools: Arc<Toolbox>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<String, String>>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    task: String,
    #[serde(default)]
    is_background: bool,
}

pub fn spec() -> ToolSpec {
    let description = "Gives a task to a child agent that has these tools and none of this conversation, and returns its report. \
        Use it for self-contained work whose details you do not need, and say everything that it must know.";
    let properties = json!({"task": {"type": "string"}, "is_background": {"type": "boolean", "description": "Run it as a job"}});
    super::spec(NAME, description, properties, &["task"])
}

/// One of the limited places for a child, given back on drop.
struct Place(Arc<Services>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.children_running.fetch_sub(1, Relaxed);
    }
}

impl Toolbox {
    pub(super) async fn delegate(
        &self,
        Arguments { task, is_background }: Arguments,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        card.plan(Action::Tool { name: "Delegate".into(), detail: task.clone() });
        let Role::Main { delegate, .. } = &self.role else {
            return Err(ToolError::Failed("a child agent cannot delegate. Do the work yourself.".into()));
        };
        let (place, limit) = (Place(self.services.clone()), self.services.settings.get().max_child_agents);
        if self.services.children_running.fetch_add(1, Relaxed) >= limit {
            return Err(ToolError::Failed(format!(
                "{limit} child agents are already running, which is the limit (max-child-agents). Wait for one."
            )));
        }
        let task = self.services.secrets.mask(task);
        let role = Role::Child { label: first_line(&task, 32) };
        let tools = Arc::new(Toolbox::new(
            self.services.clone(),
            self.backend.snapshot(),
            self.jobs.for_child(),
            role,
        ));
        let label = Label {
            command: format!("child agent: {task}"),
            shell: self.backend.shell()?.describe(),
            folder: self.backend.workspace().to_owned(),
            origin: Origin::Model,
        };
        let delegate = delegate.clone();
        let run = async move |cancel: CancellationToken| {
            let report = delegate.run(task, tools.clone(), cancel).await;
            let stopped = tools.jobs.dispose().await;
            drop(place);
            let note = if stopped.is_empty() {
                String::new()
            } else {
                format!("\n\nIts jobs ended with it: {}", stopped.join(", "))
            };
            report.map(|report| bounded(&report) + &note)
        };
        card.start();
        if is_background {
            let job = self.jobs.adopt(label, |job| run(job.stopping().clone()))?;
            return Ok(Done::new(
                format!("started {}", job.id),
                format!("Started as {}. You will get its report when it ends.", job.id),
            ));
        }
        match run(cancel.clone()).await {
            _ if cancel.is_cancelled() => Err(ToolError::Interrupted),
            Ok(output) => Ok(Done { output, ..Done::new("done", "") }),
            Err(error) => Err(ToolError::Failed(format!("the child agent failed: {error}"))),
        }
    }
}
