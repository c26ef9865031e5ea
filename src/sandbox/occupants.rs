//! The commands that still have a process in the sandbox.

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Default)]
pub struct Occupants {
    /// In the order of their start. Each is cancelled when its command has ended.
    ends: Mutex<Vec<CancellationToken>>,
    entered: Notify,
}

impl Occupants {
    /// Counts a command until the guard is dropped.
    pub fn enter(&self) -> DropGuard {
        let ended = CancellationToken::new();
        self.ends.lock().push(ended.clone());
        self.entered.notify_one();
        ended.drop_guard()
    }

    fn newest(&self) -> Option<CancellationToken> {
        let mut ends = self.ends.lock();
        ends.retain(|ended| !ended.is_cancelled());
        ends.last().cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.newest().is_none()
    }

    /// Is cancelled when the command that started last has ended, or at once if there is none.
    pub fn newest_ended(&self) -> CancellationToken {
        self.newest().unwrap_or_else(|| {
            let ended = CancellationToken::new();
            ended.cancel();
            ended
        })
    }

    pub async fn wait_for_any(&self) {
        while self.is_empty() {
            self.entered.notified().await;
        }
    }
}
