//! Calling a tool of an MCP server.

use serde_json::{Map, Value};

use super::{Approved, Effect};
use crate::approval::Subject;
use crate::mcp::{SEARCH_TOOL, ToolOutput};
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
            Ok(ToolOutput { text, images, is_error: failed }) => Ok(Done {
                output: text,
                images,
                failed,
                ..Done::new(if failed { "failed" } else { "done" }, "")
            }),
            Err(_) if context.cancel.is_cancelled() => Err(ToolError::Interrupted),
            Err(error) => Err(ToolError::Failed(error.to_string())),
        }
    }
}
