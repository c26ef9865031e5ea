//! Reads a flood that no log has room for. Only its end will ever be shown, so most of it need not be cleaned or masked.

use std::time::{Duration, Instant};

use memchr::{memchr, memchr_iter};

use crate::process::Output;

/// How long the live view of a flood can stand still.
const LONGEST: Duration = Duration::from_millis(100);
/// The least that is kept. It is several times the end that is shown, since cleaning shortens text.
const BLOCK: usize = 128 << 10;
/// With fewer lines, a block may be a progress bar that cleans down to nothing.
const FEWEST_LINES: usize = 256;
/// A reader that keeps the pipe empty slows the writer down. This is too short for the runtime's timers.
const PAUSE: Duration = Duration::from_micros(200);

/// What has been read, with whole lines left out of the middle.
#[derive(Default)]
pub struct Skimmed {
    /// Up to the first newline, which may finish a line, a character or a sequence that began earlier.
    pub start: Vec<u8>,
    pub skipped: u64,
    pub end: Vec<u8>,
}

impl Skimmed {
    /// Reads for a short while, to the end of the stream, or until the lines are too long to leave any out.
    pub async fn read(output: &mut Output) -> Self {
        let mut skimmed = Self::default();
        // Blocks are swapped and never copied, because the writer often has to share its core with this reader.
        let (mut block, mut filled) = (vec![0; BLOCK], 0);
        let may_pause = output.enlarge();
        let reading = async {
            let mut yielded = Instant::now();
            while let length @ 1.. = output.read(&mut block[filled..]).await {
                filled += length;
                if filled < BLOCK {
                    std::thread::sleep(if may_pause { PAUSE } else { Duration::ZERO });
                } else if memchr_iter(b'\n', &block).nth(FEWEST_LINES).is_some() {
                    skimmed.replace_end(&mut block);
                    filled = 0;
                } else {
                    break;
                }
                if yielded.elapsed() > PAUSE {
                    tokio::task::yield_now().await;
                    yielded = Instant::now();
                }
            }
        };
        let _ = tokio::time::timeout(LONGEST, reading).await;
        if skimmed.skipped > 0 {
            skimmed.skipped += skimmed.end.drain(..first_line_length(&skimmed.end)).len() as u64;
        }
        skimmed.end.extend_from_slice(&block[..filled]);
        skimmed
    }

    /// Skips the present end in favour of `block`, which becomes room for the next one.
    fn replace_end(&mut self, block: &mut Vec<u8>) {
        let started = if self.start.is_empty() { first_line_length(&self.end) } else { 0 };
        self.start.extend_from_slice(&self.end[..started]);
        self.skipped += (self.end.len() - started) as u64;
        std::mem::swap(&mut self.end, block);
        block.resize(BLOCK, 0);
    }
}

fn first_line_length(bytes: &[u8]) -> usize {
    memchr(b'\n', bytes).map_or(0, |newline| newline + 1)
}
