//! Keeps the values of provider keys out of what is shown, saved or sent.

use std::borrow::Cow;

/// A shorter key is a placeholder such as `ollama`, and masking it would garble ordinary text.
const SHORTEST_KEY: usize = 12;

#[derive(Debug, Default)]
pub struct Secrets {
    /// Each value with its mask, longest first, since one key may contain another.
    masks: Vec<(String, String)>,
}

impl Secrets {
    /// Takes the names of variables, with their values.
    pub fn new(keys: impl IntoIterator<Item = (String, String)>) -> Self {
        let keys = keys.into_iter().filter(|(_, value)| value.trim().len() >= SHORTEST_KEY);
        let mut masks: Vec<_> =
            keys.map(|(name, value)| (value.trim().to_owned(), format!("[masked {name}]"))).collect();
        masks.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Self { masks }
    }

    pub fn mask<'a>(&self, text: impl Into<Cow<'a, str>>) -> String {
        let hide = |text: Cow<'a, str>, (value, mask): &(String, String)| {
            if text.contains(value) { text.replace(value, mask).into() } else { text }
        };
        self.masks.iter().fold(text.into(), hide).into_owned()
    }

    pub fn masks(&self) -> impl Iterator<Item = &str> {
        self.masks.iter().map(|(_, mask)| mask.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.masks.is_empty()
    }

    /// Masks one piece of a stream. An ending that may be the start of a key waits in `held` for the next piece.
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = self.mask(std::mem::take(held) + piece);
        let longest = self.masks.first().map_or(0, |(value, _)| value.len());
        let begins_key = |at: &usize| {
            text.get(*at..).is_some_and(|end| self.masks.iter().any(|(value, _)| value.starts_with(end)))
        };
        if let Some(at) = (text.len().saturating_sub(longest)..text.len()).find(begins_key) {
            *held = text.split_off(at);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_masked_wherever_the_stream_splits_it() {
        let secrets =
            Secrets::new([("KEY".into(), "sk-0123456789abc".into()), ("SHORT".into(), "ollama".into())]);
        let text = "ollama sk-0123456789abc and sk-";
        for at in 0..text.len() {
            let mut held = String::new();
            let shown =
                secrets.mask_piece(&mut held, &text[..at]) + &secrets.mask_piece(&mut held, &text[at..]);
            assert_eq!(shown + &held, "ollama [masked KEY] and sk-");
        }
    }
}
