//! What a server's tool has returned.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::images::Image;

const MOST_IMAGES: usize = 8;

#[derive(Default)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
}

impl ToolOutput {
    /// Prepares any images, so this must not be called on the runtime's thread.
    pub(super) fn of(result: &Value) -> Self {
        let mut output = Self { is_error: result["isError"] == true, ..Self::default() };
        let blocks: Vec<_> =
            result["content"].as_array().into_iter().flatten().map(|block| output.take(block)).collect();
        output.text = if blocks.is_empty() {
            result.get("structuredContent").map_or("(no output)".into(), Value::to_string)
        } else {
            blocks.join("\n")
        };
        output
    }

    /// Returns the text that stands for `block`.
    fn take(&mut self, block: &Value) -> String {
        let resource = &block["resource"];
        let is_image =
            |holder: &Value| holder["mimeType"].as_str().is_some_and(|kind| kind.starts_with("image/"));
        let encoded = block["data"]
            .as_str()
            .filter(|_| block["type"] == "image")
            .or(resource["blob"].as_str().filter(|_| is_image(resource)));
        match (block["text"].as_str().or(resource["text"].as_str()).or(block["uri"].as_str()), encoded) {
            (Some(text), _) => text.to_owned(),
            (None, Some(_)) if self.images.len() == MOST_IMAGES => {
                format!("[an image past the limit of {MOST_IMAGES}, not shown]")
            }
            (None, Some(encoded)) => {
                match Image::prepare(&BASE64_STANDARD.decode(encoded).unwrap_or_default()) {
                    Ok((image, size)) => {
                        self.images.push(image);
                        format!("[image, {size}]")
                    }
                    Err(error) => format!("[an image that cannot be shown: {error}]"),
                }
            }
            (None, None) => format!("[{} content, not shown]", block["type"].as_str().unwrap_or("other")),
        }
    }
}
