//! Adds records to a conversation's file as things happen.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::{FORMAT, Header};
use crate::files;
use crate::model::Message;
use crate::output::first_line;

pub struct Journal {
    pub id: String,
    path: PathBuf,
    /// Taken when the header is written.
    project: Option<String>,
    /// Locked for as long as it is open.
    file: Option<File>,
    /// The length of the file's whole records.
    saved: u64,
    /// What a full disk has refused so far. It is tried again with each record.
    unsaved: Vec<u8>,
    /// The file may end in part of a record.
    ragged: bool,
}

impl Journal {
    pub(super) fn new(path: PathBuf, id: String, project: String) -> Self {
        Self { id, path, project: Some(project), file: None, saved: 0, unsaved: Vec::new(), ragged: false }
    }

    pub(super) fn resume(path: PathBuf, id: String, file: File, saved: u64) -> Self {
        Self { id, path, project: None, file: Some(file), saved, unsaved: Vec::new(), ragged: true }
    }

    pub fn is_on_disk(&self) -> bool {
        self.saved > 0
    }

    /// Returns a message for the user when saving starts to fail, and not again until it has worked.
    pub fn append(&mut self, message: &Message) -> Result<(), String> {
        let was_failing = !self.unsaved.is_empty();
        if let Some(project) = self.project.take() {
            let title = match message {
                Message::Note { shown: Some(shown), .. } => format!("!{}", shown.action.heading().1),
                _ => message.text(),
            };
            self.queue(&Header { format: FORMAT, project, title: first_line(&title, 100) });
        }
        self.queue(message);
        match self.flush() {
            Err(error) if !was_failing => Err(format!(
                "Could not save the conversation to {}: {error}. The work goes on, and saving is tried again.",
                self.path.display()
            )),
            _ => Ok(()),
        }
    }

    fn queue(&mut self, record: &impl Serialize) {
        // These types always serialise, and memory does not fail to be written.
        let _ = serde_json::to_writer(&mut self.unsaved, record);
        self.unsaved.push(b'\n');
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(files::create(&self.path)?);
                let _ = file.try_lock();
                file
            }
        };
        if std::mem::replace(&mut self.ragged, true) {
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
        self.ragged = false;
        Ok(())
    }
}
