//! The patches that OpenAI's models write from habit, as a command called `apply_patch`. No model is told of this.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::shell::RunShellCommand;
use crate::output::first_line;
use crate::tools::document::{Document, with_line_endings};
use crate::tools::error::ToolError;
use crate::tools::executor::Preview;
use crate::tools::executor::effects::FileChange;
use crate::tools::tool::Tool;
use crate::tools::{arguments, mismatch};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const MOST_FILES: usize = 500;

/// What comes before the patch in a command: perhaps a `cd`, then the name and a here-document or a quote.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\A\s*(?:cd +("[\w ./-]+"|'[\w ./-]+'|[\w./-]+) *(?:&&|;)\s*)?apply_?patch *(?:<<-? *['"]?(\w+)['"]?|')\s*\z"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Patch {
    folder: String,
    text: String,
}

#[derive(Debug, PartialEq)]
enum Operation {
    Add(String),
    Delete,
    Update { hunks: Vec<Hunk>, move_to: Option<String> },
}

#[derive(Debug, Default, PartialEq)]
struct Hunk {
    /// The lines after `@@`, such as a function's first, which the change follows.
    anchors: Vec<String>,
    /// Each with its sign: a space, `-` or `+`.
    lines: Vec<(char, String)>,
    is_at_end: bool,
}

impl Patch {
    /// The patch in a call, if that is all that the call does.
    pub fn recognise(tool: &str, arguments: &Map<String, Value>) -> Option<Result<Self, ToolError>> {
        let text = arguments.values().filter_map(Value::as_str).find(|text| text.contains(BEGIN))?;
        if tool == "apply_patch" {
            return Some(Ok(Self { folder: String::new(), text: text.to_owned() }));
        }
        let call =
            arguments::parse::<RunShellCommand>(arguments).ok().filter(|_| tool == RunShellCommand::NAME)?;
        let (before, rest) = call.command.split_at(call.command.find(BEGIN)?);
        let opening = OPENING.captures(before)?;
        let (text, after) = rest.rfind(END).map_or((rest, ""), |at| rest.split_at(at + END.len()));
        let closing = opening.get(2).map_or("'", |delimiter| delimiter.as_str());
        if ![closing, ""].contains(&after.trim()) {
            return Some(Err(ToolError::Failed(
                "nothing was done: send apply_patch in a call of its own, and then the rest.".into(),
            )));
        }
        let entered = opening.get(1).map_or("", |folder| folder.as_str().trim_matches(['"', '\'']));
        let text = if closing == "'" { text.replace(r"'\''", "'") } else { text.to_owned() };
        Some(Ok(Self { folder: join(&call.dir_path, entered), text }))
    }

    /// Works out every change. An error means that none is made.
    pub async fn prepare(self, preview: &mut Preview<'_>) -> Result<Vec<FileChange>, ToolError> {
        let failed =
            |problem| ToolError::Failed(format!("the patch was not applied, so nothing changed: {problem}"));
        let mut changes = Vec::new();
        for (name, operation) in parse(&self.text).map_err(failed)? {
            let path = join(&self.folder, &name);
            match operation {
                Operation::Add(text) => {
                    changes.push(FileChange::Write(preview.replace(&path, |_| Ok(text.into())).await?))
                }
                Operation::Delete => changes.push(FileChange::Move(preview.relocate(&path, None).await?)),
                Operation::Update { hunks, move_to } => {
                    let file = preview.open_to_edit(&path).await?;
                    let (body, file) = preview
                        .compute(move || {
                            (apply(&hunks, &file.document, || file.mask(&file.document.text())), file)
                        })
                        .await?;
                    let body = body.map_err(|problem| failed(format!("in {name}, {problem}")))?;
                    changes.push(FileChange::Write(preview.edit(file, body).await?));
                    if let Some(destination) = move_to {
                        changes.push(FileChange::Move(
                            preview.relocate(&path, Some(&join(&self.folder, &destination))).await?,
                        ));
                    }
                }
            }
        }
        Ok(changes)
    }
}

fn join(folder: &str, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '~', '\\']) || path.get(1..2) == Some(":");
    if folder.is_empty() || is_absolute {
        path.to_owned()
    } else {
        format!("{}/{path}", folder.trim_end_matches('/'))
    }
}

