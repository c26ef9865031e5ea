//! How a job is described to people and to models.

use super::{Cause, Job, Origin, Phase, Worker};
use crate::output::{Capture, byte_size, first_line, last_lines};
use crate::process::{Daemon, Exit};
use crate::protocol::elapsed;
use crate::sandbox::Ran;

const TAIL_LINES: usize = 60;
const TAIL_BYTES: usize = 6000;

/// The shell and the folder that the prompt names, which a result need not repeat.
pub struct Usual {
    pub shell: String,
    pub folder: String,
}

/// How much a report says besides the job's state and its new output.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    /// The command too.
    Notice,
    /// The command and the log.
    Full,
}

pub struct Report {
    pub output: String,
    pub details: String,
}

impl Job {
    /// How the shell ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        match self.phase() {
            Phase::Running => None,
            Phase::Lingering { exit, .. } => Some(exit),
            Phase::Ended(ending) => ending.exit,
        }
    }

    /// A few words on how the job stands, such as `running` or `exit 1`.
    pub fn state(&self) -> String {
        let ending = match self.phase() {
            Phase::Running | Phase::Lingering { .. } => return "running".into(),
            Phase::Ended(ending) => ending,
        };
        match (ending.cause, ending.failure, ending.exit) {
            (Some(Cause::Timeout(limit)), ..) => format!("timed out after {}", elapsed(limit)),
            (Some(Cause::Interrupt), ..) => "interrupted by the user".into(),
            (Some(Cause::Cancelled(Origin::User)), ..) => "ended by the user".into(),
            (Some(Cause::Cancelled(Origin::Model)), ..) => "cancelled".into(),
            (Some(Cause::LogCap(cap)), ..) => {
                format!("killed: its log passed {} (shell-background-log-max-bytes)", byte_size(cap))
            }
            (Some(Cause::Shutdown), ..) => "stopped at exit".into(),
            (None, Some(failure), _) => format!("failed: {failure}"),
            (None, None, Some(exit)) => exit.to_string(),
            (None, None, None) => "finished".into(),
        }
    }

    /// One line for a list.
    pub fn summary(&self) -> String {
        format!(
            "{} · {} · {} · {}",
            self.id,
            self.state(),
            elapsed(self.age()),
            first_line(&self.label.command, 80)
        )
    }

    /// Names the daemons that the command has left, if there are any.
    pub(super) fn daemon_note(&self) -> Option<String> {
        let daemons = Some(self.daemons()).filter(|daemons| !daemons.is_empty())?;
        let fate = if daemons[0].is_enclosed { "runs until peri exits" } else { "will outlive peri" };
        Some(format!("Detached, and {fate} unless killed: {}", Daemon::list(&daemons)))
    }

    /// Where the sandbox has been in the command's way, as far as that can be told.
    fn sandbox_notes(&self, output: &str) -> Vec<String> {
        let Some(confinement) = &self.label.confinement else { return Vec::new() };
        let has_failed = self.exit() != Some(Exit::Code(0));
        confinement.sandbox.notes(&Ran {
            command: &self.label.command,
            folder: self.label.folder.as_ref(),
            output,
            has_failed,
            took: self.age(),
        })
    }

    /// Says which of the withheld variables the command seems to have wanted.
    fn withheld_notes(&self, output: &str) -> Vec<String> {
        let has_failed = self.exit().is_some_and(|exit| exit != Exit::Code(0));
        let lower = if has_failed && !self.label.withheld.is_empty() {
            last_lines(output, 30, 4000).to_lowercase()
        } else {
            String::new()
        };
        let is_wanted = |name: &&String| {
            let provider = name.split('_').next().unwrap_or_default().to_lowercase();
            let asks_for_key = ["api key", "api_key", "apikey"].iter().any(|phrase| lower.contains(phrase));
            self.label.command.contains(*name)
                || lower.contains(&name.to_lowercase())
                || (asks_for_key && lower.contains(&provider))
        };
        let note = |name| {
            format!(
                "{name} is a secret, so peri removed it from the command's environment. The user can let it through with shell-pass-env."
            )
        };
        self.label.withheld.iter().filter(is_wanted).take(3).map(note).collect()
    }

    /// Warns of the log's cap once half of it is used.
    fn cap_note(&self) -> Option<String> {
        const REMEDY: &str = "Send such output to a file instead.";
        let logged = self.log_length();
        match (self.cause(), self.log_cap()) {
            (Some(Cause::LogCap(_)), _) => Some(REMEDY.into()),
            (_, Some(cap)) if self.is_running() && logged > cap / 2 => Some(format!(
                "It has printed {}, and is killed when that passes {}. {REMEDY}",
                byte_size(logged),
                byte_size(cap)
            )),
            _ => None,
        }
    }

    /// The exit code or signal and the process information on one line, and then a line for anything unusual.
    pub fn facts(&self, usual: &Usual) -> String {
        let exit = self.exit().map(|exit| match exit {
            Exit::Code(code) => format!("Exit Code: {code}"),
            signal => format!("Killed by: {signal}"),
        });
        let process = match self.worker {
            // On Unix the command leads a process group of the same number.
            Worker::Command { own_pid, .. } => {
                Some(format!("{} {own_pid}", if cfg!(unix) { "PID/PGID" } else { "PID" }))
            }
            Worker::ChildAgent => None,
        };
        let first: Vec<_> = exit.into_iter().chain(process).chain([elapsed(self.age())]).collect();
        let mut lines = vec![first.join(", ")];
        lines.extend((self.label.shell != usual.shell).then(|| format!("Shell: {}", self.label.shell)));
        lines.extend((self.label.folder != usual.folder).then(|| format!("Folder: {}", self.label.folder)));
        let output = self.streams().iter().map(Capture::excerpt).collect::<String>();
        lines
            .extend(self.daemon_note().into_iter().chain(self.cap_note()).chain(self.sandbox_notes(&output)));
        lines.extend(self.withheld_notes(&output));
        lines.join("\n")
    }

    /// The last of the output, for the user. A child agent's report is given whole.
    pub fn tail(&self) -> String {
        let tail = |stream: &Capture| match self.worker {
            Worker::Command { .. } => last_lines(&stream.excerpt(), TAIL_LINES, TAIL_BYTES).to_owned(),
            Worker::ChildAgent => stream.excerpt(),
        };
        join_streams(self.streams().iter().map(tail).collect())
    }

    /// The output that the model has not been shown, which then counts as shown.
    pub fn news(&self) -> String {
        join_streams(
            self.streams()
                .iter()
                .zip(&mut *self.seen.lock())
                .map(|(stream, seen)| stream.news(seen))
                .collect(),
        )
    }

    /// Whether anything has arrived since the model last looked.
    pub fn has_news(&self) -> bool {
        self.streams().iter().zip(&*self.seen.lock()).any(|(stream, seen)| stream.has_news(seen))
    }

    /// How the job stands, and what is new in its output. If the job has ended, no notice of that follows.
    pub fn report(&self, usual: &Usual, detail: Detail) -> Report {
        self.mark_reported();
        let mut output = self.news();
        // Nobody has asked for a notice, so it is kept short.
        let tail = last_lines(&output, TAIL_LINES, TAIL_BYTES);
        let left_out = output.trim_end_matches('\n').len() - tail.len();
        if detail == Detail::Notice && left_out > 0 && self.worker != Worker::ChildAgent {
            output = format!("[… {} left out …]\n{tail}", byte_size(left_out as u64));
        }
        let starter = if self.label.origin == Origin::User { " (started by the user)" } else { "" };
        let mut lines = vec![format!("{}{starter}: {}", self.id, self.state())];
        lines.extend(
            (detail != Detail::Brief).then(|| format!("Command: {}", first_line(&self.label.command, 300))),
        );
        lines.push(self.facts(usual));
        if detail == Detail::Full || output.contains(" left out …]") {
            lines.extend(self.log_paths().iter().map(|path| format!("Log: {}", path.display())));
        }
        lines.extend(output.is_empty().then(|| "(no new output)".into()));
        Report { output, details: lines.join("\n") }
    }
}

fn join_streams(texts: Vec<String>) -> String {
    match &texts[..] {
        [stdout, stderr] if !stderr.is_empty() => format!("{stdout}\nStderr:\n{stderr}"),
        _ => texts.concat(),
    }
}
