//! Everything in a request besides the conversation: reasoning, caching and the output limit, as each API spells them.

use rig_core::catalog::ReasoningSupport;
use rig_core::completion::{self, CacheRetention, CompletionRequest, OnUnsupported, Reasoning};
use serde_json::{Value, json};

use super::Request;
use super::catalogue::Name;
use super::profile::Profile;
use super::provider::Api;
use crate::settings::{Effort, Settings};

/// The output limit of current models, and the most that is asked for by default.
const DEFAULT_MAX_OUTPUT: u64 = 128_000;
/// However full the window seems, a reply gets this much room. If it is really full, the provider says so.
const LEAST_MAX_OUTPUT: u64 = 4096;
const LEAST_BUDGET: u64 = 1024;

/// Something that a request can do without, if a model or a gateway refuses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Feature {
    ThinkingBinding,
    /// A user message straight after a tool result.
    UserAfterResult,
    /// Earlier replies' reasoning.
    ReasoningReplay,
    VisibleReasoning,
    Caching,
    OutputLimit,
    /// The level or budget of reasoning.
    Effort,
    /// Any mention of reasoning.
    Reasoning,
}

/// What a provider's refusals have shown about a model.
#[derive(Debug, Clone, Default)]
pub(super) struct Learned {
    pub refused: Vec<Feature>,
    pub max_output: Option<u64>,
}

/// What the options of one request depend on.
pub(super) struct Context<'a> {
    pub api: Api,
    pub provider: &'a str,
    pub model: &'a str,
    pub profile: &'a Profile,
    pub window: Option<u64>,
    pub settings: &'a Settings,
    pub request: &'a Request<'a>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Options {
    /// Merged into the request's body.
    fields: Value,
    pub max_output: Option<u64>,
    /// For the library to spell.
    reasoning: Option<Reasoning>,
    /// For the library to spell.
    caches: bool,
    pub binds_thinking: bool,
    pub replays_reasoning: bool,
    /// An assistant message goes between a tool result and a user message.
    pub bridges_results: bool,
    /// The IDs of calls must be nine letters and digits.
    pub short_call_ids: bool,
}

impl Options {
    pub fn new(context: &Context, learned: &Learned) -> Self {
        let allows = |feature| !learned.refused.contains(&feature);
        let mut options = Self {
            fields: json!({}),
            max_output: max_output(context, learned),
            replays_reasoning: allows(Feature::ReasoningReplay),
            bridges_results: !allows(Feature::UserAfterResult) || is_mistral(context),
            short_call_ids: is_mistral(context),
            ..Self::default()
        };
        let effort = context.settings.reasoning_effort.filter(|_| allows(Feature::Effort));
        let support = context.profile.reasoning.as_ref();
        let thinking =
            (allows(Feature::Reasoning) && support.is_none_or(|support| support.supported)).then(|| {
                let amount = effort.and_then(|effort| amount(effort, context, options.max_output));
                Thinking {
                    amount,
                    is_visible: allows(Feature::VisibleReasoning) && amount != Some(Reasoning::Off),
                }
            });
        if let Some(thinking) = thinking {
            match context.api {
                Api::Messages => {
                    options.claude_thinking(context.profile, thinking, allows(Feature::ThinkingBinding))
                }
                Api::Responses => options.openai_reasoning(thinking),
                Api::Gemini => options.gemini_thinking(context.profile, thinking),
                Api::Compat => options.set("/reasoning_effort", thinking.effort_word()),
                Api::Ollama | Api::Vendor => options.reasoning = thinking.amount,
            }
        }
        if allows(Feature::Caching) {
            options.caching(context);
        }
        match context.api {
            // The conversation is ours to keep. Reasoning then comes back encrypted, to be returned.
            Api::Responses => options.set("/store", Some(false)),
            // Without these two, Ollama silently drops the start of a request that does not fit.
            Api::Ollama => {
                options.fields = json!({"truncate": false, "shift": false, "num_ctx": context.window});
            }
            _ => {}
        }
        options
    }

    /// The output limit shrinks as the window fills, and changes nothing else in a request.
    pub fn without_output_limit(&self) -> Self {
        Self { max_output: None, ..self.clone() }
    }

    pub fn apply(&self, mut request: CompletionRequest) -> CompletionRequest {
        request.max_tokens = self.max_output;
        request.options.reasoning = self.reasoning;
        request.options.cache = self.caches.then_some(CacheRetention::Short);
        request.additional_params(self.fields.clone()).on_unsupported(OnUnsupported::Ignore)
    }

