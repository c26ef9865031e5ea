//! Where a provider's API is, and how a request proves its right to use it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rig_core::DynModel;
use rig_core::operation::Completion;
use rig_core::providers::ollama::OllamaConfig;
use rig_core::providers::openai::wire::{Auth, Dialect, OpenAIConfig, Route};
use rig_core::providers::registry::ProviderConfig;

use super::http::{KEY_HEADERS, Rewrite, Transport};
use super::keys::{Key, KeySource, Keys};
use super::provider::{ANTHROPIC_TOKEN, Api, COMPAT, COMPAT_KEY};
use super::{ModelError, Provider};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::shell::Host;

/// Lets a request tell Anthropic to drop thinking that was bound to another prompt.
const THINKING_BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
/// A header or query parameter with one of these in its name holds a credential.
const CREDENTIAL_WORDS: [&str; 8] = ["auth", "key", "token", "secret", "password", "cookie", "sig", "code"];
/// How OAuth tokens start: a JWT, Google's and Anthropic's. They are sent as bearer tokens to any provider.
const ACCESS_TOKEN_PREFIXES: [&str; 3] = ["eyJ", "ya29.", "sk-ant-oat"];

/// A provider at an address, with its credentials.
pub(super) struct Endpoint {
    pub provider: Provider,
    pub api: Api,
    /// `None` if the server needs no key, or `model-headers` supplies it.
    pub key_source: Option<KeySource>,
    /// Whether the address is the provider's own, not one that the user gave.
    pub is_official: bool,
    pub transport: Transport,
    pub config: ProviderConfig,
    pub secrets: Arc<Secrets>,
}

impl Endpoint {
    /// Finds what is wrong with `settings` for this provider, without running anything or using the network.
    pub fn check(provider: &Provider, settings: &Settings, keys: &Keys) -> Result<(), ModelError> {
        let headers = user_headers(settings, keys.secrets())?;
        let header_has_key = KEY_HEADERS.iter().any(|name| headers.contains_key(*name));
        if keys.source(provider, settings)?.is_none() && provider.needs_key && !header_has_key {
            return Err(ModelError::NoKey(Box::new(*provider)));
        }
        address(provider, &library_config(provider, ""), settings, keys.host()).map(drop)
    }

    /// Gets the key, which may run `key-command`. A response that is silent for `stall` fails.
    pub async fn open(
        provider: Provider,
        settings: &Settings,
        keys: &Keys,
        stall: Duration,
    ) -> Result<Self, ModelError> {
        Self::check(&provider, settings, keys)?;
        let key = keys.get(&provider, settings).await?;
        // The library reads Copilot's address from its token. The transport is what sends the key.
        let token = key.as_ref().filter(|_| provider.name == "copilot").map_or("", |key| &key.value);
        let config = library_config(&provider, token);
        let mut url = address(&provider, &config, settings, keys.host())?;
        for (name, value) in url.query_pairs().filter(|(name, _)| names_credential(name)) {
            keys.secrets().add(&name, &value);
        }
        let headers = user_headers(settings, keys.secrets())?;
        let target = url.clone();
        // Loading the system's certificates would hold up the screen.
        let building = tokio::task::spawn_blocking(move || Transport::new(&target, headers, stall));
        let transport = building.await.map_err(|error| ModelError::Setup(error.to_string()))??;

        url.set_query(None);
        url.set_fragment(None);
        let base = url.as_str().trim_end_matches('/');
        let endpoint = Self {
            provider,
            api: provider.api(),
            key_source: key.as_ref().map(|key| key.source),
            is_official: base == config.base_url() || provider.name == "azure",
            transport,
            secrets: keys.secrets().clone(),
            config: config.with_base_url(base),
        };
        if let Some(key) = &key {
            endpoint.use_key(key)?;
        }
        Ok(endpoint)
    }

    /// Sends `key` with every later request.
    pub fn use_key(&self, key: &Key) -> Result<(), ModelError> {
        let is_token = key.source == KeySource::Variable(ANTHROPIC_TOKEN)
            || ACCESS_TOKEN_PREFIXES.iter().any(|prefix| key.value.starts_with(prefix));
        let (name, value) = match self.provider.name {
            "anthropic" if !is_token => (HeaderName::from_static("x-api-key"), key.value.clone()),
            "gemini" if !is_token => (HeaderName::from_static("x-goog-api-key"), key.value.clone()),
            "azure" if !is_token => (HeaderName::from_static("api-key"), key.value.clone()),
            _ => (AUTHORIZATION, format!("Bearer {}", key.value)),
        };
        self.transport.set_key(name, sensitive(&value).map_err(ModelError::Setup)?);
        Ok(())
    }

