//! Finds in a snapshot what the sandbox must protect: whatever could not be brought back, and likely secrets.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::snapshot::{Entry, Omission, Snapshot};
use crate::files;
use crate::sandbox::Survey;
use crate::secrets::files::{is_in_secret_folder, is_secret};

const SAMPLE: usize = 24;
/// With more linked packages than this, their folder is protected as a whole.
const MOST_PACKAGES: usize = 400;

pub fn survey(root: &Path, snapshot: &Snapshot, linked_outside: &[PathBuf]) -> Survey {
    let irreplaceable = linked_outside.iter().map(|path| root.join(path)).collect();
    let mut survey = Survey { irreplaceable, ..Survey::default() };
    for (path, entry) in &snapshot.0 {
        let full = root.join(path);
        if entry.blob().is_some() && (is_secret(&full) || is_in_secret_folder(path.as_ref())) {
            survey.secrets.push(full);
        } else if let Entry::LeftOut { why, .. } = entry {
            match why {
                Omission::Git => survey.repositories.push(full),
                Omission::TooLarge | Omission::Unreadable => survey.irreplaceable.push(full),
                Omission::Rebuildable => survey.irreplaceable.extend(shared_packages(&full)),
            }
        }
    }
    survey
}

/// pnpm, Bun, uv and conda install by hard links to a store, so a change in place would reach every other project.
fn shared_packages(folder: &Path) -> Vec<PathBuf> {
    if !folder.ends_with("node_modules") {
        let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists());
        return Some(folder.join("lib"))
            .filter(|lib| is_environment && is_mostly_linked(lib))
            .into_iter()
            .collect();
    }
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let packages: Vec<_> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
        .collect();
    // Tools keep their caches beside the packages, and must be able to write those.
    match packages.iter().take(SAMPLE / 2).any(|package| is_mostly_linked(package)) {
        false => Vec::new(),
        true if packages.len() > MOST_PACKAGES => vec![folder.to_owned()],
        true => packages.into_iter().filter(|package| is_mostly_linked(package)).collect(),
    }
}

fn is_mostly_linked(folder: &Path) -> bool {
    let mut walk = WalkBuilder::new(folder);
    let entries = walk
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != "__pycache__")
        .build()
        .flatten();
    let sample = entries
        .take(SAMPLE * 20)
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .take(SAMPLE);
    let links = sample.flat_map(|entry| files::link_count(&std::fs::File::open(entry.path())?));
    links.map(|count| if count > 1 { 2 } else { -1 }).sum::<i32>() > 0
}
