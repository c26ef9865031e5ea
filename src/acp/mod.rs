//! `peri acp`: the Agent Client Protocol on stdin and stdout. Each conversation has a runtime of its own.

mod rpc;
mod session;
mod updates;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, ContentBlock, EmbeddedResourceResource, Error};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::rpc::{Client, Incoming, Reply};
use self::session::{Prompt, Request};
use crate::images::Attachment;
use crate::protocol::{Op, Query};
use crate::runtime::{Options, Resume};
use crate::settings::McpServer;

/// A request that is waiting to be given its `Reply`.
type Pending = Box<dyn FnOnce(Reply) -> Request>;

struct Server {
    options: Options,
    client: Client,
    sessions: HashMap<String, mpsc::UnboundedSender<Request>>,
    /// A new session gives its ID here once it has one.
    opened: mpsc::UnboundedSender<(String, mpsc::UnboundedSender<Request>)>,
    tasks: JoinSet<()>,
}

/// Returns, having ended everything, when the client goes away or an op arrives on `stop`.
pub async fn serve(options: Options, mut stop: mpsc::UnboundedReceiver<Op>) -> io::Result<()> {
    let ((client, mut writing), mut reader) = (Client::on_stdout(), rpc::Reader::on_stdin());
    let (opened, mut newly_opened) = mpsc::unbounded_channel();
    let mut server = Server { options, client, sessions: HashMap::new(), opened, tasks: JoinSet::new() };
    loop {
        tokio::select! {
            biased;
            Some((id, requests)) = newly_opened.recv() => drop(server.sessions.insert(id, requests)),
            Some(_) = server.tasks.join_next() => server.sessions.retain(|_, requests| !requests.is_closed()),
            _ = stop.recv() => break,
            _ = &mut writing => break,
            message = reader.next(&server.client) => match message {
                Some(Incoming { method, params, reply }) => server.dispatch(&method, params, reply),
                None => break,
            },
        }
    }
    let Server { sessions, client, tasks, .. } = server;
    drop((sessions, newly_opened));
    tasks.join_all().await;
    drop(client);
    if !writing.is_finished() {
        let _ = tokio::time::timeout(crate::process::GRACE, writing).await;
    }
    Ok(())
}

/// The parameters of the extension methods.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    session_id: String,
    shell: Option<String>,
    distribution: Option<String>,
    job_id: Option<String>,
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params).map_err(|error| Error::invalid_params().data(json!(error.to_string())))
}

impl Server {
    fn dispatch(&mut self, method: &str, params: Value, reply: Reply) {
        let opening = match method {
            "initialize" => return reply.send(Ok(introduction())),
            "session/new" => {
                parse(params).map(|new: acp::NewSessionRequest| (new.cwd, new.mcp_servers, None))
            }
            "session/load" => parse(params).map(|load: acp::LoadSessionRequest| {
                (load.cwd, load.mcp_servers, Some(load.session_id.to_string()))
            }),
            _ => {
                return match self.request(method, params) {
                    Ok((session, request)) => drop(session.send(request(reply))),
                    Err(error) => reply.fail(error),
                };
            }
        };
        match opening {
            Ok((folder, servers, id)) => self.open(folder, servers, id, reply),
            Err(error) => reply.fail(error),
        }
    }

