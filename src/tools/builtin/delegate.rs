//! `delegate`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::shell::Shell;
use crate::tools::error::ToolError;
use crate::tools::executor::effects::StartChild;
use crate::tools::executor::{Approved, Preview};
use crate::tools::result::Done;
use crate::tools::tool::Tool;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delegate {
    task: String,
    /// Run it as a job
    #[serde(default)]
    is_background: bool,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const IS_FOR_CHILDREN: bool = false;
    const MAY_OVERLAP: bool = true;
    type Effect = StartChild;

    fn description(_: &Shell) -> String {
        "Gives a task to a child agent that has these tools and none of this conversation, and returns its report. \
         Use it for self-contained work whose details you do not need, and say everything that it must know."
            .into()
    }

    async fn prepare(&self, _: &mut Preview<'_>) -> Result<StartChild, ToolError> {
        Ok(StartChild { task: self.task.clone() })
    }

    async fn run(self, child: Approved<'_, StartChild>) -> Result<Done, ToolError> {
        if self.is_background { child.start_job() } else { child.run().await }
    }
}
