//! The input box. ratatui-textarea holds the text and the undo history, but knows nothing of graphemes, so
//! moving and wrapping are done here.

pub mod completion;
mod dropped;
pub mod editor;
pub mod file_search;
pub mod history;
pub mod returned;

use std::ops::Range;
use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui_textarea::{CursorMove, DataCursor, TextArea};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::output::byte_size;
use crate::protocol::Input;
use crate::tui::text::row::{breaks, clean};
use crate::tui::text::theme;

/// Longer insertions are shown as a short label, so that typing stays quick.
const LONGEST_INLINE: usize = 16 * 1024;

/// A multi-line text editor for the user's draft.
#[derive(Default)]
pub struct Composer {
    area: TextArea<'static>,
    /// Each label, with the long text that the label replaces.
    folded: Vec<(String, String)>,
    width: usize,
}

impl Composer {
    pub fn with_text(text: &str) -> Self {
        let mut composer = Self::default();
        composer.area.insert_str(text);
        composer
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The text as shown, with labels in place of long insertions.
    pub fn visible(&self) -> String {
        self.area.lines().join("\n")
    }

    /// The text to send, with labels expanded.
    pub fn text(&self) -> String {
        self.folded.iter().rev().fold(self.visible(), |text, (label, whole)| text.replace(label, whole))
    }

    /// Returns the text to send, and clears the box and its undo history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        *self = Self { width: self.width, ..Self::default() };
        text
    }

    /// Replaces the whole text. The change can be undone.
    pub fn replace(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() <= LONGEST_INLINE {
            self.area.insert_str(text);
        } else {
            let label = format!(
                "[text {}: {} lines, {}]",
                self.folded.len() + 1,
                text.lines().count(),
                byte_size(text.len() as u64)
            );
            self.area.insert_str(&label);
            self.folded.push((label, text));
        }
    }

    /// Inserts pasted text. Only a `!` or `/` that the user types can make the draft a command, so a paste that
    /// would do so gets the leading space that marks a message.
    pub fn paste(&mut self, text: &str) {
        let images = dropped::image_paths(text);
        if !images.is_empty() && matches!(Input::parse(&self.text()), Input::Message(_)) {
            return images.iter().for_each(|path| self.attach(path));
        }
        let is_at_start = self.area.cursor() == (0, 0);
        if is_at_start && !matches!(Input::parse(&(text.to_owned() + &self.text())), Input::Message(_)) {
            self.insert(" ");
        }
        self.insert(text);
    }

    /// Inserts a label for an image, which is sent as a mention of its file.
    pub fn attach(&mut self, path: &Path) {
        let label =
            format!("[image {}: {}]", self.folded.len() + 1, path.file_name().unwrap_or_default().display());
        let gap = if self.around_cursor().0.ends_with(|c: char| !c.is_whitespace()) { " " } else { "" };
        self.area.insert_str(format!("{gap}{label} "));
        self.folded.push((label, format!("@\"{}\"", path.display())));
    }

    /// Splits the cursor's line at the cursor.
    pub fn around_cursor(&self) -> (&str, &str) {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        line.split_at(line.char_indices().nth(column).map_or(line.len(), |(at, _)| at))
    }

    /// Where the cursor is in `visible`, in bytes.
    pub fn cursor_offset(&self) -> usize {
        let lines_above = &self.area.lines()[..self.area.cursor().0];
        lines_above.iter().map(|line| line.len() + 1).sum::<usize>() + self.around_cursor().0.len()
    }

    pub fn replace_before_cursor(&mut self, chars: usize, text: &str) {
        self.step(chars, CursorMove::Back);
        self.area.delete_str(chars);
        self.insert(text);
    }

    fn step(&mut self, count: usize, direction: CursorMove) {
        for _ in 0..count {
            self.area.move_cursor(direction);
        }
    }

