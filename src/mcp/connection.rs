//! One connection to a server: start it, list its tools, and notice its end.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ErrorCode, Implementation, ProtocolVersion,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, Peer, RequestContext,
    RoleClient, ServiceError,
};
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, InsufficientScopeError, StreamableHttpClientTransportConfig,
};
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{ClientHandler, ErrorData};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::catalogue::Offer;
use super::stdio::Program;
use super::tokens::Tokens;
use super::{Mcp, State};
use crate::net::root_cause;
use crate::settings::McpServer;

/// Long enough for `npx` to fetch a package.
pub const STARTUP: Duration = Duration::from_secs(60);
const RESUBSCRIBING: Duration = Duration::from_secs(3);
pub const LARGEST_MESSAGE: usize = 16 << 20;

pub type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub struct Connection {
    mcp: Arc<Mcp>,
    name: String,
    stop: CancellationToken,
    tools_changed: Arc<Notify>,
}

/// How a connection has ended.
enum Ending {
    /// The server has not understood the greeting, and may speak the protocol's other era.
    Unwelcome(String),
    Other(String),
}

impl Ending {
    fn words(self) -> String {
        let (Self::Unwelcome(words) | Self::Other(words)) = self;
        words
    }
}

impl ClientHandler for Connection {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("periwinkle", env!("CARGO_PKG_VERSION"));
        info.capabilities.elicitation = serde_json::from_str(r#"{"form": {}}"#).ok();
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let filled = context.ct.run_until_cancelled(self.mcp.fill_in(&self.name, request)).await;
        filled.ok_or_else(|| ErrorData::internal_error("cancelled", None))
    }
}

impl Connection {
    pub fn new(mcp: Arc<Mcp>, name: &str, stop: CancellationToken) -> Self {
        Self { mcp, name: name.to_owned(), stop, tools_changed: Arc::default() }
    }

    pub async fn run(self, server: McpServer) {
        // The first frame comes first.
        tokio::task::yield_now().await;
        let ending =
            self.connect(server).await.unwrap_or_else(|error| format!("could not be started: {error}"));
        if !self.stop.is_cancelled() {
            self.mcp.warn(&self.name, &ending);
            self.mcp.update(&self.name, |server| server.state = State::Stopped(ending));
        }
    }

    async fn connect(&self, server: McpServer) -> Result<String, Failure> {
        let server =
            server.with_variables().map_err(|variable| format!("the variable {variable} is not set"))?;
        match (server.transport.as_deref().map(str::to_lowercase).as_deref(), &server.command, &server.url) {
            (None, Some(command), None) | (Some("stdio"), Some(command), _) => {
                self.over_stdio(command, &server).await
            }
            (None, None, Some(url)) | (Some("http" | "streamable-http"), _, Some(url)) => {
                self.over_http(url, &server).await
            }
            (None | Some("stdio" | "http" | "streamable-http"), ..) => {
                Err("it needs `command` for stdio, or `url` for http".into())
            }
            (Some(other), ..) => {
                Err(format!("its type is `{other}`, and peri speaks `stdio` and `http`").into())
            }
        }
    }

    /// Older programs ignore the newer greeting or die of it, so the older one is tried first.
    async fn over_stdio(&self, command: &str, server: &McpServer) -> Result<String, Failure> {
        let mut lifecycle = ClientLifecycleMode::Initialize;
        loop {
            let (mut program, transport) = Program::start(&self.mcp.surroundings, command, server)?;
            let ending = tokio::select! {
                biased;
                ending = self.serve(server, transport, lifecycle.clone()) => ending,
                exit = program.exited() => Ending::Other(format!("has ended ({exit})")),
            };
            let last_words = program.end().await;
            match ending {
                Ending::Unwelcome(_) if lifecycle == ClientLifecycleMode::Initialize => {
                    lifecycle =
                        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
                }
                ending => return Ok(format!("{}\n{last_words}", ending.words()).trim_end().to_owned()),
            }
        }
    }

