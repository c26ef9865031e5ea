//! One runtime's private temporary folder, and the spawner whose watchdog removes that folder.

use std::path::{Path, PathBuf};
use std::sync::Once;

use super::Spawner;
use crate::files;

/// A temporary folder that is created when it is first needed and removed on drop.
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

    /// Where the folder is or will be. To write there, use `folder`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the folder, once the watchdog is there to remove it if peri is killed.
    pub fn folder(&self) -> &Path {
        self.created.call_once(|| {
            #[cfg(unix)]
            self.spawner.start_watchdog();
            // Without the folder, commands still run but have no logs.
            let _ = files::create_folder(&self.path);
        });
        &self.path
    }

    /// Creates the folder too, which commands can count on.
    pub fn spawner(&self) -> &Spawner {
        self.folder();
        &self.spawner
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        files::remove_tree(&self.path);
    }
}
