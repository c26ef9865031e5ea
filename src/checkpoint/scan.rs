//! Takes a snapshot: lists the workspace, and stores the files that have changed since the last one.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::snapshot::{Entry, Omission, Snapshot, Stamp, mode_of};
use super::store::{self, Store};
use crate::files;

pub const LARGEST_FILE: u64 = 256 << 20;
/// Past this, the largest files are left out.
const LARGEST_TOTAL: u64 = 4 << 30;
const MOST_PATHS: usize = 1_000_000;

const REBUILDABLE: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".tox",
    ".nox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".gradle",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
];
/// A folder that holds one of these is a cache or a virtual environment.
const REBUILDABLE_MARKS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];
/// Beside one of these, `target` is a build's output. Elsewhere it can be anything.
const BUILDS_INTO_TARGET: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt", "project.clj"];

/// Lists the files that the repository at the first path tracks inside the given folders of it. `None` if git cannot say.
pub type ListTracked<'a> = &'a (dyn Fn(&Path, &[PathBuf]) -> Option<Vec<PathBuf>> + Sync);

/// How far a scan has got.
#[derive(Default)]
pub struct Progress {
    pub found: AtomicUsize,
    pub recorded: AtomicUsize,
}

pub struct Scan<'a> {
    pub root: &'a Path,
    /// peri's own data folder, in case the workspace contains it.
    pub own_data: &'a Path,
    pub store: &'a Store,
    pub list_tracked: ListTracked<'a>,
    pub progress: &'a Progress,
}

pub struct Scanned {
    pub snapshot: Snapshot,
    pub has_read_files: bool,
    /// The files that have a hard link elsewhere, where a change could not be taken back.
    pub linked_outside: Vec<PathBuf>,
}

/// What a walk has found.
#[derive(Default)]
struct Listing {
    /// Everything but files.
    entries: Vec<(OsString, Entry)>,
    files: Vec<FoundFile>,
    /// The files with several names, each with its inode and how many names it has.
    linked: Vec<(u64, u64, PathBuf)>,
}

struct FoundFile {
    path: OsString,
    size: u64,
    mode: u32,
    stamp: Stamp,
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    previous: &'a Snapshot,
    began: SystemTime,
    listing: Mutex<Listing>,
}

impl Scan<'_> {
    /// The caller must hold a lease on the store.
    pub fn run(&self, previous: &Snapshot) -> io::Result<Scanned> {
        fs::read_dir(self.root)?;
        self.progress.found.store(0, Relaxed);
        self.progress.recorded.store(0, Relaxed);
        let threads = std::thread::available_parallelism().map_or(2, usize::from).min(8);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
        pool.install(|| {
            let walk = Walk { scan: self, previous, began: SystemTime::now(), listing: Mutex::default() };
            walk.folder(Path::new(""), None);
            if self.progress.found.load(Relaxed) > MOST_PATHS {
                return Err(io::Error::other(format!("the workspace has more than {MOST_PATHS} files")));
            }
            walk.add_tracked_files();
            let mut listing = walk.listing.into_inner();
            let linked_outside = linked_outside(std::mem::take(&mut listing.linked));
            let (snapshot, has_read_files) = self.record(listing, previous)?;
            Ok(Scanned { snapshot, has_read_files, linked_outside })
        })
    }

    fn record(
        &self,
        Listing { entries, mut files, .. }: Listing,
        previous: &Snapshot,
    ) -> io::Result<(Snapshot, bool)> {
        let mut snapshot = Snapshot::default();
        snapshot.0.reserve(entries.len() + files.len());
        snapshot.0.extend(entries);
        for file in take_over_budget(&mut files) {
            snapshot.0.insert(file.path, Entry::LeftOut { why: Omission::TooLarge, stamp: file.stamp });
        }
        // Another peri may have pruned the store since `previous` was taken.
        let packs = self.store.packs();
        let mut unknown = Vec::new();
        for file in files {
            match previous.0.get(&file.path) {
                Some(&Entry::File { blob, stamp, .. })
                    if !stamp.is_racy && stamp.matches(file.stamp) && packs.contains(&blob.pack) =>
                {
                    snapshot.0.insert(file.path, Entry::File { mode: file.mode, blob, stamp });
                }
                _ => unknown.push(file),
            }
        }
        if unknown.is_empty() {
            return Ok((snapshot, false));
        }
        self.progress.recorded.store(snapshot.0.len(), Relaxed);
        // For a few files, storing a copy is cheaper than finding out whether they have only moved.
        let known: Vec<_> = match unknown.len() {
            ..64 => unknown.iter().filter_map(|file| previous.0.get(&file.path)).collect(),
            _ => previous.0.values().collect(),
        };
        let stored = known.into_iter().filter_map(Entry::blob).filter(|blob| packs.contains(&blob.pack));
        let stored: HashMap<_, _> = stored.map(|blob| (blob.hash, *blob)).collect();
        let pack = self.store.new_pack()?;
        let store_file = |FoundFile { path, mode, stamp, .. }| {
            self.progress.recorded.fetch_add(1, Relaxed);
            let entry = match files::read(&self.root.join(&path), LARGEST_FILE) {
                Ok(bytes) => {
                    let hash = store::hash(&bytes);
                    let blob = stored.get(&hash).map_or_else(|| pack.add(hash, &bytes), |blob| Ok(*blob))?;
                    Entry::File { mode, blob, stamp }
                }
                Err(_) => Entry::LeftOut { why: Omission::Unreadable, stamp },
            };
            Ok((path, entry))
        };
        snapshot.0.extend(unknown.into_par_iter().map(store_file).collect::<io::Result<Vec<_>>>()?);
        pack.finish()?;
        Ok((snapshot, true))
    }
}

