//! What went wrong with a model, in words that say what to do.

use std::time::Duration;

use rig_core::ProviderError;

use super::Provider;
use super::endpoint::Endpoint;
use super::keys::KeySource;
use super::limits::TooLarge;
use super::provider::Api;
use super::rejection::Rejection;
use crate::output::first_line;
use crate::protocol::elapsed;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("no model is connected. Choose one with /model, or start with --model PROVIDER/NAME.")]
    NoModel,
    #[error("{name} needs a key: set {variable}, or save one with /login {name}", name = .0.name, variable = .0.key_variable)]
    NoKey(Box<Provider>),
    /// The settings cannot work, so no request was sent.
    #[error("{0}")]
    Setup(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("the conversation is too long for the model: {0}")]
    Overflow(String),
    /// The provider does not accept reasoning from earlier replies. The request may pass without it.
    #[error("{0}")]
    StaleReasoning(String),
    /// The request had images, and the provider objects to those.
    #[error("{0}")]
    Images(String),
    /// The model or the provider's filter objects to the content, and would again.
    #[error("the model refused: {0}")]
    Refusal(String),
    /// The provider rejects the request for a reason that peri does not recognise.
    #[error("{0}")]
    BadRequest(String),
    /// The same request may pass later.
    #[error("{message}")]
    Retryable { message: String, retry_after: Option<Duration>, is_rate_limit: bool },
    #[error("{0}")]
    Failed(String),
}

impl ModelError {
    pub(super) fn retryable(message: String) -> Self {
        Self::Retryable { message, retry_after: None, is_rate_limit: false }
    }
}

/// Turns the library's error for a request about `model` into ours.
pub(super) fn explain(error: &ProviderError, endpoint: &Endpoint, model: &str) -> ModelError {
    match error.provider_response() {
        Some(response) => explain_rejection(&Rejection::new(response, &endpoint.secrets), endpoint, model),
        None => explain_transport(error, endpoint),
    }
}

fn explain_rejection(rejection: &Rejection, endpoint: &Endpoint, model: &str) -> ModelError {
    let provider = endpoint.provider.name;
    let status = rejection.status.map(|status| format!(" {status}")).unwrap_or_default();
    let message = format!("{provider} answered{status}: {}", rejection.message);
    if rejection.is_content_refusal() {
        ModelError::Refusal(rejection.message.clone())
    } else if rejection.is_stale_reasoning() {
        ModelError::StaleReasoning(message)
    } else if rejection.is_overflow() {
        ModelError::Overflow(rejection.message.clone())
    } else if rejection.is_unauthorized() {
        ModelError::Unauthorized(match endpoint.key_source {
            Some(KeySource::Saved) => format!("{message}. Replace the saved key with /login {provider}."),
            Some(source) => format!("{message}. Check {source}."),
            None => format!(
                "{message}. Save a key with /login {provider}, or set {}.",
                endpoint.provider.key_variable
            ),
        })
    } else if rejection.is_transient() {
        let asked = rejection.retry_after.map(|wait| format!(" (it asks to wait {})", elapsed(wait)));
        ModelError::Retryable {
            message: message + &asked.unwrap_or_default(),
            retry_after: rejection.retry_after,
            is_rate_limit: rejection.is_rate_limit(),
        }
    } else if rejection.lacks_tools() {
        ModelError::Failed(format!("{message}. Choose a model that can call tools with /model."))
    } else if rejection.is_out_of_memory() {
        ModelError::Failed(format!("{message}. Set a smaller context-window, or choose a smaller model."))
    } else if rejection.status == Some(404) && endpoint.api == Api::Ollama {
        ModelError::Failed(format!(
            "{message}. Fetch it with `ollama pull {model}`; /model ollama lists what there is."
        ))
    } else if rejection.status == Some(404) {
        ModelError::Failed(format!(
            "{message}. Check the model's name, {provider}/{model}, and the server's address; /model lists what there is."
        ))
    } else if rejection.is_bad_request() {
        ModelError::BadRequest(message)
    } else {
        ModelError::Failed(message)
    }
}

/// Explains a failure that came with no answer from the provider.
fn explain_transport(error: &ProviderError, endpoint: &Endpoint) -> ModelError {
    let failed = format!("the request to {} failed", endpoint.provider.name);
    let ProviderError::Http(http) = error else {
        return match error {
            ProviderError::Truncated => ModelError::retryable(format!("{failed}: the stream ended early")),
            _ => ModelError::Failed(format!("{failed}: {}", first_line(&error.to_string(), 500))),
        };
    };
    let chain =
        || std::iter::successors(Some(http.as_ref() as &dyn std::error::Error), |error| error.source());
    let request = chain().find_map(|error| error.downcast_ref::<reqwest::Error>());
    let cause = match request {
        Some(request) if request.is_timeout() => "the server went silent".into(),
        _ => crate::net::root_cause(http.as_ref()),
    };
    let url = request.and_then(reqwest::Error::url);
    let address = url.map(|url| format!(" ({})", url.origin().ascii_serialization())).unwrap_or_default();
    let message = format!("{failed}: {cause}{address}");
    let mut causes = chain().filter_map(|error| error.downcast_ref::<std::io::Error>());
    if causes.any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused) {
        let start =
            if endpoint.api == Api::Ollama { "Start it with `ollama serve`" } else { "Start the server" };
        ModelError::Failed(format!("{message}. {start}, or check its address."))
    } else if chain().any(|error| error.to_string() == "dns error") && !endpoint.transport.has_connected() {
        // A name that has been found before is not a slip: the network may come back.
        ModelError::Failed(format!("{message}. Check the address, the network and the proxy variables."))
    } else if error.is_retryable()
        && !cause.contains("certificate")
        && !chain().any(|error| error.is::<TooLarge>())
    {
        ModelError::retryable(message)
    } else {
        ModelError::Failed(message)
    }
}
