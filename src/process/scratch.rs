//! One runtime's private temporary folder, and the spawner whose watchdog removes that folder.

use std::path::{Path, PathBuf};
use std::sync::Once;

use super::Spawner;
use crate::files;

/// A temporary folder that is created with the first command and removed on drop.
pub struct Scratch {
    peri: PathBuf,
    path: PathBuf,
    created: Once,
    spawner: Spawner,
}

impl Scratch {
    /// The name of the folder inside that commands in the sandbox cannot read.
    pub const PRIVATE: &str = "private";

    /// `peri` is this program. Nothing is created or started yet.
    pub fn new(peri: PathBuf) -> Self {
        let temporary = std::env::temp_dir();
        let path = files::canonical(&temporary)
            .unwrap_or(temporary)
            .join(format!("peri-{}", crate::files::random_id()));
        Self { spawner: Spawner::new(peri.clone(), path.clone()), peri, path, created: Once::new() }
    }

    /// For unit tests, which have no `peri` program to start as the watchdog.
    #[cfg(test)]
    pub fn unwatched() -> std::sync::Arc<Self> {
        Self::new("/usr/bin/true".into()).into()
    }

    /// This program.
    pub fn peri(&self) -> &Path {
        &self.peri
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the spawner, creating the folder first, because the watchdog's arguments show the folder's
    /// name to other users.
    pub fn spawner(&self) -> &Spawner {
        // Without the folder, commands still run but have no logs.
        self.created.call_once(|| drop(files::create_folder(&self.path)));
        &self.spawner
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        files::remove_tree(&self.path);
    }
}
