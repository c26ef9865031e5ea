//! `peri mcp`: serves the shell and job tools on stdin and stdout.

mod calls;
mod questions;

use std::io::{self, Write};
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, RoleServer};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, ServerHandler, ServiceExt};
use tokio::sync::mpsc;
use tokio_util::io::InspectReader;

use self::calls::Calls;
use crate::files;
use crate::output::printable;
use crate::protocol::{Event, Level, Op, ToolSpec};
use crate::runtime::{Options, Toolbox};

const LARGEST_MESSAGE: usize = 16 << 20;

struct Server {
    calls: Arc<Calls>,
    instructions: String,
}

/// Returns, having ended everything, when stdin closes or an op arrives on `stop`.
pub async fn serve(options: Options, mut stop: mpsc::UnboundedReceiver<Op>) -> io::Result<()> {
    let (toolbox, mut events) = Toolbox::open(options).await.map_err(io::Error::other)?;
    let calls = Arc::new(Calls::new(toolbox.clone()));
    let server = Server { calls: calls.clone(), instructions: toolbox.instructions().await };
    // The library would wait for the running calls after stdin has closed, so peri watches for that itself.
    let (input, mut forwarded) = tokio::io::duplex(1 << 16);
    let transport =
        AsyncRwTransport::new_server(input, tokio::io::stdout()).with_max_line_length(LARGEST_MESSAGE);
    let mut serving = tokio::spawn(async { Some(server.serve(transport).await.ok()?.waiting().await) });
    let routing = async {
        while let Some(event) = events.next().await {
            match event {
                Event::Notice { level: Level::Warning | Level::Error, text } => warn(&text),
                event => calls.route(event),
            }
        }
    };
    // The library refuses a message that is too long without saying why.
    let mut line_length = 0;
    let mut stdin = InspectReader::new(tokio::io::stdin(), |bytes| {
        let was_allowed = line_length <= LARGEST_MESSAGE;
        line_length =
            memchr::memrchr(b'\n', bytes).map_or(line_length + bytes.len(), |end| bytes.len() - end);
        if was_allowed && line_length > LARGEST_MESSAGE {
            warn(&format!("a message was refused: {}", files::too_large(LARGEST_MESSAGE as u64)));
        }
    });
    tokio::select! {
        _ = tokio::io::copy(&mut stdin, &mut forwarded) => {}
        _ = &mut serving => {}
        _ = stop.recv() => {}
        () = routing => {}
    }
    drop(forwarded);
    calls.cancel_all();
    toolbox.close().await;
    if !serving.is_finished() {
        let _ = tokio::time::timeout(crate::process::GRACE / 4, serving).await;
    }
    Ok(())
}

fn warn(text: &str) {
    let line = format!("peri: {}\n", printable(text));
    // Nobody may be reading.
    tokio::task::spawn_blocking(move || io::stderr().write_all(line.as_bytes()));
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("periwinkle", env!("CARGO_PKG_VERSION"));
        info.instructions = Some(self.instructions.clone());
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |spec: ToolSpec| {
            Tool::new(spec.name, spec.description, spec.parameters.as_object().cloned().unwrap_or_default())
        };
        Ok(ListToolsResult::with_all_items(self.calls.toolbox.specs().into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.calls.serve(request, context).await
    }
}