    fn open(&mut self, folder: PathBuf, servers: Vec<acp::McpServer>, id: Option<String>, reply: Reply) {
        // A conversation that is loaded again must first let go of its file.
        let earlier = id.as_ref().and_then(|id| self.sessions.remove(id));
        let options = Options {
            folder,
            resume: id.map_or(Resume::No, Resume::Id),
            attended: true,
            is_in_editor: true,
            mcp_servers: servers.into_iter().filter_map(mcp_server).collect(),
            ..self.options.clone()
        };
        let client = self.client.clone();
        let opened = self.opened.clone();
        self.tasks.spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.send(Request::Close);
                earlier.closed().await;
            }
            session::run(options, client, reply, opened).await;
        });
    }

    fn request(
        &self,
        method: &str,
        params: Value,
    ) -> Result<(&mpsc::UnboundedSender<Request>, Pending), Error> {
        let named = parse::<Params>(params.clone());
        let required = |field: fn(&Params) -> &Option<String>, name: &str| {
            field(named.as_ref().map_err(Error::clone)?)
                .clone()
                .ok_or_else(|| Error::invalid_params().data(json!(format!("missing field `{name}`"))))
        };
        let ask = |query: Query| Box::new(move |reply| Request::Query(query, reply));
        let request: Pending = match method {
            "session/prompt" => {
                let prompt = read_prompt(parse::<acp::PromptRequest>(params)?.prompt)?;
                Box::new(|reply| Request::Prompt(prompt, reply))
            }
            "session/cancel" => Box::new(|_| Request::Cancel),
            "session/set_config_option" => {
                match (params["configId"].as_str(), params["value"].as_str().map(str::to_owned)) {
                    (Some(updates::SHELL_OPTION), Some(which)) => {
                        Box::new(|reply| Request::SetShell(which, reply))
                    }
                    _ => {
                        return Err(Error::invalid_params()
                            .data(json!("the only option is `shell`, and its value is an ID")));
                    }
                }
            }
            "_periwinkle/shells/list" | "_periwinkle/shells/refresh" => {
                ask(Query::Shells { with_distributions: true })
            }
            "_periwinkle/shells/select" => {
                ask(Query::SelectShell(required(|params| &params.shell, "shell")?))
            }
            "_periwinkle/wsl/open" => {
                ask(Query::OpenDistribution(required(|params| &params.distribution, "distribution")?))
            }
            "_periwinkle/jobs/list" => ask(Query::Jobs),
            "_periwinkle/jobs/end" => ask(Query::EndJob(required(|params| &params.job_id, "jobId")?)),
            _ => return Err(Error::method_not_found()),
        };
        let id = named?.session_id;
        Ok((self.sessions.get(&id).ok_or_else(|| Error::session_not_found(id))?, request))
    }
}

fn introduction() -> acp::InitializeResponse {
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().embedded_context(true).image(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true));
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("periwinkle", env!("CARGO_PKG_VERSION")))
}

fn mcp_server(server: acp::McpServer) -> Option<(String, McpServer)> {
    let literal = McpServer { is_literal: true, ..McpServer::default() };
    match server {
        acp::McpServer::Stdio(server) => {
            let env = server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some((
                server.name,
                McpServer {
                    command: Some(server.command.display().to_string()),
                    args: server.args,
                    env,
                    ..literal
                },
            ))
        }
        acp::McpServer::Http(server) => {
            let headers = server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some((server.name, McpServer { url: Some(server.url), headers, ..literal }))
        }
        // `initialize` does not offer the others.
        _ => None,
    }
}

fn read_prompt(blocks: Vec<ContentBlock>) -> Result<Prompt, Error> {
    let invalid = |problem: &str| Error::invalid_params().data(json!(problem));
    let mut prompt = Prompt::default();
    for block in blocks {
        let mut attach = |encoded: &str| {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| invalid("an image is not in base64"))?;
            let name = (prompt.images.len() + 1).to_string();
            prompt.images.push(Attachment { name: name.clone(), bytes: bytes.into() });
            Ok::<_, Error>(format!(" [image: {name}] "))
        };
        let text = match block {
            ContentBlock::Text(text) => text.text,
            ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
            ContentBlock::Image(image) => attach(&image.data)?,
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    format!("\n<file uri={:?}>\n{}\n</file>\n", file.uri, file.text)
                }
                EmbeddedResourceResource::BlobResourceContents(file)
                    if file.mime_type.as_ref().is_some_and(|kind| kind.starts_with("image/")) =>
                {
                    attach(&file.blob)?
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    format!("\n<file uri={:?}>(binary, not shown)</file>\n", file.uri)
                }
                _ => return Err(invalid("a resource is of an unknown kind")),
            },
            _ => return Err(invalid("a prompt can hold only text, images, links and files")),
        };
        prompt.text += &text;
    }
    Ok(prompt)
}
