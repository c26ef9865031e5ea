//! Starting a child agent.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Approved, Effect};
use crate::approval::Subject;
use crate::jobs::{Label, Origin};
use crate::output::first_line;
use crate::protocol::Action;
use crate::tools::error::ToolError;
use crate::tools::executor::{Executor, Overlap, Role};
use crate::tools::result::Done;

/// A way to run a child agent, handed down from the layer that has one.
pub trait Delegate: Send + Sync {
    /// Returns the child's report.
    fn run(
        &self,
        task: String,
        tools: Arc<Executor>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<String, String>>;
}

pub struct StartChild {
    pub task: String,
}

impl Effect for StartChild {
    fn action(&self) -> Action {
        Action::Tool { name: "Delegate".into(), detail: self.task.clone() }
    }

    fn overlap(&self) -> Overlap {
        Overlap::ChildAgent
    }

    /// Each of the child's own calls is judged.
    fn subject(&self) -> Option<Subject> {
        None
    }
}

impl Approved<'_, StartChild> {
    /// Runs the child to its end, and returns its report.
    pub async fn run(self) -> Result<Done, ToolError> {
        let cancel = &self.context.cancel;
        match self.child()?.run(cancel.clone()).await {
            _ if cancel.is_cancelled() => Err(ToolError::Interrupted),
            Ok(output) => Ok(Done { output, ..Done::new("done", "") }),
            Err(error) => Err(ToolError::Failed(format!("the child agent failed: {error}"))),
        }
    }

    /// Runs the child as a job, and says so.
    pub fn start_job(self) -> Result<Done, ToolError> {
        let child = self.child()?;
        let Executor { backend, jobs, .. } = &*self.context.executor;
        let label = Label {
            command: format!("child agent: {}", self.effect.task),
            shell: backend.shell()?.describe(),
            folder: backend.workspace().to_owned(),
            origin: Origin::Model,
            withheld: Vec::new(),
            confinement: None,
        };
        let id = &jobs.adopt(label, |job| child.run(job.stopping().clone()))?.id;
        Ok(Done::new(
            format!("started {id}"),
            format!("Started as {id}. {}", self.context.executor.fate_of_jobs()),
        ))
    }

    fn child(&self) -> Result<Child, ToolError> {
        let parent = &self.context.executor;
        let Role::Main { delegate, .. } = &parent.role else {
            return Err(ToolError::Failed("a child agent cannot delegate. Do the work yourself.".into()));
        };
        let limit = parent.services.settings.get().max_child_agents;
        if Arc::strong_count(&parent.child_slots) > limit {
            return Err(ToolError::Failed(format!(
                "{limit} child agents are already running, which is the limit (max-child-agents). Wait for one."
            )));
        }
        let task = self.effect.task.clone();
        let tools = Arc::new(parent.for_child(first_line(&task, 32)));
        Ok(Child { task, tools, delegate: delegate.clone(), _slot: parent.child_slots.clone() })
    }
}

struct Child {
    task: String,
    tools: Arc<Executor>,
    delegate: Arc<dyn Delegate>,
    _slot: Arc<()>,
}

impl Child {
    /// Returns the child's report, once its jobs have been stopped.
    async fn run(self, cancel: CancellationToken) -> Result<String, String> {
        let report = self.delegate.run(self.task, self.tools.clone(), cancel).await;
        match &self.tools.jobs.dispose().await[..] {
            [] => report,
            stopped => Ok(format!("{}\n\nIts jobs ended with it: {}", report?, stopped.join(", "))),
        }
    }
}
