//! `check_async_tasks`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use crate::jobs::{self, Job};
use crate::protocol::{Action, elapsed};
use crate::shell::Shell;
use crate::tools::arguments;
use crate::tools::error::ToolError;
use crate::tools::executor::effects::UseJobs;
use crate::tools::executor::{Approved, Preview};
use crate::tools::result::Done;
use crate::tools::tool::Tool;

const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// After input, the screen is returned once it has been still for this long.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_ECHO: Duration = Duration::from_secs(3);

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
    #[serde(default)]
    task_id: String,
    /// How long to wait (default 60). The job keeps running.
    timeout_seconds: Option<f64>,
    /// Exact text to wait for, in the output since the last write, its echo included
    #[serde(default)]
    until: String,
    /// Keys to write: \n is Enter, \u0003 is Ctrl-C
    #[serde(default)]
    input: String,
}

impl Tool for CheckAsyncTasks {
    const NAME: &str = "check_async_tasks";
    type Effect = UseJobs;

    fn description(_: &Shell) -> String {
        "Manages background jobs. list shows them; peek gives one's state and latest output; cancel stops it; \
         wait returns when it ends, when `until` appears, or at the timeout; write types into a tty job and returns its screen."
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
            Verb::Write if self.input.is_empty() => Err(ToolError::Arguments("write needs input".into())),
            Verb::Write => UseJobs::type_keys(job, &self.input),
            Verb::List | Verb::Peek | Verb::Wait => Ok(UseJobs::observe(heading, job)),
        }
    }

    async fn run(self, effect: Approved<'_, UseJobs>) -> Result<Done, ToolError> {
        let jobs = effect.perform().await?;
        let job = match &jobs[..] {
            [job] if self.action != Verb::List => job,
            jobs => return Ok(list(jobs)),
        };
        let limit = arguments::timeout(self.timeout_seconds)?.unwrap_or(DEFAULT_WAIT);
        let wait = match self.action {
            Verb::List | Verb::Peek | Verb::Cancel => Wait::default(),
            _ if !self.until.is_empty() => effect.wait(wait_for_text(job, &self.until, limit)).await?,
            Verb::Write => effect.wait(wait_for_quiet(job)).await?,
            Verb::Wait => effect.wait(wait_for_end(job, limit)).await?,
        };
        job.mark_reported();
        Ok(Done {
            stable_text: Some(job.state() + &job.tail()),
            waited: wait.took_time && self.action == Verb::Wait,
            ..Done::new(job.state(), wait.note + &job.report())
        })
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
#[derive(Default)]
struct Wait {
    /// A line on why, if the job's state does not say.
    note: String,
    /// False if what was waited for had happened already.
    took_time: bool,
}

async fn wait_for_text(job: &Job, text: &str, limit: Duration) -> Wait {
    let mut took_time = false;
    let mut changes = job.changes();
    let mut cursors = Default::default();
    let searching = async {
        loop {
            // Read first, so that the last search covers all that the job printed.
            let was_running = job.is_running();
            if job.has_printed(text, &mut cursors).await {
                return true;
            } else if !was_running {
                return false;
            }
            took_time = true;
            let _ = changes.changed().await;
        }
    };
    let note = match timeout(limit, searching).await {
        Ok(true) => format!("`{text}` has appeared.\n"),
        Ok(false) => format!("The job ended and `{text}` did not appear.\n"),
        Err(_) => format!("`{text}` did not appear within {}.\n", elapsed(limit)),
    };
    Wait { note, took_time }
}

async fn wait_for_quiet(job: &Job) -> Wait {
    let mut changes = job.changes();
    let settling = async { while job.is_running() && timeout(QUIET, changes.changed()).await.is_ok() {} };
    let _ = timeout(LONGEST_ECHO, settling).await;
    Wait::default()
}

async fn wait_for_end(job: &Job, limit: Duration) -> Wait {
    let took_time = job.is_running();
    let note = match timeout(limit, job.ended()).await {
        Ok(()) => String::new(),
        Err(_) => format!("It did not end within {}.\n", elapsed(limit)),
    };
    Wait { note, took_time }
}
