//! `check_async_tasks`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use crate::jobs::{self, Detail, Job};
use crate::protocol::{Action, elapsed};
use crate::shell::Shell;
use crate::tools::arguments;
use crate::tools::error::ToolError;
use crate::tools::executor::effects::UseJobs;
use crate::tools::executor::{Approved, Preview};
use crate::tools::result::Done;
use crate::tools::tool::Tool;

/// A line may be written in pieces, and what follows the awaited text, such as a port, is often the point.
const REST_OF_LINE: Duration = Duration::from_millis(300);
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// What is typed may start something that never asks for input again.
const DEFAULT_WRITE_WAIT: Duration = Duration::from_secs(15);
const MOST_KEYS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    List,
    Peek,
    Cancel,
    Wait,
    Write,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAsyncTasks {
    action: Verb,
    /// Not needed with only one job running
    #[serde(default)]
    task_id: String,
    /// How long to wait (default 60, for write 15). The job keeps running.
    timeout_seconds: Option<f64>,
    /// Exact text to wait for, in the output since the last write, its echo included
    #[serde(default)]
    until: String,
    /// Text to write; \n is Enter
    #[serde(default)]
    input: String,
    /// Keys to press after input, such as Enter, Esc, Up, Tab, Ctrl-C or F1. Other items are typed as text.
    #[serde(default)]
    keys: Vec<String>,
}

impl Tool for CheckAsyncTasks {
    const NAME: &str = "check_async_tasks";
    type Effect = UseJobs;

    fn description(_: &Shell) -> String {
        "Manages background jobs. Each result has only the output that is new since the last. peek returns at once; \
         wait returns when the job ends, asks for input or prints `until`; write types into a tty job and returns its answer."
            .into()
    }

    async fn prepare(&self, preview: &mut Preview<'_>) -> Result<UseJobs, ToolError> {
        let verb = format!("{:?}", self.action).to_lowercase();
        let heading = Action::Tool {
            name: "Jobs".into(),
            detail: format!("{verb} {}", self.task_id).trim().to_owned(),
        };
        preview.show(heading.clone());
        if self.action == Verb::List {
            return Ok(UseJobs::list(heading));
        }
        let job = preview.job(&self.task_id)?;
        arguments::timeout(self.timeout_seconds)?;
        match self.action {
            Verb::Cancel => Ok(UseJobs::stop(heading, job)),
            Verb::Write if self.input.is_empty() && self.keys.is_empty() => {
                Err(ToolError::Arguments("write needs input or keys".into()))
            }
            Verb::Write if self.keys.len() > MOST_KEYS => {
                Err(ToolError::Arguments(format!("there are more than {MOST_KEYS} keys")))
            }
            Verb::Write => UseJobs::type_keys(job, &self.input, &self.keys),
            Verb::List | Verb::Peek | Verb::Wait => Ok(UseJobs::observe(heading, job)),
        }
    }

    async fn run(self, effect: Approved<'_, UseJobs>) -> Result<Done, ToolError> {
        let jobs = effect.perform().await?;
        let job = match &jobs[..] {
            [job] if self.action != Verb::List => job,
            jobs => return Ok(list(jobs)),
        };
        let default = if self.action == Verb::Write { DEFAULT_WRITE_WAIT } else { DEFAULT_WAIT };
        let limit = arguments::timeout(self.timeout_seconds)?.unwrap_or(default);
        let is_settled = !job.is_running()
            || (!self.until.is_empty() && job.has_printed(&self.until, &mut Default::default()).await);
        let outcome = match self.action {
            Verb::List | Verb::Peek | Verb::Cancel => Outcome::Ended,
            Verb::Wait | Verb::Write => {
                let waited = effect.wait(timeout(limit, self.wait(job))).await?;
                waited.map_or(Outcome::CutShort, |waited| waited.unwrap_or(Outcome::TimedOut))
            }
        };
        let until = &self.until;
        let (note, summary) = match outcome {
            Outcome::Ended if until.is_empty() || !matches!(self.action, Verb::Wait | Verb::Write) => {
                (String::new(), job.state())
            }
            Outcome::Ended => (format!("The job ended and `{until}` did not appear.\n"), job.state()),
            Outcome::Appeared => (format!("`{until}` has appeared.\n"), job.state()),
            Outcome::WantsInput => ("It is waiting for input.\n".into(), "waiting for input".into()),
            Outcome::CutShort => {
                ("The wait was cut short, because the user has sent a message.\n".into(), "cut short".into())
            }
            Outcome::TimedOut => {
                let awaited = match self.action {
                    _ if !until.is_empty() => format!("`{until}` did not appear"),
                    Verb::Write => "it did not ask for more input".into(),
                    _ => "it did not end".into(),
                };
                (
                    format!("Timed out: {awaited} within {}.\n", elapsed(limit)),
                    format!("still running after {}", elapsed(limit)),
                )
            }
        };
        let report = effect.report(job, if self.action == Verb::Peek { Detail::Full } else { Detail::Brief });
        Ok(Done {
            stable_text: Some(job.state() + &report.output),
            waited: self.action == Verb::Wait && !is_settled && outcome != Outcome::WantsInput,
            failed: outcome == Outcome::TimedOut,
            output: report.output,
            is_bounded: true,
            ..Done::new(summary, note + &report.details)
        })
    }
}

impl CheckAsyncTasks {
    async fn wait(&self, job: &Job) -> Outcome {
        if !self.until.is_empty() {
            return wait_for_text(job, &self.until).await;
        }
        let wants_input = async {
            // The model knows of a prompt that it has seen, and may be waiting for the user to answer that.
            let mut changes = job.changes();
            while self.action == Verb::Wait && !job.has_news() {
                let _ = changes.changed().await;
            }
            job.wants_input().await;
        };
        tokio::select! {
            biased;
            () = job.ended() => Outcome::Ended,
            () = wants_input => Outcome::WantsInput,
        }
    }
}

fn list(jobs: &[Arc<Job>]) -> Done {
    Done {
        output: if jobs.is_empty() { "There are no jobs.".into() } else { jobs::lines(jobs) },
        stable_text: Some(jobs.iter().map(|job| job.state()).collect()),
        ..Done::new(format!("{} running", jobs.iter().filter(|job| job.is_running()).count()), "")
    }
}

/// How a wait ended.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ended,
    Appeared,
    WantsInput,
    TimedOut,
    CutShort,
}

async fn wait_for_text(job: &Job, text: &str) -> Outcome {
    let mut changes = job.changes();
    let mut cursors = Default::default();
    loop {
        // Read first, so that the last search covers all that the job printed.
        let was_running = job.is_running();
        if job.has_printed(text, &mut cursors).await {
            let line_ends = async {
                while job.is_running() && job.streams().iter().any(|stream| !stream.partial().is_empty()) {
                    let _ = changes.changed().await;
                }
            };
            // A prompt has no end of line to wait for.
            let _ =
                timeout(if job.has_terminal() { REST_OF_LINE / 10 } else { REST_OF_LINE }, line_ends).await;
            return Outcome::Appeared;
        } else if !was_running {
            return Outcome::Ended;
        }
        let _ = changes.changed().await;
    }
}
