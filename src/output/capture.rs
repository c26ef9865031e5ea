//! Everything that one command has written, in flat memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cleaner::{Cleaner, NUL_PICTURE};
use super::decoder::{Decoder, Encoding};
use super::log::Log;
use super::screen::Screen;
use super::store::Store;
use super::text::byte_size;
use crate::protocol::Size;
use crate::secrets::{Secrets, StreamMask};

/// Decodes, cleans, masks and bounds one stream of output, in that order.
pub struct Capture {
    decoder: Decoder,
    decoded: String,
    cleaner: Cleaner,
    /// Takes the cleaner's place for a TTY command.
    screen: Option<Box<Screen>>,
    store: Store,
    received: u64,
    /// Besides what was received.
    skipped: u64,
    received_at_mark: u64,
    has_terminal: bool,
    finished: bool,
    /// Where in the log `until` starts to look.
    search_from: u64,
}

/// How far a reader of a capture has got.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cursor(u64);

/// What a reader has been shown of a capture, including the part that could still change.
#[derive(Default)]
pub struct Seen {
    received: u64,
    cursor: Cursor,
    unsettled: String,
    marks: String,
}

impl Capture {
    pub fn new(encoding: Encoding, terminal: Option<Size>, log: Option<PathBuf>, log_limit: u64) -> Self {
        Self {
            decoder: Decoder::new(encoding),
            decoded: String::new(),
            cleaner: Cleaner::default(),
            screen: terminal.map(|size| Box::new(Screen::new(size))),
            store: Store::new(Log::new(log, log_limit)),
            received: 0,
            skipped: 0,
            received_at_mark: 0,
            has_terminal: terminal.is_some(),
            finished: false,
            search_from: 0,
        }
    }

    pub fn masking(mut self, secrets: Arc<Secrets>) -> Self {
        self.store.mask = StreamMask::for_output(secrets);
        self
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.received += bytes.len() as u64;
        self.decode(bytes, false);
        self.store.log.flush();
    }

    /// Whether whole lines can be left out unread, as long as plenty follow them.
    pub fn may_skip(&self) -> bool {
        self.log_is_full() && !self.has_terminal && self.decoder.is_utf8()
    }

    /// Counts `length` bytes of whole lines as written here. The note in their place shows only if cleaning leaves too
    /// little of what follows to push it out of the end that is kept.
    pub fn skip(&mut self, length: u64) {
        if length > 0 {
            let note = format!("[… {} left out …]\n", byte_size(length));
            self.feed(note.as_bytes());
            let rest = length.saturating_sub(note.len() as u64);
            self.skipped += rest;
            self.store.skip(rest);
        }
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.decoded.clear();
        self.decoder.decode(bytes, last, &mut self.decoded);
        match &mut self.screen {
            Some(screen) => screen.feed(&self.decoded, &mut self.store),
            None => self.cleaner.feed(&self.decoded, &mut self.store),
        }
    }

    /// Call this when the stream has ended. With `complete_log`, a log that filled up still gets the true end.
    pub fn finish(&mut self, complete_log: bool) {
        self.decode(&[], true);
        self.store.finish(&self.unsettled());
        self.finished = true;
        self.screen = None;
        self.decoded = String::new();
        if complete_log {
            self.store.catch_up_log();
        }
        self.store.log.close();
    }

    /// The command is a job from here on: it has a log, with room for `limit` more bytes.
    pub fn log_from_here(&mut self, limit: u64) {
        self.store.open_log();
        self.store.catch_up_log();
        self.store.log.restart_limit(limit);
        self.store.log.flush();
    }

    pub fn log_length(&self) -> u64 {
        self.store.log.len()
    }

    pub fn lower_log_limit(&mut self, by: u64) {
        self.store.log.lower_limit(by);
    }

    pub fn log_is_full(&self) -> bool {
        self.store.log.filled_at().is_some()
    }

    pub fn log_path(&self) -> Option<&Path> {
        self.store.log.path()
    }

    /// Whether `excerpt` leaves nothing out.
    pub fn is_whole(&self) -> bool {
        self.store.is_whole()
    }

    /// The part that the command can still redraw.
    pub fn partial(&self) -> String {
        self.store.mask.preview(&self.unsettled())
    }

    /// As `partial`, for showing as lines: each whole one has its newline, and a full screen is left out.
    pub fn partial_lines(&self) -> String {
        match (&self.screen, self.partial()) {
            (Some(screen), _) if screen.is_full_screen() => String::new(),
            (Some(screen), text) if screen.has_ended_line() && !text.is_empty() => text + "\n",
            (_, text) => text,
        }
    }

    /// As `partial`, but not yet masked.
    fn unsettled(&self) -> String {
        match &self.screen {
            _ if self.finished || self.is_binary() => String::new(),
            Some(screen) => screen.partial(),
            None => self.cleaner.partial(),
        }
    }

    /// The start and end of the output.
    pub fn excerpt(&self) -> String {
        let text = self.store.text_from(0) + &self.partial();
        if self.is_binary() { self.summarise_binary(&text) } else { text }
    }

