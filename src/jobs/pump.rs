//! Moves a command's output into its job.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use futures::future::FusedFuture;
use memchr::memmem;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Job;
use super::skim::Skimmed;
use crate::files;
use crate::output::Clixml;
use crate::process::{Daemon, Output};

const CHUNK: usize = 64 * 1024;
/// More than a pipe holds: what comes after this much was written by a detached process.
const MOST_DRAINED: usize = 2 << 20;
const FILE_POLL: Duration = Duration::from_millis(100);

/// Where one of a command's output streams is read from.
pub enum Source {
    Stream(Output),
    /// A log that another program writes, which has to be polled.
    File(PathBuf),
    /// The same, for a log that stays.
    KeptLog(PathBuf),
}

/// A status report that `shell::wrapper` puts in the output, from the far side of a relay.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Report {
    /// The shell has exited and left processes behind.
    Left(i32),
    Exit(i32),
    NoFolder,
}

/// All that the wrapper has reported so far.
#[derive(Debug, Default, PartialEq)]
pub struct Reports {
    pub latest: Option<Report>,
    pub daemons: Vec<Daemon>,
}

impl Reports {
    fn add(&mut self, text: &str) {
        match text.split_once('=') {
            Some(("daemon", daemon)) => {
                let (pid, name) = daemon.split_once(' ').unwrap_or_default();
                self.daemons.extend(pid.parse().ok().map(|pid| Daemon {
                    pid,
                    name: name.to_owned(),
                    is_enclosed: false,
                }));
            }
            Some(("left", code)) => self.latest = Some(Report::Left(code.parse().unwrap_or(-1))),
            Some((_, code)) => self.latest = Some(Report::Exit(code.parse().unwrap_or(-1))),
            None => self.latest = Some(Report::NoFolder),
        }
    }
}

/// What to decode or remove from a stream before the job sees the output.
pub enum Filter {
    None,
    Clixml(Clixml),
    /// What comes before the wrapper has started is from the login shell's start-up files. That is shown only if the
    /// wrapper never does start.
    Reports {
        marker: String,
        held: Vec<u8>,
        has_started: bool,
        reporter: watch::Sender<Reports>,
    },
}

/// Feeds one job from its output streams.
pub struct Pump<'a> {
    job: &'a Job,
    /// The size of the raw logs that PowerShell writes, which count towards the log cap before cleaning.
    file_bytes: AtomicU64,
}

impl<'a> Pump<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, file_bytes: AtomicU64::new(0) }
    }

    /// Copies `source` into the job's stream `index`. Returns at the end of the output, or soon after `gone`
    /// signals that the process tree has ended, even if a detached process still holds the stream.
    pub async fn run(&self, index: usize, source: Source, mut filter: Filter, gone: &CancellationToken) {
        // A filter has to see every byte.
        let skimmable = matches!(filter, Filter::None).then_some(index);
        let mut deliver = |bytes: &[u8]| self.job.feed(index, &filter.apply(bytes));
        match source {
            Source::Stream(output) => {
                if let Some((log, start)) = self.drain_stream(output, skimmable, &mut deliver, gone).await {
                    self.follow_file(&log, start, &mut deliver, gone).await;
                }
            }
            Source::KeptLog(path) => self.follow_file(&path, 0, &mut deliver, gone).await,
            Source::File(path) => {
                self.follow_file(&path, 0, &mut deliver, gone).await;
                let _ = std::fs::remove_file(path);
            }
        }
        deliver(&[]);
    }

    async fn follow_file(
        &self,
        path: &Path,
        start: u64,
        deliver: &mut impl FnMut(&[u8]),
        gone: &CancellationToken,
    ) {
        let mut file = None;
        let mut buffer = vec![0; CHUNK];
        loop {
            let was_gone = gone.is_cancelled();
            file = file.or_else(|| {
                File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file)).ok()
            });
            match file.as_mut().and_then(|file| file.read(&mut buffer).ok()) {
                Some(length @ 1..) => {
                    deliver(&buffer[..length]);
                    self.job.check_log_cap(self.file_bytes.fetch_add(length as u64, Relaxed) + length as u64);
                    tokio::task::yield_now().await;
                }
                _ if was_gone => break,
                _ => drop(gone.run_until_cancelled(sleep(FILE_POLL)).await),
            }
        }
    }

    /// If the job is set to be kept meanwhile, returns its new log and where the unread part of that starts.
    async fn drain_stream(
        &self,
        mut output: Output,
        skimmable: Option<usize>,
        deliver: &mut impl FnMut(&[u8]),
        gone: &CancellationToken,
    ) -> Option<(PathBuf, u64)> {
        let mut buffer = vec![0; CHUNK];
        let mut deadline = pin!(gone.cancelled().then(|()| sleep(Output::DRAIN)).fuse());
        let mut keep_requested = pin!(self.job.keep_requested.notified());
        let mut drained = 0;
        while drained < MOST_DRAINED {
            let overdue = deadline.is_terminated();
            let length = tokio::select! {
                biased;
                () = &mut keep_requested => {
                    keep_requested.set(self.job.keep_requested.notified());
                    match self.keep(Some(&output)) {
                        None => continue,
                        kept => return kept,
                    }
                }
                length = output.read(&mut buffer) => length,
                () = &mut deadline => continue,
                () = std::future::ready(()), if overdue => break,
            };
            if length == 0 {
                deliver(&[]);
                // A job that has closed its output can be kept all the same.
                gone.run_until_cancelled(keep_requested).await?;
                return self.keep(None);
            }
            deliver(&buffer[..length]);
            if let Some(index) =
                skimmable.filter(|&index| !gone.is_cancelled() && self.job.streams()[index].may_skip())
            {
                let skimmed = Skimmed::read(&mut output).await;
                skimmed.start.chunks(CHUNK).for_each(&mut *deliver);
                self.job.streams()[index].skip(skimmed.skipped);
                skimmed.end.chunks(CHUNK).for_each(&mut *deliver);
            }
            drained += if gone.is_cancelled() && !output.has_spooled() { length } else { 0 };
            // A flood must not starve the keyboard.
            tokio::task::yield_now().await;
        }
        output.discard_rest();
        None
    }

    /// Answers the request to keep the job, by starting its own log with what it has printed so far.
    fn keep(&self, output: Option<&Output>) -> Option<(PathBuf, u64)> {
        let request = self.job.keep_request.lock().take()?;
        let start_log = || {
            let mut log = files::append(&request.log)?;
            let earlier = self.job.log_paths().first().and_then(|path| File::open(path).ok());
            let length = earlier.map_or(Ok(0), |mut earlier| std::io::copy(&mut earlier, &mut log))?;
            output.map_or(Ok(()), |output| output.hand_over(log.into())).map(|()| length)
        };
        let started = start_log();
        let length = started.as_ref().ok().copied();
        let _ = request.outcome.send(started.map(drop));
        Some((request.log, length?))
    }
}

