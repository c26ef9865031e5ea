//! How a job is described to people and to models.

use std::fmt::Write;

use super::{Cause, Job, Origin, Phase, Worker};
use crate::output::{Capture, byte_size, first_line, last_lines};
use crate::process::{Daemon, Exit};
use crate::protocol::elapsed;
use crate::sandbox::Ran;

const TAIL_LINES: usize = 60;
const TAIL_BYTES: usize = 6000;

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
    fn sandbox_notes(&self) -> Vec<String> {
        let Some(confinement) = &self.label.confinement else { return Vec::new() };
        let output = self.streams().iter().map(Capture::excerpt).collect::<String>();
        let has_failed = self.exit() != Some(Exit::Code(0));
        confinement.sandbox.notes(&Ran {
            command: &self.label.command,
            folder: self.label.folder.as_ref(),
            output: &output,
            has_failed,
            took: self.age(),
        })
    }

    /// The exit code or signal, what the sandbox has to say, and the process information, a line each.
    pub fn facts(&self) -> String {
        let mut text = match self.exit() {
            Some(Exit::Code(code)) => format!("Exit Code: {code}\n"),
            Some(signal) => format!("Killed by: {signal}\n"),
            None => String::new(),
        };
        text.extend(self.daemon_note().into_iter().chain(self.sandbox_notes()).map(|note| note + "\n"));
        // Writing to a `String` cannot fail.
        let _ = match self.worker {
            Worker::Command { own_pid: pid, .. } if cfg!(unix) => {
                writeln!(text, "PID: {pid}, process group: {pid}")
            }
            Worker::Command { pid, .. } => writeln!(text, "PID: {pid}"),
            Worker::ChildAgent => Ok(()),
        };
        let _ = write!(
            text,
            "Shell: {}\nFolder: {}\nDuration: {}",
            self.label.shell,
            self.label.folder,
            elapsed(self.age())
        );
        text
    }

    /// The last of the output. A child agent's report is given whole.
    pub fn tail(&self) -> String {
        let tail = |stream: &Capture| match self.worker {
            Worker::Command { .. } => last_lines(&stream.excerpt(), TAIL_LINES, TAIL_BYTES).to_owned(),
            Worker::ChildAgent => stream.excerpt(),
        };
        let tails: Vec<_> = self.streams().iter().map(tail).collect();
        match &tails[..] {
            [stdout, stderr] if !stderr.is_empty() => format!("{stdout}\nStderr:\n{stderr}"),
            _ => tails.concat(),
        }
    }

    /// Everything that the model is told of a job.
    pub fn report(&self) -> String {
        let starter = if self.label.origin == Origin::User { " (started by the user)" } else { "" };
        let mut text = format!(
            "Job: {}{starter}\nState: {}\nCommand: {}\n{}\n",
            self.id,
            self.state(),
            first_line(&self.label.command, 300),
            self.facts()
        );
        text.extend(self.log_paths().iter().map(|path| format!("Log: {}\n", path.display())));
        match self.tail() {
            tail if tail.is_empty() => text + "Output: (none)",
            tail if self.has_terminal() => text + "Screen:\n" + &tail,
            tail => text + "Output (the end):\n" + &tail,
        }
    }
}
