//! Keeps the start and the end of a text of any length, and copies it to a log.

use super::log::Log;
use super::text::byte_size;
use crate::secrets::StreamMask;

const HEAD: usize = 8 * 1024;
const TAIL: usize = 22 * 1024;
/// The longest text that is kept whole.
pub const WHOLE_BYTES: usize = HEAD + TAIL;
/// How much is given up to cut at the end of a line.
const SLACK: usize = 512;
/// A longer text costs more to copy than to mask by itself.
const WORTH_MASKING: usize = 8 * 1024;

/// Text is masked on its way in, so neither the log nor a cut can expose part of a secret.
pub struct Store {
    pub mask: StreamMask,
    head: String,
    /// What follows the head, or at least the last `TAIL` bytes of that.
    tail: String,
    length: u64,
    /// What `gather` has been given since the last `settle`.
    gathered: String,
    pub log: Log,
}

impl Store {
    pub fn new(log: Log) -> Self {
        Self {
            mask: StreamMask::default(),
            head: String::new(),
            tail: String::new(),
            length: 0,
            gathered: String::new(),
            log,
        }
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    /// Like `push`, but the text may wait for the next `settle`. Masking has a fixed cost that a single line does not repay.
    pub fn gather(&mut self, text: &str) {
        if text.len() > WORTH_MASKING {
            self.settle();
            self.push(text)
        } else {
            self.gathered += text
        }
    }

    pub fn settle(&mut self) {
        let mut gathered = std::mem::take(&mut self.gathered);
        if !gathered.is_empty() {
            self.push(&gathered);
            gathered.clear();
        }
        self.gathered = gathered;
    }

    pub fn push(&mut self, text: &str) {
        let masked = self.mask.push(text);
        self.keep(&masked);
    }

    /// Adds the last of the text, with whatever the mask was holding back.
    pub fn finish(&mut self, text: &str) {
        self.push(text);
        let held = self.mask.finish();
        self.keep(&held);
    }

    fn keep(&mut self, mut text: &str) {
        if self.length + text.len() as u64 > WHOLE_BYTES as u64 {
            self.open_log();
        }
        self.log.append(text);
        self.length += text.len() as u64;
        if self.tail.is_empty() {
            let (head, rest) = text.split_at(text.floor_char_boundary(HEAD - self.head.len()));
            self.head.push_str(head);
            text = rest;
        }
        if text.len() > 2 * TAIL {
            self.tail.clear();
            text = &text[text.floor_char_boundary(text.len() - TAIL)..];
        } else if self.tail.len() > 4 * TAIL {
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - TAIL));
        }
        self.tail.push_str(text);
    }

    /// Counts bytes of the middle that were never pushed.
    pub fn skip(&mut self, length: u64) {
        self.length += length;
        self.log.skip(length);
    }

    /// Short output never touches the disk unless this is called.
    pub fn open_log(&mut self) {
        if self.log.open() {
            self.log.append(&self.head);
            self.log.append(&self.tail);
        }
    }

    /// Ends a log that filled up with the true end of the text.
    pub fn catch_up_log(&mut self) {
        if let Some(reached) = self.log.filled_at() {
            let rest = self.text_from(reached);
            self.log.append_past_limit(&rest);
        }
    }

    pub fn is_whole(&self) -> bool {
        self.length <= WHOLE_BYTES as u64
    }

    /// The text from `offset` on, with a note in place of what is no longer held.
    pub fn text_from(&self, offset: u64) -> String {
        let head = usize::try_from(offset).ok().and_then(|at| self.head.get(at..)).unwrap_or_default();
        let after_head = self.length - offset - head.len() as u64;
        let kept = if self.is_whole() { after_head } else { after_head.min(TAIL as u64) };
        let tail = &self.tail[self.tail.ceil_char_boundary(self.tail.len().saturating_sub(kept as usize))..];
        if tail.len() as u64 == after_head {
            return [head, tail].concat();
        }
        let head = head.rfind('\n').filter(|end| head.len() - end < SLACK).map_or(head, |end| &head[..=end]);
        let tail = tail.find('\n').filter(|end| *end < SLACK).map_or(tail, |end| &tail[end + 1..]);
        let left_out = byte_size(self.length - offset - (head.len() + tail.len()) as u64);
        let gap = if head.is_empty() || head.ends_with('\n') { "" } else { "\n" };
        format!("{head}{gap}[… {left_out} left out …]\n{tail}")
    }
}
