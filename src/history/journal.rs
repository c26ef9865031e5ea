//! Adds records to a conversation's file as things happen.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::reader::{Record, Records};
use super::{FORMAT, Header, blocks};
use crate::files;
use crate::model::Message;
use crate::output::first_line;

/// Appends to one conversation's file. Records that cannot be written are kept in memory and retried.
pub struct Journal {
    pub id: String,
    path: PathBuf,
    /// The project's name, until the header has been queued.
    project: Option<String>,
    /// The conversation's file, locked for as long as it is open.
    file: Option<File>,
    /// The length of the file's whole records.
    saved: u64,
    /// Records whose write failed, as on a full disk. They are retried with each new record.
    unsaved: Vec<u8>,
    /// The file may end in a partial record, which must be truncated before the next write.
    may_be_torn: bool,
    is_failing: bool,
    last_id: u64,
    /// The file at `path` is still in an older format, and all of the conversation is in `unsaved`.
    is_migrating: bool,
    /// Holds the lock on that older file.
    original: Option<File>,
}

impl Journal {
    pub(super) fn new(path: PathBuf, id: String, project: String) -> Self {
        Self {
            id,
            path,
            project: Some(project),
            file: None,
            saved: 0,
            unsaved: Vec::new(),
            may_be_torn: false,
            is_failing: false,
            last_id: 0,
            is_migrating: false,
            original: None,
        }
    }

    /// Continues a locked file whose whole records end at byte `saved`.
    pub(super) fn resume(path: PathBuf, id: String, file: File, saved: u64, last_id: u64) -> Self {
        Self {
            project: None,
            file: Some(file),
            saved,
            may_be_torn: true,
            last_id,
            ..Self::new(path, id, String::new())
        }
    }

    /// Continues a locked file of an older format, which `converted` replaces once there is something to add.
    pub(super) fn migrate(
        path: PathBuf,
        id: String,
        original: File,
        converted: Vec<u8>,
        last_id: u64,
    ) -> Self {
        Self {
            project: None,
            is_migrating: true,
            original: Some(original),
            unsaved: converted,
            last_id,
            ..Self::new(path, id, String::new())
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.saved > 0 || self.is_migrating
    }

    /// The ID of the record that the next one will follow.
    pub fn head(&self) -> u64 {
        self.last_id
    }

    /// Reads back every record, on every branch.
    pub fn records(&mut self) -> io::Result<Records> {
        let mut bytes = Vec::new();
        if let Some(file) = &mut self.file {
            file.rewind()?;
            // The next write must find its place again.
            self.may_be_torn = true;
            file.take(self.saved).read_to_end(&mut bytes)?;
        }
        bytes.extend(&self.unsaved);
        let header_end = memchr::memchr(b'\n', &bytes).map_or(0, |at| at + 1);
        Records::read(&bytes[header_end..], &self.path)
    }

    /// Makes the conversation go on from the record `parent`. What followed that stays in the file.
    pub fn branch_from(&mut self, parent: u64) -> Result<(), String> {
        self.save(parent, None)
    }

    /// Makes a last attempt to save what could not be. On an error, returns what to tell the user.
    pub fn finish(&mut self) -> Result<(), String> {
        if !self.is_failing && (self.saved == 0 || self.path.exists()) {
            return Ok(());
        }
        let path = self.path.display().to_string();
        self.flush()
            .map_err(|error| format!("The end of this conversation could not be saved to {path}: {error}."))
    }

    /// If the file has been deleted while open, queues all that it held to be written to a new one.
    fn recover_if_deleted(&mut self) -> io::Result<()> {
        if let Some(file) = self.file.as_mut().filter(|_| !self.path.exists()) {
            let mut records = Vec::new();
            file.rewind()?;
            file.take(self.saved).read_to_end(&mut records)?;
            records.extend(records.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
            self.unsaved.splice(..0, records);
            self.file = None;
            self.saved = 0;
        }
        Ok(())
    }

    /// Saves `message`. Returns a warning for the user when saving starts to fail, and no other until a save
    /// has succeeded.
    pub fn append(&mut self, message: &Message) -> Result<(), String> {
        if let Some(project) = self.project.take() {
            let title = match message {
                Message::Note { shown: Some(shown), .. } => format!("!{}", shown.action.heading().1),
                _ => message.text(),
            };
            self.queue(&Header { format: FORMAT, project, title: first_line(&title, 100) });
        }
        self.save(self.last_id, Some(message))
    }

    fn save(&mut self, parent: u64, message: Option<&Message>) -> Result<(), String> {
        self.last_id += 1;
        let images = message.iter().flat_map(|message| message.images());
        let saved: io::Result<Vec<_>> =
            images.map(|image| blocks::save(&blocks::folder(&self.path), image)).collect();
        self.queue(&Record {
            id: self.last_id,
            parent,
            message,
            blocks: saved.as_deref().unwrap_or_default().to_vec(),
        });
        let result = self.flush().and(saved.map(drop));
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        match result {
            Err(error) if !was_failing => Err(format!(
                "Could not save the conversation to {}: {error}. The work goes on, and saving is tried again.",
                self.path.display()
            )),
            _ => Ok(()),
        }
    }

    fn queue(&mut self, record: &impl Serialize) {
        // Records always serialise, and writing to a `Vec` cannot fail.
        let _ = serde_json::to_writer(&mut self.unsaved, record);
        self.unsaved.push(b'\n');
    }

    /// Writes the whole conversation beside the original, and only then puts it in the original's place.
    fn replace_original(&mut self) -> io::Result<()> {
        let mut replacement = tempfile::NamedTempFile::new_in(self.path.with_file_name(""))?;
        replacement.write_all(&self.unsaved)?;
        files::sync(replacement.as_file())?;
        let _ = replacement.as_file().try_lock();
        // Windows may refuse to replace a file that is open.
        self.original.take_if(|_| cfg!(windows));
        std::fs::rename(replacement.path(), &self.path)?;
        self.file = Some(replacement.into_file());
        self.saved = std::mem::take(&mut self.unsaved).len() as u64;
        self.original = None;
        self.is_migrating = false;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.is_migrating {
            return self.replace_original();
        }
        self.recover_if_deleted()?;
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(files::create(&self.path)?);
                let _ = file.try_lock();
                file
            }
        };
        if std::mem::replace(&mut self.may_be_torn, true) {
            file.set_len(self.saved)?;
            file.seek(SeekFrom::Start(self.saved.saturating_sub(1)))?;
            let mut last = [b'\n'];
            if file.read(&mut last)? == 1 && last != [b'\n'] && !self.unsaved.starts_with(b"\n") {
                self.unsaved.insert(0, b'\n');
            }
        }
        file.write_all(&self.unsaved)?;
        self.saved += self.unsaved.len() as u64;
        self.unsaved.clear();
        self.may_be_torn = false;
        Ok(())
    }
}
