//! Keeps the long texts of old entries in a nameless file, so that a day's transcript needs little memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default)]
pub struct Shelf {
    /// Not the temporary folder, which is often memory. With none, nothing is shelved.
    folder: Option<PathBuf>,
    file: Option<Arc<File>>,
}

/// Where a text is on the shelf.
pub struct Shelved {
    file: Arc<File>,
    start: u64,
    length: usize,
}

impl Shelf {
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        Self { folder, file: None }
    }

    /// The file goes when the last entry that is on it has.
    pub fn start_afresh(&mut self) {
        self.file = None;
    }

    pub fn put(&mut self, text: &str) -> io::Result<Shelved> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none
                .insert(tempfile::tempfile_in(self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?)?.into()),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(text.as_bytes())?;
        Ok(Shelved { file: file.clone(), start, length: text.len() })
    }
}

impl Shelved {
    pub fn read(&self) -> String {
        let (mut file, mut text) = (&*self.file, String::with_capacity(self.length));
        let read = file
            .seek(SeekFrom::Start(self.start))
            .and_then(|_| file.take(self.length as u64).read_to_string(&mut text));
        read.map_or_else(|error| format!("[This could not be read back: {error}]"), |_| text)
    }
}
