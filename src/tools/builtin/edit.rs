//! `edit_file`.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::backend::LARGEST_FILE;
use crate::files::too_large;
use crate::shell::Shell;
use crate::tools::document::{Document, with_line_endings};
use crate::tools::error::ToolError;
use crate::tools::executor::effects::{OpenFile, Write};
use crate::tools::executor::{Approved, Preview};
use crate::tools::mismatch;
use crate::tools::result::Done;
use crate::tools::tool::Tool;

const MOST_EDITS: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    path: String,
    /// The exact text, which must occur once
    old: Option<String>,
    new: Option<String>,
    /// Replace every occurrence
    #[serde(default)]
    all: bool,
    /// Several replacements instead, made in order, all or none
    #[serde(default)]
    edits: Vec<Edit>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
    type Effect = Write;

    fn description(_: &Shell) -> String {
        "Replaces text in a file, keeping its line endings and encoding.".into()
    }

    async fn prepare(&self, preview: &mut Preview<'_>) -> Result<Write, ToolError> {
        let edits = self.edits().map_err(|problem| ToolError::Arguments(problem.into()))?;
        let file = preview.open_to_edit(&self.path).await?;
        let (body, file) = preview.compute(move || (apply(&edits, &file), file)).await?;
        preview.edit(file, body.map_err(ToolError::Failed)?).await
    }

    async fn run(self, file: Approved<'_, Write>) -> Result<Done, ToolError> {
        file.write().await
    }
}

impl EditFile {
    fn edits(&self) -> Result<Vec<Edit>, &'static str> {
        // Some models fill in every argument, leaving those that they do not mean empty.
        let is_unused = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        let edits = match (&self.old, &self.new) {
            _ if !self.edits.is_empty() && is_unused(&self.old) && is_unused(&self.new) => self.edits.clone(),
            (Some(old), Some(new)) if self.edits.is_empty() => {
                vec![Edit { old: old.clone(), new: new.clone(), all: self.all }]
            }
            _ => return Err("give either old and new, or edits"),
        };
        if edits.len() > MOST_EDITS {
            Err("there are more than 200 edits")
        } else if edits.iter().any(|edit| edit.old.is_empty())
            || edits.iter().all(|edit| edit.old == edit.new)
        {
            Err("old must not be empty, nor the same as new")
        } else {
            Ok(edits)
        }
    }
}

/// Returns the file's body with every edit made.
fn apply(edits: &[Edit], file: &OpenFile) -> Result<Vec<u8>, String> {
    let mut document = Cow::Borrowed(&file.document);
    for (index, edit) in edits.iter().enumerate() {
        let body = edit.splice(&document, file).map_err(|problem| match edits.len() {
            1 => problem,
            count => format!("none of the {count} edits was made. In edit {}, {problem}", index + 1),
        })?;
        document = Cow::Owned(file.document.with_body(body));
    }
    Ok(document.into_owned().body)
}

impl Edit {
    /// Returns the body of `document`, a version of `file`, with the edit made, in time that is linear in their sizes.
    fn splice(&self, document: &Document, file: &OpenFile) -> Result<Vec<u8>, String> {
        let old = self.old.replace("\r\n", "\n");
        let matches = find(&document.body, old.as_bytes(), !self.all);
        if matches.is_empty() {
            let changed = if file.has_changed { " The file has changed since you read it." } else { "" };
            let why = mismatch::explain(&file.mask(&document.text()), &old);
            return Err(format!("the text to replace was not found, so nothing changed.{changed}{why}"));
        } else if matches.len() > 1 && self.all && file.has_changed {
            return Err("the file has changed since you read it, so `all` might replace text that you have not seen. Read it again.".into());
        } else if matches.len() > 1 && !self.all {
            let line =
                |found: &Range<usize>| memchr::memchr_iter(b'\n', &document.body[..found.start]).count() + 1;
            let lines: Vec<_> = matches.iter().map(|found| line(found).to_string()).collect();
            return Err(format!(
                "the text to replace occurs more than once (lines {}). Include more of the text around it, or set all.",
                lines.join(", ")
            ));
        }
        let mut body = Vec::with_capacity(document.body.len() + self.new.len());
        let mut copied = 0;
        // The new text with the current line's ending, and where that line ends.
        let mut new: Option<(usize, String)> = None;
        for found in matches {
            new.take_if(|(line_end, _)| *line_end < found.start);
            let (_, text) = new.get_or_insert_with(|| {
                let (line_end, ending) = document.line_ending_at(found.start);
                (line_end, with_line_endings(&self.new, ending))
            });
            body.extend_from_slice(&document.body[copied..found.start]);
            body.extend_from_slice(text.as_bytes());
            copied = found.end;
            if body.len() as u64 > LARGEST_FILE {
                return Err(format!("the result was not written: {}", too_large(LARGEST_FILE)));
            }
        }
        body.extend_from_slice(&document.body[copied..]);
        Ok(body)
    }
}

/// Where `needle`, which has Unix line endings, is in `body`, whatever endings that has.
/// When one match is wanted, overlapping ones count, and a few are enough to know.
fn find(body: &[u8], needle: &[u8], one_wanted: bool) -> Vec<Range<usize>> {
    // Each entry of `returns` is the place in `plain` where a carriage return was left out.
    let mut plain = Vec::with_capacity(body.len());
    let mut returns = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(body, b"\r\n") {
        plain.extend_from_slice(&body[copied..at]);
        returns.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&body[copied..]);
    let finder = memmem::Finder::new(needle);
    let step = if one_wanted { 1 } else { needle.len() };
    let starts = std::iter::successors(finder.find(&plain), |last| {
        Some(last + step + finder.find(&plain[last + step..])?)
    });
    let original = |offset: usize| offset + returns.partition_point(|&at| at < offset);
    starts
        .take(if one_wanted { 10 } else { usize::MAX })
        .map(|start| original(start)..original(start + needle.len()))
        .collect()
}
