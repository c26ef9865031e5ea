//! The providers: their names, keys and addresses, and what each must be asked for.

use std::time::Duration;

use rig_core::DynModel;
use rig_core::catalog::{Catalog, ModelSpec};
use rig_core::completion::{self, CacheRetention, CompletionRequest, OnUnsupported, Reasoning};
use rig_core::operation::Completion;
use rig_core::providers::openai::wire::{Auth, Dialect, OpenAIConfig};
use rig_core::providers::registry::{Format, ProviderConfig, ProviderId};
use serde_json::json;

use super::{ModelError, error, http};
use crate::settings::{Effort, misspelt};
use crate::shell::Host;

const COMPAT: &str = "compat";
const COMPAT_KEY: &str = "PERI_API_KEY";
const LISTED_FIRST: [&str; 6] = ["anthropic", "openai", "gemini", "openrouter", "ollama", COMPAT];

#[derive(Debug, Clone, Copy)]
pub struct Provider {
    pub name: &'static str,
    pub key_variable: &'static str,
    pub needs_key: bool,
    /// `None` for `compat`.
    id: Option<ProviderId>,
}

pub fn providers() -> Vec<Provider> {
    let mut providers = vec![Provider { name: COMPAT, key_variable: COMPAT_KEY, needs_key: false, id: None }];
    for id in ProviderId::all() {
        let name = match id.vendor() {
            "gcp.gemini" => "gemini",
            "azure.openai" => "azure",
            vendor => vendor,
        };
        if let (Some(key_variable), false) =
            (id.api_key_env(), providers.iter().any(|known| known.name == name))
        {
            providers.push(Provider {
                name,
                key_variable,
                needs_key: id.requires_credential(),
                id: Some(id),
            });
        }
    }
    providers.sort_by_key(|provider| {
        (LISTED_FIRST.iter().position(|name| *name == provider.name).unwrap_or(usize::MAX), provider.name)
    });
    providers
}

/// The variables that hold provider keys and are set.
pub fn key_variables(host: &Host) -> Vec<(String, String)> {
    providers()
        .iter()
        .filter_map(|provider| {
            Some((provider.key_variable.to_owned(), host.variable(provider.key_variable)?.to_owned()))
        })
        .collect()
}

impl Provider {
    pub fn named(name: &str) -> Result<Self, ModelError> {
        let (all, lowercase) = (providers(), name.to_lowercase());
        all.iter().find(|provider| provider.name == lowercase).copied().ok_or_else(|| {
            let meant = misspelt(&lowercase, all.iter().map(|provider| provider.name));
            let advice = meant.map_or("a model is written PROVIDER/NAME.".into(), |meant| {
                format!("did you mean `{meant}`?")
            });
            ModelError::Setup(format!("unknown provider `{name}`; {advice} /model lists them all."))
        })
    }

    /// Splits `PROVIDER/NAME`. The name may have slashes of its own.
    pub fn parse(model: &str) -> Result<(Self, &str), ModelError> {
        match model.split_once('/') {
            Some((provider, name)) if !name.is_empty() => Ok((Self::named(provider)?, name)),
            _ => Err(ModelError::Setup(format!(
                "`{model}` is not a model: write PROVIDER/NAME, such as ollama/qwen3"
            ))),
        }
    }

    pub fn is_compat(&self) -> bool {
        self.id.is_none()
    }

    pub(super) fn config(&self, host: &Host, base_url: Option<&str>) -> Result<ProviderConfig, ModelError> {
        let key = host.variable(self.key_variable).unwrap_or_default().trim();
        if key.is_empty() && self.needs_key {
            return Err(ModelError::Setup(format!(
                "{} needs a key: set {} and start peri again",
                self.name, self.key_variable
            )));
        }
        let mut config = self.id.and_then(|id| id.config(key)).unwrap_or_else(|| {
            let mut dialect = Dialect::gateway(COMPAT, "", COMPAT_KEY);
            dialect.quirks.auth = Auth::OptionalBearer;
            dialect.quirks.done_without_finish_reason = true;
            ProviderConfig::OpenAi(OpenAIConfig::with_key(&dialect, key))
        });
        let address_variable = match &mut config {
            ProviderConfig::OpenAi(config) => {
                config.api_version = config
                    .api_version
                    .take()
                    .map(|default| host.variable("AZURE_API_VERSION").map_or(default, str::to_owned));
                config.dialect.base_url_env
            }
            ProviderConfig::Anthropic(config) => config.dialect.base_url_env,
            ProviderConfig::Gemini(_) => None,
        };
        let address = base_url
            .or(address_variable.and_then(|name| host.variable(name)))
            .unwrap_or(config.base_url())
            .trim_end_matches('/')
            .to_owned();
        if address.is_empty() {
            return Err(ModelError::Setup(format!(
                "{0} needs the server's address: pass --base-url URL, or use /model {0}/NAME URL",
                self.name
            )));
        }
        crate::net::parse_url(&address)
            .map_err(|why| ModelError::Setup(format!("cannot use the address {address}: {why}")))?;
        Ok(config.with_base_url(address))
    }