impl Filter {
    /// Filters one chunk. An empty chunk marks the end of the stream, and releases any held bytes.
    fn apply<'b>(&mut self, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        match self {
            Self::None => bytes.into(),
            Self::Clixml(clixml) => clixml.feed(bytes, bytes.is_empty()).into(),
            Self::Reports { held, .. } if bytes.is_empty() => std::mem::take(held).into(),
            Self::Reports { marker, held, has_started, reporter } => {
                held.extend_from_slice(bytes);
                if !*has_started {
                    let start = format!("{marker}start;");
                    let Some(at) = memmem::find(held, start.as_bytes()) else {
                        held.drain(..held.len().saturating_sub(CHUNK));
                        return Cow::default();
                    };
                    held.drain(..at + start.len());
                    *has_started = true;
                }
                take_reports(held, marker.as_bytes(), |report| reporter.send_modify(|all| all.add(report)))
                    .into()
            }
        }
    }
}

/// Passes each report in `held` to `found`, and returns the output around the reports. Bytes that may start
/// another report stay in `held`.
fn take_reports(held: &mut Vec<u8>, marker: &[u8], mut found: impl FnMut(&str)) -> Vec<u8> {
    while let Some(start) = memmem::find(held, marker) {
        let body = start + marker.len();
        let Some(length) = held[body..].iter().take(32).position(|&byte| byte == b';') else { break };
        found(&String::from_utf8_lossy(&held[body..body + length]));
        held.drain(start..=body + length);
    }
    let could_begin = |at: &usize| held[*at..].starts_with(marker) || marker.starts_with(&held[*at..]);
    let keep_from =
        (held.len().saturating_sub(marker.len() + 32)..held.len()).find(could_begin).unwrap_or(held.len());
    let kept = held.split_off(keep_from);
    std::mem::replace(held, kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_are_taken_out_however_the_stream_is_split() {
        let stream = b"a\x1e\x1em:left=3;b\x1emore\x1em:exit=3;c";
        for size in 1..stream.len() {
            let mut held = Vec::new();
            let mut output = Vec::new();
            let mut reports = Vec::new();
            for chunk in stream.chunks(size) {
                held.extend_from_slice(chunk);
                output.extend(take_reports(&mut held, b"\x1em:", |report| reports.push(report.to_owned())));
            }
            assert_eq!(output, b"a\x1eb\x1emorec");
            assert_eq!(reports, ["left=3", "exit=3"]);
        }
    }
}
