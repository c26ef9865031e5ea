//! Turns the blocks of an editor's prompt into one message.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, Error};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::images::{Attachment, is_image};

#[derive(Default)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Attachment>,
}

fn invalid(problem: &str) -> Error {
    Error::invalid_params().data(json!(problem))
}

fn decode(encoded: &str) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD.decode(encoded).map_err(|_| invalid("an image or a file is not in base64"))
}

fn file(uri: &str, text: &str) -> String {
    format!("\n<file uri={uri:?}>\n{text}\n</file>\n")
}

impl Prompt {
    pub fn read(blocks: Vec<ContentBlock>) -> Result<Self, Error> {
        let mut prompt = Self::default();
        for block in blocks {
            let text = match block {
                ContentBlock::Text(text) => text.text,
                ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
                ContentBlock::Image(image) => prompt.attach(decode(&image.data)?),
                ContentBlock::Resource(embedded) => prompt.embed(embedded.resource)?,
                _ => return Err(invalid("a prompt can hold only text, images, links and files")),
            };
            prompt.text += &text;
        }
        Ok(prompt)
    }

    /// Returns the text that stands for `resource`.
    fn embed(&mut self, resource: EmbeddedResourceResource) -> Result<String, Error> {
        let blob = match resource {
            EmbeddedResourceResource::TextResourceContents(text) => return Ok(file(&text.uri, &text.text)),
            EmbeddedResourceResource::BlobResourceContents(blob) => blob,
            _ => return Err(invalid("a resource is of an unknown kind")),
        };
        Ok(match String::from_utf8(decode(&blob.blob)?) {
            Ok(text) if !text.contains('\0') => file(&blob.uri, &text),
            Err(bytes) if is_image(bytes.as_bytes()) => self.attach(bytes.into_bytes()),
            _ => file(&blob.uri, "(binary, not shown)"),
        })
    }

    fn attach(&mut self, bytes: Vec<u8>) -> String {
        let name = (self.images.len() + 1).to_string();
        self.images.push(Attachment { name: name.clone(), bytes: bytes.into() });
        format!(" [image: {name}] ")
    }
}
