//! Tools from MCP servers. Only this module knows the MCP library.

mod connection;
mod output;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, JsonObject, Tool};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::output::ToolOutput;
use crate::files;
use crate::net::root_cause;
use crate::output::first_line;
use crate::process::Scratch;
use crate::protocol::ToolSpec;
use crate::protocol::{Events, Level};
use crate::secrets::Secrets;
use crate::settings::McpServer;

/// A request to the model waits this long after a server's start for its tools. Those of a slower one join later.
const AWAITED: Duration = Duration::from_secs(5);
const LONGEST_CALL: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
#[error("the MCP server {server} {problem}")]
pub struct McpError {
    server: String,
    problem: String,
}

enum State {
    Starting(Instant),
    Ready {
        peer: Peer<RoleClient>,
        /// Each under the name that the model knows it by.
        tools: BTreeMap<String, Tool>,
        /// Why the last call did not get there. An HTTP server may come back, so its tools stay.
        unreachable: Option<String>,
    },
    Failed(String),
}

impl State {
    fn ready(name: &str, server: &McpServer, peer: &Peer<RoleClient>, mut tools: Vec<Tool>) -> Self {
        tools.retain(|tool| {
            server.enabled_tools.as_ref().is_none_or(|names| names.iter().any(|name| *name == tool.name))
        });
        let tools = tools.into_iter().map(|tool| (tool_name(name, &tool.name), tool)).collect();
        Self::Ready { peer: peer.clone(), tools, unreachable: None }
    }
}

pub struct Mcp {
    servers: watch::Sender<BTreeMap<String, State>>,
    scratch: Arc<Scratch>,
    folder: PathBuf,
    hidden_variables: Vec<String>,
    secrets: Arc<Secrets>,
    events: Events,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Mcp {
    pub fn new(
        scratch: Arc<Scratch>,
        folder: PathBuf,
        hidden_variables: Vec<String>,
        secrets: Arc<Secrets>,
        events: Events,
    ) -> Arc<Self> {
        Arc::new(Self {
            servers: Default::default(),
            scratch,
            folder,
            hidden_variables,
            secrets,
            events,
            closing: Default::default(),
            tasks: Default::default(),
        })
    }

    /// Starts, in the background, those that have not been started.
    pub fn start(self: &Arc<Self>, servers: &BTreeMap<String, McpServer>) {
        for (name, server) in servers
            .iter()
            .filter(|(name, server)| !server.disabled && !self.servers.borrow().contains_key(*name))
        {
            self.set(name, State::Starting(Instant::now()));
            self.tasks.spawn(connection::run(self.clone(), name.clone(), server.clone()));
        }
    }

    fn set(&self, name: &str, state: State) {
        if let State::Failed(problem) = &state {
            self.events.notice(Level::Warning, format!("The MCP server {name} {problem}"));
        }
        self.servers.send_modify(|servers| _ = servers.insert(name.to_owned(), state));
    }

    /// Gives servers that have only just been started their moment.
    pub async fn settled(&self) {
        let started = |state: &State| if let State::Starting(at) = state { Some(*at) } else { None };
        let Some(latest) =
            self.servers.borrow().values().filter_map(started).max().filter(|at| at.elapsed() < AWAITED)
        else {
            return;
        };
        let mut changes = self.servers.subscribe();
        let all_started = async {
            changes.wait_for(|servers| servers.values().all(|state| started(state).is_none())).await.is_ok()
        };
        if timeout_at(latest + AWAITED, all_started).await.is_err() {
            let servers = self.servers.borrow();
            let slow: Vec<_> = servers
                .iter()
                .filter(|(_, state)| started(state).is_some())
                .map(|(name, _)| name.as_str())
                .collect();
            self.events.notice(
                Level::Warning,
                format!("Going on without the MCP server {}, which has not answered yet.", slow.join(", ")),
            );
        }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let spec = |(name, tool): (&String, &Tool)| {
            let description = tool.description.as_deref().unwrap_or_default();
            let mut parameters = (*tool.input_schema).clone();
            parameters.remove("$schema");
            ToolSpec {
                name: name.clone(),
                description: description[..description.floor_char_boundary(4000)].to_owned(),
                parameters: parameters.into(),
            }
        };
        self.servers
            .borrow()
            .values()
            .filter_map(|state| if let State::Ready { tools, .. } = state { Some(tools) } else { None })
            .flatten()
            .map(spec)
            .collect()
    }

    fn find(&self, name: &str) -> Option<(String, Peer<RoleClient>, String)> {
        self.servers.borrow().iter().find_map(|(server, state)| match state {
            State::Ready { peer, tools, .. } => {
                Some((server.clone(), peer.clone(), tools.get(name)?.name.to_string()))
            }
            _ => None,
        })
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Returns the result as text, and whether the server calls it an error.
    pub async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, McpError> {
        let (server, peer, tool) = self
            .find(name)
            .ok_or_else(|| McpError { server: format!("of {name}"), problem: "has ended".into() })?;
        let failed =
            |problem: String| McpError { server: server.clone(), problem: first_line(&problem, 2000) };
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(
            CallToolRequestParams::new(tool).with_arguments(arguments),
        ));
        let mut pending = peer
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await
            .map_err(|error| failed(format!("failed: {error}")))?;
        let Some(Ok(answer)) = cancel.run_until_cancelled(timeout(LONGEST_CALL, &mut pending.rx)).await
        else {
            tokio::spawn(pending.cancel(None));
            return Err(failed("did not answer within 10 minutes".into()));
        };
        let problem = match &answer {
            Ok(Err(error @ ServiceError::TransportSend(_))) => {
                Some(format!("could not be reached: {}", root_cause(error)))
            }
            _ => None,
        };
        self.servers.send_modify(|servers| {
            if let Some(State::Ready { unreachable, .. }) = servers.get_mut(&server) {
                unreachable.clone_from(&problem);
            }
        });
        match answer.map_err(|_| failed("ended before it answered".into()))? {
            // As JSON, so that one block of an unknown kind does not lose the others.
            Ok(result) => match serde_json::json!(result) {
                result if result.get("content").or(result.get("structuredContent")).is_some() => {
                    tokio::task::spawn_blocking(move || ToolOutput::of(&result))
                        .await
                        .map_err(|error| failed(error.to_string()))
                }
                _ => Err(failed("gave an answer that is not a tool's result".into())),
            },
            Err(error) => Err(failed(problem.unwrap_or_else(|| format!("failed: {error}")))),
        }
    }

    pub fn describe(&self) -> String {
        let line = |(name, state): (&String, &State)| match state {
            State::Starting(_) => format!("{name}: starting"),
            State::Ready { unreachable: Some(problem), .. } => format!("{name}: {problem}"),
            State::Ready { tools, .. } => format!(
                "{name}: ready, {} tools ({})",
                tools.len(),
                first_line(&tools.values().map(|tool| &*tool.name).collect::<Vec<_>>().join(", "), 300)
            ),
            State::Failed(problem) => format!("{name}: {problem}"),
        };
        let lines: Vec<_> = self.servers.borrow().iter().map(line).collect();
        if lines.is_empty() {
            "No MCP server is set up. Add one under mcp-servers in settings.toml, or in .mcp.json.".into()
        } else {
            lines.join("\n")
        }
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Providers accept only short names of plain characters. A name that had to change is kept unique by a digest.
fn tool_name(server: &str, tool: &str) -> String {
    let name = format!("mcp__{server}__{tool}");
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    if plain == name && name.len() <= 64 { name } else { format!("{plain:.57}_{:.6}", files::digest(&name)) }
}
