//! A connected model: sends a request, streams the reply, and recovers from the failures that can be recovered from.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rig_core::ProviderError;
use rig_core::completion::CompletionResponse;
use rig_core::providers::registry::ProviderConfig;
use rig_core::streaming::{Item, StreamEvent};

use super::encoded::{Encoded, Kept, Omitted};
use super::ending::{self, Ending};
use super::endpoint::Endpoint;
use super::keys::{KeySource, Keys};
use super::options::{Context, Feature, Learned, Options};
use super::profile::Profile;
use super::rejection::Rejection;
use super::{Message, ModelError, Provider, Reply, convert, error, limits, retry};
use crate::protocol::ToolSpec;
use crate::settings::{Settings, SettingsStore};

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// The estimated size of the whole request.
    pub tokens: u64,
    /// The same for requests that start alike. `None` for a one-off request, which is not worth caching.
    pub cache_key: Option<&'a str>,
    /// What earlier requests of the same conversation have left.
    pub encoded: Option<&'a Mutex<Encoded>>,
}

/// What happens while a reply is awaited.
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// An attempt has cost this many US dollars, whether or not it succeeded.
    Cost(f64),
    /// The request is being sent again, so what has arrived so far is void. The text, if any, tells the user why.
    Retry(Option<String>),
}

pub type OnProgress<'a> = &'a mut (dyn FnMut(Progress) + Send);

pub struct Model {
    /// Tells this connection from any other.
    serial: u64,
    name: String,
    endpoint: Endpoint,
    profile: Profile,
    learned: Mutex<Learned>,
    keys: Arc<Keys>,
    settings: Arc<SettingsStore>,
    /// The settings as they were when the model was connected.
    connected_with: Arc<Settings>,
}

impl Model {
    pub(super) async fn connect(keys: Arc<Keys>, settings: Arc<SettingsStore>) -> Result<Self, ModelError> {
        let current = settings.get();
        let (provider, name) = Provider::parse(current.model.as_deref().ok_or(ModelError::NoModel)?)?;
        let stall = Duration::from_secs(current.model_stall_seconds.max(1).into());
        let mut endpoint = Endpoint::open(provider, &current, &keys, stall).await?;
        let profile = Profile::discover(&mut endpoint, name, keys.host()).await?;
        tracing::debug!("connected to {}/{name} through {:?}: {profile:?}", provider.name, endpoint.api);
        let name = name.to_owned();
        Ok(Self {
            serial: fastrand::u64(..),
            name,
            endpoint,
            profile,
            learned: Mutex::default(),
            keys,
            settings,
            connected_with: current,
        })
    }

    /// Whether the settings still describe this connection. Other settings are read for each request.
    pub(super) fn is_current(&self) -> bool {
        let old = &self.connected_with;
        let new = self.settings.get();
        old.model == new.model
            && old.base_url == new.base_url
            && old.key_command == new.key_command
            && old.model_headers == new.model_headers
            && old.model_stall_seconds == new.model_stall_seconds
    }

    /// How many tokens a request and its reply can hold, if that is known.
    pub fn context_window(&self) -> Option<u64> {
        let window = self.settings.get().context_window.map(u64::from).or(self.profile.window)?;
        Some(window.min(self.profile.largest_window.unwrap_or(u64::MAX)))
    }

    /// The size past which each token costs more. `None` if the user has chosen a window, and so accepts that.
    pub fn price_step(&self) -> Option<u64> {
        self.profile.price_step.filter(|_| self.settings.get().context_window.is_none())
    }

    /// Streams one whole reply. Dropping the future cancels it.
    ///
    /// A request is sent again without an option that the provider rejects, with a fresh key from `key-command`, or
    /// after a wait if the failure may pass.
    pub async fn reply(&self, request: &Request<'_>, progress: OnProgress<'_>) -> Result<Reply, ModelError> {
        let settings = self.settings.get();
        let context = Context {
            api: self.endpoint.api,
            provider: self.endpoint.provider.name,
            model: &self.name,
            profile: &self.profile,
            window: self.context_window(),
            settings: &settings,
            request,
        };
        let mut retries = 0;
        let mut may_renew_key = self.endpoint.key_source == Some(KeySource::Command);
        loop {
            let learned = self.learned.lock().clone();
            let options = Options::new(&context, &learned);
            let error = match self.stream(request, &options, progress).await {
                Ok(response) => match self.accept(response, progress) {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                },
                Err(error) => {
                    let rejection = error
                        .provider_response()
                        .map(|response| Rejection::new(response, &self.endpoint.secrets));
                    if let Some(lesson) =
                        rejection.and_then(|rejection| learn(&rejection, &context, &learned))
                    {
                        *self.learned.lock() = lesson.learned;
                        progress(Progress::Retry(lesson.notice));
                        continue;
                    }
                    error::explain(&error, &self.endpoint, &self.name)
                }
            };
            tracing::debug!("the request failed: {error:?}");
            let has_images = request.messages.iter().any(|message| !message.images().is_empty());
            match error {
                // Some servers report this as a failure of their own, which no retry would mend.
                ModelError::BadRequest(text)
                | ModelError::Failed(text)
                | ModelError::Setup(text)
                | ModelError::Retryable { message: text, is_rate_limit: false, .. }
                    if has_images
                        && ["image", "multimodal", "multi-modal", "mmproj"]
                            .iter()
                            .any(|word| text.to_lowercase().contains(word)) =>
                {
                    return Err(ModelError::Images(text));
                }
                ModelError::Unauthorized(_) if std::mem::take(&mut may_renew_key) => {
                    if let Some(key) = self.keys.get(&self.endpoint.provider, &self.connected_with).await? {
                        self.endpoint.use_key(&key)?;
                    }
                    progress(Progress::Retry(None));
                }
                ModelError::Retryable { retry_after, is_rate_limit, .. } => {
                    let wait = retry::delay(retries, retry_after, is_rate_limit);
                    let most = settings.model_retries;
                    if retries >= most || wait > retry::LONGEST_WAIT {
                        return Err(error);
                    }
                    retries += 1;
                    let shown = crate::protocol::elapsed(wait);
                    progress(Progress::Retry(Some(format!(
                        "{error}. Trying again in {shown} ({retries} of {most})."
                    ))));
                    tokio::time::sleep(wait).await;
                }
                error => return Err(error),
            }
        }
    }

