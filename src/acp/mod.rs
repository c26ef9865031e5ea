//! `peri acp`: the Agent Client Protocol on stdin and stdout. Each conversation has a runtime of its own.

mod options;
mod prompt;
mod rpc;
mod session;
mod updates;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, Error};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::prompt::Prompt;
use self::rpc::{Client, Incoming, Reply};
use self::session::Request;
use crate::history::{History, Saved};
use crate::protocol::{FrontEnd, Op, Query};
use crate::runtime::{Options, Resume};
use crate::settings::{McpServer, Places};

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
            "initialize" => {
                return reply
                    .send(Ok(introduction(params["clientCapabilities"]["auth"]["terminal"] == true)));
            }
            // Whether the user has done what the method says shows at the next prompt.
            "authenticate" => return reply.send(Ok(acp::AuthenticateResponse::new())),
            "session/list" => {
                let cwd = params["cwd"].as_str().map(PathBuf::from);
                return drop(self.tasks.spawn_blocking(move || reply.send(list_sessions(cwd))));
            }
            "session/close" => return self.close(params["sessionId"].as_str().unwrap_or_default(), reply),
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

    /// Answers once the session's jobs and servers have ended, and its conversation can be opened again.
    fn close(&mut self, id: &str, reply: Reply) {
        let Some(session) = self.sessions.remove(id) else {
            return reply.fail(Error::session_not_found(id.to_owned()));
        };
        self.tasks.spawn(async move {
            end(session).await;
            reply.send(Ok(acp::CloseSessionResponse::new()));
        });
    }

    fn open(&mut self, folder: PathBuf, servers: Vec<acp::McpServer>, id: Option<String>, reply: Reply) {
        // A conversation that is loaded again must first let go of its file.
        let earlier = id.as_ref().and_then(|id| self.sessions.remove(id));
        let options = Options {
            folder,
            resume: id.map_or(Resume::No, Resume::Id),
            attended: true,
            front_end: FrontEnd::Editor,
            mcp_servers: servers.into_iter().filter_map(mcp_server).collect(),
            ..self.options.clone()
        };
        let client = self.client.clone();
        let opened = self.opened.clone();
        self.tasks.spawn(async move {
            if let Some(earlier) = earlier {
                end(earlier).await;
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
                let prompt = Prompt::read(parse::<acp::PromptRequest>(params)?.prompt)?;
                Box::new(|reply| Request::Prompt(prompt, reply))
            }
            "session/cancel" => Box::new(|_| Request::Cancel),
            "session/set_config_option" => {
                let named = params["configId"].as_str().zip(params["value"].as_str());
                let problem = json!("the options are `shell`, `mode` and `model`, and a value is one's ID");
                let setter = named.and_then(|(id, value)| options::setter(id, value.to_owned()));
                let setter = setter.ok_or(Error::invalid_params().data(problem))?;
                Box::new(|reply| Request::SetOption(setter, reply))
            }
            "session/set_mode" => {
                let mode = parse::<acp::SetSessionModeRequest>(params)?.mode_id.to_string();
                Box::new(|reply| Request::SetMode(mode, reply))
            }
            "_periwinkle/shells/list" | "_periwinkle/shells/refresh" => ask(Query::Shells),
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

async fn end(session: mpsc::UnboundedSender<Request>) {
    let _ = session.send(Request::Close);
    session.closed().await;
}

/// `has_terminal` says that the client can run peri in a terminal of its own.
fn introduction(has_terminal: bool) -> acp::InitializeResponse {
    let (id, name) = ("login", "Connect a model");
    let sign_in = if has_terminal {
        acp::AuthMethod::Terminal(acp::AuthMethodTerminal::new(id, name).args(vec!["--login".into()]))
    } else {
        let steps = "Run `peri acp --login` in a terminal, choose a model and give its key.";
        acp::AuthMethod::Agent(acp::AuthMethodAgent::new(id, name).description(steps))
    };
    let sessions = acp::SessionCapabilities::new().list(acp::SessionListCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .session_capabilities(sessions.close(acp::SessionCloseCapabilities::new()))
        .prompt_capabilities(acp::PromptCapabilities::new().embedded_context(true).image(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true));
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .auth_methods(vec![sign_in])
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

/// Lists the saved conversations of the folder `cwd`, or of every folder on this machine.
fn list_sessions(cwd: Option<PathBuf>) -> Result<acp::ListSessionsResponse, String> {
    let root = Places::of_user().map_err(|error| error.to_string())?.conversations();
    let saved = match cwd.as_ref().map(dunce::canonicalize) {
        Some(Ok(folder)) => History::new(root, folder.display().to_string()).list(),
        Some(Err(_)) => Vec::new(),
        None => History::list_all(&root),
    };
    let info = |saved: Saved| {
        // A remote project's name is no path.
        let folder =
            cwd.clone().or(Some(PathBuf::from(saved.project)).filter(|folder| folder.is_absolute()))?;
        let time = chrono::DateTime::<chrono::Utc>::from(saved.modified).to_rfc3339();
        Some(acp::SessionInfo::new(saved.id, folder).title(saved.title).updated_at(time))
    };
    Ok(acp::ListSessionsResponse::new(saved.into_iter().filter_map(info).collect()))
}