    /// The settled text that `cursor` has not yet seen.
    pub fn since(&self, cursor: &mut Cursor) -> String {
        if self.is_binary() && !self.finished {
            return String::new();
        }
        let text = self.store.text_from(std::mem::replace(&mut cursor.0, self.store.len()));
        if self.is_binary() { self.summarise_binary(&text) } else { text }
    }

    /// The output from the first line that `seen` lacks or that has been redrawn. A full screen is given whole. Empty if
    /// nothing has changed.
    pub fn news(&self, seen: &mut Seen) -> String {
        seen.received = self.received;
        let partial = self.partial();
        let text = self.since(&mut seen.cursor) + &partial;
        let before = std::mem::replace(&mut seen.unsettled, partial);
        let marks = self.screen.as_ref().map(|screen| screen.marks()).unwrap_or_default();
        let has_new_marks = std::mem::replace(&mut seen.marks, marks.clone()) != marks;
        if text.trim_end() == before.trim_end() && !has_new_marks {
            return String::new();
        }
        let is_full_screen = self.screen.as_ref().is_some_and(|screen| screen.is_full_screen());
        let lines = text.split_inclusive('\n').zip(before.split_inclusive('\n'));
        let known = lines.take_while(|(new, old)| {
            !is_full_screen && new.ends_with('\n') && new.trim_end() == old.trim_end()
        });
        let new = &text[known.map(|(line, _)| line.len()).sum()..];
        if !self.has_terminal {
            return new.to_owned();
        }
        let rows = new.strip_prefix('\n').unwrap_or(new).lines().map(str::trim_end);
        rows.chain(Some(marks.as_str()).filter(|marks| !marks.is_empty())).collect::<Vec<_>>().join("\n")
    }

    pub fn has_news(&self, seen: &Seen) -> bool {
        self.received > seen.received
    }

    pub fn is_at_prompt(&self) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.is_at_prompt())
    }

    pub fn application_cursor(&self) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.application_cursor())
    }

    pub fn has_output_since_mark(&self) -> bool {
        self.received > self.received_at_mark
    }

    fn is_binary(&self) -> bool {
        self.cleaner.non_text_chars >= 16 && self.cleaner.non_text_chars * 10 > self.received * 3
    }

    /// Keeps the lines of text on either side of the binary part.
    fn summarise_binary(&self, text: &str) -> String {
        let odd = [NUL_PICTURE, char::REPLACEMENT_CHARACTER];
        let before =
            text.find(odd).and_then(|first| text[..first].rfind('\n')).map_or("", |end| &text[..=end]);
        let after =
            text.rfind(odd).and_then(|last| text[last..].split_once('\n')).map_or("", |(_, after)| after);
        format!(
            "{before}[binary output, {} in all, not shown]\n{after}",
            byte_size(self.received + self.skipped)
        )
    }

    /// Later searches ignore what has been written so far.
    pub fn mark(&mut self) {
        self.received_at_mark = self.received;
        self.search_from = self.store.log.len() + self.partial().len() as u64;
    }

    /// Prepares a search for `needle` in the output since the mark. `searched` saves reading the log twice.
    pub fn search(&self, needle: &str, searched: &mut Cursor) -> Search {
        let settled = self.store.log.len();
        let partial = self.partial();
        // A screen that was cleared or is redrawn in place has no "since".
        let redrawn = self.screen.as_ref().is_some_and(|screen| screen.is_full_screen())
            || settled + (partial.len() as u64) < self.search_from;
        let from = if redrawn {
            settled
        } else {
            self.search_from.max(searched.0.saturating_sub(needle.len() as u64))
        };
        searched.0 = settled;
        let log = self.log_path().map(|path| (path.to_owned(), from.min(settled)..settled));
        let mut rest = if log.is_some() { Vec::new() } else { self.store.text_from(0).into_bytes() };
        rest.extend(partial.bytes().skip(from.saturating_sub(settled) as usize));
        Search { needle: needle.to_owned(), log, rest }
    }

    /// What a TTY command has asked its terminal and is waiting to read.
    pub fn take_replies(&mut self) -> String {
        self.screen.as_mut().map(|screen| screen.take_replies()).unwrap_or_default()
    }

    pub fn resize(&mut self, size: Size) {
        if let Some(screen) = &mut self.screen {
            screen.resize(size, &mut self.store);
        }
    }

    /// How to draw a TTY command's screen, and whether its arrow keys are in application mode.
    pub fn drawing(&self) -> Option<(String, bool)> {
        self.screen.as_ref().map(|screen| (screen.drawing(), screen.application_cursor()))
    }
}

/// A search that has yet to read the log, which can be megabytes, and so can be run on another thread.
pub struct Search {
    needle: String,
    log: Option<(PathBuf, Range<u64>)>,
    /// What follows the log, or all that is in memory if there is no log.
    rest: Vec<u8>,
}

impl Search {
    /// Whether the needle is there. A log that can no longer be read counts as empty.
    pub fn run(self) -> bool {
        let read = |(path, range): (PathBuf, Range<u64>)| -> io::Result<Vec<u8>> {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(range.start))?;
            let mut bytes = Vec::new();
            file.take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let mut text = self.log.and_then(|log| read(log).ok()).unwrap_or_default();
        text.extend(self.rest);
        memchr::memmem::find(&text, self.needle.as_bytes()).is_some()
    }
}

#[cfg(test)]
mod tests;
