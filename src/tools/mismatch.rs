//! Says why a text that the model quoted is not in a file.

use unicode_width::UnicodeWidthChar;

use crate::output::first_line;

/// What to tell the model about `wanted`, which `text` does not contain. Starts with a space, or is empty.
pub fn explain(text: &str, wanted: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let difference = invisible_difference(&text, wanted).unwrap_or_default();
    difference + &nearest(&text, wanted).unwrap_or_default()
}

/// `None` for a character that cannot be seen, and otherwise the plain character that it looks like.
fn appearance(c: char) -> Option<char> {
    match c {
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '\u{2010}'..='\u{2015}' | '−' => Some('-'),
        _ if c.is_whitespace() || c.width().unwrap_or(0) == 0 => None,
        _ => Some(c),
    }
}

/// Names the first difference, if `text` has something that looks just like `wanted`.
fn invisible_difference(text: &str, wanted: &str) -> Option<String> {
    let visible = |text: &str| text.chars().filter_map(appearance).collect::<String>();
    let (haystack, needle) = (visible(text), visible(wanted));
    let skipped = haystack[..haystack.find(&needle).filter(|_| !needle.is_empty())?].chars().count();
    let (start, _) = text.char_indices().filter(|(_, c)| appearance(*c).is_some()).nth(skipped)?;
    let (indent, rest) = wanted.split_at(wanted.find(|c| appearance(c).is_some())?);
    let in_indent =
        text[..start].chars().rev().zip(indent.chars().rev()).find(|(real, quoted)| real != quoted);
    let (at, real, quoted) = match in_indent {
        Some((real, quoted)) => (start, Some(real), quoted),
        None => {
            let same: usize = text[start..]
                .chars()
                .zip(rest.chars())
                .take_while(|(real, quoted)| real == quoted)
                .map(|(c, _)| c.len_utf8())
                .sum();
            (start + same, text[start + same..].chars().next(), rest[same..].chars().next()?)
        }
    };
    let line = text[..at].matches('\n').count() + 1;
    Some(format!(
        " On line {line}, the file has {} where your text has {}.",
        real.map_or("its end".into(), name),
        name(quoted)
    ))
}

fn name(c: char) -> String {
    match c {
        ' ' => "a space".into(),
        '\t' => "a tab".into(),
        '\n' => "a line break".into(),
        '\u{a0}' => "a no-break space (U+00A0)".into(),
        _ if c.is_ascii_graphic() => format!("`{c}`"),
        _ if appearance(c).is_some() => format!("`{c}` (U+{:04X})", c as u32),
        _ => format!("the invisible U+{:04X}", c as u32),
    }
}

/// The lines that are most like `old`, found by the likeness of its longest line.
fn nearest(text: &str, old: &str) -> Option<String> {
    let (index, wanted) = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len())?;
    let pairs = |line: &str| {
        line.as_bytes().windows(2).fold([0u128; 4], |mut set, pair| {
            let bit = usize::from(pair[0]) * 31 + usize::from(pair[1]);
            set[bit / 128 % 4] |= 1 << (bit % 128);
            set
        })
    };
    let wanted = pairs(wanted);
    let likeness = |line: &str| {
        let count = |combine: fn(u128, u128) -> u128, line: [u128; 4]| {
            wanted.iter().zip(line).map(|(a, b)| combine(*a, b).count_ones()).sum::<u32>()
        };
        let line = pairs(line.trim());
        count(|a, b| a & b, line) * 100 / count(|a, b| a | b, line).max(1)
    };
    let (_, std::cmp::Reverse(best)) = text
        .lines()
        .enumerate()
        .map(|(number, line)| (likeness(line), std::cmp::Reverse(number)))
        .max()
        .filter(|(score, _)| *score > 25)?;
    let start = best.saturating_sub(index);
    let lines = text.lines().skip(start).take(old.lines().count().min(40));
    let lines: Vec<_> =
        lines.map(|line| if line.len() > 2000 { first_line(line, 2000) } else { line.to_owned() }).collect();
    Some(format!(" The nearest text, from line {}, is:\n{}", start + 1, lines.join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_that_cannot_be_seen_is_named() {
        let cases = [
            ("a\n\tgo()\n", "    go()", "line 2, the file has a tab where your text has a space"),
            ("a \nb\n", "a\nb", "line 1, the file has a space where your text has a line break"),
            ("x\r\n1\u{a0}kg\r\n", "1 kg", "line 2, the file has a no-break space (U+00A0) where"),
            ("it’s", "it's", "`’` (U+2019) where your text has `'`"),
            ("a\u{200b}b", "ab", "the invisible U+200B where your text has `b`"),
            ("end", "end\n", "its end where your text has a line break"),
        ];
        for (text, wanted, expected) in cases {
            assert!(explain(text, wanted).contains(expected), "{}", explain(text, wanted));
        }
        assert!(!explain("let x = 1;", "let x = 2;").contains("On line"));
    }
}
