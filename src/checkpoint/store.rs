//! One project's checkpoints on disk.
//!
//! `packs/` holds compressed contents, `turns/` what each turn changed, and `index` the latest snapshot, which saves
//! reading unchanged files again. Nothing is ever changed in place: a file is written whole and then renamed. So neither
//! a second peri nor a sudden end needs any care, except that pruning waits until nobody holds a `Lease`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::scan::LARGEST_FILE;
use super::snapshot::{Change, Entry, Snapshot};
use crate::files;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_KEPT: Duration = DAY.saturating_mul(30);
const LARGEST_STORE: u64 = 8 << 30;

/// A file's contents, and where they are kept.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Blob {
    pub hash: Hash,
    pub pack: u64,
    offset: u64,
    length: u32,
}

pub type Hash = [u8; 16];

pub fn hash(bytes: &[u8]) -> Hash {
    let mut hash = Hash::default();
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut hash);
    hash
}

/// Where in which conversation a turn began.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Anchor {
    pub conversation: String,
    /// The ID of the conversation's latest record at that time.
    pub record: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TurnState {
    /// Only the snapshot from before the turn has been saved.
    Open,
    Done,
    /// Closed some time after peri was killed, so its changes may include the user's own.
    CutOff,
    /// An undo or a redo has begun, and either can finish the job.
    Partial,
    Undone,
    /// Taken back by a rewind, which another rewind may reverse.
    Rewound,
    /// Undone before a later turn changed files, and so not to be redone.
    Abandoned,
    /// The same for one that was rewound. A rewind can still bring it back.
    LeftBehind,
}

impl TurnState {
    pub fn is_taken_back(self) -> bool {
        matches!(self, Self::Undone | Self::Rewound) || self.is_past_redo()
    }

    pub fn is_past_redo(self) -> bool {
        matches!(self, Self::Abandoned | Self::LeftBehind)
    }
}

const STATES: [(TurnState, &str); 8] = [
    (TurnState::Open, "open"),
    (TurnState::Done, "done"),
    (TurnState::CutOff, "cut"),
    (TurnState::Partial, "partial"),
    (TurnState::Undone, "undone"),
    (TurnState::Rewound, "rewound"),
    (TurnState::Abandoned, "abandoned"),
    (TurnState::LeftBehind, "left"),
];

/// A turn in the store. All of this is in the name of its file.
#[derive(Debug, Clone)]
pub struct Turn {
    micros: u64,
    pub anchor: Anchor,
    pub state: TurnState,
}

impl Turn {
    pub fn starting_now(anchor: Anchor) -> Self {
        let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { micros, anchor, state: TurnState::Open }
    }

    fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.')?;
        let [micros, record, conversation] = stem.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        let (state, _) = STATES.into_iter().find(|(_, name)| *name == extension)?;
        Some(Self {
            micros: micros.parse().ok()?,
            anchor: Anchor { conversation: conversation.into(), record: record.parse().ok()? },
            state,
        })
    }

    fn file_name(&self) -> String {
        let extension = STATES.iter().find(|(state, _)| *state == self.state).map_or("", |(_, name)| name);
        format!("{}-{}-{}.{extension}", self.micros, self.anchor.record, self.anchor.conversation)
    }

    pub fn began(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_micros(self.micros)
    }

    pub fn with_state(&self, state: TurnState) -> Self {
        Self { state, ..self.clone() }
    }
}

/// Keeps every peri from pruning the store.
pub struct Lease(File);

impl Drop for Lease {
    /// Closing is not enough: a child that is just being started has a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// `projects` is the folder of all stores. Its name should change with their format.
    pub fn new(projects: &Path, project: &str) -> Self {
        Self { folder: projects.join(files::digest(project)) }
    }

    pub fn lease(&self) -> io::Result<Lease> {
        let file = self.lock_file()?;
        // A file system without locks is no reason to refuse.
        let _ = file.lock_shared();
        Ok(Lease(file))
    }

