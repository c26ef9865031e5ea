//! A tool of an MCP server, under the same approvals and bounds as peri's own.

use tokio_util::sync::CancellationToken;

use super::{Card, Done, ToolError, Toolbox};
use crate::model::ToolCall;
use crate::output::bounded;
use crate::protocol::Action;

impl Toolbox {
    pub(super) async fn call_mcp(
        &self,
        call: &ToolCall,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        let (name, arguments) = (call.name.clone(), call.arguments.clone().ok_or(ToolError::CutOff)?);
        card.plan(Action::Tool {
            name: name.clone(),
            detail: serde_json::Value::from(arguments.clone()).to_string(),
        });
        self.approve(card, self.judge(move |policy| policy.tool(&name)).await?, cancel).await?;
        card.start();
        let result = self.services.mcp.call(&call.name, arguments, cancel).await;
        let (text, failed) = result.map_err(|error| {
            if cancel.is_cancelled() { ToolError::Interrupted } else { ToolError::Failed(error.to_string()) }
        })?;
        let output = bounded(&self.services.secrets.mask(text));
        Ok(Done { output, failed, ..Done::new(if failed { "failed" } else { "done" }, "") })
    }
}