    /// Sets the field at a path such as `/reasoning/effort`, if there is a value.
    fn set(&mut self, path: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            *path.split('/').skip(1).fold(&mut self.fields, |parent, name| &mut parent[name]) = value.into();
        }
    }

    fn claude_thinking(&mut self, profile: &Profile, thinking: Thinking, may_bind: bool) {
        match thinking.amount {
            Some(Reasoning::Off) => {
                self.set("/thinking/type", profile.thinking_off.as_deref().or(Some("disabled")))
            }
            Some(Reasoning::Budget { tokens }) => {
                self.set("/thinking", Some(json!({"type": "enabled", "budget_tokens": tokens})));
            }
            _ if profile.adaptive_thinking => {
                self.binds_thinking = may_bind;
                self.set("/thinking/type", Some("adaptive"));
                self.set("/thinking/display", thinking.is_visible.then_some("summarized"));
                // Thinking is signed together with the prompt before it, which a switch of shell changes.
                self.set(
                    "/thinking/block_binding/prefix_mismatch_behavior",
                    may_bind.then_some("drop_block"),
                );
                self.set("/output_config/effort", thinking.effort_word());
            }
            _ => {}
        }
    }

    fn openai_reasoning(&mut self, thinking: Thinking) {
        self.set("/reasoning/effort", thinking.effort_word());
        self.set("/reasoning/summary", thinking.is_visible.then_some("auto"));
    }

    fn gemini_thinking(&mut self, profile: &Profile, thinking: Thinking) {
        let takes_budget = profile.reasoning.as_ref().is_some_and(|support| support.levels.is_empty());
        let (budget, level) = match thinking.amount {
            Some(Reasoning::Off) if takes_budget => (Some(0), None),
            Some(Reasoning::Off) => (None, Some("minimal")),
            Some(Reasoning::Budget { tokens }) => (Some(tokens), None),
            _ => (None, thinking.effort_word()),
        };
        self.set("/generationConfig/thinkingConfig/thinkingBudget", budget);
        self.set("/generationConfig/thinkingConfig/thinkingLevel", level);
        self.set("/generationConfig/thinkingConfig/includeThoughts", thinking.is_visible.then_some(true));
    }

    fn caching(&mut self, context: &Context) {
        let key = context.request.cache_key;
        self.caches = key.is_some() && (context.api == Api::Messages || context.provider == "openrouter");
        if context.api == Api::Responses || ["openrouter", "xai", "mistral"].contains(&context.provider) {
            self.set("/prompt_cache_key", key);
        }
        if key.is_none() && context.api == Api::Responses && context.profile.paid_cache_writes {
            // With no breakpoint marked, nothing is written.
            self.set("/prompt_cache_options/mode", Some("explicit"));
        }
    }
}

/// The reasoning to ask for.
#[derive(Clone, Copy)]
struct Thinking {
    /// `None` leaves it to the model.
    amount: Option<Reasoning>,
    is_visible: bool,
}

impl Thinking {
    fn effort_word(self) -> Option<&'static str> {
        match self.amount? {
            Reasoning::Off => Some("none"),
            Reasoning::Effort(level) => Some(level.as_str()),
            _ => None,
        }
    }
}

/// The nearest to `effort` that the model takes. A model that cannot stop reasoning gets its least for `off`.
fn amount(effort: Effort, context: &Context, max_output: Option<u64>) -> Option<Reasoning> {
    let (level, budget) = match effort {
        Effort::Off | Effort::Minimal => (completion::Effort::Minimal, LEAST_BUDGET),
        Effort::Low => (completion::Effort::Low, 4096),
        Effort::Medium => (completion::Effort::Medium, 12_288),
        Effort::High => (completion::Effort::High, 24_576),
        Effort::Xhigh => (completion::Effort::XHigh, 32_768),
        Effort::Max => (completion::Effort::Max, 49_152),
    };
    let support = context.profile.reasoning.as_ref();
    if effort == Effort::Off && support.is_none_or(|support| support.can_disable) {
        return Some(Reasoning::Off);
    }
    let Some(support) = support else { return Some(Reasoning::Effort(level)) };
    let takes_budget = match context.api {
        Api::Messages => !context.profile.adaptive_thinking,
        _ => support.levels.is_empty(),
    };
    match &support.budget {
        Some(range) if takes_budget => {
            let wanted = if effort == Effort::Off { u64::from(*range.start()).max(1) } else { budget };
            // The budget comes out of the output limit, and the answer needs some of that.
            let tokens = wanted.min(max_output.map_or(u64::MAX, |limit| limit * 3 / 4)) as u32;
            (tokens >= *range.start()).then(|| Reasoning::Budget { tokens: tokens.min(*range.end()) })
        }
        // The catalogue lists no levels for many models behind a gateway, which maps them itself.
        _ if support.levels.is_empty() => (context.api == Api::Vendor).then_some(Reasoning::Effort(level)),
        _ => nearest_level(level, support).map(Reasoning::Effort),
    }
}

fn nearest_level(wanted: completion::Effort, support: &ReasoningSupport) -> Option<completion::Effort> {
    let distance = |level: &completion::Effort| ((*level as u8).abs_diff(wanted as u8), *level as u8);
    support.levels.iter().copied().min_by_key(distance)
}

/// `None` leaves the limit to the server, where its default is already all that the model allows.
fn max_output(context: &Context, learned: &Learned) -> Option<u64> {
    let known = learned.max_output.or(context.profile.max_output);
    let is_required = context.api == Api::Messages;
    if learned.refused.contains(&Feature::OutputLimit) && !is_required {
        return None;
    }
    let default = match context.api {
        Api::Messages => Some(known.unwrap_or(DEFAULT_MAX_OUTPUT)),
        Api::Gemini => known,
        // OpenRouter refuses a limit that the account could not pay for. Other vendors default to a few thousand.
        Api::Vendor if context.provider != "openrouter" => known,
        _ => learned.max_output,
    };
    let wanted = match context.settings.max_output_tokens {
        Some(set) => set.get().min(known.unwrap_or(u64::MAX)),
        None => default?.min(DEFAULT_MAX_OUTPUT),
    };
    // Some servers refuse a limit that the window has no room for. Half of the room allows for a poor estimate.
    let room = context.window.map_or(u64::MAX, |window| window.saturating_sub(context.request.tokens) / 2);
    Some(wanted.min(room.max(LEAST_MAX_OUTPUT)))
}

/// Mistral's models have their rules on messages wherever they are served, since those are part of their tokenizer.
fn is_mistral(context: &Context) -> bool {
    let name = Name::parse(context.model);
    let families = ["mistral", "mistralai", "devstral", "codestral", "magistral", "ministral", "mixtral"];
    context.provider == "mistral" || families.iter().any(|family| name.has(family))
}
