//! Talks to language models. Only this module knows the LLM library.

mod convert;
mod error;
mod http;
mod limits;
mod message;
mod provider;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use rig_core::DynModel;
use rig_core::catalog::Catalog;
use rig_core::operation::Completion;
use rig_core::streaming::{Item, StreamEvent};

pub use error::ModelError;
pub use message::{Message, Part, Reply, Shown, Tokens, ToolCall, ToolSpec};
pub use provider::{Provider, key_variables, providers};

use crate::settings::{Settings, SettingsStore};
use crate::shell::Host;

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
}

/// What happens while a reply is awaited.
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// What has arrived so far is void.
    Retry {
        error: &'a ModelError,
        wait: Duration,
        attempt: u8,
        of: u8,
    },
}

/// A server that asks for a longer wait is reported instead.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The model that the settings name. It connects on first use, and again when they change.
pub struct Models {
    host: Arc<Host>,
    settings: Arc<SettingsStore>,
    current: Mutex<Option<Arc<Model>>>,
}

pub struct Model {
    provider: Provider,
    settings: Arc<Settings>,
    wire: DynModel<Completion>,
    pub context_window: Option<u64>,
    max_output: Option<u64>,
}

/// Reading the catalogue of models takes milliseconds. This lets that overlap with starting up.
pub fn warm_up() {
    std::thread::spawn(Catalog::builtin);
}

impl Models {
    pub fn new(host: Arc<Host>, settings: Arc<SettingsStore>) -> Self {
        Self { host, settings, current: Mutex::new(None) }
    }

    /// Finds what is wrong with a choice of model without any network traffic.
    pub fn check(&self, model: Option<&str>, base_url: Option<&str>) -> Result<(), ModelError> {
        let (provider, _) = Provider::parse(model.ok_or(ModelError::NoModel)?)?;
        provider.config(&self.host, base_url).map(drop)
    }

    pub async fn current(&self) -> Result<Arc<Model>, ModelError> {
        let settings = self.settings.get();
        if let Some(model) =
            self.current.lock().clone().filter(|model| Arc::ptr_eq(&model.settings, &settings))
        {
            return Ok(model);
        }
        let host = self.host.clone();
        // Loading the system's certificates would hold up the screen.
        let connecting = tokio::task::spawn_blocking(move || Model::connect(&host, settings));
        let model = Arc::new(connecting.await.map_err(|error| ModelError::Setup(error.to_string()))??);
        *self.current.lock() = Some(model.clone());
        Ok(model)
    }

    /// Asks the provider which models it has.
    pub async fn list(&self, provider: &Provider, base_url: Option<&str>) -> Result<Vec<String>, ModelError> {
        provider.list_models(&self.host, base_url).await
    }

    pub fn has_key(&self, provider: &Provider) -> bool {
        self.host.variable(provider.key_variable).is_some()
    }
}

impl Model {
    fn connect(host: &Host, settings: Arc<Settings>) -> Result<Self, ModelError> {
        let (provider, name) = Provider::parse(settings.model.as_deref().ok_or(ModelError::NoModel)?)?;
        let stall = Duration::from_secs(settings.model_stall_seconds.max(1).into());
        let wire = provider.connect(host, settings.base_url.as_deref(), name, stall)?;
        let spec = provider.spec(name);
        let context_window = settings
            .context_window
            .map(u64::from)
            .or(spec.and_then(|spec| spec.context_window).map(u64::from));
        let max_output = spec.and_then(|spec| spec.max_output_tokens).map(u64::from);
        Ok(Self { provider, wire, context_window, max_output, settings })
    }

    /// Streams one whole reply, trying again after failures that may pass. Dropping the future cancels it.
    pub async fn reply(
        &self,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<Reply, ModelError> {
        let of = self.settings.model_retries;
        let mut attempt = 0;
        loop {
            let error = match self.attempt(request, progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    error::explain(&error, &self.provider, self.settings.model.as_deref().unwrap_or_default())
                }
            };
            let ModelError::Passing { retry_after, .. } = error else { return Err(error) };
            let backoff = Duration::from_millis(500 << attempt.min(6)).mul_f32(1.0 + fastrand::f32() / 4.0);
            let wait = retry_after.unwrap_or(backoff);
            if attempt >= of || wait > LONGEST_WAIT {
                return Err(error);
            }
            attempt += 1;
            progress(Progress::Retry { error: &error, wait, attempt, of });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<Reply, rig_core::ProviderError> {
        let request =
            self.provider.tune(convert::request(request), self.settings.reasoning_effort, self.max_output);
        let mut stream = self.wire.stream(request)?;
        let mut limit = limits::ContentLimit::default();
        while let Some(item) = stream.next().await {
            let Item::Event(event) = item? else { continue };
            limit.check(&event).map_err(rig_core::http_client::Error::instance)?;
            match event {
                StreamEvent::Text { text, .. } => progress(Progress::Text(&text)),
                StreamEvent::Reasoning { text, .. } => progress(Progress::Reasoning(&text)),
                _ => {}
            }
            // One read can hold thousands of events.
            tokio::task::consume_budget().await;
        }
        convert::reply(stream.finish().await?).map_err(rig_core::ProviderError::Provider)
    }
}
