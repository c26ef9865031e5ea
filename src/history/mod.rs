//! Saved conversations: one append-only file of JSON lines each. The format is in `docs/conversations.md`.

mod blocks;
mod journal;
mod reader;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

pub use journal::Journal;
pub use reader::Records;

use self::reader::{Body, Layout};
use crate::files;

const FORMAT: u32 = 2;
/// How long to wait for a conversation's lock. A child that a killed peri was starting holds the lock until
/// that child execs.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_HEADER: u64 = 64 * 1024;

/// Why a saved conversation could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("there is no saved conversation for this folder")]
    None,
    #[error("no saved conversation has the ID `{0}`; /resume lists them")]
    Unknown(String),
    #[error("`{id}` is the start of several conversations' IDs: {candidates}")]
    Ambiguous { id: String, candidates: String },
    #[error("conversation {0} is open in another peri")]
    InUse(String),
    #[error("{} was saved by a newer peri (format {format}; this one reads {FORMAT}). Upgrade to open it.", .path.display())]
    Newer { path: PathBuf, format: u32 },
    #[error("{} is not a saved conversation", .0.display())]
    Foreign(PathBuf),
    #[error("could not open {}: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// The first line of a conversation's file.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(default)]
    project: String,
    #[serde(default)]
    title: String,
}

/// The saved conversations of one project.
#[derive(Clone)]
pub struct History {
    root: PathBuf,
    project: String,
}

/// A saved conversation, as listed by `/resume`.
pub struct Saved {
    pub id: String,
    pub title: String,
    pub project: String,
    pub modified: SystemTime,
}

/// A conversation that has been indexed and locked, ready to continue.
pub struct Opened {
    pub journal: Journal,
    pub records: Records,
    /// The project that it began in, if that is another.
    pub began_in: Option<String>,
}

impl History {
    pub fn new(root: PathBuf, project: String) -> Self {
        Self { root, project }
    }

    fn folder(&self) -> PathBuf {
        self.root.join(files::digest(&self.project))
    }

    /// Starts a conversation. No file is created until the first message is appended.
    pub fn start(&self) -> Journal {
        self.start_as(files::random_id())
    }

    /// Whether `start` could have made this ID.
    pub fn is_id(text: &str) -> bool {
        text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    pub fn start_as(&self, id: String) -> Journal {
        Journal::new(self.folder().join(format!("{id}.jsonl")), id, self.project.clone())
    }

    /// Lists this project's conversations, newest first.
    pub fn list(&self) -> Vec<Saved> {
        newest_first([self.folder()]).into_iter().map(describe).collect()
    }

    /// Lists the conversations of every project under `root`, newest first.
    pub fn list_all(root: &Path) -> Vec<Saved> {
        newest_first(project_folders(root)).into_iter().map(describe).collect()
    }

    /// Opens this project's newest conversation, skipping files without a valid header.
    pub fn open_latest(&self) -> Result<Opened, HistoryError> {
        let mut opened =
            newest_first([self.folder()]).into_iter().map(|(_, id, path)| self.open_file(id, path));
        // A full disk can leave half a header, with nothing after it.
        opened.find(|opened| !matches!(opened, Err(HistoryError::Foreign(_)))).ok_or(HistoryError::None)?
    }

    /// Opens the conversation whose ID starts with `id`. Other projects are searched only if this one has no
    /// match.
    pub fn open(&self, id: &str) -> Result<Opened, HistoryError> {
        let wanted = id.trim().to_lowercase();
        let matching = |folder: PathBuf| {
            conversations_in(&folder).filter(|(id, _)| !wanted.is_empty() && id.starts_with(&wanted))
        };
        let mut found: Vec<_> = matching(self.folder()).collect();
        if found.is_empty() {
            found = project_folders(&self.root).flat_map(matching).collect();
        }
        match found.pop() {
            None => Err(HistoryError::Unknown(id.to_owned())),
            Some((id, path)) if found.is_empty() => self.open_file(id, path),
            Some(last) => {
                let ids: Vec<_> = found.into_iter().take(9).chain([last]).map(|(id, _)| id).collect();
                Err(HistoryError::Ambiguous { id: id.to_owned(), candidates: ids.join(", ") })
            }
        }
    }

    fn open_file(&self, id: String, path: PathBuf) -> Result<Opened, HistoryError> {
        let failed = |source| HistoryError::Io { path: path.clone(), source };
        let file = File::options().read(true).write(true).open(&path).map_err(failed)?;
        // A file system without locks is no reason to refuse.
        let began = Instant::now();
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if began.elapsed() > LOCK_TIMEOUT {
                return Err(HistoryError::InUse(id));
            }
            std::thread::sleep(LOCK_TIMEOUT / 100);
        }
        // The peri that held the lock has migrated the conversation to a new file.
        if files::link_count(&file).is_ok_and(|count| count == 0) {
            return Err(HistoryError::InUse(id));
        }
        let (header, header_length) =
            read_header(&mut BufReader::new(&file)).ok_or_else(|| HistoryError::Foreign(path.clone()))?;
        if header.format > FORMAT {
            return Err(HistoryError::Newer { path, format: header.format });
        }
        let layout = if header.format < FORMAT { Layout::Messages } else { Layout::Records };
        let body = Body { file: file.try_clone().map_err(failed)?, bytes: header_length..u64::MAX, layout };
        let records = Records::index(Some(body), Vec::new(), &path).map_err(failed)?;
        let began_in = Some(header.project.clone()).filter(|project| *project != self.project);
        let body = Body { file, bytes: header_length..records.whole_bytes, layout };
        Ok(Opened { journal: Journal::resume(path, id, header, body, &records), records, began_in })
    }

    pub fn project(&self) -> &str {
        &self.project
    }
}

fn project_folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root).into_iter().flatten().flatten().map(|project| project.path())
}

fn newest_first(folders: impl IntoIterator<Item = PathBuf>) -> Vec<(SystemTime, String, PathBuf)> {
    let written = |path: &Path| path.metadata().ok().filter(|metadata| metadata.len() > 0)?.modified().ok();
    let conversations = folders.into_iter().flat_map(|folder| conversations_in(&folder));
    let mut found: Vec<_> =
        conversations.filter_map(|(id, path)| Some((written(&path)?, id, path))).collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

fn describe((modified, id, path): (SystemTime, String, PathBuf)) -> Saved {
    let header =
        File::open(path).ok().and_then(|file| read_header(&mut BufReader::with_capacity(1024, file)));
    let unread = || Header { title: "(cannot be read now)".into(), ..Header::default() };
    let Header { title, project, .. } = header.map_or_else(unread, |(header, _)| header);
    Saved { id, title, project, modified }
}

fn conversations_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned(), entry.path()))
    })
}

/// Reads the header, and returns its length in bytes too.
fn read_header(lines: &mut impl BufRead) -> Option<(Header, u64)> {
    let mut line = Vec::new();
    let length = lines.take(LONGEST_HEADER).read_until(b'\n', &mut line).ok()?;
    Some((serde_json::from_str(&files::decode(&line)).ok()?, length as u64))
}
