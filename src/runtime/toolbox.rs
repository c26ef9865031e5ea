//! The shell and job tools without a model, for another agent.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::start::{Assembled, assemble, warn_of_settings};
use super::{Options, Resume, StartError, State};
use crate::agent::sandbox_advice;
use crate::checkpoint::Anchor;
use crate::protocol::{Answer, CallId, EventReceiver, FrontEnd, ToolSpec};
use crate::tools::{CallResult, Request};

const OFFERED: [&str; 2] = ["run_shell_command", "check_async_tasks"];

#[derive(Clone)]
pub struct Toolbox {
    state: Arc<State>,
    /// What the checkpoints are filed under.
    conversation: String,
    /// The other agent changes files between calls, so calls that overlap are one turn, and each other call is its own.
    running: Arc<Mutex<usize>>,
}

impl Toolbox {
    pub async fn open(options: Options) -> Result<(Self, EventReceiver), StartError> {
        let options = Options { front_end: FrontEnd::ToolServer, resume: Resume::No, ..options };
        let Assembled { state, agent, events, .. } = assemble(options).await?;
        // No MCP server is started: a project's `.mcp.json` may well name `peri mcp` itself.
        warn_of_settings(&state);
        state.tools.backend().shell()?;
        state.tools.prepare_sandbox();
        Ok((
            Self { state, conversation: agent.conversation.id().to_owned(), running: Arc::default() },
            events,
        ))
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let tools = &self.state.tools;
        let specs = tools.backend().shell().map(|shell| tools.specs(&shell)).unwrap_or_default();
        specs.into_iter().filter(|spec| Self::offers(&spec.name)).collect()
    }

    pub fn offers(tool: &str) -> bool {
        OFFERED.contains(&tool)
    }

    /// What the other agent should know besides the tools' descriptions.
    pub async fn instructions(&self) -> String {
        let backend = self.state.tools.backend();
        let workspace = backend.as_commands_see(backend.workspace());
        let sandbox = sandbox_advice(&self.state.tools).await;
        let logs = if backend.sees_this_machine() {
            ""
        } else {
            "\nLogs are on the machine that runs this server, where your commands cannot read them. Send long output to a file instead."
        };
        format!(
            "Commands start in {workspace}. Jobs end with this server, and a job's end is reported with the next result.\n{sandbox}{logs}"
        )
    }

    pub fn next_call_id(&self) -> CallId {
        self.state.tools.next_call_id()
    }

    /// `can_ask` says whether the caller can put a question to its user. Call `finish` after passing the result on.
    pub async fn call(
        &self,
        id: CallId,
        tool: &str,
        arguments: &Map<String, Value>,
        can_ask: bool,
        cancel: &CancellationToken,
    ) -> CallResult {
        self.state.asker.set_attended(can_ask);
        let mut running = self.running.lock().await;
        if *running == 0 {
            self.state.begin_turn(Anchor { conversation: self.conversation.clone(), record: 0 }).await;
        }
        *running += 1;
        drop(running);
        let hurry = CancellationToken::new();
        let request =
            Request { id, tool, arguments: Some(arguments), room: usize::MAX, hurry, is_in_batch: false };
        self.state.tools.run(request, cancel).await
    }

    /// Records what the calls have changed, once none is running.
    pub async fn finish(&self) {
        let mut running = self.running.lock().await;
        *running -= 1;
        if *running == 0 {
            self.state.end_turn().await;
        }
    }

    /// What has happened since the last call. Each notice is returned only once.
    pub fn take_notices(&self) -> Vec<String> {
        self.state.tools.take_notices()
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        self.state.asker.answer(question, answer);
    }

    pub async fn close(&self) {
        self.state.close().await;
    }
}
