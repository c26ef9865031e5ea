//! One server's life: start it, list its tools, and notice its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::service::{NotificationContext, RoleClient};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{ClientHandler, ServiceExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Mcp, State};
use crate::net::root_cause;
use crate::output::{Capture, last_lines};
use crate::process::{GRACE, Invocation, Io, Process};
use crate::protocol::Level;
use crate::settings::McpServer;

/// Long enough for `npx` to fetch a package.
const STARTUP: Duration = Duration::from_secs(60);
const LARGEST_MESSAGE: usize = 16 << 20;
const CHUNK: usize = 64 * 1024;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub async fn run(mcp: Arc<Mcp>, name: String, server: McpServer) {
    // The first frame comes first.
    tokio::task::yield_now().await;
    if !server.unknown.is_empty() {
        let keys = server.unknown.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        mcp.events
            .notice(Level::Warning, format!("The MCP server {name} has keys that peri ignores: {keys}"));
    }
    let ending = connect(&mcp, &name, server).await;
    if !mcp.closing.is_cancelled() {
        mcp.set(
            &name,
            State::Failed(ending.unwrap_or_else(|error| format!("could not be started: {error}"))),
        );
    }
}

async fn connect(mcp: &Mcp, name: &str, server: McpServer) -> Result<String, Failure> {
    let server = server.with_variables().map_err(|variable| format!("the variable {variable} is not set"))?;
    match (server.transport.as_deref().map(str::to_lowercase).as_deref(), &server.command, &server.url) {
        (None, Some(command), None) | (Some("stdio"), Some(command), _) => {
            over_stdio(mcp, name, command, &server).await
        }
        (None, None, Some(url)) | (Some("http" | "streamable-http"), _, Some(url)) => {
            over_http(mcp, name, url, &server).await
        }
        (None | Some("stdio" | "http" | "streamable-http"), ..) => {
            Err("it needs `command` for stdio, or `url` for http".into())
        }
        (Some(other), ..) => Err(format!("its type is `{other}`, and peri speaks `stdio` and `http`").into()),
    }
}

/// Hears that a server's tools have changed.
struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

/// Returns how it ended.
async fn serve(
    mcp: &Mcp,
    name: &str,
    server: &McpServer,
    transport: impl Transport<RoleClient> + 'static,
) -> String {
    let changed = Arc::new(Notify::new());
    let greet = async {
        let service = Listener(changed.clone()).serve(transport).await?;
        Ok::<_, Failure>((service.list_all_tools().await?, service))
    };
    let life = async {
        match timeout(STARTUP, greet).await {
            Err(_) => format!("did not answer within {} seconds", STARTUP.as_secs()),
            Ok(Err(error)) => format!("failed: {}", root_cause(&*error)),
            Ok(Ok((tools, service))) => {
                let peer = service.peer().clone();
                mcp.set(name, State::ready(name, server, &peer, tools));
                let follow = async {
                    loop {
                        changed.notified().await;
                        if let Ok(Ok(tools)) = timeout(STARTUP, peer.list_all_tools()).await {
                            mcp.set(name, State::ready(name, server, &peer, tools));
                        }
                        // A server may announce a change whenever it is asked.
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                };
                tokio::select! {
                    _ = service.waiting() => {}
                    () = follow => {}
                }
                "has ended".into()
            }
        }
    };
    mcp.closing.run_until_cancelled(life).await.unwrap_or_default()
}

async fn over_http(mcp: &Mcp, name: &str, url: &str, server: &McpServer) -> Result<String, Failure> {
    let builder = crate::net::client_for(url)?;
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let headers = server
        .headers
        .iter()
        .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
        .collect::<Result<_, Failure>>()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(headers)
        .max_sse_event_size(LARGEST_MESSAGE)
        .max_json_response_size(LARGEST_MESSAGE);
    Ok(serve(mcp, name, server, StreamableHttpClientTransport::with_client(client, config)).await)
}

/// It is started as a command is, so that it too cannot outlive peri.
async fn over_stdio(mcp: &Mcp, name: &str, command: &str, server: &McpServer) -> Result<String, Failure> {
    let folder = server.cwd.as_ref().map_or(mcp.folder.clone(), |cwd| mcp.folder.join(cwd));
    if !folder.is_dir() {
        return Err(format!("its cwd, {}, is not a folder", folder.display()).into());
    }
    let program = which::which_in(command, std::env::var_os("PATH"), &folder)
        .map_err(|error| format!("{command}: {error}"))?;
    let hidden = mcp.hidden_variables.iter().map(|name| (name.clone(), None));
    let env =
        hidden.chain(server.env.iter().map(|(name, value)| (name.clone(), Some(value.into())))).collect();
    let invocation = Invocation {
        program,
        args: server.args.clone(),
        folder,
        env,
        io: Io::Duplex,
        ..Invocation::default()
    };
    let Process { mut tree, mut output, errors, input } = mcp.scratch.spawner().spawn(&invocation)?;
    let (mut errors, input) = errors.zip(input).ok_or("it has no pipes")?;

    let ((from_server, mut incoming), (mut outgoing, to_server)) =
        (tokio::io::duplex(CHUNK), tokio::io::duplex(CHUNK));
    tokio::spawn(async move {
        let mut buffer = vec![0; CHUNK];
        while let length @ 1.. = output.read(&mut buffer).await
            && incoming.write_all(&buffer[..length]).await.is_ok()
        {}
    });
    tokio::spawn(async move {
        let mut buffer = vec![0; CHUNK];
        while let Ok(length @ 1..) = outgoing.read(&mut buffer).await
            && input.send(buffer[..length].to_vec())
        {}
    });
    let mut capture = Capture::new(Default::default(), None, None, 0).masking(mcp.secrets.clone());
    let complaints = tokio::spawn(async move {
        let mut buffer = vec![0; CHUNK];
        while let length @ 1.. = errors.read(&mut buffer).await {
            capture.feed(&buffer[..length]);
            tokio::task::yield_now().await;
        }
        capture.finish(false);
        capture.excerpt()
    });

    let transport =
        AsyncRwTransport::new_client(from_server, to_server).with_max_line_length(LARGEST_MESSAGE);
    let ending = tokio::select! {
        exit = tree.exited() => format!("has ended ({exit})"),
        ending = serve(mcp, name, server, transport) => ending,
    };
    tree.stop(GRACE).await;
    let said = timeout(GRACE / 10, complaints).await.ok().and_then(Result::ok).unwrap_or_default();
    Ok(format!("{ending}\n{}", last_lines(&said, 5, 1000)).trim_end().to_owned())
}