fn parse(text: &str) -> Result<Vec<(String, Operation)>, String> {
    let mut files = Vec::<(String, Operation)>::new();
    let mut lines = text.lines().skip_while(|line| line.trim() != BEGIN).skip(1);
    loop {
        let line = lines.next().ok_or(format!("it has no `{END}`"))?;
        let header = line
            .strip_prefix("*** ")
            .and_then(|rest| rest.split_once(": "))
            .map(|(verb, path)| (verb, path.trim().to_owned()));
        let started = match (header, files.last_mut().map(|(_, operation)| operation)) {
            _ if line.trim_end() == END => break,
            (Some(("Add File", path)), _) => (path, Operation::Add(String::new())),
            (Some(("Delete File", path)), _) => (path, Operation::Delete),
            (Some(("Update File", path)), _) => {
                (path, Operation::Update { hunks: Vec::new(), move_to: None })
            }
            (Some(("Move to", path)), Some(Operation::Update { move_to, .. })) => {
                *move_to = Some(path);
                continue;
            }
            (None, Some(Operation::Add(text))) if line.starts_with('+') => {
                text.extend([&line[1..], "\n"]);
                continue;
            }
            (None, Some(Operation::Update { hunks, .. })) => {
                add_to_hunks(hunks, line)?;
                continue;
            }
            _ if line.trim().is_empty() => continue,
            _ => return Err(stray(line)),
        };
        if files.iter().any(|(path, _)| *path == started.0) {
            return Err(format!("{} has two sections. Put all of its changes in one", started.0));
        } else if files.len() == MOST_FILES {
            return Err(format!("it has more than {MOST_FILES} files"));
        }
        files.push(started);
    }
    if files.is_empty() { Err("it names no file".into()) } else { Ok(files) }
}

fn stray(line: &str) -> String {
    format!("this line is neither a file's heading nor part of a change: {}", first_line(line, 200))
}

