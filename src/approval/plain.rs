//! Plain lists of words: all that is understood of fish and cmd, and of one PowerShell command.

use super::part::{Kind, Route, Script, Word, has_odd_characters};
use crate::protocol::Syntax;

/// What changes the folder in fish, which this parser does not follow.
const MOVERS: &[&str] = &["cd", "pushd", "popd", "prevd", "nextd", "builtin"];

/// Parses `text` as one command of plain words, or in fish several joined by `&&`. Anything more counts as not
/// understood.
pub fn parse(text: &str, syntax: Syntax) -> Script {
    let mut script = Script::default();
    // A piece that ends inside quotes is no list of words.
    let pieces: Vec<_> = if syntax == Syntax::Fish { text.split(" && ").collect() } else { vec![text] };
    let stays_put = |words: &Vec<Word>| {
        pieces.len() == 1
            || !words.first().and_then(Word::literal).is_some_and(|program| MOVERS.contains(&program))
    };
    match pieces.iter().map(|piece| words(piece.trim(), syntax).filter(stays_put)).collect::<Option<Vec<_>>>()
    {
        Some(commands) => {
            for (piece, words) in pieces.iter().zip(commands) {
                script.add(piece, Kind::Command { words, piped: false }, &[Route::new()]);
            }
        }
        None => {
            script.not_understood(text);
            // The pieces between operators can still match a `deny` rule.
            for piece in text.split(['\n', ';', '&', '|', '(', ')']) {
                script.add(piece, Kind::Command { words: rough_words(piece), piped: true }, &[]);
            }
        }
    }
    script
}

/// Splits `text` at white space and trims quotes. Only a guess: use the result to deny, never to allow.
pub fn rough_words(text: &str) -> Vec<Word> {
    text.split_whitespace()
        .map(|word| Word::Literal(word.trim_matches(['"', '\'', '@']).to_owned()))
        .collect()
}

/// Splits `text` into words. Returns `None` if any of the text might be other shell syntax.
pub fn words(mut text: &str, syntax: Syntax) -> Option<Vec<Word>> {
    // PowerShell reads typographic quotes and dashes as the plain ones.
    if has_odd_characters(text)
        || text.contains('\n')
        || text.contains(|c| ('\u{2013}'..='\u{201e}').contains(&c))
    {
        return None;
    }
    // For each dialect: its quotes, what is still special in single and in double quotes, and its ordinary punctuation.
    let (quotes, in_single, in_double, ordinary) = match syntax {
        Syntax::Cmd => ("\"", "", "%!^", "-_./:\\+@*?=~"),
        Syntax::PowerShell => ("\"'", "\"", "$`", "-_./:\\+*?=,~^"),
        _ => ("\"'", "\\", "$\\", "-_./:+,@*?=~"),
    };
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let (word, rest) = if quotes.contains(first) {
            let (inner, rest) = text[1..].split_once(first)?;
            // A Windows program would read a backslash before the closing quote as an escape.
            if inner.contains(|c| if first == '\'' { in_single } else { in_double }.contains(c))
                || inner.ends_with('\\')
                // To a cmdlet, a quoted word is a value even if it looks like a parameter.
                || (syntax == Syntax::PowerShell && inner.starts_with('-'))
            {
                return None;
            }
            (inner, rest)
        } else {
            let (word, rest) = text.split_at(text.find([' ', '\t']).unwrap_or(text.len()));
            if !word.chars().all(|c| c.is_alphanumeric() || ordinary.contains(c)) {
                return None;
            }
            (word, rest)
        };
        // Quotes do not stop a Windows program or a cmdlet from expanding wildcards.
        let expands = syntax != Syntax::Fish || !quotes.contains(first);
        words.push(match word {
            _ if expands && word.starts_with('~') => Word::Unknown,
            _ if expands && word.contains(['*', '?', '[']) => Word::Glob(word.to_owned()),
            _ => Word::Literal(word.to_owned()),
        });
        text = rest.trim_start();
        if text.len() == rest.len() && !rest.is_empty() {
            return None;
        }
    }
    Some(words)
}
