//! Tools from MCP servers. This file keeps the list of servers, and `connection` runs each one.

mod call;
mod catalogue;
mod connection;
mod forms;
mod output;
mod schema;
mod sign_in;
mod stdio;
mod tokens;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::service::{Peer, RoleClient};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::catalogue::Offer;
pub use self::catalogue::SEARCH_TOOL;
pub use self::output::ToolOutput;
use crate::output::first_line;
use crate::process::Scratch;
use crate::protocol::{Asker, Events, Level};
use crate::secrets::Secrets;
use crate::settings::{McpServer, SettingsStore};

/// A request to the model waits this long after a server's start for its tools. Those of a slower one join later.
const AWAITED: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("the MCP server {server} {problem}")]
pub struct McpError {
    server: String,
    problem: String,
}

impl McpError {
    fn new(server: &str, problem: impl AsRef<str>) -> Self {
        Self { server: server.to_owned(), problem: first_line(problem.as_ref(), 2000) }
    }
}

/// What the servers are run with.
pub struct Surroundings {
    pub scratch: Arc<Scratch>,
    pub folder: PathBuf,
    pub tokens_folder: PathBuf,
    pub hidden_variables: Vec<String>,
    pub secrets: Arc<Secrets>,
    pub settings: Arc<SettingsStore>,
    pub asker: Arc<Asker>,
    pub events: Events,
    /// There is only one turn, which therefore waits for every server.
    pub waits_for_all: bool,
}

struct Server {
    settings: McpServer,
    state: State,
    /// This stays when the server ends, so that a call can start it again.
    offer: Offer,
    /// The server's last `WWW-Authenticate`, until it is started afresh. It wants the user to sign in.
    challenge: Option<String>,
    /// What the user said when they refused its form. The model gets this with the call's result.
    refusal_note: Option<String>,
    /// Ends the present connection.
    stop: CancellationToken,
}

enum State {
    Starting(Instant),
    Ready {
        peer: Peer<RoleClient>,
        /// Why the last call did not get there.
        unreachable: Option<String>,
    },
    /// It has ended or could not start, as these words say.
    Stopped(String),
}

pub struct Mcp {
    surroundings: Surroundings,
    servers: watch::Sender<BTreeMap<String, Server>>,
    /// The tools that the model has found by searching, oldest first.
    found: Mutex<Vec<String>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Mcp {
    pub fn new(surroundings: Surroundings) -> Arc<Self> {
        Arc::new(Self {
            surroundings,
            servers: Default::default(),
            found: Mutex::default(),
            closing: Default::default(),
            tasks: Default::default(),
        })
    }

    /// Starts, in the background, those that have not been started.
    pub fn start(self: &Arc<Self>, servers: &BTreeMap<String, McpServer>) {
        for (name, settings) in servers {
            if settings.disabled || self.servers.borrow().contains_key(name) {
                continue;
            }
            if !settings.unknown.is_empty() {
                let keys = settings.unknown.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                self.warn(name, &format!("has keys that peri ignores: {keys}"));
            }
            let server = Server {
                settings: settings.clone(),
                state: State::Starting(Instant::now()),
                offer: Offer::default(),
                challenge: None,
                refusal_note: None,
                stop: CancellationToken::new(),
            };
            self.servers.send_modify(|servers| _ = servers.insert(name.clone(), server));
            self.connect(name);
        }
    }

    /// Ends any connection to the server `name`, and begins another.
    fn connect(self: &Arc<Self>, name: &str) {
        self.update(name, |server| {
            std::mem::replace(&mut server.stop, self.closing.child_token()).cancel();
            server.state = State::Starting(Instant::now());
            let connection = connection::Connection::new(self.clone(), name, server.stop.clone());
            self.tasks.spawn(connection.run(server.settings.clone()));
        });
    }

    /// Starts a server afresh, and returns its state in words once it has answered.
    pub async fn restart(self: &Arc<Self>, name: &str) -> Result<String, McpError> {
        self.look(name, |_| ())?;
        self.update(name, |server| server.challenge = None);
        self.connect(name);
        self.started(name).await;
        self.look(name, |server| server.describe(name))
    }

    async fn started(&self, name: &str) {
        let is_starting = |server: &Server| matches!(server.state, State::Starting(_));
        let _ =
            self.servers.subscribe().wait_for(|servers| !servers.get(name).is_some_and(is_starting)).await;
    }

    fn look<T>(&self, name: &str, read: impl FnOnce(&Server) -> T) -> Result<T, McpError> {
        self.servers
            .borrow()
            .get(name)
            .map(read)
            .ok_or_else(|| McpError::new(name, "is not set up. /mcp lists those that are."))
    }

    fn update(&self, name: &str, change: impl FnOnce(&mut Server)) {
        self.servers.send_modify(|servers| _ = servers.get_mut(name).map(change));
    }

    fn warn(&self, name: &str, problem: &str) {
        self.surroundings.events.notice(Level::Warning, format!("The MCP server {name} {problem}"));
    }

    /// Waits briefly for servers that are still starting, so that the next request can offer their tools.
    pub async fn settled(&self) {
        let starting = |servers: &BTreeMap<String, Server>| {
            let start = |(name, server): (&String, &Server)| match server.state {
                State::Starting(at) => Some((at, name.clone())),
                _ => None,
            };
            servers.iter().filter_map(start).collect::<Vec<_>>()
        };
        let patience = if self.surroundings.waits_for_all { connection::STARTUP * 2 } else { AWAITED };
        let latest = starting(&self.servers.borrow()).into_iter().map(|(at, _)| at).max();
        let Some(latest) = latest.filter(|at| at.elapsed() < patience) else { return };
        let mut changes = self.servers.subscribe();
        let all_started = async { changes.wait_for(|servers| starting(servers).is_empty()).await.is_ok() };
        if timeout_at(latest + patience, all_started).await.is_err() {
            let slow: Vec<_> = starting(&self.servers.borrow()).into_iter().map(|(_, name)| name).collect();
            let text =
                format!("Going on without the MCP server {}, which has not answered yet.", slow.join(", "));
            self.surroundings.events.notice(Level::Warning, text);
        }
    }

    /// A line for each server.
    pub fn describe(&self) -> Vec<String> {
        self.servers.borrow().iter().map(|(name, server)| server.describe(name)).collect()
    }

    /// Each server's name, and whether it is one that can be signed in to.
    pub fn names(&self) -> Vec<(String, bool)> {
        self.servers
            .borrow()
            .iter()
            .map(|(name, server)| (name.clone(), server.settings.url.is_some()))
            .collect()
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Server {
    fn describe(&self, name: &str) -> String {
        match &self.state {
            State::Starting(_) => format!("{name}: starting"),
            State::Ready { unreachable: Some(problem), .. } | State::Stopped(problem) => {
                format!("{name}: {problem}")
            }
            State::Ready { .. } => format!("{name}: ready, {}", self.offer.summary()),
        }
    }
}
