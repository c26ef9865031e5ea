//! Calling a tool of an MCP server.

use serde_json::{Map, Value};

use super::command_result::pointer_to_log;
use super::{Approved, Effect};
use crate::approval::Subject;
use crate::mcp::{SEARCH_TOOL, ToolOutput};
use crate::output::bounded;
use crate::protocol::Action;
use crate::tools::error::ToolError;
use crate::tools::result::Done;

pub struct CallServer {
    pub tool: String,
    pub arguments: Map<String, Value>,
}

impl Effect for CallServer {
    fn action(&self) -> Action {
        Action::Tool { name: self.tool.clone(), detail: Value::from(self.arguments.clone()).to_string() }
    }

    fn subject(&self) -> Option<Subject> {
        (self.tool != SEARCH_TOOL).then(|| Subject::ServerTool { name: self.tool.clone() })
    }
}

impl Approved<'_, CallServer> {
    pub async fn call(self) -> Result<Done, ToolError> {
        let Self { effect, context } = self;
        match context.executor.services.mcp.call(&effect.tool, effect.arguments, &context.cancel).await {
            Ok(ToolOutput { text, images, is_error: failed }) => {
                let executor = context.executor.clone();
                let (output, log) = tokio::task::spawn_blocking(move || {
                    let text = executor.services.secrets.mask_found(&text);
                    let shown = bounded(&text);
                    let keep =
                        || executor.services.long_results.lock().add(executor.jobs.scratch().path(), &text);
                    let log = (shown != text).then(keep).flatten();
                    (shown, log)
                })
                .await
                .map_err(|error| ToolError::Failed(error.to_string()))?;
                let details = log.as_deref().map(pointer_to_log).unwrap_or_default();
                let summary = if failed { "failed" } else { "done" };
                let stable_text = Some(output.clone());
                Ok(Done {
                    output,
                    is_bounded: true,
                    images,
                    failed,
                    log,
                    stable_text,
                    ..Done::new(summary, details)
                })
            }
            Err(_) if context.cancel.is_cancelled() => Err(ToolError::Interrupted),
            Err(error) => Err(ToolError::Failed(error.to_string())),
        }
    }
}
