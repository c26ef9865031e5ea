//! The logs of results that were too long to show, and that no job holds.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::log::Log;

/// The most that the logs before the latest take together, since the temporary folder is often memory.
const OLD_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct RecentLogs(VecDeque<Log>);

impl RecentLogs {
    /// Writes `text` to a new file in `folder`, and removes the oldest. Returns `None` if it cannot be written.
    pub fn add(&mut self, folder: &Path, text: &str) -> Option<PathBuf> {
        while self.0.iter().map(Log::len).sum::<u64>() > OLD_BYTES {
            self.0.pop_front();
        }
        let mut log =
            Log::new(Some(folder.join(format!("result_{}.log", crate::files::random_id()))), u64::MAX);
        log.open();
        log.append(text);
        log.close();
        self.0.push_back(log);
        self.0.back()?.path().map(Path::to_owned)
    }
}
