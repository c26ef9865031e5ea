//! What the model has seen of each file, so that it cannot destroy what it has not.

use std::collections::HashMap;
use std::ops::Range;

use super::effects::Target;
use crate::backend::Version;
use crate::tools::document::Document;
use crate::tools::error::ToolError;

#[derive(Default)]
pub struct ReadLog {
    files: HashMap<String, Seen>,
}

/// A file as the model last read or left it.
struct Seen {
    version: Version,
    /// The lines that have not been shown in full, in order and counted from 0.
    unseen: Vec<Range<usize>>,
}

impl Seen {
    fn nothing_of(version: Version) -> Self {
        Self { version, unseen: std::iter::once(0..usize::MAX).collect() }
    }

    fn add(&mut self, lines: Range<usize>) {
        let around =
            |gap: &Range<usize>| [gap.start..gap.end.min(lines.start), gap.start.max(lines.end)..gap.end];
        self.unseen = self.unseen.iter().flat_map(around).filter(|gap| !gap.is_empty()).collect();
    }
}

impl ReadLog {
    pub fn knows(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// Records that the `shown` lines of a file with `total` lines have been returned.
    pub fn record_read(&mut self, path: &str, version: Version, shown: &[Range<usize>], total: usize) {
        let seen = self.files.entry(path.to_owned()).or_insert_with(|| Seen::nothing_of(version));
        if seen.version != version {
            *seen = Seen::nothing_of(version);
        }
        seen.add(total..usize::MAX);
        for lines in shown {
            seen.add(lines.clone());
        }
    }

    /// Records the model's own write. It knows all of the new version if it knew all of `before`, or that had no text.
    pub fn record_write(&mut self, path: &str, before: Option<Version>, version: Version) {
        let knew_all = |before| {
            self.files.get(path).is_some_and(|seen| seen.version == before && seen.unseen.is_empty())
        };
        let knows_all = before.is_none_or(knew_all);
        let seen = if knows_all { Seen { version, unseen: Vec::new() } } else { Seen::nothing_of(version) };
        self.files.insert(path.to_owned(), seen);
    }

    /// Fails if the model has read an earlier version of the file.
    pub fn check_current(&self, target: &Target, document: &Document) -> Result<(), ToolError> {
        match self.files.get(&target.path) {
            Some(seen) if seen.version != document.version => Err(ToolError::Changed(target.name.clone())),
            _ => Ok(()),
        }
    }

    /// Fails unless the model has seen all of the file as it is now.
    pub fn check_replaceable(&self, target: &Target, document: &Document) -> Result<(), ToolError> {
        self.check_current(target, document)?;
        let name = &target.name;
        let problem = match self.files.get(&target.path).map(|seen| seen.unseen.first()) {
            _ if document.body.is_empty() => return Ok(()),
            Some(None) => return Ok(()),
            Some(Some(gap)) if gap.end < usize::MAX => format!(
                "you have not seen all of {name} (lines {}-{} are missing or cut), so replacing it would lose text. \
                 Change it with edit_file, or read the rest first.",
                gap.start + 1,
                gap.end
            ),
            _ => format!("{name} exists. Read it with read_file before replacing it."),
        };
        Err(ToolError::Failed(problem))
    }
}
