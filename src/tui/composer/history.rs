//! What the user has typed before, kept between runs as one JSON string a line.

use std::io::Write;
use std::path::PathBuf;

use crate::files;
use crate::secrets::Secrets;

const KEPT: usize = 1000;
const LONGEST_ENTRY: usize = 16 * 1024;

/// The input history, which Up and Down browse.
pub struct InputHistory {
    path: PathBuf,
    /// Oldest first. Read when first needed, so that start-up is not delayed.
    entries: Option<Vec<String>>,
    /// While browsing: the index of the entry shown, and the user's draft.
    browsing: Option<(usize, String)>,
}

impl InputHistory {
    pub fn new(path: PathBuf) -> Self {
        Self { path, entries: None, browsing: None }
    }

    /// Returns the entries, oldest first. The first call reads the file, and trims a file that has grown too
    /// long.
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

    /// Ends browsing and records `text`, unless `text` is too long or repeats the last entry.
    pub fn add(&mut self, text: &str, secrets: &Secrets) {
        self.browsing = None;
        // People paste a key after /login from habit.
        let may_be_key = text.to_lowercase().starts_with("/login ");
        let text = secrets.mask(text.trim_end()).into_owned();
        if !may_be_key && (1..=LONGEST_ENTRY).contains(&text.len()) && self.entries().last() != Some(&text) {
            let line = format!("{}\n", serde_json::Value::from(text.as_str()));
            // History is a convenience: if the file cannot be written, the entry lasts for this run.
            let _ = files::append(&self.path).and_then(|mut file| file.write_all(line.as_bytes()));
            self.entries().push(text);
        }
    }

    /// Returns the text to show `by` entries away, or `None` past either end. The draft comes after the
    /// newest entry. `shown` is the input box's text, which becomes the draft if the user has edited it.
    pub fn step(&mut self, by: isize, shown: String) -> Option<String> {
        let count = self.entries().len();
        let browsing = self.browsing.take();
        let (index, draft) = browsing
            .filter(|(index, _)| self.entries().get(*index) == Some(&shown))
            .unwrap_or((count, shown));
        let next = index.checked_add_signed(by).filter(|next| *next <= count);
        self.browsing = Some((next.unwrap_or(index), draft.clone()));
        Some(self.entries().get(next?).cloned().unwrap_or(draft))
    }
}
