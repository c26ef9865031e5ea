//! `read_file`.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Card, Done, ToolError, Toolbox};
use crate::model::ToolSpec;
use crate::output::byte_size;
use crate::protocol::Action;

pub const NAME: &str = "read_file";
const DEFAULT_LINES: usize = 2000;
const LARGEST_PAGE: usize = 48 * 1024;
const FOOTER_BYTES: usize = 200;
const LONGEST_LINE: usize = 8000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    #[serde(default)]
    offset: usize,
    limit: Option<NonZeroUsize>,
}

pub fn spec() -> ToolSpec {
    let properties = json!({
        "path": {"type": "string"},
        "offset": {"type": "integer", "description": "The first line, counting from 1"},
        "limit": {"type": "integer", "description": "How many lines"},
    });
    super::spec(NAME, "Reads a text file, up to 2000 lines at a time.", properties, &["path"])
}

impl Toolbox {
    /// Gets approval to read, and returns the full path.
    pub(super) async fn may_read(
        &self,
        path: &str,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<String, ToolError> {
        let path = self.backend.resolve(path);
        card.plan(Action::Read { path: self.shorten(&path) });
        if !self.is_own_log(&path) {
            let target = path.clone();
            self.approve(card, self.judge(move |policy| policy.read(&target)).await?, cancel).await?;
        }
        Ok(path)
    }

    pub(super) async fn read_file(
        &self,
        arguments: Arguments,
        room: usize,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        let path = self.may_read(&arguments.path, card, cancel).await?;
        card.start();
        let document = self.load_existing(&path, cancel).await?;
        if document.body.iter().take(8192).filter(|&&byte| byte == 0).count() > 2 {
            return Err(ToolError::Failed(format!(
                "{} is binary ({})",
                self.shorten(&path),
                byte_size(document.body.len() as u64)
            )));
        }
        let text = document.text();
        let total = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.is_empty() && !text.ends_with('\n'));
        let skipped = arguments.offset.saturating_sub(1);
        if skipped >= total.max(1) {
            return Err(ToolError::Arguments(format!("offset is past the end: the file has {total} lines")));
        }
        self.note_seen(&path, &document);
        let (mut page, mut last) = (String::new(), skipped);
        for line in text.lines().skip(skipped).take(arguments.limit.map_or(DEFAULT_LINES, usize::from)) {
            // Masked before it is cut, so that no part of a key is left.
            let line = self.services.secrets.mask(line);
            let (shown, cut) = line.split_at(line.floor_char_boundary(LONGEST_LINE));
            if page.len() + shown.len() > LARGEST_PAGE.min(room.saturating_sub(FOOTER_BYTES))
                && !page.is_empty()
            {
                break;
            }
            page += shown;
            page += &if cut.is_empty() {
                "\n".into()
            } else {
                format!("[… {} more on this line …]\n", byte_size(cut.len() as u64))
            };
            last += 1;
        }
        let summary = if last - skipped == total {
            format!("{total} line{}", if total == 1 { "" } else { "s" })
        } else {
            format!("lines {}-{last} of {total}", skipped + 1)
        };
        if last < total {
            page += &format!("[{summary}; continue with offset {}]", last + 1);
        }
        Ok(Done::new(summary, if total == 0 { "(empty file)".into() } else { page }))
    }
}
