//! What went wrong with a model, in words that say what to do.

use std::time::{Duration, SystemTime};

use rig_core::ProviderError;
use serde_json::Value;

use super::Provider;
use crate::output::first_line;
use crate::protocol::elapsed;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("no model is connected. Choose one with /model, or start with --model PROVIDER/NAME.")]
    NoModel,
    #[error("{0}")]
    Setup(String),
    #[error("the conversation is too long for the model: {0}")]
    Overflow(String),
    /// Trying again may work.
    #[error("{message}")]
    Passing { message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Refused(String),
}

/// How the common servers say that the context is full.
const OVERFLOW_PHRASES: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
];

pub(super) fn explain(error: &ProviderError, provider: &Provider, model: &str) -> ModelError {
    let name = provider.name;
    let Some(response) = error.provider_response() else {
        let (message, permanent) = transport_problem(error);
        let message = format!("the request to {name} failed: {message}");
        return if error.is_retryable() && !permanent {
            ModelError::Passing { message, retry_after: None }
        } else {
            ModelError::Refused(message)
        };
    };
    let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
    let details = [&body["error"], &body[0]["error"], &body["response"]["error"], &body]
        .into_iter()
        .find(|details| !details.is_null());
    let details = details.unwrap_or(&body);
    let said = first_line(
        &details["message"].as_str().or(details.as_str()).unwrap_or(&response.body).replace('\n', " "),
        500,
    );
    // An error inside a successful stream carries its status in its body.
    let status = response
        .status
        .filter(|status| !status.is_success())
        .map(|status| u64::from(status.as_u16()))
        .or(details["code"].as_u64());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| response.body.to_lowercase().contains(phrase));
    let message =
        format!("{name} answered{}: {said}", status.map(|status| format!(" {status}")).unwrap_or_default());
    match status {
        Some(401 | 403) => {
            ModelError::Refused(format!("{message}. Check the key in {}.", provider.key_variable))
        }
        Some(404) => ModelError::Refused(format!(
            "{message}. Check the model's name, {model}, and the server's address; /model lists what there is."
        )),
        None | Some(400 | 413 | 422 | 500) if status == Some(413) || says(OVERFLOW_PHRASES) => {
            ModelError::Overflow(said)
        }
        _ if says(&["insufficient_quota"]) => ModelError::Refused(message),
        _ if error.is_retryable()
            || matches!(status, Some(408 | 429 | 500..600))
            || (status.is_none() && says(&["overloaded", "server_error", "rate_limit", "api_error"])) =>
        {
            let retry_after = response
                .headers
                .as_ref()
                .and_then(|headers| retry_after(headers.get("retry-after")?.to_str().ok()?));
            let asked =
                retry_after.map(|wait| format!(" (it asks to wait {})", elapsed(wait))).unwrap_or_default();
            ModelError::Passing { message: message + &asked, retry_after }
        }
        _ => ModelError::Refused(message),
    }
}

fn retry_after(header: &str) -> Option<Duration> {
    match header.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
        ),
    }
}

/// The root cause, and whether waiting cannot help.
fn transport_problem(error: &ProviderError) -> (String, bool) {
    let ProviderError::Http(http) = error else {
        return (
            if matches!(error, ProviderError::Truncated) {
                "the stream ended early".into()
            } else {
                first_line(&error.to_string(), 500)
            },
            false,
        );
    };
    let chain =
        || std::iter::successors(Some(http.as_ref() as &dyn std::error::Error), |error| error.source());
    let request = chain().find_map(|error| error.downcast_ref::<reqwest::Error>());
    let cause = match request {
        Some(request) if request.is_timeout() => "the server went silent".into(),
        _ => crate::net::root_cause(http.as_ref()),
    };
    let refused = chain()
        .filter_map(|error| error.downcast_ref::<std::io::Error>())
        .any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused);
    let permanent = refused
        || cause.contains("certificate")
        || chain().any(|error| error.is::<super::limits::TooLarge>());
    let address = request
        .and_then(|request| request.url())
        .map(|url| format!(" ({})", url.origin().ascii_serialization()));
    (cause + &address.unwrap_or_default(), permanent)
}
