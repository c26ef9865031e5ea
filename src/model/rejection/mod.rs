//! Reads a provider's error response: what it says, and what kind of problem that is.

use std::time::Duration;

use rig_core::ProviderResponseError;
use serde_json::Value;

use super::options::Feature;
use super::retry;
use crate::output::first_line;
use crate::secrets::Secrets;

const LONGEST_MESSAGE: usize = 500;

/// An overflow's message has one of these subjects and one of `EXCESS`, or one of `OVERFLOW_PHRASES`.
const OVERFLOW_SUBJECTS: &[&str] = &["context", "prompt", "input", "token", "conversation", "sequence"];
const EXCESS: &[&str] = &[
    "too long",
    "too large",
    "too big",
    "too many",
    "exceed",
    "longer than",
    "greater than",
    "overflow",
    "not fit",
];
const OVERFLOW_PHRASES: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "exceeds max length",
    "maximum model length",
    "maximum prompt length",
    "reduce the length",
    "while limit is",
    "`inputs` tokens",
];
const OUTPUT_LIMIT_NAMES: &[&str] =
    &["max_tokens", "max tokens", "max_output_tokens", "maxoutputtokens", "max_completion_tokens"];
const STALE_REASONING: &[&str] = &[
    "signature",
    "bound to a different",
    "encrypted_content",
    "encrypted content",
    "`thinking` block",
    "redacted_thinking",
    "'reasoning' item",
    "of type 'reasoning'",
    "item with id",
    "reasoning_details",
];
const CONTENT_POLICY: &[&str] = &[
    "content_filter",
    "content_policy",
    "policy_violation",
    "policyviolation",
    "cyber_policy",
    "bio_policy",
    "usage policy",
    "was flagged",
    "blocked the prompt",
];
/// Waiting does not mend these, whatever their status.
const FUTILE: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "credit_balance",
    "spend_limit",
    "usage_limit",
    "usage_not_included",
    "billing_not_active",
    "limit: 0,",
    "perday",
    "per-day",
];
/// A message with one of these is about money, however much it says of tokens and budgets.
const ACCOUNT: &[&str] =
    &["quota", "billing", "current cost", "budget has been", "monthly", "daily", "spend"];
const OUT_OF_MEMORY: &[&str] = &["more system memory", "out of memory", "unable to allocate"];
/// Errors inside a stream have no status, so only their words show that they may pass.
const TRANSIENT: &[&str] =
    &["overloaded", "server_error", "api_error", "timeout", "unavailable", "slow_down"];
/// The words by which a refusal names each feature, the most specific feature first.
const FEATURE_WORDS: &[(Feature, &[&str])] = &[
    (Feature::ThinkingBinding, &["block_binding", "thinking-binding", "anthropic-beta"]),
    (Feature::UserAfterResult, &["after role 'tool'", "roles must alternate", "ending with a model turn"]),
    (Feature::ReasoningReplay, &["reasoning_content"]),
    (Feature::VisibleReasoning, &["summar", "display", "include_thoughts", "includethoughts"]),
    (Feature::Caching, &["prompt_cache", "cache_control"]),
    (Feature::Effort, &["effort", "thinking level", "budget", "think value", "disabled", "between_tools"]),
    (Feature::Reasoning, &["think", "reasoning"]),
];

pub(super) struct Rejection {
    /// An error inside a successful stream has a status only if its body gives one.
    pub status: Option<u16>,
    /// For the user.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The server's own word on whether to try again.
    should_retry: Option<bool>,
    /// The library has seen that this is a refusal of the content.
    is_flagged: bool,
    /// The message with its codes, in lower case. The whole body is not searched, since it can quote the request.
    words: String,
}

impl Rejection {
    pub fn new(response: &ProviderResponseError, secrets: &Secrets) -> Self {
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let error = error_in(&body);
        let mut message = message_in(error).unwrap_or_else(|| response.body.clone());
        // OpenRouter says only "Provider returned error", and quotes the real one.
        let metadata = &error["metadata"];
        if !metadata["raw"].is_null() {
            let raw = metadata["raw"]
                .as_str()
                .and_then(|raw| raw.parse().ok())
                .unwrap_or_else(|| metadata["raw"].clone());
            let inner = message_in(error_in(&raw)).unwrap_or_else(|| raw.to_string());
            message += &format!(" ({}: {inner})", metadata["provider_name"].as_str().unwrap_or("upstream"));
        }
        // A provider may quote the key, and the message is about to be cut.
        secrets.mask_in_place(&mut message);
        let codes =
            [&error["code"], &error["type"], &error["param"], &error["details"], &metadata["error_type"]];
        let codes: Vec<_> = codes.iter().filter(|code| !code.is_null()).map(ToString::to_string).collect();
        let words = format!("{message}, {}", codes.join(" ")).to_lowercase().replace('\n', ", ");
        if let Some(title) = page_title(&message) {
            message = format!("a web page, \"{title}\". The address may be wrong, or a proxy in the way");
        }
        let header = |name: &str| response.headers.as_ref()?.get(name)?.to_str().ok();
        let http_status = response.status.filter(|status| !status.is_success()).map(|status| status.as_u16());
        let body_status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self {
            status: http_status.or(body_status.filter(|code| (400..600).contains(code))),
            message: first_line(message.replace('\n', " ").trim().trim_end_matches('.'), LONGEST_MESSAGE),
            retry_after: retry::requested_delay(header("retry-after-ms"), header("retry-after"), &words),
            should_retry: header("x-should-retry").and_then(|word| word.parse().ok()),
            is_flagged: response.refusal,
            // Go's time-outs would read as an overflow.
            words: words.replace("context deadline exceeded", "timeout"),
        }
    }

