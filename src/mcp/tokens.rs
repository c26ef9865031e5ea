//! Keeps the tokens from signing in to one server, in a file that only the user can read.

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Surroundings;
use super::connection::Failure;
use crate::files;
use crate::secrets::Secrets;
use crate::settings::McpServer;

#[derive(Clone)]
pub struct Tokens {
    /// Tokens are for one address, whatever name a project gives its server.
    url: String,
    path: PathBuf,
    secrets: Arc<Secrets>,
    /// From registering with the server. A refresh needs it, and the library does not keep it.
    pub client_secret: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    url: String,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

fn failed(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

impl Tokens {
    pub fn of(surroundings: &Surroundings, url: &str) -> Self {
        let path = surroundings.tokens_folder.join(files::digest(url) + ".json");
        Self { url: url.to_owned(), path, secrets: surroundings.secrets.clone(), client_secret: None }
    }

    /// A file that is damaged is as good as none: the user signs in again.
    fn read(&self) -> Option<Saved> {
        let saved: Saved = serde_json::from_slice(&files::read(&self.path, 1 << 20).ok()?).ok()?;
        Some(saved).filter(|saved| saved.url == self.url).inspect(|saved| self.mask(saved))
    }

    fn mask(&self, saved: &Saved) {
        let tokens = json!(saved.credentials.token_response);
        for secret in [
            tokens["access_token"].as_str(),
            tokens["refresh_token"].as_str(),
            saved.client_secret.as_deref(),
        ] {
            secret.inspect(|secret| self.secrets.add("MCP token", secret));
        }
    }

    pub fn granted_scopes(&self) -> Vec<String> {
        self.read().map(|saved| saved.credentials.granted_scopes).unwrap_or_default()
    }

    /// Returns what adds the user's token to requests and refreshes it. `None` if they have not signed in.
    pub async fn signed_in(self, server: &McpServer) -> Result<Option<AuthorizationManager>, Failure> {
        let Some(Saved { client_secret, credentials, .. }) = self.read() else { return Ok(None) };
        let mut manager = AuthorizationManager::new(&self.url).await?;
        let mut client = OAuthClientConfig::new(credentials.client_id, &self.url);
        client.client_secret = client_secret.clone().or(server.oauth.client_secret.clone());
        manager.set_credential_store(Self { client_secret, ..self });
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        manager.configure_client(client)?;
        Ok(Some(manager))
    }

    /// Returns false if there were none.
    pub fn remove(&self) -> bool {
        std::fs::remove_file(&self.path).is_ok()
    }
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = Saved { url: self.url.clone(), client_secret: self.client_secret.clone(), credentials };
        self.mask(&saved);
        files::replace(&self.path, &json!(saved).to_string()).map_err(failed)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove();
        Ok(())
    }

    /// A refresh token may work only once, so two peri processes must not both use it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = files::append(&self.path.with_extension("lock")).map_err(failed)?;
        let locked = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.map_err(failed)?;
        Ok(locked.ok().map(CredentialRefreshGuard::new))
    }
}