    pub(super) fn connect(
        &self,
        host: &Host,
        base_url: Option<&str>,
        model: &str,
        stall: Duration,
    ) -> Result<DynModel<Completion>, ModelError> {
        let config = self.config(host, base_url)?;
        let http = http::client(config.base_url(), stall)?;
        Ok(match config {
            ProviderConfig::OpenAi(config) => config.connect(http).completion(model).erase(),
            ProviderConfig::Anthropic(config) => config.connect(http).completion(model).erase(),
            ProviderConfig::Gemini(config) => config.connect(http).completion(model).erase(),
        })
    }

    pub(super) async fn list_models(
        &self,
        host: &Host,
        base_url: Option<&str>,
    ) -> Result<Vec<String>, ModelError> {
        let config = self.config(host, base_url)?;
        let http = http::client(config.base_url(), Duration::from_secs(10))?;
        let listed = match config {
            ProviderConfig::OpenAi(config) => config.connect(http).list_models().await,
            ProviderConfig::Anthropic(config) => config.connect(http).list_models().await,
            ProviderConfig::Gemini(config) => config.connect(http).list_models().await,
        };
        Ok(listed
            .map_err(|error| error::explain(&error, self, self.name))?
            .iter()
            .map(|model| model.id.clone())
            .collect())
    }

    /// The models in the built-in catalogue that can call tools.
    pub fn catalogued(&self) -> Vec<String> {
        let usable = Catalog::builtin().iter().filter(|spec| {
            Some(spec.provider.vendor()) == self.id.map(|id| id.vendor()) && spec.tools && !spec.deprecated
        });
        usable.map(|spec| spec.id.clone()).collect()
    }

    pub(super) fn spec(&self, model: &str) -> Option<&'static ModelSpec> {
        // A local server's context size is whatever it was started with.
        Catalog::builtin().find(self.id.filter(|_| self.needs_key)?, model)
    }

    pub(super) fn tune(
        &self,
        request: CompletionRequest,
        effort: Option<Effort>,
        max_output: Option<u64>,
    ) -> CompletionRequest {
        let request = match (effort, self.id) {
            (None, _) => request,
            (Some(Effort::Off), None) => request.additional_params(json!({"reasoning_effort": "none"})),
            (Some(effort), None) => request.additional_params(json!({"reasoning_effort": effort})),
            (Some(effort), Some(_)) => request.reasoning(reasoning(effort)),
        };
        let request = request.on_unsupported(OnUnsupported::Ignore);
        match (self.name, self.id.and_then(|id| id.format())) {
            // The largest possible output would leave no room for a long conversation.
            (_, Some(Format::Anthropic)) => {
                request.cache(CacheRetention::Short).max_tokens(max_output.unwrap_or(16_000).min(32_000))
            }
            ("openrouter", _) => request.cache(CacheRetention::Short),
            // The conversation is ours to keep. Reasoning then comes back encrypted, to be returned.
            ("openai", _) => request.additional_params(json!({"store": false})),
            _ => request,
        }
    }
}

fn reasoning(effort: Effort) -> Reasoning {
    Reasoning::Effort(match effort {
        Effort::Off => return Reasoning::Off,
        Effort::Minimal => completion::Effort::Minimal,
        Effort::Low => completion::Effort::Low,
        Effort::Medium => completion::Effort::Medium,
        Effort::High => completion::Effort::High,
        Effort::Xhigh => completion::Effort::XHigh,
        Effort::Max => completion::Effort::Max,
    })
}