    /// The server's root, under which Ollama has its own API.
    pub fn ollama_root(&self) -> &str {
        self.config.base_url().trim_end_matches("/v1")
    }

    /// The library's client for `model`. It is cheap to make.
    pub fn client(&self, model: &str, binds_thinking: bool, rewrite: Rewrite) -> DynModel<Completion> {
        let http = self.transport.rewriting(rewrite);
        match self.config.clone() {
            _ if self.api == Api::Ollama => OllamaConfig::new()
                .with_base_url(self.ollama_root())
                .connect(http)
                .native_completion(model)
                .erase(),
            ProviderConfig::Anthropic(config) if binds_thinking => {
                config.with_beta(THINKING_BINDING_BETA).connect(http).completion(model).erase()
            }
            ProviderConfig::Anthropic(config) => config.connect(http).completion(model).erase(),
            ProviderConfig::OpenAi(config) => config.connect(http).completion(model).erase(),
            ProviderConfig::Gemini(config) => config.connect(http).completion(model).erase(),
        }
    }
}

fn library_config(provider: &Provider, key: &str) -> ProviderConfig {
    let mut config = provider.id.and_then(|id| id.config(key)).unwrap_or_else(|| {
        let mut dialect = Dialect::gateway(COMPAT, "", COMPAT_KEY);
        dialect.quirks.auth = Auth::OptionalBearer;
        dialect.quirks.done_without_finish_reason = true;
        ProviderConfig::OpenAi(OpenAIConfig::with_key(&dialect, key))
    });
    if let ProviderConfig::OpenAi(config) = &mut config {
        match provider.name {
            // Azure's newer models take tools only through Responses.
            "azure" => config.route = Some(Route::Responses),
            "huggingface" => config.dialect.quirks.models_path = "/v1/models",
            _ => {}
        }
    }
    config
}

/// The `base-url` setting, else the provider's address variable, else its own address.
fn address(
    provider: &Provider,
    config: &ProviderConfig,
    settings: &Settings,
    host: &Host,
) -> Result<Url, ModelError> {
    let library_variable = match config {
        ProviderConfig::OpenAi(config) => config.dialect.base_url_env,
        ProviderConfig::Anthropic(config) => config.dialect.base_url_env,
        ProviderConfig::Gemini(_) => None,
    };
    let is_azure = provider.name == "azure";
    let mut variables = library_variable.into_iter().chain(is_azure.then_some("AZURE_OPENAI_ENDPOINT"));
    let given = settings.base_url.as_deref().or_else(|| variables.find_map(|name| host.variable(name)));
    let address = given.unwrap_or(config.base_url());
    if address.is_empty() {
        return Err(ModelError::Setup(format!(
            "{0} needs the server's address: pass --base-url URL, or use /model {0}/NAME URL",
            provider.name
        )));
    }
    let mut url = crate::net::parse_url(address)
        .map_err(|why| ModelError::Setup(format!("cannot use the address {address}: {why}")))?;
    if is_azure {
        // The portal shows the resource's root in one place, and a whole request's URL in another.
        let path = format!("{}/", url.path());
        let root = path.split("/openai/").next().unwrap_or_default().trim_end_matches('/');
        url.set_path(&format!("{}/openai/v1", root.trim_end_matches("/v1")));
        // The v1 API refuses the dated versions of the older one.
        let kept =
            url.query().unwrap_or_default().split('&').filter(|pair| !pair.starts_with("api-version=20"));
        let query = kept.collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    }
    Ok(url)
}

/// The headers of `model-headers`. Values that are credentials are added to `secrets`.
fn user_headers(settings: &Settings, secrets: &Secrets) -> Result<HeaderMap, ModelError> {
    let mut headers = HeaderMap::new();
    for (name, value) in &settings.model_headers {
        if names_credential(name) {
            secrets.add(name, value.trim_start_matches("Bearer "));
        }
        let invalid =
            |why: String| ModelError::Setup(format!("cannot send `{name}` of model-headers: {why}"));
        let header = HeaderName::try_from(name).map_err(|error| invalid(error.to_string()))?;
        headers.insert(header, sensitive(value).map_err(invalid)?);
    }
    Ok(headers)
}

fn names_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// A header's value that the HTTP library keeps out of its logs.
fn sensitive(value: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(value.trim()).map_err(|error| error.to_string())?;
    value.set_sensitive(true);
    Ok(value)
}
