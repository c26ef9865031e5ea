//! `run_shell_command`.

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::command::Command;
use super::{Card, Done, ToolError, Toolbox, seconds};
use crate::approval::{self, GitGuard, Verdict};
use crate::jobs::Origin;
use crate::model::ToolSpec;
use crate::protocol::Size;
use crate::shell::{Mode, Shell};

pub const NAME: &str = "run_shell_command";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    command: String,
    /// The command itself is what the user is shown.
    #[serde(default, rename = "description")]
    _description: String,
    #[serde(default)]
    dir_path: String,
    timeout_seconds: Option<f64>,
    #[serde(default)]
    is_background: bool,
    #[serde(default)]
    tty: bool,
}

pub fn spec(shell: &Shell) -> ToolSpec {
    let description = format!(
        "Runs a command in {}. Returns its output (stdout and stderr together; the start and end if long) and exit code. \
         Each call starts fresh in the workspace or dir_path: cd and variables do not carry over. Stdin is closed. {}",
        shell.describe(),
        shell.advice()
    );
    let properties = json!({
        "command": {"type": "string"},
        "description": {"type": "string", "description": "What it is for, in a few words"},
        "dir_path": {"type": "string", "description": "The folder to run in"},
        "timeout_seconds": {"type": "number", "description": "Stop it after this long. Without this, a slow command becomes a job. Jobs have no timeout."},
        "is_background": {"type": "boolean", "description": "Start it as a job and return the job's ID at once"},
        "tty": {"type": "boolean", "description": "Run it in a terminal, for programs that prompt. It becomes a job after a few seconds."},
    });
    super::spec(NAME, description, properties, &["command"])
}

impl Toolbox {
    pub(super) async fn run_shell_command(
        &self,
        arguments: Arguments,
        card: &mut Card<'_>,
        cancel: &CancellationToken,
    ) -> Result<Done, ToolError> {
        if arguments.command.trim().is_empty() {
            return Err(ToolError::Arguments("command is empty".into()));
        }
        let mut command = Command::new(self, arguments.command, &arguments.dir_path, Origin::Model)?;
        card.plan(command.action());
        command.background = arguments.is_background;
        command.timeout = seconds(arguments.timeout_seconds.filter(|_| !arguments.is_background))?;
        if arguments.tty {
            command.mode = Mode::Terminal { size: Size::default(), attended: false };
        }
        let verdict =
            if approval::is_plainly_allowed(&self.services.settings.get(), &command.text, &command.shell) {
                Verdict::default()
            } else {
                let (text, shell, folder) =
                    (command.text.clone(), command.shell.clone(), command.folder.clone());
                let judging = self.judge(move |policy| policy.command(&text, &shell, &folder));
                cancel.run_until_cancelled(judging).await.ok_or(ToolError::Interrupted)??
            };
        command.git_guard = verdict.git_guard;
        let Some(edited) = self.approve(card, verdict, cancel).await? else {
            return self.execute(command, card, cancel).await;
        };
        let note = format!("\nThe user changed the command before running it, to: {edited}");
        (command.text, command.git_guard) =
            (edited, command.git_guard.map(|guard| GitGuard { keeps_hooks: true, ..guard }));
        card.plan(command.action());
        let done = self.execute(command, card, cancel).await?;
        Ok(Done { details: done.details + &note, ..done })
    }
}
