//! What the user has typed before, kept between runs as one JSON string a line.

use std::io::Write;
use std::path::PathBuf;

use crate::files;

const KEPT: usize = 1000;
const LONGEST_ENTRY: usize = 16 * 1024;

pub struct Recall {
    path: PathBuf,
    /// Oldest first. Read when first needed, so that it does not delay the start.
    entries: Option<Vec<String>>,
    /// While browsing: the entry shown, and the draft that it replaced.
    browsing: Option<(usize, String)>,
}

impl Recall {
    pub fn new(path: PathBuf) -> Self {
        Self { path, entries: None, browsing: None }
    }

    pub fn entries(&mut self) -> &mut Vec<String> {
        self.entries.get_or_insert_with(|| {
            let text = files::decode(&files::read(&self.path, 64 << 20).unwrap_or_default());
            let lines: Vec<_> = text.lines().collect();
            let recent = &lines[lines.len().saturating_sub(KEPT)..];
            if lines.len() > 2 * KEPT {
                let _ = files::replace(&self.path, &(recent.join("\n") + "\n"));
            }
            recent.iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
        })
    }

    pub fn add(&mut self, text: String) {
        self.browsing = None;
        if text.len() <= LONGEST_ENTRY && self.entries().last() != Some(&text) {
            let line = format!("{}\n", serde_json::Value::from(text.as_str()));
            // History is a convenience: without the file it lasts for this run.
            let _ = files::append(&self.path).and_then(|mut file| file.write_all(line.as_bytes()));
            self.entries().push(text);
        }
    }

    /// The text to show one step back or forward. Past the newest entry comes the draft again.
    pub fn step(&mut self, by: isize, shown: String) -> Option<String> {
        let (count, browsing) = (self.entries().len(), self.browsing.take());
        let (index, draft) = browsing
            .filter(|(index, _)| self.entries().get(*index) == Some(&shown))
            .unwrap_or((count, shown));
        let next = index.checked_add_signed(by).filter(|next| *next <= count);
        self.browsing = Some((next.unwrap_or(index), draft.clone()));
        Some(self.entries().get(next?).cloned().unwrap_or(draft))
    }
}
