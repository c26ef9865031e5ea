//! Keeps secrets out of what is shown, saved or sent.
//!
//! Text is masked before anything cuts it, since half a key is no longer recognised. That happens in few places: where
//! commands' output is stored, where the executor takes a tool's result, where a model's reply streams in, and on the way
//! into the event channel, the conversation and the diagnostic log.
//!
//! Values that peri knows are masked everywhere. Secrets that it recognises by their form are masked only in what it has
//! found, such as output and files: what a user or a model writes is meant as it stands.

pub mod files;
mod recognise;
mod settings_text;

use std::borrow::Cow;
use std::sync::Arc;

use memchr::memmem::Finder;
use parking_lot::RwLock;

pub use settings_text::{is_secret_setting, without_secrets};

use self::recognise::KeyBlocks;

/// A shorter key is a placeholder such as `ollama`, and masking it would garble ordinary text.
const SHORTEST_KEY: usize = 12;
/// Less of a key than this says nothing about it.
const SHORTEST_FRAGMENT: usize = 8;

/// The values to mask. More can be added at any time, for example when the user logs in.
#[derive(Default)]
pub struct Secrets {
    /// Sorted by falling length of value, since one key may contain another.
    known: RwLock<Vec<Secret>>,
}

struct Secret {
    value: String,
    finder: Finder<'static>,
    mask: String,
}

impl Secrets {
    /// From now on, `value` is replaced by `[masked NAME]`.
    pub fn add(&self, name: &str, value: &str) {
        if value.trim().len() >= SHORTEST_KEY {
            self.insert(name, value.trim());
        }
    }

    /// Adds the values of those environment variables that are likely to be secrets.
    pub fn add_environment(&self) {
        for (name, value) in std::env::vars_os() {
            if let Some((name, value)) = name.to_str().zip(value.to_str()) {
                self.add_variable(name, value);
            }
        }
    }

    /// Adds `value` if it is likely to be a secret.
    pub fn add_variable(&self, name: &str, value: &str) {
        if recognise::is_secret_variable(name, value.trim()) {
            self.insert(name, value.trim());
        }
    }

    fn insert(&self, name: &str, value: &str) {
        let mut known = self.known.write();
        if known.iter().all(|secret| secret.value != value) {
            let finder = Finder::new(value).into_owned();
            known.push(Secret { value: value.to_owned(), finder, mask: format!("[masked {name}]") });
            known.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        }
    }

    /// Copies `text` only if it holds a secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.known.read().iter() {
            if secret.finder.find(text.as_bytes()).is_some() {
                text = text.replace(&secret.value, &secret.mask).into();
            }
        }
        text
    }

    /// Masks text that peri has found, in which secrets are recognised by their form too.
    pub fn mask_found<'a>(&self, text: &'a str) -> Cow<'a, str> {
        mask_recognised(self.mask(text), &mut KeyBlocks::default())
    }

    pub fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// The texts that stand in for secrets.
    pub fn masks(&self) -> Vec<String> {
        let known = self.known.read();
        known.iter().map(|secret| secret.mask.clone()).chain(recognise::MASKS.map(str::to_owned)).collect()
    }

    /// Where the end of `text` begins that could be the start of a secret.
    fn unfinished_secret(&self, text: &str) -> Option<usize> {
        let known = self.known.read();
        let starts = known.iter().filter_map(|secret| {
            let from = text.len().saturating_sub(secret.value.len());
            let candidates = memchr::memchr_iter(secret.value.as_bytes()[0], &text.as_bytes()[from..]);
            candidates
                .map(|at| from + at)
                .find(|at| secret.value.as_bytes().starts_with(&text.as_bytes()[*at..]))
        });
        starts.min()
    }
}

fn mask_recognised<'a>(mut text: Cow<'a, str>, key_blocks: &mut KeyBlocks) -> Cow<'a, str> {
    if let Cow::Owned(masked) = key_blocks.mask(&text) {
        text = masked.into();
    }
    if let Cow::Owned(masked) = recognise::mask_tokens(&text) {
        text = masked.into();
    }
    text
}

/// Masks a text that arrives in pieces, wherever they split a secret.
#[derive(Debug, Default)]
pub struct StreamMask {
    secrets: Arc<Secrets>,
    /// The end of the text so far, if that may be the start of a secret.
    held: String,
    /// `None` if only known values are masked.
    key_blocks: Option<KeyBlocks>,
}

impl StreamMask {
    /// Masks as `Secrets::mask` does.
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, held: String::new(), key_blocks: None }
    }

    /// Masks as `Secrets::mask_found` does, which means holding back an unfinished line.
    pub fn for_output(secrets: Arc<Secrets>) -> Self {
        Self { key_blocks: Some(KeyBlocks::default()), ..Self::new(secrets) }
    }

    /// Takes the next piece, and returns the masked text that is now certain.
    pub fn push<'a>(&mut self, piece: &'a str) -> Cow<'a, str> {
        let mut text = if self.held.is_empty() {
            self.secrets.mask(piece)
        } else {
            self.secrets.mask(&(std::mem::take(&mut self.held) + piece)).into_owned().into()
        };
        let mut certain = self.secrets.unfinished_secret(&text).unwrap_or(text.len());
        if self.key_blocks.is_some() {
            certain = unfinished_line(&text[..certain]);
        }
        if certain < text.len() {
            self.held = text.to_mut().split_off(certain);
        }
        self.recognise(text)
    }

    /// What would follow if `piece` came next, for showing a stream that has not ended.
    pub fn preview(&self, piece: &str) -> String {
        let mut text = self.held.clone() + piece;
        self.secrets.mask_in_place(&mut text);
        if let Some(at) =
            self.secrets.unfinished_secret(&text).filter(|at| text.len() - at >= SHORTEST_FRAGMENT)
        {
            text.truncate(at);
        }
        match self.key_blocks {
            Some(mut key_blocks) => mask_recognised(text.into(), &mut key_blocks).into_owned(),
            None => text,
        }
    }

    /// Returns what was held back, now that no secret can be completed.
    pub fn finish(&mut self) -> String {
        let held = std::mem::take(&mut self.held);
        self.recognise(held.into()).into_owned()
    }

    fn recognise<'a>(&mut self, text: Cow<'a, str>) -> Cow<'a, str> {
        match &mut self.key_blocks {
            Some(key_blocks) => mask_recognised(text, key_blocks),
            None => text,
        }
    }
}

/// Where the last line of `text` starts, if that has no newline yet. Of a very long line, only the last field counts.
fn unfinished_line(text: &str) -> usize {
    const LONGEST_HELD: usize = 8192;
    let from = text.floor_char_boundary(text.len().saturating_sub(LONGEST_HELD));
    let tail = &text.as_bytes()[from..];
    match memchr::memrchr(b'\n', tail) {
        Some(at) => from + at + 1,
        None if from == 0 => 0,
        None => memchr::memrchr2(b'"', b',', tail)
            .or(memchr::memrchr(b' ', tail))
            .map_or(text.len(), |at| from + at + 1),
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.masks()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_masked_wherever_the_stream_splits_it() {
        let secrets = Arc::new(Secrets::default());
        secrets.add("KEY", "sk-0123456789abc");
        secrets.add("SHORT", "ollama");
        let text = "ollama sk-0123456789abc and sk-";
        for at in 0..text.len() {
            let mut mask = StreamMask::new(secrets.clone());
            assert!(!mask.preview(&text[..at]).contains("sk-01234"));
            let shown = [mask.push(&text[..at]), mask.push(&text[at..])].concat();
            assert_eq!(shown + &mask.finish(), "ollama [masked KEY] and sk-");
        }
    }
}