    async fn stream(
        &self,
        request: &Request<'_>,
        options: &Options,
        progress: OnProgress<'_>,
    ) -> Result<CompletionResponse, ProviderError> {
        let encode = |omitted| self.body(request, options, omitted);
        // The library sends Anthropic only the reasoning that was made with the same tools, so it must see the real ones.
        let may_omit_tools = !matches!(self.endpoint.config, ProviderConfig::Anthropic(_));
        let kept = request.encoded.map_or_else(Kept::default, |encoded| {
            encoded.lock().advance(self.serial, options, request, may_omit_tools, encode)
        });
        tracing::debug!("already encoded: {:?}", kept.omitted);
        debug_assert_eq!(
            encode(kept.omitted).and_then(|body| kept.complete(body)),
            encode(Omitted::default())
        );
        let converted = options.apply(convert::request(request, options, kept.omitted));
        let complete = Arc::new(move |body| kept.complete(body));
        let mut stream =
            self.endpoint.client(&self.name, options.binds_thinking, complete).stream(converted)?;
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
        stream.finish().await
    }

    /// The body that the library would send.
    fn body(&self, request: &Request, options: &Options, omitted: Omitted) -> Option<Bytes> {
        let (sender, written) = std::sync::mpsc::channel();
        let capture = Arc::new(move |body| sender.send(body).ok().and(None));
        let client = self.endpoint.client(&self.name, options.binds_thinking, capture);
        client.stream(options.apply(convert::request(request, options, omitted))).ok()?.next().now_or_never();
        written.try_recv().ok()
    }

    fn accept(&self, response: CompletionResponse, progress: OnProgress<'_>) -> Result<Reply, ModelError> {
        let cost = self.profile.cost(&response.usage);
        if let Some(cost) = cost {
            progress(Progress::Cost(cost));
        }
        let ending = ending::check(&response, &self.endpoint, &self.name)?;
        let mut reply = convert::reply(response);
        reply.tokens.cost = cost;
        if ending == Ending::OutOfRoom {
            let used = reply.tokens.input + reply.tokens.output;
            let is_window_full = self.context_window().is_some_and(|window| used >= window - window / 50);
            // Compaction cannot help a reply that filled the window by itself.
            if is_window_full && reply.tokens.input > reply.tokens.output {
                return Err(ModelError::Overflow("the window filled up during the reply".into()));
            }
            let setting =
                if self.settings.get().max_output_tokens.is_some() { " (max-output-tokens)" } else { "" };
            reply.cut_short = Some(format!("it reached its output limit{setting}"));
        }
        Ok(reply)
    }
}

struct Lesson {
    learned: Learned,
    /// Set if the change overrides a setting of the user's.
    notice: Option<String>,
}

/// Finds a change to the request's options that answers `rejection`. Each lesson changes the request and none is ever
/// undone, so a caller that applies them in turn comes to an end.
fn learn(rejection: &Rejection, context: &Context, learned: &Learned) -> Option<Lesson> {
    if rejection.is_stale_reasoning() || rejection.is_content_refusal() {
        return None;
    }
    let sent = Options::new(context, learned);
    let without =
        |feature| Learned { refused: [&learned.refused[..], &[feature]].concat(), ..learned.clone() };
    let mut candidates = Vec::new();
    if rejection.names_output_limit() {
        let max_output = rejection.stated_limit(sent.max_output.unwrap_or(u64::MAX));
        candidates.extend(max_output.map(|_| Learned { max_output, ..learned.clone() }));
        candidates.push(without(Feature::OutputLimit));
    } else if rejection.exceeds_whole_allowance() && context.settings.max_output_tokens.is_none() {
        candidates.push(without(Feature::OutputLimit));
    } else if !rejection.is_overflow() {
        candidates.extend(rejection.features_named().map(without));
    }
    let learned = candidates.into_iter().find(|candidate| Options::new(context, candidate) != sent)?;
    let drops_effort = matches!(learned.refused.last(), Some(Feature::Effort | Feature::Reasoning));
    let overridden = if Options::new(context, &learned).max_output != sent.max_output {
        context.settings.max_output_tokens.map(|_| "max-output-tokens")
    } else {
        context.settings.reasoning_effort.filter(|_| drops_effort).map(|_| "reasoning-effort")
    };
    let notice =
        overridden.map(|name| format!("{} does not take this {name}: {}.", context.model, rejection.message));
    Some(Lesson { learned, notice })
}