    /// The provider objects to the request's form, so another form might pass.
    pub fn is_bad_request(&self) -> bool {
        matches!(self.status, Some(400 | 413 | 422)) || (self.status.is_none() && !self.is_transient())
    }

    pub fn is_unauthorized(&self) -> bool {
        // Gemini answers a wrong key with 400.
        matches!(self.status, Some(401 | 403)) || self.says(&["api_key_invalid", "api key not valid"])
    }

    pub fn is_content_refusal(&self) -> bool {
        self.is_flagged || (matches!(self.status, None | Some(400 | 403)) && self.says(CONTENT_POLICY))
    }

    pub fn is_stale_reasoning(&self) -> bool {
        (self.is_bad_request() || self.status == Some(404)) && self.says(STALE_REASONING)
    }

    pub fn is_overflow(&self) -> bool {
        let reads_as_overflow = self.says(OVERFLOW_PHRASES)
            || (self.says(OVERFLOW_SUBJECTS) && self.says(EXCESS) && !self.says(ACCOUNT));
        match self.status {
            Some(413) => true,
            _ if self.is_rate_limit() => self.exceeds_whole_allowance(),
            None | Some(400 | 422 | 500) => reads_as_overflow && !self.names_output_limit(),
            Some(403) => self.says(OVERFLOW_PHRASES),
            _ => false,
        }
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.says(OUT_OF_MEMORY)
    }

    pub fn lacks_tools(&self) -> bool {
        self.says(&["does not support tools", "support tool use", "tool calling is not supported"])
    }

    pub fn is_rate_limit(&self) -> bool {
        self.status == Some(429) || (self.status.is_none() && self.says(&["rate_limit", "rate limit"]))
    }

    pub fn is_transient(&self) -> bool {
        let by_status = match self.status {
            Some(501 | 505) => false,
            Some(402) => self.retry_after.is_some(),
            Some(status) => matches!(status, 408 | 409 | 429 | 500..600),
            None => self.is_rate_limit() || self.says(TRANSIENT),
        };
        self.should_retry.unwrap_or(by_status && !self.says(FUTILE) && !self.is_out_of_memory())
    }

    /// Whether the request's output limit is at fault, and not the size of its input.
    pub fn names_output_limit(&self) -> bool {
        matches!(self.status, None | Some(400 | 402 | 422))
            && self.says(OUTPUT_LIMIT_NAMES)
            && !self.says(&["context", "prompt", "input length", "input token", "`inputs`"])
    }

    /// The request alone is larger than a minute's allowance of tokens, which may count the output limit too.
    pub fn exceeds_whole_allowance(&self) -> bool {
        self.says(&["request too large for"])
    }

    /// The largest number in the message that could be an output limit below `sent`.
    pub fn stated_limit(&self, sent: u64) -> Option<u64> {
        let numbers =
            self.message.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
        let limit = numbers.filter(|number| (1024..sent).contains(number)).max()?;
        // Gemini states a range that excludes its end.
        Some(limit - u64::from(self.says(&["exclusive"])))
    }

    /// The features that the message may be objecting to.
    pub fn features_named(&self) -> impl Iterator<Item = Feature> {
        let is_about_form = self.is_bad_request() && !self.says(ACCOUNT);
        let named = FEATURE_WORDS.iter().filter(move |(_, words)| is_about_form && self.says(words));
        named.map(|(feature, _)| *feature)
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}

/// The title of `body`, if it is HTML.
fn page_title(body: &str) -> Option<String> {
    let rest = body.trim_start().strip_prefix('<')?;
    let start = rest.to_ascii_lowercase().find("<title>")? + "<title>".len();
    Some(rest[start..].split('<').next()?.trim().to_owned())
}

/// The error object, wherever this provider puts it.
fn error_in(body: &Value) -> &Value {
    let places =
        [&body["error"], &body[0]["error"], &body["response"]["error"], &body["choices"][0]["error"]];
    places.into_iter().find(|error| !error.is_null()).unwrap_or(body)
}

fn message_in(error: &Value) -> Option<String> {
    match [&error["message"], &error["detail"]]
        .into_iter()
        .find(|message| !message.is_null())
        .unwrap_or(error)
    {
        Value::String(message) => Some(message.clone()),
        // Mistral and other FastAPI servers list each invalid field, and quote its value too.
        Value::Object(message) if message.contains_key("detail") => message_in(&message.clone().into()),
        Value::Array(problems) => {
            let problems = problems
                .iter()
                .map(|problem| Some(format!("{}: {}", problem["loc"], problem["msg"].as_str()?)));
            Some(problems.collect::<Option<Vec<_>>>()?.join("; "))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests;
