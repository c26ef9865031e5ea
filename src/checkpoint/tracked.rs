//! Asks git which files it tracks. Nothing else about a checkpoint uses git.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::recorder::TrackedFiles;
use crate::process::{Bounds, Invocation, Io, Scratch};
use crate::shell::Host;

const BOUNDS: Bounds = Bounds { time: Duration::from_secs(30), bytes: 256 << 20 };
/// With more folders than this, the command line could be too long, so git lists everything.
const MOST_NAMED: usize = 100;

/// What it takes to run git.
pub struct Git {
    pub host: Arc<Host>,
    pub workspace: PathBuf,
    pub scratch: Arc<Scratch>,
    pub hidden_variables: Vec<String>,
}

impl Git {
    /// The result must be called off the runtime's thread.
    pub(super) fn into_lister(self) -> TrackedFiles {
        let runtime = Handle::current();
        Box::new(move |top, folders| runtime.block_on(self.tracked_files(top, folders)))
    }

    async fn tracked_files(&self, top: &Path, folders: &[PathBuf]) -> Option<Vec<PathBuf>> {
        let options =
            ["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z", "--"].map(String::from);
        let named = folders
            .iter()
            .filter(|_| folders.len() <= MOST_NAMED)
            .filter_map(|folder| folder.strip_prefix(top).ok());
        let invocation = Invocation {
            program: self.host.find_outside("git", &self.workspace)?.into(),
            args: options
                .into_iter()
                .chain(named.map(|folder| folder.to_string_lossy().into_owned()))
                .collect(),
            folder: top.to_owned(),
            env: self.hidden_variables.iter().map(|name| (name.clone(), None)).collect(),
            io: Io::TwoPipes,
            ..Invocation::default()
        };
        let listing = self.scratch.spawner().collect(&invocation, BOUNDS).await.ok()?.stdout;
        let folders: HashSet<_> = folders.iter().map(PathBuf::as_path).collect();
        let files = listing.split(|byte| *byte == 0).map(|name| top.join(path_of(name)));
        Some(files.filter(|file| file.ancestors().skip(1).any(|parent| folders.contains(parent))).collect())
    }
}

fn path_of(name: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(windows)]
    return String::from_utf8_lossy(name).replace('/', "\\").into();
}
