//! One row for typing, below scrolling output. `--plain` uses it, so that keys and pastes mean what they do in the TUI.

use std::path::PathBuf;

use crossterm::event::{KeyCode, KeyEvent};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::tui::composer::Composer;
use crate::tui::composer::history::InputHistory;
use crate::tui::text::row::clean;

const PROMPT: &str = "> ";
pub const ERASE_ROW: &str = "\r\x1b[K";

pub struct LineEditor {
    pub draft: Composer,
    pub history: InputHistory,
}

impl LineEditor {
    pub fn new(history_file: PathBuf) -> Self {
        Self { draft: Composer::default(), history: InputHistory::new(history_file) }
    }

    /// Returns the draft if `key` sends it.
    pub fn key(&mut self, key: KeyEvent) -> Option<String> {
        match key.code {
            KeyCode::Enter if key.modifiers.is_empty() => return Some(self.draft.take()),
            KeyCode::Up | KeyCode::Down => {
                let by = if key.code == KeyCode::Up { -1 } else { 1 };
                if let Some(text) = self.history.step(by, self.draft.text()) {
                    self.draft.replace(&text);
                }
            }
            _ => self.draft.key(key),
        }
        None
    }

    /// The escape sequences that draw the prompt and the draft, scrolled sideways to keep the cursor in view.
    pub fn row(&self, columns: usize) -> String {
        let text = self.draft.visible();
        let (before, after) = text.split_at(self.draft.cursor_offset());
        let [before, after] = [before, after].map(|part| clean(&part.replace('\n', "⏎")));
        let mut room = columns.saturating_sub(PROMPT.len() + 1);
        let mut fits = |grapheme: &&str| room.checked_sub(grapheme.width()).map(|left| room = left).is_some();
        let hidden =
            before.len() - before.graphemes(true).rev().take_while(&mut fits).map(str::len).sum::<usize>();
        let before = &before[hidden..];
        let after: String = after.graphemes(true).take_while(fits).collect();
        format!("{ERASE_ROW}{PROMPT}{before}{after}\r\x1b[{}C", PROMPT.len() + before.width())
    }
}
