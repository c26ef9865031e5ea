//! Adds records to a conversation's file as things happen.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::reader::{Body, Layout, Record, Records};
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
    /// The record that the next one will follow.
    head: u64,
    highest_id: u64,
    /// The file at `path`, locked, while that is still in format 1. It is converted once there is something to add.
    original: Option<(Header, Body)>,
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
            head: 0,
            highest_id: 0,
            original: None,
        }
    }

    /// Continues a locked file, whose whole lines are `body`.
    pub(super) fn resume(path: PathBuf, id: String, header: Header, body: Body, records: &Records) -> Self {
        let (head, highest_id) = (records.last_id(), records.highest_id);
        let journal = Self { project: None, head, highest_id, ..Self::new(path, id, String::new()) };
        match body.layout {
            Layout::Messages => {
                Self { original: Some((Header { format: FORMAT, ..header }, body)), ..journal }
            }
            Layout::Records => {
                Self { file: Some(body.file), saved: body.bytes.end, may_be_torn: true, ..journal }
            }
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.saved > 0 || self.original.is_some()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The ID of the record that the next one will follow.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// Indexes every record, on every branch. They share the file's position, so drop them before saving more.
    pub fn records(&mut self) -> io::Result<Records> {
        // The next write must find its place again.
        self.may_be_torn = true;
        // A header is passed over like a damaged line.
        let saved = match (&self.original, &self.file) {
            (Some((_, body)), _) => Some((&body.file, body.bytes.clone(), body.layout)),
            (None, file) => file.as_ref().map(|file| (file, 0..self.saved, Layout::Records)),
        };
        let saved =
            saved.map(|(file, bytes, layout)| file.try_clone().map(|file| Body { file, bytes, layout }));
        Records::index(saved.transpose()?, self.unsaved.clone(), &self.path)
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
        self.save(self.head, Some(message))
    }

    fn save(&mut self, parent: u64, message: Option<&Message>) -> Result<(), String> {
        self.highest_id += 1;
        self.head = self.highest_id;
        let images = message.iter().flat_map(|message| message.images());
        let saved: io::Result<Vec<_>> =
            images.map(|image| blocks::save(&blocks::folder(&self.path), image)).collect();
        self.queue(&Record {
            id: self.head,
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
        let Some((header, body)) = &self.original else { return Ok(()) };
        let replacement = tempfile::NamedTempFile::new_in(self.path.with_file_name(""))?;
        let mut output = BufWriter::with_capacity(1 << 16, replacement.as_file());
        writeln!(output, "{}", serde_json::to_string(header)?)?;
        body.convert(&mut output)?;
        output.write_all(&self.unsaved)?;
        let length = output.into_inner()?.stream_position()?;
        files::sync(replacement.as_file())?;
        let _ = replacement.as_file().try_lock();
        // Windows may refuse to replace a file that is open.
        let closed = self.original.take_if(|_| cfg!(windows)).map(|(header, body)| (header, body.bytes));
        if let Err(error) = std::fs::rename(replacement.path(), &self.path) {
            if let Some((header, bytes)) = closed {
                self.original =
                    Some((header, Body { file: File::open(&self.path)?, bytes, layout: Layout::Messages }));
            }
            return Err(error);
        }
        (self.file, self.original, self.saved) = (Some(replacement.into_file()), None, length);
        self.unsaved.clear();
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.original.is_some() {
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
