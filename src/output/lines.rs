//! The lines of output that a program can still redraw, as progress bars do.

use std::collections::VecDeque;

use super::store::Store;

/// A longer line is not a progress bar, so it goes straight to the store.
const LONGEST_HELD_LINE: usize = 4096;
/// How many lines are held back once a program has moved the cursor up.
const WINDOW: usize = 50;

/// The cursor's line and its neighbours, held back from the store while a program may overwrite them.
#[derive(Default)]
pub struct Lines {
    above: VecDeque<String>,
    line: String,
    /// The lines below the cursor, nearest last.
    below: Vec<String>,
    /// A byte offset into `line`.
    cursor: usize,
    /// The program has moved the cursor up, so finished lines are held back too.
    moves_up: bool,
    /// The current line has passed `LONGEST_HELD_LINE`, and is going straight to the store.
    overlong: bool,
    /// A carriage return came in an overlong line, so more text starts a new one.
    returned: bool,
}

impl Lines {
    /// Writes text whose only control characters are newlines and tabs.
    pub fn write(&mut self, mut text: &str, store: &mut Store) {
        while let Some(end) = memchr::memchr(b'\n', text.as_bytes()) {
            self.overwrite(&text[..end], store);
            self.newline(store);
            text = &text[end + 1..];
            if !self.moves_up {
                let whole = memchr::memrchr(b'\n', text.as_bytes()).map_or(0, |last| last + 1);
                store.gather(&text[..whole]);
                text = &text[whole..];
            }
        }
        self.overwrite(text, store);
    }

    fn overwrite(&mut self, text: &str, store: &mut Store) {
        if text.is_empty() {
            return;
        }
        if self.returned {
            self.newline(store);
        }
        if self.overlong {
            return store.gather(text);
        }
        let rest = &self.line[self.cursor..];
        let covered = rest.chars().zip(text.chars()).map(|(old, _)| old.len_utf8()).sum::<usize>();
        if covered == rest.len() {
            self.line.truncate(self.cursor);
            self.line.push_str(text);
        } else {
            self.line.replace_range(self.cursor..self.cursor + covered, text);
        }
        self.cursor += text.len();
        if self.cursor > LONGEST_HELD_LINE && self.cursor == self.line.len() {
            self.release(0, store);
            store.gather(&self.line);
            self.erase_line();
            self.overlong = true;
        }
    }

    fn newline(&mut self, store: &mut Store) {
        if self.moves_up && !self.overlong {
            let next = self.below.pop().unwrap_or_default();
            self.above.push_back(std::mem::replace(&mut self.line, next));
            self.release(WINDOW, store);
        } else {
            self.line.push('\n');
            store.gather(&self.line);
            self.line.clear();
        }
        self.cursor = 0;
        self.overlong = false;
        self.returned = false;
    }

    /// Pushes to `store` all but the last `keep` lines above the cursor.
    fn release(&mut self, keep: usize, store: &mut Store) {
        for line in self.above.drain(..self.above.len().saturating_sub(keep)) {
            store.gather(&line);
            store.gather("\n");
        }
    }

    pub fn move_to(&mut self, column: usize) {
        self.returned = self.overlong;
        self.cursor = self.line.char_indices().nth(column).map_or(self.line.len(), |(at, _)| at);
    }

    /// Moves left by `count` characters, which must be at least 1.
    pub fn move_left(&mut self, count: usize) {
        self.cursor = self.line[..self.cursor].char_indices().nth_back(count - 1).map_or(0, |(at, _)| at);
    }

    pub fn move_up(&mut self, count: usize) {
        self.moves_up = true;
        for line in self.above.drain(self.above.len().saturating_sub(count)..).rev() {
            self.below.push(std::mem::replace(&mut self.line, line));
        }
        self.below.drain(..self.below.len().saturating_sub(WINDOW));
        self.cursor = 0;
    }

    pub fn move_down(&mut self, count: usize) {
        if self.overlong {
            return;
        }
        for line in self.below.drain(self.below.len().saturating_sub(count)..).rev() {
            self.above.push_back(std::mem::replace(&mut self.line, line));
            self.cursor = 0;
        }
    }

    pub fn erase_right(&mut self) {
        self.line.truncate(self.cursor);
    }

    pub fn erase_line(&mut self) {
        self.line.clear();
        self.cursor = 0;
    }

    pub fn erase_below(&mut self) {
        self.erase_right();
        self.below.clear();
    }

    /// The text that is still held back.
    pub fn partial(&self) -> String {
        let lines = self.above.iter().chain([&self.line]).chain(self.below.iter().rev());
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}
