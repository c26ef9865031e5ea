//! `edit_file`.

use std::ops::Range;

use memchr::memmem;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::document::Document;
use super::{Card, Done, ToolError, Toolbox};
use crate::model::ToolSpec;
use crate::output::first_line;
use crate::protocol::Action;

pub const NAME: &str = "edit_file";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

pub fn spec() -> ToolSpec {
    let properties = json!({
        "path": {"type": "string"},
        "old": {"type": "string", "description": "The exact text, which must occur once"},
        "new": {"type": "string"},
        "all": {"type": "boolean", "description": "Replace every occurrence"},
    });
    super::spec(
        NAME,
        "Replaces text in a file, keeping its line endings and encoding.",
        properties,
        &["path", "old", "new"],
    )
}

impl Toolbox {
    pub(super) async fn edit_file(
        &self,
        arguments: Arguments,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        if arguments.old.is_empty() || arguments.old == arguments.new {
            return Err(ToolError::Arguments("old must not be empty, nor the same as new".into()));
        }
        // Whether text matches, and what is near it, tells the model what the file holds.
        let mut path = self.backend.resolve(&arguments.path);
        if !self.seen.lock().contains_key(&path) {
            path = self.may_read(&arguments.path, card, cancel).await?;
        }
        card.plan(Action::Edit { path: self.shorten(&path), diff: String::new() });
        let document = self.load_existing(&path, cancel).await?;
        self.has_seen(&path, &document)?;
        let splicing = tokio::task::spawn_blocking(move || (splice(&document, &arguments), document));
        let (body, document) = splicing.await.map_err(|error| ToolError::Failed(error.to_string()))?;
        self.change(&path, Some(document), body.map_err(ToolError::Failed)?, card, cancel).await
    }
}

fn splice(document: &Document, arguments: &Arguments) -> Result<Vec<u8>, String> {
    let old = arguments.old.replace("\r\n", "\n");
    let matches = find(&document.body, old.as_bytes(), !arguments.all);
    if matches.is_empty() {
        return Err(format!(
            "the text to replace was not found, so nothing changed.{}",
            nearest(&document.text(), &old).unwrap_or_default()
        ));
    } else if matches.len() > 1 && !arguments.all {
        let line = |found: &Range<usize>| {
            (memchr::memchr_iter(b'\n', &document.body[..found.start]).count() + 1).to_string()
        };
        let lines: Vec<_> = matches.iter().map(line).collect();
        return Err(format!(
            "the text to replace occurs more than once (lines {}). Include more of the text around it, or set all.",
            lines.join(", ")
        ));
    }
    let (mut body, mut copied) = (Vec::with_capacity(document.body.len() + arguments.new.len()), 0);
    for found in matches {
        body.extend_from_slice(&document.body[copied..found.start]);
        match arguments.new.contains('\n') {
            true => {
                body.extend_from_slice(document.with_line_endings(&arguments.new, found.start).as_bytes())
            }
            false => body.extend_from_slice(arguments.new.as_bytes()),
        }
        copied = found.end;
    }
    body.extend_from_slice(&document.body[copied..]);
    Ok(body)
}

/// Where `needle`, which has Unix line endings, is in `body`, whatever endings that has.
/// When one match is wanted, overlapping ones count, and a few are enough to know.
fn find(body: &[u8], needle: &[u8], one_wanted: bool) -> Vec<Range<usize>> {
    // Each entry of `returns` is the place in `plain` where a carriage return was left out.
    let (mut plain, mut returns, mut copied) = (Vec::with_capacity(body.len()), Vec::new(), 0);
    for at in memmem::find_iter(body, b"\r\n") {
        plain.extend_from_slice(&body[copied..at]);
        returns.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&body[copied..]);
    let (finder, step) = (memmem::Finder::new(needle), if one_wanted { 1 } else { needle.len() });
    let starts = std::iter::successors(finder.find(&plain), |last| {
        Some(last + step + finder.find(&plain[last + step..])?)
    });
    let original = |offset: usize| offset + returns.partition_point(|&at| at < offset);
    starts
        .take(if one_wanted { 10 } else { usize::MAX })
        .map(|start| original(start)..original(start + needle.len()))
        .collect()
}

/// The lines that are most like `old`, found by the likeness of its longest line.
fn nearest(text: &str, old: &str) -> Option<String> {
    let (index, wanted) = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len())?;
    let pairs = |line: &str| {
        line.as_bytes().windows(2).fold([0u128; 4], |mut set, pair| {
            let bit = usize::from(pair[0]) * 31 + usize::from(pair[1]);
            set[bit / 128 % 4] |= 1 << (bit % 128);
            set
        })
    };
    let wanted = pairs(wanted);
    let likeness = |line: &str| {
        let count = |combine: fn(u128, u128) -> u128, line: [u128; 4]| {
            wanted.iter().zip(line).map(|(a, b)| combine(*a, b).count_ones()).sum::<u32>()
        };
        let line = pairs(line.trim());
        count(|a, b| a & b, line) * 100 / count(|a, b| a | b, line).max(1)
    };
    let (_, std::cmp::Reverse(best)) = text
        .lines()
        .enumerate()
        .map(|(number, line)| (likeness(line), std::cmp::Reverse(number)))
        .max()
        .filter(|(score, _)| *score > 25)?;
    let start = best.saturating_sub(index);
    let lines = text.lines().skip(start).take(old.lines().count().min(40));
    let lines: Vec<_> =
        lines.map(|line| if line.len() > 2000 { first_line(line, 2000) } else { line.to_owned() }).collect();
    Some(format!(" The nearest text, from line {}, is:\n{}", start + 1, lines.join("\n")))
}
