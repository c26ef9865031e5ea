//! `read_file`.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::{byte_size, cut_line};
use crate::shell::Shell;
use crate::tools::error::ToolError;
use crate::tools::executor::effects::{Page, Read};
use crate::tools::executor::{Approved, Preview};
use crate::tools::result::Done;
use crate::tools::tool::Tool;

const DEFAULT_LINES: usize = 2000;
const LARGEST_PAGE: usize = 48 * 1024;
const FOOTER_BYTES: usize = 200;
const LONGEST_LINE: usize = 8000;
const SHORTEST_BLOB: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
    /// The first line, counting from 1
    #[serde(default)]
    offset: usize,
    /// How many lines
    limit: Option<NonZeroUsize>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const MAY_OVERLAP: bool = true;
    type Effect = Read;

    fn description(_: &Shell) -> String {
        format!(
            "Reads a text file, up to {DEFAULT_LINES} lines at a time, or shows you a PNG, JPEG, GIF or WebP image."
        )
    }

    async fn prepare(&self, preview: &mut Preview<'_>) -> Result<Read, ToolError> {
        Ok(preview.read(&self.path))
    }

    async fn run(self, file: Approved<'_, Read>) -> Result<Done, ToolError> {
        file.read(move |text, room| self.page(text, LARGEST_PAGE.min(room.saturating_sub(FOOTER_BYTES))))
            .await
    }
}

impl ReadFile {
    /// Returns the lines that were asked for, as far as they fit in `room` bytes. The first always does.
    fn page(&self, text: &str, room: usize) -> Result<Page, ToolError> {
        let total = memchr::memchr_iter(b'\n', text.as_bytes()).count()
            + usize::from(!text.is_empty() && !text.ends_with('\n'));
        let first = self.offset.saturating_sub(1);
        if first >= total.max(1) {
            return Err(ToolError::Arguments(format!("offset is past the end: the file has {total} lines")));
        }
        let mut page = String::new();
        let mut whole_lines = Vec::new();
        let mut whole_from = first;
        let mut end = first;
        for line in text.lines().skip(first).take(self.limit.map_or(DEFAULT_LINES, usize::from)) {
            let readable = without_blobs(line);
            let shown = cut_line(&readable, LONGEST_LINE);
            if page.len() + shown.len() > room && !page.is_empty() {
                break;
            }
            page.extend([&shown, "\n"]);
            if line.len() > LONGEST_LINE || readable != line {
                whole_lines.push(whole_from..end);
                whole_from = end + 1;
            }
            end += 1;
        }
        whole_lines.push(whole_from..end);
        let summary = if end - first == total {
            format!("{total} line{}", if total == 1 { "" } else { "s" })
        } else {
            format!("lines {}-{end} of {total}", first + 1)
        };
        if text.contains("\r\n") {
            let is_mixed = text.matches("\r\n").count() < text.matches('\n').count();
            page += &format!(
                "[{} lines end in CRLF, which the file tools keep]\n",
                if is_mixed { "some" } else { "the" }
            );
        }
        if end < total {
            page += &format!("[{summary}; continue with offset {}]", end + 1);
        }
        let done = Done::new(summary, if total == 0 { "(empty file)".into() } else { page });
        Ok(Page { done, whole_lines, total_lines: total })
    }
}

/// Leaves out long runs of base64, such as the pictures in a notebook.
fn without_blobs(line: &str) -> Cow<'_, str> {
    static RUN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:[A-Za-z0-9+/=]|\\n)+").expect("the pattern is valid"));
    if line.len() < SHORTEST_BLOB {
        return line.into();
    }
    RUN.replace_all(line, |run: &Captures| {
        let run = &run[0];
        let is_mixed = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit]
            .iter()
            .all(|kind| run.bytes().any(|byte| kind(&byte)));
        if run.len() >= SHORTEST_BLOB && is_mixed {
            format!("[… {} of base64 left out …]", byte_size(run.len() as u64))
        } else {
            run.to_owned()
        }
    })
}
