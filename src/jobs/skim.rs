//! Reads a flood that no log has room for. Only its end will ever be shown, so most of it need not be cleaned or masked.

use std::time::Duration;

use crate::process::Output;

/// How long the live view of a flood can stand still.
const LONGEST: Duration = Duration::from_millis(50);
/// Several times the end that is shown, since cleaning shortens text.
const KEPT: usize = 64 << 10;
const MOST_HELD: usize = 3 * KEPT;
/// With fewer lines, what is kept may be a progress bar that cleans down to nothing.
const FEWEST_LINES: usize = 128;
/// A reader that keeps the pipe empty slows the writer down. This is too short for the runtime's timers.
const PAUSE: Duration = Duration::from_micros(50);

/// What has been read, with whole lines left out of the middle.
#[derive(Default)]
pub struct Skimmed {
    /// Up to the first newline, which may finish a line, a character or a sequence that began earlier.
    pub start: Vec<u8>,
    pub skipped: u64,
    pub end: Vec<u8>,
}

impl Skimmed {
    /// Reads for a short while, or to the end of the stream.
    pub async fn read(output: &mut Output, buffer: &mut [u8]) -> Self {
        let mut skimmed = Self { end: Vec::with_capacity(MOST_HELD + buffer.len()), ..Self::default() };
        let may_pause = output.enlarge();
        let reading = async {
            while let length @ 1.. = output.read(buffer).await
                && skimmed.push(&buffer[..length])
            {
                if may_pause && length < buffer.len() {
                    std::thread::sleep(PAUSE);
                }
                tokio::task::yield_now().await;
            }
        };
        let _ = tokio::time::timeout(LONGEST, reading).await;
        skimmed
    }

    /// Returns false if there is no more room, because the lines are too long to leave any out.
    fn push(&mut self, bytes: &[u8]) -> bool {
        self.end.extend_from_slice(bytes);
        if self.end.len() < MOST_HELD {
            return true;
        }
        let (old, recent) = self.end.split_at(self.end.len() - KEPT);
        if memchr::memchr_iter(b'\n', recent).nth(FEWEST_LINES).is_none() {
            return false;
        }
        let Some((first, last)) = memchr::memchr(b'\n', old).zip(memchr::memrchr(b'\n', old)) else {
            return false;
        };
        let started = if self.start.is_empty() { first + 1 } else { 0 };
        self.start.extend_from_slice(&old[..started]);
        self.skipped += (last + 1 - started) as u64;
        self.end.drain(..=last);
        true
    }
}
