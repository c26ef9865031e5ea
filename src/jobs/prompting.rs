//! Waits until a command in a terminal wants input.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::{Job, Worker};
use crate::process::{self, Activity};

/// No event says that a process has begun to wait, so it is looked at after each of these pauses in its output.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How long a program may take to notice input to which it shows no reaction.
const SILENT_REACTION: Duration = Duration::from_millis(250);

impl Job {
    /// Returns when the program waits for input, and never if it has no terminal or has ended.
    pub async fn wants_input(&self) {
        let Worker::Command { pid, has_terminal: true, is_relayed, .. } = self.worker else {
            return std::future::pending().await;
        };
        let mut changes = self.changes();
        let (mut quiet_since, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            if timeout(pause, changes.changed()).await.is_ok() {
                // A flood must not be followed piece by piece.
                sleep(FIRST_PAUSE / 5).await;
                (quiet_since, pause) = (Instant::now(), FIRST_PAUSE);
                continue;
            }
            let Some(discipline) = self.discipline() else { return std::future::pending().await };
            // A relay always listens to its terminal, whatever the far side does.
            let looking = spawn_blocking(move || {
                if is_relayed { Activity::Unknown } else { process::activity(pid, discipline) }
            });
            let activity = looking.await.unwrap_or(Activity::Unknown);
            let (has_reacted, is_at_prompt) = {
                let stream = &self.streams()[0];
                (stream.has_output_since_mark(), stream.is_at_prompt())
            };
            // The less is known, the longer the output has to have been still.
            let needed = match activity {
                Activity::Reading => FIRST_PAUSE,
                Activity::Listening if is_at_prompt => FIRST_PAUSE * 3,
                Activity::Listening => Duration::from_secs(2),
                Activity::Unknown if is_at_prompt => Duration::from_millis(400),
                Activity::Unknown | Activity::Busy => Duration::MAX,
            };
            let quiet = quiet_since.elapsed();
            if quiet >= needed
                && (has_reacted || quiet >= SILENT_REACTION)
                && !changes.has_changed().unwrap_or(true)
            {
                return;
            }
            pause = (quiet / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }
}