fn add_to_hunks(hunks: &mut Vec<Hunk>, line: &str) -> Result<(), String> {
    if hunks.last().is_none_or(|last| line.starts_with("@@") && !last.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let hunk = hunks.last_mut().ok_or_else(|| stray(line))?;
    match line.chars().next() {
        _ if line.starts_with("@@") => {
            // A unified diff's line numbers say nothing that the context does not.
            let anchor = line[2..]
                .rsplit_once("@@")
                .filter(|_| line.starts_with("@@ -"))
                .map_or(&line[2..], |(_, rest)| rest)
                .trim();
            hunk.anchors.extend((!anchor.is_empty()).then(|| anchor.to_owned()));
        }
        _ if line.trim_end() == "*** End of File" => hunk.is_at_end = true,
        Some(sign @ (' ' | '-' | '+')) => hunk.lines.push((sign, line[1..].to_owned())),
        None => hunk.lines.push((' ', String::new())),
        Some(_) => return Err(stray(line)),
    }
    Ok(())
}

/// The document's body with `hunks` applied in order. Lines that a hunk keeps are left exactly as they are.
fn apply(hunks: &[Hunk], document: &Document, masked_text: impl Fn() -> String) -> Result<Vec<u8>, String> {
    let lines: Vec<_> = document.body.split_inclusive(|byte| *byte == b'\n').collect();
    let ending = with_line_endings("\n", document.line_ending_at(0).1);
    let mut body = Vec::with_capacity(document.body.len());
    let mut copied = 0;
    for hunk in hunks {
        let mut from = copied;
        for anchor in &hunk.anchors {
            let found =
                lines[from..].iter().position(|line| line.trim_ascii().starts_with(anchor.as_bytes()));
            // A hunk may start with its anchor's own line, or follow another under the same one.
            from += match found {
                Some(distance) => distance,
                None if lines[..from].iter().any(|line| line.trim_ascii().starts_with(anchor.as_bytes())) => {
                    0
                }
                None => {
                    return Err(format!(
                        "the line `{anchor}` was not found.{}",
                        mismatch::explain(&masked_text(), anchor)
                    ));
                }
            };
        }
        // A blank line between hunks is not context.
        let blank_end =
            hunk.lines.iter().rev().take_while(|(sign, text)| *sign == ' ' && text.is_empty()).count();
        let located = [0, blank_end].into_iter().find_map(|dropped| {
            let quoted = &hunk.lines[..hunk.lines.len() - dropped];
            Some((quoted, locate(&lines, from, quoted, hunk)?))
        });
        let Some((quoted, place)) = located else {
            let wanted: Vec<_> =
                hunk.lines.iter().filter(|(sign, _)| *sign != '+').map(|(_, text)| text.as_str()).collect();
            return Err(format!(
                "a hunk's lines were not found.{}",
                mismatch::explain(&masked_text(), &wanted.join("\n"))
            ));
        };
        body.extend(lines[copied..place.start].concat());
        let mut old = lines[place.clone()].iter();
        for (sign, text) in quoted {
            let kept = if *sign == '+' { None } else { old.next() };
            match kept {
                Some(line) if *sign == ' ' => body.extend(*line),
                Some(_) => {}
                None => {
                    body.extend(if body.last().is_some_and(|last| *last != b'\n') {
                        ending.as_bytes()
                    } else {
                        b""
                    });
                    body.extend([text.as_bytes(), ending.as_bytes()].concat());
                }
            }
        }
        copied = place.end;
    }
    body.extend(lines[copied..].concat());
    Ok(body)
}

/// The first place at or after `from` with the lines that `quoted` keeps or removes. Space at the end of a line does
/// not count.
fn locate(lines: &[&[u8]], from: usize, quoted: &[(char, String)], hunk: &Hunk) -> Option<Range<usize>> {
    let wanted: Vec<_> = quoted
        .iter()
        .filter(|(sign, _)| *sign != '+')
        .map(|(_, text)| text.as_bytes().trim_ascii_end())
        .collect();
    if wanted.is_empty() {
        let at =
            if hunk.anchors.is_empty() || hunk.is_at_end { lines.len() } else { (from + 1).min(lines.len()) };
        return Some(at..at);
    }
    let mut windows = lines[from..].windows(wanted.len());
    let matches =
        |window: &[&[u8]]| window.iter().map(|line| line.trim_ascii_end()).eq(wanted.iter().copied());
    let start = from + if hunk.is_at_end { windows.rposition(matches) } else { windows.position(matches) }?;
    Some(start..start + wanted.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(file: &str, hunks: &str) -> Result<String, String> {
        let parsed = parse(&format!("{BEGIN}\n*** Update File: f\n{hunks}{END}"))?;
        let [(_, Operation::Update { hunks, .. })] = &parsed[..] else { return Err("not one update".into()) };
        let body = apply(hunks, &Document::parse(file.into()).unwrap(), || file.to_owned())?;
        Ok(String::from_utf8(body).unwrap())
    }

    #[test]
    fn hunks_go_where_their_anchors_and_context_say() {
        let cases = [
            ("fn a\n  x\nfn b\n  x\n", "@@ fn b\n-  x\n+  y\n", "fn a\n  x\nfn b\n  y\n"),
            ("x\nx\n", "@@\n-x\n+y\n*** End of File\n", "x\ny\n"),
            ("a \r\nb\r\n", " a\n+new\n b\n", "a \r\nnew\r\nb\r\n"),
            ("a\nb", "@@\n+c\n", "a\nb\nc\n"),
            ("a\nb\nc\n", "@@ -1,2 +1,2 @@\n-a\n+1\n\n@@\n-c\n+3\n", "1\nb\n3\n"),
        ];
        for (file, hunks, expected) in cases {
            assert_eq!(patched(file, hunks).as_deref(), Ok(expected), "{hunks}");
        }
        assert!(patched("\tx\n", "-    x\n").unwrap_err().contains("a tab where your text has a space"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_patch_that_only_keeps_lines_changes_nothing(file in "((a|b|é| |)(\n|\r\n)){0,5}a?", hunks in r"((@@|@@ a|@@ -1 @@é| a| b| é||\*\*\* End of File|é)\n){0,6}") {
            if let Ok(result) = patched(&file, &hunks) {
                proptest::prop_assert_eq!(result, file);
            }
        }
    }
}