fn linked_outside(mut linked: Vec<(u64, u64, PathBuf)>) -> Vec<PathBuf> {
    linked.sort();
    let incomplete = linked.chunk_by(|a, b| a.0 == b.0).filter(|names| (names.len() as u64) < names[0].1);
    incomplete.flatten().map(|(.., path)| path.clone()).collect()
}

/// Removes and returns the largest files, until the rest are within the budget.
fn take_over_budget(files: &mut Vec<FoundFile>) -> Vec<FoundFile> {
    let mut over: Vec<_> = files.extract_if(.., |file| file.size > LARGEST_FILE).collect();
    let mut total: u64 = files.iter().map(|file| file.size).sum();
    if total > LARGEST_TOTAL {
        files.sort_by(|a, b| (a.size, &a.path).cmp(&(b.size, &b.path)));
    }
    while let Some(largest) = files.pop_if(|_| total > LARGEST_TOTAL) {
        total -= largest.size;
        over.push(largest);
    }
    over
}

impl Walk<'_> {
    /// Lists the folder `path`. `own` is its metadata and why it is left out, if its name says so; `None` for the root.
    fn folder(&self, path: &Path, own: Option<(Metadata, Option<Omission>)>) {
        let full = self.scan.root.join(path);
        if full == self.scan.own_data || self.scan.progress.found.load(Relaxed) > MOST_PATHS {
            return;
        }
        let read = fs::read_dir(&full)
            .and_then(|entries| entries.map(|entry| entry.map(|entry| (entry.file_name(), entry))).collect());
        let is_readable = read.is_ok();
        let children: Vec<(OsString, DirEntry)> = read.unwrap_or_default();
        let has_any = |names: &[&str]| children.iter().any(|(name, _)| is_among(name, names));
        let mut found = Listing::default();
        if let Some((metadata, by_name)) = own {
            // A mark that turns up in a folder of sources must not hide them.
            let is_recorded = || matches!(self.previous.0.get(path.as_os_str()), Some(Entry::Folder { .. }));
            let by_mark = (has_any(REBUILDABLE_MARKS) && !is_recorded()).then_some(Omission::Rebuildable);
            if let Some(why) = by_name.or(by_mark).or((!is_readable).then_some(Omission::Unreadable)) {
                let stamps = children
                    .iter()
                    .filter_map(|(_, child)| child.metadata().ok())
                    .map(|child| Stamp::of(&child, self.began));
                let stamp = stamps.fold(Stamp::of(&metadata, self.began), Stamp::including);
                return self.listing.lock().entries.push((path.into(), Entry::LeftOut { why, stamp }));
            }
            found.entries.push((path.into(), Entry::Folder { mode: mode_of(&metadata) }));
        }
        let mut folders = Vec::new();
        for (name, child) in &children {
            // It has been deleted meanwhile.
            let Ok(metadata) = child.metadata() else { continue };
            let is_built =
                || is_among(name, REBUILDABLE) || (name == "target" && has_any(BUILDS_INTO_TARGET));
            if name == ".git" && !metadata.is_dir() {
                found.entries.push((
                    path.join(name).into(),
                    Entry::LeftOut { why: Omission::Git, stamp: Stamp::of(&metadata, self.began) },
                ));
            } else if !metadata.is_dir() {
                self.add_leaf(path.join(name), &metadata, &mut found);
            } else if name == ".git" {
                folders.push((path.join(name), metadata, Some(Omission::Git)));
            } else {
                folders.push((path.join(name), metadata, is_built().then_some(Omission::Rebuildable)));
            }
        }
        self.scan.progress.found.fetch_add(children.len(), Relaxed);
        drop(children);
        self.keep(found);
        folders.into_par_iter().for_each(|(path, metadata, why)| self.folder(&path, Some((metadata, why))));
    }

    /// Sockets, pipes and devices have no contents, and are passed over.
    fn add_leaf(&self, path: PathBuf, metadata: &Metadata, found: &mut Listing) {
        if metadata.is_file() {
            #[cfg(unix)]
            {
                use std::os::unix::fs::MetadataExt;
                found
                    .linked
                    .extend((metadata.nlink() > 1).then(|| (metadata.ino(), metadata.nlink(), path.clone())));
            }
            let stamp = Stamp::of(metadata, self.began);
            found.files.push(FoundFile {
                path: path.into(),
                size: metadata.len(),
                mode: mode_of(metadata),
                stamp,
            });
        } else if let Ok(target) = fs::read_link(self.scan.root.join(&path)) {
            found.entries.push((path.into(), Entry::Link(target.into())));
        }
    }

    fn keep(&self, mut found: Listing) {
        let mut listing = self.listing.lock();
        listing.entries.append(&mut found.entries);
        listing.files.append(&mut found.files);
        listing.linked.append(&mut found.linked);
    }

    /// A file that git tracks is recorded even inside a folder that looks rebuildable.
    fn add_tracked_files(&self) {
        let root = self.scan.root;
        let mut by_repository = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        for (path, entry) in &self.listing.lock().entries {
            if let Entry::LeftOut { why: Omission::Rebuildable, .. } = entry {
                let folder = root.join(path);
                if let Some(top) = folder.parent().and_then(crate::files::repository_top) {
                    by_repository.entry(top.to_owned()).or_default().push(folder);
                }
            }
        }
        let mut found = Listing::default();
        for (top, folders) in by_repository {
            for file in (self.scan.list_tracked)(&top, &folders).unwrap_or_default() {
                if let (Ok(path), Ok(metadata)) = (file.strip_prefix(root), file.symlink_metadata()) {
                    self.add_leaf(path.to_owned(), &metadata, &mut found);
                }
            }
        }
        self.keep(found);
    }
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known)
}
