//! `run_shell_command`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::Size;
use crate::shell::{Mode, Shell};
use crate::tools::arguments;
use crate::tools::error::ToolError;
use crate::tools::executor::effects::Command;
use crate::tools::executor::{Approved, Preview};
use crate::tools::result::Done;
use crate::tools::tool::Tool;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunShellCommand {
    pub(super) command: String,
    /// What it is for, in a few words
    // The command itself is what the user is shown.
    #[serde(default, rename = "description")]
    _description: String,
    /// The folder to run in
    #[serde(default)]
    pub(super) dir_path: String,
    /// Stop it after this long. Without this, a slow command becomes a job. Jobs have no timeout.
    timeout_seconds: Option<f64>,
    /// Start it as a job and return the job's ID at once
    #[serde(default)]
    is_background: bool,
    /// Run it in a terminal, for programs that prompt. It becomes a job when it waits for input.
    #[serde(default)]
    tty: bool,
    /// If there is a sandbox, ask the user to run it outside
    #[serde(default)]
    outside_sandbox: bool,
    /// Start it as a job that outlives this session, outside any sandbox, if the user wants it left running
    #[serde(default)]
    keep_running: bool,
}

impl Tool for RunShellCommand {
    const NAME: &str = "run_shell_command";
    const MAY_OVERLAP: bool = true;
    type Effect = Command;

    fn description(shell: &Shell) -> String {
        format!(
            "Runs a command in {}. Returns its output (stdout and stderr together; the start and end if long) and exit code. \
             Each call starts fresh in the workspace or dir_path: cd and variables do not carry over. Stdin is closed. {}",
            shell.describe(),
            shell.advice()
        )
    }

    async fn prepare(&self, preview: &mut Preview<'_>) -> Result<Command, ToolError> {
        if self.command.trim().is_empty() {
            return Err(ToolError::Arguments("command is empty".into()));
        }
        if self.keep_running && self.tty {
            return Err(ToolError::Arguments(
                "a terminal closes with peri, so keep_running cannot have tty".into(),
            ));
        }
        let mut command = preview.command(&self.command, &self.dir_path)?;
        command.background = self.is_background || self.keep_running;
        command.leaves_sandbox = self.outside_sandbox || self.keep_running;
        command.timeout = arguments::timeout(self.timeout_seconds.filter(|_| !command.background))?;
        if self.keep_running {
            command.keep_running()?;
        }
        if self.tty {
            command.mode = Mode::Terminal { size: Size::default(), attended: false };
        }
        Ok(command)
    }

    async fn run(self, command: Approved<'_, Command>) -> Result<Done, ToolError> {
        command.run().await
    }
}
