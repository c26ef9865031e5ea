//! Calls a server's tool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, InputRequest, JsonObject, ServerResult,
};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, ServiceError};
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Mcp, McpError, SEARCH_TOOL, Server, State, ToolOutput};

const LONGEST_CALL: Duration = Duration::from_secs(600);
const LAST_WORDS_TIME: Duration = Duration::from_secs(2);
/// How often a server may answer one call by asking for more.
const MOST_ROUNDS: usize = 10;

impl Mcp {
    /// `name` is the one that the model knows. A server that has ended is started again first.
    pub async fn call(
        self: &Arc<Self>,
        name: &str,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, McpError> {
        if name == SEARCH_TOOL {
            let text =
                self.search(arguments.get("query").and_then(|query| query.as_str()).unwrap_or_default());
            return Ok(ToolOutput { text, ..ToolOutput::default() });
        }
        let prepare = |(server, Server { offer, .. }): (&String, &Server)| {
            let tool = offer.tools.get(name)?;
            let arguments = tool.parameters.restore(arguments.clone());
            Some((
                server.clone(),
                CallToolRequestParams::new(tool.own_name.clone()).with_arguments(arguments),
            ))
        };
        let prepared = self.servers.borrow().iter().find_map(prepare);
        let (server, mut params) =
            prepared.ok_or_else(|| McpError::new(&format!("of {name}"), "no longer has it"))?;
        let failed = |problem: &str| McpError::new(&server, problem);
        let peer = cancel
            .run_until_cancelled(self.peer(&server))
            .await
            .ok_or_else(|| failed("was interrupted"))??;
        for _ in 0..MOST_ROUNDS {
            let wanted =
                match self.send(&server, &peer, params.clone(), cancel).await? {
                    ServerResult::InputRequiredResult(wanted) => wanted,
                    result => {
                        let mut output = read(result)
                            .await
                            .ok_or_else(|| failed("gave an answer that is not a tool's result"))?;
                        self.update(&server, |server| {
                            let note = server.refusal_note.take();
                            output.text.extend(note.map(|note| {
                                format!("\nThe user refused the server's form, and said: {note}")
                            }));
                        });
                        return Ok(output);
                    }
                };
            params.request_state = wanted.request_state;
            params.input_responses = None;
            for (key, request) in wanted.input_requests.into_iter().flatten() {
                let InputRequest::Elicitation(request) = request else {
                    return Err(failed("asked for something that peri does not offer"));
                };
                let filled = cancel.run_until_cancelled(self.fill_in(&server, request.params)).await;
                let filled = filled.ok_or_else(|| failed("was interrupted"))?;
                params.input_responses.get_or_insert_default().insert(key, json!(filled));
            }
        }
        Err(failed("kept asking for more"))
    }

    async fn peer(self: &Arc<Self>, name: &str) -> Result<Peer<RoleClient>, McpError> {
        // An end that has only just happened has not become the server's state yet.
        let has_ended = |server: &Server| match &server.state {
            State::Ready { peer, .. } => peer.is_transport_closed(),
            State::Starting(_) => false,
            State::Stopped(_) => true,
        };
        if self.look(name, has_ended)? {
            self.connect(name);
        }
        self.started(name).await;
        self.look(name, |server| match &server.state {
            State::Ready { peer, .. } => Ok(peer.clone()),
            State::Starting(_) => Err(McpError::new(name, "is starting again. Repeat the call.")),
            State::Stopped(problem) => Err(McpError::new(name, problem.replace('\n', ": "))),
        })?
    }

    /// Waits for a server to end, and returns how it did, with the end of its stderr.
    async fn stopped(&self, name: &str) -> Option<String> {
        let words = |servers: &BTreeMap<String, Server>| match &servers.get(name)?.state {
            State::Stopped(words) => Some(words.clone()),
            _ => None,
        };
        words(&*self.servers.subscribe().wait_for(|servers| words(servers).is_some()).await.ok()?)
    }

    async fn send(
        &self,
        server: &str,
        peer: &Peer<RoleClient>,
        params: CallToolRequestParams,
        cancel: &CancellationToken,
    ) -> Result<ServerResult, McpError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let answer = match peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
            Ok(mut pending) => match cancel.run_until_cancelled(timeout(LONGEST_CALL, &mut pending.rx)).await
            {
                Some(Ok(answer)) => answer.unwrap_or(Err(ServiceError::TransportClosed)),
                _ => {
                    tokio::spawn(pending.cancel(None));
                    return Err(McpError::new(server, "did not answer within 10 minutes"));
                }
            },
            Err(error) => Err(error),
        };
        if matches!(answer, Err(ServiceError::TransportClosed))
            && let Ok(Some(last_words)) = timeout(LAST_WORDS_TIME, self.stopped(server)).await
        {
            return Err(McpError::new(
                server,
                format!(
                    "ended before it answered{}",
                    last_words.trim_start_matches("has ended").replace('\n', ": ")
                ),
            ));
        }
        let is_unreachable = matches!(answer, Err(ServiceError::TransportSend(_)));
        let answer = answer.map_err(|error| self.explain(server, &error));
        self.update(server, |server| {
            if let State::Ready { unreachable, .. } = &mut server.state {
                *unreachable = answer.as_ref().err().filter(|_| is_unreachable).cloned();
            }
        });
        answer.map_err(|problem| McpError::new(server, problem))
    }
}

/// Reads `result` as JSON, so that one block of an unknown kind does not lose the others.
async fn read(result: ServerResult) -> Option<ToolOutput> {
    let result = json!(result);
    result.get("content").or(result.get("structuredContent"))?;
    tokio::task::spawn_blocking(move || ToolOutput::of(&result)).await.ok()
}