    pub fn key(&mut self, key: KeyEvent) {
        let (before, after) = self.around_cursor();
        let length = |grapheme: Option<&str>| grapheme.map_or(1, |grapheme| grapheme.chars().count());
        let previous = length(before.graphemes(true).next_back());
        let next = length(after.graphemes(true).next());
        let at_line_start = before.is_empty();
        let word = before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len();
        let word = before[word..].chars().count();
        let modifiers = key.modifiers - KeyModifiers::SHIFT;
        match (modifiers, key.code) {
            (KeyModifiers::NONE, KeyCode::Left) | (KeyModifiers::CONTROL, KeyCode::Char('b')) => {
                self.step(previous, CursorMove::Back)
            }
            (KeyModifiers::NONE, KeyCode::Right) | (KeyModifiers::CONTROL, KeyCode::Char('f')) => {
                self.step(next, CursorMove::Forward)
            }
            (KeyModifiers::ALT, KeyCode::Left) => self.step(1, CursorMove::WordBack),
            (KeyModifiers::ALT, KeyCode::Right) => self.step(1, CursorMove::WordForward),
            (KeyModifiers::NONE, KeyCode::Backspace) | (KeyModifiers::CONTROL, KeyCode::Char('h')) => {
                for _ in 0..previous {
                    self.area.delete_char();
                }
            }
            (KeyModifiers::NONE, KeyCode::Delete) | (KeyModifiers::CONTROL, KeyCode::Char('d')) => {
                for _ in 0..next {
                    self.area.delete_next_char();
                }
            }
            (KeyModifiers::CONTROL, KeyCode::Char('w')) if !at_line_start => {
                self.replace_before_cursor(word, "")
            }
            (KeyModifiers::CONTROL, KeyCode::Char('u')) => _ = self.area.delete_line_by_head(),
            (KeyModifiers::CONTROL, KeyCode::Char('j')) | (_, KeyCode::Enter) => self.area.insert_newline(),
            // Terminals report Ctrl-_ in all these ways.
            (KeyModifiers::CONTROL, KeyCode::Char('_' | '7' | '/' | '-')) => _ = self.area.undo(),
            (KeyModifiers::ALT, KeyCode::Char('_')) => _ = self.area.redo(),
            // Windows reports AltGr as Ctrl and Alt.
            (_, KeyCode::Char(c))
                if modifiers.is_empty()
                    || (modifiers == KeyModifiers::CONTROL | KeyModifiers::ALT
                        && !c.is_ascii_alphabetic()) =>
            {
                self.area.insert_char(c)
            }
            (KeyModifiers::NONE, KeyCode::Home | KeyCode::End)
            | (
                KeyModifiers::CONTROL,
                KeyCode::Char('a' | 'e' | 'k' | 'w' | 'y') | KeyCode::Left | KeyCode::Right,
            )
            | (KeyModifiers::ALT, KeyCode::Char('b' | 'f' | 'd' | '<' | '>') | KeyCode::Backspace) => {
                _ = self.area.input(KeyEvent::new(key.code, modifiers))
            }
            _ => {}
        }
    }

    /// The text, its rows, the cursor's row and the cursor's byte offset.
    fn layout(&self) -> (String, Vec<Range<usize>>, usize, usize) {
        let text = self.visible();
        let cursor = self.cursor_offset();
        // One column is kept for the cursor.
        let rows = breaks(&text, self.width.saturating_sub(1).max(2), true);
        let row = rows.iter().rposition(|row| row.start <= cursor).unwrap_or(0);
        (text, rows, row, cursor)
    }

    /// Moves by a row of the screen. Returns false at the top or bottom.
    pub fn move_vertically(&mut self, by: isize) -> bool {
        let (text, rows, row, cursor) = self.layout();
        let Some(target) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else { return false };
        let column = clean(&text[rows[row].start..cursor]).width();
        let ends_line = !rows.iter().any(|row| row.start == target.end && row != target);
        let stops = text[target.clone()]
            .grapheme_indices(true)
            .map(|(at, _)| target.start + at)
            .chain(ends_line.then_some(target.end));
        let goal = stops
            .take_while(|&at| clean(&text[target.start..at]).width() <= column)
            .last()
            .unwrap_or(target.start);
        self.step(
            text[goal.min(cursor)..goal.max(cursor)].chars().count(),
            if by < 0 { CursorMove::Back } else { CursorMove::Forward },
        );
        true
    }

    /// Sets the wrapping width, and returns how many rows the text takes beside a prompt of `prompt_width`.
    pub fn height(&mut self, width: u16, prompt_width: usize) -> usize {
        self.width = usize::from(width).saturating_sub(prompt_width);
        self.layout().1.len()
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, prompt: Span, placeholder: &str, has_focus: bool) {
        if area.is_empty() {
            return;
        }
        let x = frame.buffer_mut().set_span(area.x, area.y, &prompt, area.width - 1).0;
        self.width = usize::from(area.right() - x);
        let (text, rows, row, cursor) = self.layout();
        let first = (row + 1).saturating_sub(area.height.into());
        if first > 0 {
            frame.buffer_mut().set_string(area.x, area.y, "↑", theme::NOTABLE);
        }
        for (range, y) in rows[first..].iter().zip(area.y..area.bottom()) {
            frame.buffer_mut().set_stringn(x, y, clean(&text[range.clone()]), self.width, theme::PLAIN);
        }
        if text.is_empty() {
            frame.buffer_mut().set_stringn(x, area.y, placeholder, self.width, theme::DIM);
        }
        if has_focus {
            let column = clean(&text[rows[row].start..cursor]).width().min(self.width - 1);
            frame.set_cursor_position((x + column as u16, area.y + (row - first) as u16));
        }
    }
}