    async fn over_http(&self, url: &str, server: &McpServer) -> Result<String, Failure> {
        let builder = crate::net::client_for(url)?;
        let client = tokio::task::spawn_blocking(|| builder.build()).await??;
        let headers = server.headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers.collect::<Result<_, Failure>>()?)
            .max_sse_event_size(LARGEST_MESSAGE)
            .max_json_response_size(LARGEST_MESSAGE);
        let attempt = async |lifecycle| {
            let tokens = Tokens::of(&self.mcp.surroundings, url);
            let (client, config) = (client.clone(), config.clone());
            Ok::<_, Failure>(
                match self.stop.run_until_cancelled(tokens.signed_in(server)).await.transpose()?.flatten() {
                    Some(manager) => {
                        let transport = StreamableHttpClientTransport::with_client(
                            AuthClient::new(client, manager),
                            config,
                        );
                        self.serve(server, transport, lifecycle).await
                    }
                    None => {
                        self.serve(
                            server,
                            StreamableHttpClientTransport::with_client(client, config),
                            lifecycle,
                        )
                        .await
                    }
                },
            )
        };
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        Ok(match attempt(either).await? {
            // The library falls back only after an error, but some servers answer what they do not know with nonsense.
            Ending::Unwelcome(_) => attempt(ClientLifecycleMode::Initialize).await?.words(),
            Ending::Other(words) => words,
        })
    }

    async fn serve(
        &self,
        server: &McpServer,
        transport: impl Transport<RoleClient> + 'static,
        lifecycle: ClientLifecycleMode,
    ) -> Ending {
        let greet = async {
            let service = self
                .clone()
                .serve_with_lifecycle(transport, lifecycle)
                .await
                .map_err(|error| self.refusal(error))?;
            let listed = self.list(server, service.peer()).await;
            listed.map_err(|error| Ending::Other(self.mcp.explain(&self.name, &error)))?;
            Ok(service)
        };
        let life = async {
            let service = match timeout(STARTUP, greet).await {
                Err(_) => {
                    return Ending::Other(format!("did not answer within {} seconds", STARTUP.as_secs()));
                }
                Ok(Err(ending)) => return ending,
                Ok(Ok(service)) => service,
            };
            let peer = service.peer().clone();
            tokio::select! {
                _ = service.waiting() => {}
                _ = async { tokio::join!(self.subscribe(&peer), self.follow_changes(server, &peer)) } => {}
            }
            Ending::Other("has ended".into())
        };
        self.stop.run_until_cancelled(life).await.unwrap_or(Ending::Other(String::new()))
    }

    fn refusal(&self, error: ClientInitializeError) -> Ending {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => self.refusal(*fallback),
            ClientInitializeError::JsonRpcError(error) => {
                Ending::Unwelcome(format!("refused: {}", error.message))
            }
            ClientInitializeError::TransportError { error, .. } => {
                Ending::Other(self.mcp.explain(&self.name, &ServiceError::TransportSend(error)))
            }
            ClientInitializeError::ConnectionClosed(_) => Ending::Other("has ended".into()),
            ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
                let versions: Vec<_> = server_supported.iter().map(ToString::to_string).collect();
                Ending::Other(format!(
                    "speaks only versions of the protocol that peri does not: {}",
                    versions.join(", ")
                ))
            }
            _ => Ending::Unwelcome("does not answer as an MCP server does".into()),
        }
    }

    /// Asks for the tools, and makes the server ready.
    async fn list(&self, server: &McpServer, peer: &Peer<RoleClient>) -> Result<(), ServiceError> {
        let info = peer.peer_info();
        // Some servers have tools without saying so, and one that says so may have no way to list them.
        let mut tools = match peer.list_all_tools().await {
            Err(ServiceError::McpError(error))
                if error.code == ErrorCode::METHOD_NOT_FOUND
                    || info.as_ref().is_some_and(|info| info.capabilities.tools.is_none()) =>
            {
                Vec::new()
            }
            tools => tools?,
        };
        for name in server.enabled_tools.iter().flatten() {
            if !tools.iter().any(|tool| tool.name == **name) {
                self.mcp.warn(&self.name, &format!("has no tool called {name}, which enabled-tools names"));
            }
        }
        tools.retain(|tool| {
            server.enabled_tools.as_ref().is_none_or(|names| names.iter().any(|name| *name == tool.name))
        });
        let (offer, problems) =
            Offer::new(&self.name, tools, info.as_ref().and_then(|info| info.instructions.as_deref()));
        problems.iter().for_each(|problem| self.mcp.warn(&self.name, problem));
        self.mcp.update(&self.name, |server| {
            server.offer = offer;
            server.state = State::Ready { peer: peer.clone(), unreachable: None };
        });
        Ok(())
    }

    /// In the versions without `initialize`, a server announces changes only to a client that has asked.
    async fn subscribe(&self, peer: &Peer<RoleClient>) {
        let announces = peer.peer_info().is_some_and(|info| {
            !info.protocol_version.has_initialize()
                && info.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        });
        let mut was_cut = false;
        if !announces {
            return;
        }
        loop {
            if let Ok(mut changes) =
                peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
            {
                // A server that has restarted may have other tools.
                if was_cut {
                    self.tools_changed.notify_one();
                }
                while let Ok(Some(_)) = changes.next().await {
                    self.tools_changed.notify_one();
                }
            }
            was_cut = true;
            tokio::time::sleep(RESUBSCRIBING).await;
        }
    }

    async fn follow_changes(&self, server: &McpServer, peer: &Peer<RoleClient>) {
        loop {
            self.tools_changed.notified().await;
            // On a failure, the list stays as it was.
            let _ = timeout(STARTUP, self.list(server, peer)).await;
            // A server may announce a change whenever it is asked.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Mcp {
    /// Says what went wrong, in words that follow the server's name. Notes if the server wants the user to sign in.
    pub(super) fn explain(&self, name: &str, error: &ServiceError) -> String {
        let challenge = |cause: &(dyn Error + 'static)| match cause.downcast_ref::<AuthRequiredError>() {
            Some(error) => Some((error.www_authenticate_header.clone(), "wants the user to sign in")),
            None => Some((
                cause.downcast_ref::<InsufficientScopeError>()?.www_authenticate_header.clone(),
                "wants the user to sign in with more rights",
            )),
        };
        let mut causes =
            std::iter::successors(Some(error as &(dyn Error + 'static)), |&cause| cause.source());
        match (causes.find_map(challenge), error) {
            (Some((challenge, want)), _) => {
                self.update(name, |server| server.challenge = Some(challenge));
                format!("{want}: /mcp login {name}")
            }
            (None, ServiceError::TransportSend(_)) => format!("could not be reached: {}", root_cause(error)),
            (None, ServiceError::McpError(error)) => format!("failed: {}", error.message),
            (None, ServiceError::TransportClosed) => "ended before it answered".into(),
            (None, error) => format!("failed: {}", root_cause(error)),
        }
    }
}
