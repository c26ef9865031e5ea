//! One runtime's private temporary folder, and the spawner whose watchdog cleans it up.

use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::files;
use crate::process::Spawner;

pub struct Scratch {
    path: PathBuf,
    created: Once,
    spawner: Spawner,
}

impl Scratch {
    /// `peri` is this program. Nothing is created or started yet.
    pub fn new(peri: PathBuf) -> Self {
        let temporary = std::env::temp_dir();
        let path = dunce::canonicalize(&temporary)
            .unwrap_or(temporary)
            .join(format!("peri-{:012x}", fastrand::u64(..1 << 48)));
        Self { spawner: Spawner::new(peri, path.clone()), path, created: Once::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder is created first, because the watchdog's arguments show its name to other users.
    pub fn spawner(&self) -> &Spawner {
        // Without it commands still run; they only have no logs.
        self.created.call_once(|| drop(files::create_folder(&self.path)));
        &self.spawner
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.path);
    }
}