    fn lock_file(&self) -> io::Result<File> {
        files::create_folder(&self.folder)?;
        File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join("lock"))
    }

    /// An index that is missing or damaged only means that every file is read again.
    pub fn index(&self) -> Snapshot {
        read(&self.folder.join("index")).unwrap_or_default()
    }

    pub fn save_index(&self, snapshot: &Snapshot) -> io::Result<()> {
        write(&self.folder.join("index"), snapshot)
    }

    pub fn packs(&self) -> HashSet<u64> {
        names_in(&self.folder.join("packs")).filter_map(|name| name.parse().ok()).collect()
    }

    fn pack_path(&self, pack: u64) -> PathBuf {
        self.folder.join("packs").join(pack.to_string())
    }

    pub fn new_pack(&self) -> io::Result<PackWriter> {
        let id = fastrand::u64(..);
        let path = self.pack_path(id);
        Ok(PackWriter {
            file: Mutex::new((BufWriter::with_capacity(1 << 18, temporary_beside(&path)?), 0)),
            id,
            path,
        })
    }

    pub fn contents(&self, blob: &Blob) -> io::Result<Vec<u8>> {
        let mut pack = File::open(self.pack_path(blob.pack))?;
        pack.seek(SeekFrom::Start(blob.offset))?;
        let mut compressed = vec![0; blob.length as usize];
        pack.read_exact(&mut compressed)?;
        // A damaged size could ask for 4 GiB.
        let sized = lz4_flex::block::uncompressed_size(&compressed)
            .ok()
            .filter(|(size, _)| *size as u64 <= LARGEST_FILE);
        let bytes = sized.and_then(|(size, rest)| lz4_flex::block::decompress(rest, size).ok());
        bytes
            .filter(|bytes| hash(bytes) == blob.hash)
            .ok_or_else(|| io::Error::other("its checkpoint is damaged"))
    }

    /// The project's turns, from the oldest.
    pub fn turns(&self) -> Vec<Turn> {
        let mut turns: Vec<_> =
            names_in(&self.folder.join("turns")).filter_map(|name| Turn::parse(&name)).collect();
        turns.sort_by_key(|turn| (turn.micros, turn.state == TurnState::Open));
        // A turn can have been closed without its open file having been removed.
        turns.dedup_by_key(|turn| turn.micros);
        turns
    }

    fn turn_path(&self, turn: &Turn) -> PathBuf {
        self.folder.join("turns").join(turn.file_name())
    }

    /// Saves the snapshot from before `turn`. The turn counts as running for as long as the returned file is open.
    pub fn open_turn(&self, turn: &Turn, before: &Snapshot) -> io::Result<File> {
        write(&self.turn_path(turn), before)?;
        let file = File::open(self.turn_path(turn))?;
        let _ = file.try_lock();
        Ok(file)
    }

    /// The snapshot from before an open turn, unless that turn is still running.
    pub fn abandoned_snapshot(&self, turn: &Turn) -> Option<Snapshot> {
        let path = self.turn_path(turn);
        let is_running = matches!(File::open(&path).ok()?.try_lock(), Err(fs::TryLockError::WouldBlock));
        if is_running { None } else { read(&path).ok() }
    }

    /// Saves what an open turn has changed. A turn that changed nothing is forgotten.
    pub fn close_turn(&self, turn: &Turn, state: TurnState, changes: &[Change]) -> io::Result<()> {
        if !changes.is_empty() {
            write(&self.turn_path(&turn.with_state(state)), &changes)?;
        }
        fs::remove_file(self.turn_path(turn))
    }

    pub fn changes(&self, turn: &Turn) -> io::Result<Vec<Change>> {
        read(&self.turn_path(turn))
    }

    pub fn set_state(&self, turn: &mut Turn, state: TurnState) -> io::Result<()> {
        self.rename(turn, turn.with_state(state))
    }

    pub fn set_record(&self, turn: &mut Turn, record: u64) -> io::Result<()> {
        self.rename(turn, Turn { anchor: Anchor { record, ..turn.anchor.clone() }, ..turn.clone() })
    }

    fn rename(&self, turn: &mut Turn, renamed: Turn) -> io::Result<()> {
        fs::rename(self.turn_path(turn), self.turn_path(&renamed))?;
        *turn = renamed;
        Ok(())
    }

    /// Drops old turns, and the contents that only they needed. This acts once a day, or when the store is too large.
    pub fn prune_if_due(&self) -> io::Result<()> {
        let mark = self.folder.join("pruned");
        if !mark.exists() {
            return fs::write(mark, "");
        }
        if age(&mark) > DAY || self.size_of(&self.packs()) > LARGEST_STORE {
            self.prune(LONGEST_KEPT, LARGEST_STORE)?;
            fs::write(mark, "")?;
            let others = self.folder.with_file_name("");
            for other in names_in(&others).map(|name| Self { folder: others.join(name) }) {
                if age(&other.folder) > LONGEST_KEPT && other.lock_file()?.try_lock().is_ok() {
                    fs::remove_dir_all(&other.folder)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn prune(&self, longest_kept: Duration, largest: u64) -> io::Result<()> {
        let lock = Lease(self.lock_file()?);
        if lock.0.try_lock().is_err() {
            return Ok(());
        }
        let packs_in = |entries: &mut dyn Iterator<Item = &Entry>| -> HashSet<u64> {
            entries.filter_map(Entry::blob).map(|blob| blob.pack).collect()
        };
        let mut needed = packs_in(&mut self.index().0.values());
        // The packs that the index needs may be mostly old versions by now. Without it, the next snapshot starts afresh.
        if self.size_of(&needed) > largest / 2 {
            fs::remove_file(self.folder.join("index"))?;
            needed.clear();
        }
        let mut kept = HashSet::new();
        for turn in self.turns().iter().rev() {
            let path = self.turn_path(turn);
            let mut packs = match turn.state {
                TurnState::Open => packs_in(&mut read::<Snapshot>(&path).unwrap_or_default().0.values()),
                _ => packs_in(&mut self.changes(turn).unwrap_or_default().iter().flat_map(Change::sides)),
            };
            packs.extend(&needed);
            if age(&path) >= longest_kept || (self.size_of(&packs) > largest && !kept.is_empty()) {
                break;
            }
            needed = packs;
            kept.insert(turn.file_name());
        }
        kept.extend(needed.iter().map(u64::to_string));
        for folder in ["turns", "packs"].map(|name| self.folder.join(name)) {
            for name in names_in(&folder).filter(|name| !kept.contains(name)) {
                fs::remove_file(folder.join(name))?;
            }
        }
        Ok(())
    }

    fn size_of(&self, packs: &HashSet<u64>) -> u64 {
        packs
            .iter()
            .filter_map(|pack| self.pack_path(*pack).metadata().ok())
            .map(|metadata| metadata.len())
            .sum()
    }
}

/// A pack that several threads add to. It is discarded unless it is finished.
pub struct PackWriter {
    /// With the number of bytes in it.
    file: Mutex<(BufWriter<NamedTempFile>, u64)>,
    id: u64,
    path: PathBuf,
}

impl PackWriter {
    pub fn add(&self, hash: Hash, bytes: &[u8]) -> io::Result<Blob> {
        let compressed = lz4_flex::block::compress_prepend_size(bytes);
        let (file, length) = &mut *self.file.lock();
        file.write_all(&compressed)?;
        let blob = Blob { hash, pack: self.id, offset: *length, length: compressed.len() as u32 };
        *length += compressed.len() as u64;
        Ok(blob)
    }

    pub fn finish(self) -> io::Result<()> {
        let (file, length) = self.file.into_inner();
        if length > 0 {
            file.into_inner()?.persist(self.path)?;
        }
        Ok(())
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.with_file_name("");
    files::create_folder(&folder)?;
    NamedTempFile::new_in(folder)
}

/// The file starts with a hash of the rest, since one changed byte could have an undo write to the wrong path.
fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = temporary_beside(path)?;
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    file.write_all(&hash(&bytes))?;
    file.write_all(&bytes)?;
    file.persist(path)?;
    Ok(())
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let bytes = fs::read(path)?;
    let whole = bytes.split_first_chunk().filter(|(expected, rest)| **expected == hash(rest));
    whole
        .and_then(|(_, rest)| postcard::from_bytes(rest).ok())
        .ok_or_else(|| io::Error::other(format!("{} is damaged", path.display())))
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default()
}
