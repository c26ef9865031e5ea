//! `write_file`.

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Card, Done, ToolError, Toolbox};
use crate::model::ToolSpec;
use crate::protocol::Action;

pub const NAME: &str = "write_file";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    content: String,
}

pub fn spec() -> ToolSpec {
    let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
    super::spec(
        NAME,
        "Creates a file and its folders, or replaces a file that you have read with read_file.",
        properties,
        &["path", "content"],
    )
}

impl Toolbox {
    pub(super) async fn write_file(
        &self,
        arguments: Arguments,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        let path = self.backend.resolve(&arguments.path);
        card.plan(Action::Edit { path: self.shorten(&path), diff: String::new() });
        let old = self.load(&path, cancel).await?;
        let content = match &old {
            Some(old) if !self.has_seen(&path, old)? && !old.body.is_empty() => {
                return Err(ToolError::Failed(format!(
                    "{} exists. Read it with read_file before replacing it.",
                    self.shorten(&path)
                )));
            }
            Some(old) if arguments.content.contains('\u{fffd}') && str::from_utf8(&old.body).is_err() => {
                return Err(ToolError::Failed(format!(
                    "{} has bytes that are not UTF-8, which you see as \u{fffd} and which this would destroy. Use edit_file on the text around them.",
                    self.shorten(&path)
                )));
            }
            Some(old) => old.with_line_endings(&arguments.content, 0),
            None => arguments.content,
        };
        self.change(&path, old, content.into_bytes(), card, cancel).await
    }
}
