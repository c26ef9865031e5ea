//! A server that is a program. It is started as a command is, so that it too cannot outlive peri.

use std::ffi::OsString;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rmcp::model::ServerJsonRpcMessage;
use rmcp::service::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Surroundings;
use super::connection::{Failure, LARGEST_MESSAGE};
use crate::output::{Capture, last_lines};
use crate::process::{Exit, GRACE, Invocation, Io, Output, Process, Tree};
use crate::settings::McpServer;

const CHUNK: usize = 64 * 1024;

/// A reply's own ID, at its start or its end, for when the rest is not JSON.
static REPLY_ID: LazyLock<Regex> = LazyLock::new(|| {
    let version = r#"(?:"jsonrpc" *: *"2.0" *,? *)?"#;
    let id = r#""id" *: *([0-9]+) *"#;
    Regex::new(&format!(
        r#"(?-u)^ *\{{ *{version}{id}, *{version}"(?:result|error)"|{id}(?:, *{version})?\}}\s*$"#
    ))
    .expect("the pattern is valid")
});

type Transport = AsyncRwTransport<RoleClient, DuplexStream, DuplexStream>;

pub struct Program {
    tree: Tree,
    /// Holds the program's stdin open.
    writing: AbortOnDropHandle<()>,
    complaints: JoinHandle<String>,
}

impl Program {
    pub fn start(
        surroundings: &Surroundings,
        command: &str,
        server: &McpServer,
    ) -> Result<(Self, Transport), Failure> {
        let invocation = invocation(surroundings, command, server)?;
        let Process { tree, output, errors, input } = surroundings.scratch.spawner().spawn(&invocation)?;
        let (mut errors, input) = errors.zip(input).ok_or("it has no pipes")?;
        let ((from_server, incoming), (mut outgoing, to_server)) =
            (tokio::io::duplex(CHUNK), tokio::io::duplex(CHUNK));
        tokio::spawn(pass_on_lines(output, incoming));
        let writing = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut buffer = vec![0; CHUNK];
            while let Ok(length @ 1..) = outgoing.read(&mut buffer).await
                && input.send(buffer[..length].to_vec())
            {}
        }));
        let mut capture =
            Capture::new(Default::default(), None, None, 0).masking(surroundings.secrets.clone());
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
        Ok((Self { tree, writing, complaints }, transport))
    }

    pub async fn exited(&mut self) -> Exit {
        self.tree.exited().await
    }

    /// Closes its stdin, and signals it only if that does not end it. Returns the last of its stderr.
    pub async fn end(mut self) -> String {
        drop(self.writing);
        let _ = timeout(GRACE * 3 / 4, self.tree.exited()).await;
        self.tree.stop(GRACE * 3 / 4).await;
        let said = timeout(GRACE / 10, self.complaints).await.ok().and_then(Result::ok).unwrap_or_default();
        last_lines(&said, 5, 1000).to_owned()
    }
}

fn invocation(surroundings: &Surroundings, command: &str, server: &McpServer) -> Result<Invocation, Failure> {
    let folder = surroundings.folder.join(server.cwd.as_deref().unwrap_or_default());
    if !folder.is_dir() {
        return Err(format!("its cwd, {}, is not a folder", folder.display()).into());
    }
    let is_path = |name: &str| name == "PATH" || (cfg!(windows) && name.eq_ignore_ascii_case("PATH"));
    let own_path = server.env.iter().find(|(name, _)| is_path(name)).map(|(_, value)| OsString::from(value));
    let program = which::which_in(command, own_path.or(std::env::var_os("PATH")), &folder)
        .map_err(|error| format!("{command}: {error}"))?;
    let hidden = surroundings.hidden_variables.iter().map(|name| (name.clone(), None));
    let env =
        hidden.chain(server.env.iter().map(|(name, value)| (name.clone(), Some(value.into())))).collect();
    Ok(Invocation {
        program,
        args: server.args.clone(),
        folder,
        env,
        io: Io::Duplex,
        ..Invocation::default()
    })
}

/// The library skips a line that it cannot parse, and would wait for that reply for ever. So an error takes its place.
async fn pass_on_lines(mut output: Output, mut incoming: DuplexStream) -> std::io::Result<()> {
    let (mut buffer, mut line) = (vec![0; CHUNK], Vec::new());
    let mut is_oversized = false;
    while let length @ 1.. = output.read(&mut buffer).await {
        for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            // The library refuses these itself.
            is_oversized |= line.len() > LARGEST_MESSAGE;
            let is_whole = piece.ends_with(b"\n");
            if is_whole || is_oversized {
                let error = if is_oversized { None } else { error_for(&line) };
                incoming.write_all(error.as_ref().map_or(&line[..], String::as_bytes)).await?;
                line = Vec::new();
                is_oversized &= !is_whole;
            }
        }
    }
    Ok(())
}

/// `None` unless `line` is a reply, and one that cannot be parsed.
fn error_for(line: &[u8]) -> Option<String> {
    let problem = serde_json::from_slice::<ServerJsonRpcMessage>(line).err()?;
    let id = match serde_json::from_slice::<Value>(line) {
        Ok(message) => message["id"].as_u64().filter(|_| message.get("method").is_none())?,
        Err(_) => {
            let id = REPLY_ID
                .captures(line)
                .filter(|_| line.trim_ascii().starts_with(b"{"))?
                .iter()
                .skip(1)
                .flatten()
                .next()?;
            str::from_utf8(id.as_bytes()).ok()?.parse().ok()?
        }
    };
    let problem =
        if problem.is_data() { "it is not in the protocol's form".into() } else { problem.to_string() };
    let error = json!({"code": -32700, "message": format!("its reply could not be read: {problem}")});
    Some(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "error": error})))
}
