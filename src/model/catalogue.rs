//! Looks models up in the library's catalogue, which is older than many of the models that people use.

use std::cmp::Reverse;

use rig_core::catalog::{Catalog, ModelSpec};

use super::Provider;
use super::provider::Api;

/// Starts reading the catalogue, which takes milliseconds, so that this overlaps with starting up.
pub fn warm_up() {
    // Without a thread, the catalogue is loaded when it is first needed.
    let _ = std::thread::Builder::new().spawn(Catalog::builtin);
}

/// A model's name as its words and version numbers: `claude-opus-5-6` is `[claude, opus]` and `[5, 6]`.
#[derive(Debug, PartialEq)]
pub(super) struct Name {
    words: Vec<String>,
    pub version: Vec<u32>,
}

impl Name {
    /// Dates and sizes such as `70b` are not part of the version.
    pub fn parse(name: &str) -> Self {
        let mut parsed = Self { words: Vec::new(), version: Vec::new() };
        let name = name.to_lowercase();
        let mut in_date = false;
        for part in name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()) {
            let (word, rest) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
            let (digits, suffix) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
            in_date |= digits.len() >= 4;
            parsed
                .words
                .extend([word, suffix].into_iter().filter(|word| !word.is_empty()).map(str::to_owned));
            if let Ok(number) = digits.parse()
                && !in_date
                && suffix != "b"
            {
                parsed.version.push(number);
            }
        }
        parsed
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }
}

impl Provider {
    /// The names of the catalogue's models that can call tools.
    pub fn catalogued(&self) -> Vec<String> {
        self.usable_specs().map(|spec| spec.id.clone()).collect()
    }

    /// The catalogue's entry for exactly this model. A local server's models have none: their limits depend on how the
    /// server was started.
    pub(super) fn spec(&self, model: &str) -> Option<&'static ModelSpec> {
        let id = self.id.filter(|_| self.needs_key)?;
        Catalog::builtin().find(id, model)
    }

    /// The entry that stands in for a model that the catalogue lacks: the newest of its family that is not newer than
    /// the model itself. A name of no known family counts as the provider's newest model, if it makes its own.
    pub(super) fn nearest_spec(&self, model: &str) -> Option<&'static ModelSpec> {
        let flagship = match self.api() {
            Api::Messages => Some("claude-opus"),
            Api::Responses => Some("gpt"),
            Api::Gemini => Some("gemini-pro"),
            Api::Vendor if self.needs_key => None,
            Api::Vendor | Api::Ollama | Api::Compat => return None,
        };
        self.relative(&Name::parse(model)).or_else(|| self.relative(&Name::parse(flagship?)))
    }

    /// The generation matters more than the tier: a new Haiku thinks as the newest Opus does, not as the last Haiku.
    fn relative(&self, wanted: &Name) -> Option<&'static ModelSpec> {
        let family = self.usable_specs().map(|spec| (Name::parse(&spec.id), spec));
        let family = family.filter(|(name, _)| name.words.first() == wanted.words.first());
        let likeness = |name: &Name| {
            let shared = name.words.iter().filter(|word| wanted.has(word)).count();
            (shared, Reverse(name.words.len()))
        };
        let major = |name: &Name| name.version.first().copied();
        let (not_newer, newer): (Vec<_>, Vec<_>) =
            family.partition(|(name, _)| wanted.version.is_empty() || name.version <= wanted.version);
        let newest = not_newer
            .into_iter()
            .max_by_key(|(name, _)| (major(name), likeness(name).0, name.version.clone(), likeness(name).1));
        let oldest = || {
            newer
                .into_iter()
                .min_by_key(|(name, _)| (major(name), Reverse(likeness(name)), name.version.clone()))
        };
        newest.or_else(oldest).map(|(_, spec)| spec)
    }

    fn usable_specs(&self) -> impl Iterator<Item = &'static ModelSpec> {
        let vendor = self.id.map(|id| id.vendor());
        let own = Catalog::builtin().iter().filter(move |spec| Some(spec.provider.vendor()) == vendor);
        own.filter(|spec| spec.tools && !spec.deprecated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_model_counts_as_its_nearest_relative() {
        let cases = [
            ("anthropic/claude-opus-5-6", Some("claude-opus-5-5")),
            ("anthropic/claude-sonnet-6-20270301", Some("claude-sonnet-5-5")),
            ("anthropic/claude-3-5-haiku-20241022", Some("claude-haiku-4-5")),
            ("anthropic/my-gateway-alias", Some("claude-opus-5-5")),
            ("openai/gpt-6.2-sol", Some("gpt-6.1-sol")),
            ("openai/gpt-7", Some("gpt-6.1-sol")),
            ("gemini/gemini-4-flash", Some("gemini-3.8-flash")),
            ("gemini/gemini-4-pro", Some("gemini-3.1-pro-preview")),
            ("gemini/gemini-2.5-flash-preview-09-2025", Some("gemini-2.5-flash")),
            ("groq/unheard-of-9", None),
            ("ollama/qwen9", None),
        ];
        for (model, expected) in cases {
            let (provider, name) = Provider::parse(model).unwrap();
            assert_eq!(provider.nearest_spec(name).map(|spec| spec.id.as_str()), expected, "{model}");
        }
        let haiku = Provider::named("anthropic").unwrap().nearest_spec("claude-haiku-5-5").unwrap();
        assert!(haiku.compat.adaptive_thinking);
    }
}
