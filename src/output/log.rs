//! A command's log: a private file of bounded size that is removed when dropped.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

enum State {
    Unopened,
    Open(BufWriter<File>),
    Closed,
    /// The disk is full or the folder has gone. The start and end of the output are still in memory.
    Failed,
}

/// A log file that stops growing at a limit. A write error disables the log and is not returned.
pub struct Log {
    path: Option<PathBuf>,
    state: State,
    written: u64,
    limit: u64,
    /// The offset into the output at which the log reached its limit.
    filled_at: Option<u64>,
    /// The bytes passed to `append` while open, including those that did not fit.
    offered: u64,
}

impl Log {
    /// Creates no file until `open` is called. Without a path, nothing is ever written.
    pub fn new(path: Option<PathBuf>, limit: u64) -> Self {
        Self { path, state: State::Unopened, written: 0, limit, filled_at: None, offered: 0 }
    }

    /// Creates the file. Returns true if this call made the attempt, even if the attempt failed.
    pub fn open(&mut self) -> bool {
        let (State::Unopened, Some(path)) = (&self.state, &self.path) else { return false };
        self.state = crate::files::create(path)
            .map_or(State::Failed, |file| State::Open(BufWriter::with_capacity(1 << 16, file)));
        true
    }

    /// Writes as much of `text` as fits under the limit. A log that has failed still counts towards the limit, so that
    /// a full disk does not lift a job's cap.
    pub fn append(&mut self, text: &str) {
        if matches!(self.state, State::Unopened | State::Closed) {
            return;
        }
        if self.filled_at.is_none() {
            let room = usize::try_from(self.limit.saturating_sub(self.written)).unwrap_or(usize::MAX);
            let fits = text.floor_char_boundary(room);
            self.append_past_limit(&text[..fits]);
            self.filled_at = (fits < text.len()).then_some(self.offered + fits as u64);
        }
        self.offered += text.len() as u64;
    }

    pub fn skip(&mut self, length: u64) {
        self.offered += length;
    }

    pub fn append_past_limit(&mut self, text: &str) {
        self.write(|file| file.write_all(text.as_bytes()));
        self.written += text.len() as u64;
    }

    pub fn flush(&mut self) {
        self.write(BufWriter::flush);
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let State::Open(file) = &mut self.state
            && write(file).is_err()
        {
            self.state = State::Failed;
        }
    }

    pub fn close(&mut self) {
        self.flush();
        if let State::Open(_) = self.state {
            self.state = State::Closed;
        }
    }

    /// Makes room for `more` bytes from here on.
    pub fn restart_limit(&mut self, more: u64) {
        self.limit = self.written.saturating_add(more);
        self.filled_at = None;
    }

    pub fn lower_limit(&mut self, by: u64) {
        self.limit = self.limit.saturating_sub(by);
    }

    pub fn filled_at(&self) -> Option<u64> {
        self.filled_at
    }

    pub fn len(&self) -> u64 {
        self.written
    }

    /// The file's path. `None` if the log was never opened or has failed.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| matches!(self.state, State::Open(_) | State::Closed))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let (Some(path), State::Open(_) | State::Closed | State::Failed) = (&self.path, &self.state) {
            // The log's folder is removed at exit in any case.
            let _ = fs::remove_file(path);
        }
    }
}
