//! Signs the user in to a hosted server with OAuth, through their browser and a port on loopback.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationRequest, AuthorizationSession};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::connection::Failure;
use super::tokens::Tokens;
use super::{Mcp, McpError};
use crate::net::{parse_url, root_cause};
use crate::protocol::Level;
use crate::settings::McpServer;

const PATIENCE: Duration = Duration::from_secs(300);
const CLIENT_NAME: &str = "Periwinkle";

impl Mcp {
    /// Returns the server's state in words, once it has been connected to again.
    pub async fn sign_in(self: &Arc<Self>, name: &str) -> Result<String, McpError> {
        self.started(name).await;
        let (server, url) = self.hosted(name)?;
        let challenge = self.look(name, |server| server.challenge.clone())?;
        match tokio::time::timeout(PATIENCE, self.authorize(&server, &url, challenge)).await {
            Ok(Ok(())) => self.restart(name).await,
            Ok(Err(error)) => {
                Err(McpError::new(name, format!("could not be signed in to: {}", root_cause(&*error))))
            }
            Err(_) => Err(McpError::new(name, "was not signed in to within 5 minutes")),
        }
    }

    pub fn sign_out(self: &Arc<Self>, name: &str) -> Result<(), McpError> {
        if !Tokens::of(&self.surroundings, &self.hosted(name)?.1).remove() {
            return Err(McpError::new(name, "has not been signed in to"));
        }
        self.connect(name);
        Ok(())
    }

    fn hosted(&self, name: &str) -> Result<(McpServer, String), McpError> {
        let server = self.look(name, |server| server.settings.clone().with_variables())?;
        let server =
            server.map_err(|variable| McpError::new(name, format!("needs the variable {variable}")))?;
        let url = server
            .url
            .clone()
            .ok_or_else(|| McpError::new(name, "is a program, which takes its keys in `env`"))?;
        Ok((server, url))
    }

    async fn authorize(
        &self,
        server: &McpServer,
        url: &str,
        challenge: Option<String>,
    ) -> Result<(), Failure> {
        let listener = TcpListener::bind(("127.0.0.1", server.oauth.callback_port)).await?;
        let redirect = format!("http://{}/callback", listener.local_addr()?);
        let mut manager = AuthorizationManager::new(url).await?;
        let metadata = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata;
        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&true.into());
        manager.set_metadata(metadata);

        // What is asked for now adds to what was granted before.
        let mut tokens = Tokens::of(&self.surroundings, url);
        let mut scopes = [tokens.granted_scopes(), manager.select_initial_scopes(&[]).await].concat();
        scopes.sort();
        scopes.dedup();
        let mut request =
            AuthorizationRequest::new(&redirect).with_initial_scope_selection().with_scopes(scopes.clone());
        (request.client_id, request.client_secret) =
            (server.oauth.client_id.clone(), server.oauth.client_secret.clone());
        request.client_metadata_url = server.oauth.client_metadata_url.clone().filter(|_| takes_documents);
        if request.client_id.is_none() && request.client_metadata_url.is_none() {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client = (manager.register_client(CLIENT_NAME, &redirect, &scopes).await)
                .map_err(|error| format!("{error}. It may need an oauth.client-id in its settings"))?;
            tokens.client_secret.clone_from(&client.client_secret);
            (request.client_id, request.client_secret) = (Some(client.client_id), client.client_secret);
        }
        manager.set_credential_store(tokens);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;

        let page = parse_url(session.get_authorization_url())?;
        let state = page.query_pairs().find(|(name, _)| name == "state").map(|(_, state)| state.into_owned());
        self.surroundings.events.notice(Level::Info, format!("Sign in with your browser, at:\n{page}"));
        self.open_in_browser(page.as_str());
        let (mut browser, answer) = callback(&listener, state.as_deref()).await?;
        let result = match answer.query_pairs().find(|(name, _)| name == "error") {
            Some((_, error)) => Err(format!("the answer was `{error}`").into()),
            None => session.handle_callback_url(answer.as_str()).await.map(drop).map_err(Failure::from),
        };
        let text = if result.is_ok() {
            "You are signed in. Go back to peri."
        } else {
            "That did not work. peri says why."
        };
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close",
            text.len()
        );
        let _ = browser.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await;
        result
    }

    /// The browser is the user's and has to outlive peri, so it is not started as a command is. If it cannot be started,
    /// the user has the address.
    fn open_in_browser(&self, address: &str) {
        let usual: &[_] = match std::env::consts::OS {
            "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
            "macos" => &["open"],
            _ => &["xdg-open"],
        };
        let chosen = std::env::var("BROWSER").ok().filter(|browser| !browser.is_empty());
        let words = chosen.as_deref().map_or(usual.to_vec(), |browser| vec![browser]);
        let mut command = tokio::process::Command::new(words[0]);
        command
            .args(&words[1..])
            .arg(address)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        for name in &self.surroundings.hidden_variables {
            command.env_remove(name);
        }
        #[cfg(unix)]
        command.process_group(0);
        let _ = command.spawn();
    }
}

/// Waits for the request that carries `state`. A browser also opens connections that it never uses, and asks for an icon.
async fn callback(listener: &TcpListener, state: Option<&str>) -> std::io::Result<(TcpStream, reqwest::Url)> {
    let read = async |mut browser: TcpStream| {
        let mut lines = BufReader::new((&mut browser).take(64 << 10)).lines();
        let first = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = parse_url(&format!("http://127.0.0.1{}", first.split(' ').nth(1)?)).ok()?;
        let is_answer = url.query_pairs().any(|(name, value)| name == "state" && Some(&*value) == state);
        is_answer.then_some((browser, url))
    };
    let mut reading = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => reading.push(read(accepted?.0)),
            Some(read) = reading.next() => if let Some(answer) = read { return Ok(answer) },
        }
    }
}
