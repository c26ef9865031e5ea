//! Talks to language models. Only this module knows the LLM library.
//!
//! A `Provider` with its address and key is an `Endpoint`. A `Model` adds a `Profile` of what the model takes, from which
//! each request's `Options` follow.

mod catalogue;
mod client;
mod convert;
mod encoded;
mod ending;
mod endpoint;
mod error;
mod http;
mod keys;
mod limits;
mod listing;
mod message;
mod ollama;
mod options;
mod profile;
mod provider;
mod rejection;
mod retry;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

pub use catalogue::warm_up;
pub use client::{Model, Progress, Request};
pub use encoded::Encoded;
pub use error::ModelError;
pub use keys::{KeySource, Keys};
pub use message::{Message, Part, Reply, Tokens, ToolCall};
pub use provider::{Provider, key_variables, providers};

use self::endpoint::Endpoint;
use crate::settings::{Settings, SettingsStore};

/// The picker gives up on a list that stalls for this long.
const LISTING_STALL: Duration = Duration::from_secs(10);

/// The model that the settings name. It connects on first use, and again when they change.
pub struct Models {
    keys: Arc<Keys>,
    settings: Arc<SettingsStore>,
    /// Locked while connecting, so that child agents do not each run `key-command`.
    current: Mutex<Option<Arc<Model>>>,
}

impl Models {
    pub fn new(keys: Keys, settings: Arc<SettingsStore>) -> Self {
        Self { keys: Arc::new(keys), settings, current: Mutex::new(None) }
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Finds what is wrong with the model that `settings` name, without running anything or using the network.
    pub fn check(&self, settings: &Settings) -> Result<(), ModelError> {
        let (provider, _) = Provider::parse(settings.model.as_deref().ok_or(ModelError::NoModel)?)?;
        Endpoint::check(&provider, settings, &self.keys)
    }

    /// Connecting may run `key-command` and ask the provider about the model. Dropping the future cancels it.
    pub async fn current(&self) -> Result<Arc<Model>, ModelError> {
        let mut current = self.current.lock().await;
        if let Some(model) = current.as_ref().filter(|model| model.is_current()) {
            return Ok(model.clone());
        }
        let model = Model::connect(self.keys.clone(), self.settings.clone()).await?;
        Ok(current.insert(Arc::new(model)).clone())
    }

    /// Asks the provider for the names of its models. `settings` are those for that provider.
    pub async fn list(&self, provider: Provider, settings: &Settings) -> Result<Vec<String>, ModelError> {
        let endpoint = Endpoint::open(provider, settings, &self.keys, LISTING_STALL).await?;
        let list =
            listing::fetch(&endpoint).await.map_err(|error| error::explain(&error, &endpoint, "NAME"))?;
        Ok(list.iter().filter_map(|entry| entry.name().map(str::to_owned)).collect())
    }

    /// Saves a key for this and later runs, and returns the file that holds it.
    pub async fn log_in(&self, provider: &Provider, key: &str) -> Result<PathBuf, ModelError> {
        let file = self.keys.save(provider, key)?;
        self.current.lock().await.take();
        Ok(file)
    }

    /// Removes a saved key.
    pub async fn log_out(&self, provider: &Provider) -> Result<(), ModelError> {
        self.keys.remove(provider)?;
        self.current.lock().await.take();
        Ok(())
    }
}
