//! Reads escape sequences and control characters as a terminal would, and keeps only the text.

use super::colours::{self, BLOCK};
use super::lines::Lines;
use super::store::Store;

/// What a NUL is shown as, so that `find -print0` keeps its separators.
pub const NUL_PICTURE: char = '␀';
/// A title or clipboard sequence that is longer than this is taken to be unterminated.
const LONGEST_STRING: usize = 4096;

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    Escape,
    /// In `ESC [`. `number` is the first parameter, and `first` holds while that parameter is being read.
    Csi {
        number: usize,
        first: bool,
    },
    /// In a sequence that carries text, such as `ESC ]`.
    String {
        length: usize,
    },
}

/// Turns a pipe's output into plain text. Escape sequences may be split between calls to `feed`.
#[derive(Default)]
pub struct Cleaner {
    state: State,
    lines: Lines,
    /// Counts the characters that suggest binary output: NULs, unusual controls and undecodable bytes.
    pub non_text_chars: u64,
}

impl Cleaner {
    /// Interprets `text`, and pushes to `store` whatever can no longer be redrawn.
    pub fn feed(&mut self, mut text: &str, store: &mut Store) {
        while let Some(escape) = memchr::memchr(0x1b, text.as_bytes()) {
            self.interpret(&text[..escape], store);
            text = &text[escape..];
            let mut buffer = [0; BLOCK];
            let stripped =
                matches!(self.state, State::Text).then(|| colours::strip(text, &mut buffer)).flatten();
            let (block, rest) = stripped.unwrap_or_else(|| text.split_at(text.floor_char_boundary(BLOCK)));
            self.interpret(block, store);
            text = rest;
        }
        self.interpret(text, store);
        store.settle();
    }

    fn interpret(&mut self, mut text: &str, store: &mut Store) {
        while !text.is_empty() {
            if let State::Text = self.state {
                let (plain, rest) = text.split_at(plain_prefix(text.as_bytes()));
                self.lines.write(plain, store);
                text = rest;
            }
            let mut chars = text.chars();
            if let Some(c) = chars.next() {
                self.step(c, store);
            }
            text = chars.as_str();
        }
    }

    fn step(&mut self, c: char, store: &mut Store) {
        self.state = match (self.state, c) {
            (_, '\x1b') => State::Escape,
            (State::Escape, '[') => State::Csi { number: 0, first: true },
            (State::Escape, ']' | 'P' | 'X' | '^' | '_') => State::String { length: 0 },
            (State::Escape, ' '..='/') => State::Escape,
            (State::Escape, '0'..='~') | (State::String { .. }, '\x07') => State::Text,
            (State::Csi { number, first: true }, '0'..='9') => {
                State::Csi { number: (number * 10 + (c as usize - '0' as usize)).min(9999), first: true }
            }
            (State::Csi { number, .. }, ' '..='?') => State::Csi { number, first: false },
            (State::Csi { number, .. }, '@'..='~') => {
                self.control_sequence(c, number, store);
                State::Text
            }
            (State::String { length }, _) if c != '\n' && length < LONGEST_STRING => {
                State::String { length: length + 1 }
            }
            _ => {
                self.character(c, store);
                State::Text
            }
        };
    }

    fn character(&mut self, c: char, store: &mut Store) {
        match c {
            '\r' => self.lines.move_to(0),
            '\x08' => self.lines.move_left(1),
            '\x07' | '\x0c' | '\x0e' | '\x0f' => {}
            '\0' => {
                self.non_text_chars += 1;
                self.character(NUL_PICTURE, store);
            }
            _ if c.is_control() && c != '\n' && c != '\t' => self.non_text_chars += 1,
            _ => {
                self.non_text_chars += u64::from(c == char::REPLACEMENT_CHARACTER);
                self.lines.write(c.encode_utf8(&mut [0; 4]), store);
            }
        }
    }

    fn control_sequence(&mut self, action: char, number: usize, store: &mut Store) {
        let count = number.max(1);
        match action {
            'A' => self.lines.move_up(count),
            'B' => self.lines.move_down(count),
            'C' => self.lines.write(&" ".repeat(count.min(200)), store),
            'D' => self.lines.move_left(count),
            'F' => {
                self.lines.move_up(count);
                self.lines.move_to(0);
            }
            'G' => self.lines.move_to(count - 1),
            'J' if number == 0 => self.lines.erase_below(),
            'K' if number == 0 => self.lines.erase_right(),
            'K' => self.lines.erase_line(),
            _ => {}
        }
    }

    /// The text that may still be redrawn, and so is not in the store yet.
    pub fn partial(&self) -> String {
        self.lines.partial()
    }
}

/// Returns the length of the prefix of `bytes` that needs no interpreting. This scan is the whole cost of
/// cleaning a flood of output.
fn plain_prefix(bytes: &[u8]) -> usize {
    // 0xC2 leads the C1 controls and 0xEF the replacement character.
    let special =
        |b: u8| ((b < b' ') & (b != b'\n') & (b != b'\t')) | (b == 0x7f) | (b == 0xc2) | (b == 0xef);
    // Without an early exit, each block is tested with a few vector instructions.
    let plain_block = |block: &&[u8; 32]| !block.iter().fold(false, |found, &b| found | special(b));
    let skipped = bytes.as_chunks::<32>().0.iter().take_while(plain_block).count() * 32;
    skipped + bytes[skipped..].iter().take_while(|&&b| !special(b)).count()
}
