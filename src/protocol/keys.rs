//! Keys, as a terminal sends them and as a model names them.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const NAMES: &[(&str, KeyCode)] = &[
    ("enter", KeyCode::Enter),
    ("return", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("escape", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pgup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
    ("pgdn", KeyCode::PageDown),
];
const MODIFIERS: &[(&str, KeyModifiers)] = &[
    ("ctrl-", KeyModifiers::CONTROL),
    ("ctrl+", KeyModifiers::CONTROL),
    ("c-", KeyModifiers::CONTROL),
    ("^", KeyModifiers::CONTROL),
    ("alt-", KeyModifiers::ALT),
    ("alt+", KeyModifiers::ALT),
    ("shift-", KeyModifiers::SHIFT),
    ("shift+", KeyModifiers::SHIFT),
];

/// Reads a name such as `Enter`, `Ctrl-C`, `ArrowUp` or `F5`. `None` for any other text.
pub fn named(name: &str) -> Option<KeyEvent> {
    let lower = name.to_lowercase();
    let (mut rest, mut modifiers) = (lower.as_str(), KeyModifiers::NONE);
    while let Some((after, modifier)) =
        MODIFIERS.iter().find_map(|(prefix, modifier)| Some((rest.strip_prefix(prefix)?, *modifier)))
    {
        (rest, modifiers) = (after, modifiers | modifier);
    }
    let listed =
        NAMES.iter().find(|(name, _)| *name == rest.trim_start_matches("arrow")).map(|(_, code)| *code);
    let function = rest
        .strip_prefix('f')
        .and_then(|number| number.parse().ok())
        .filter(|number| (1..=12).contains(number));
    let letter =
        rest.parse().ok().filter(|_| modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT));
    Some(match listed.or(function.map(KeyCode::F)).or(letter.map(KeyCode::Char))? {
        KeyCode::Tab if modifiers == KeyModifiers::SHIFT => KeyCode::BackTab.into(),
        code => KeyEvent::new(code, modifiers),
    })
}

/// Returns the bytes that a terminal sends when `text` is typed or pasted.
pub fn encode_text(text: &str) -> Vec<u8> {
    // The Enter key sends a carriage return, and programs in raw mode wait for that.
    text.replace("\r\n", "\r").replace('\n', "\r").into_bytes()
}

/// Returns the bytes that a terminal sends for `key`, or none for an unsupported key. `application_cursor` is the mode
/// that full-screen programs ask for.
pub fn encode(key: KeyEvent, application_cursor: bool) -> Vec<u8> {
    let held = |modifier| key.modifiers.contains(modifier);
    let modifiers = 1
        + u8::from(held(KeyModifiers::SHIFT))
        + 2 * u8::from(held(KeyModifiers::ALT))
        + 4 * u8::from(held(KeyModifiers::CONTROL));
    let cursor = |letter: char| match modifiers {
        1 => format!("\x1b{}{letter}", if application_cursor { 'O' } else { '[' }),
        _ => format!("\x1b[1;{modifiers}{letter}"),
    };
    let meta = if held(KeyModifiers::ALT) { "\x1b" } else { "" };
    match key.code {
        // Windows reports AltGr as Ctrl and Alt.
        KeyCode::Char(c) if cfg!(windows) && held(KeyModifiers::CONTROL | KeyModifiers::ALT) => c.into(),
        KeyCode::Char(c @ '4'..='7') if held(KeyModifiers::CONTROL) => {
            char::from(c as u8 - b'4' + 0x1c).into()
        }
        KeyCode::Char(c) if held(KeyModifiers::CONTROL) && c.is_ascii() => {
            format!("{meta}{}", char::from(c as u8 & 0x1f))
        }
        KeyCode::Char(c) => format!("{meta}{c}"),
        KeyCode::Enter => format!("{meta}\r"),
        KeyCode::Backspace => format!("{meta}\x7f"),
        KeyCode::Tab => "\t".into(),
        KeyCode::BackTab => "\x1b[Z".into(),
        KeyCode::Esc => "\x1b".into(),
        KeyCode::Up => cursor('A'),
        KeyCode::Down => cursor('B'),
        KeyCode::Right => cursor('C'),
        KeyCode::Left => cursor('D'),
        KeyCode::End => cursor('F'),
        KeyCode::Home => cursor('H'),
        KeyCode::Insert => "\x1b[2~".into(),
        KeyCode::Delete => "\x1b[3~".into(),
        KeyCode::PageUp => "\x1b[5~".into(),
        KeyCode::PageDown => "\x1b[6~".into(),
        KeyCode::F(n @ 1..=4) => format!("\x1bO{}", char::from(b'O' + n)),
        KeyCode::F(n @ 5..=12) => {
            format!("\x1b[{}~", [15, 17, 18, 19, 20, 21, 23, 24][usize::from(n - 5)])
        }
        _ => String::new(),
    }
    .into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_what_a_terminal_sends_in_either_cursor_mode() {
        let sent = |name, mode| named(name).map(|key| String::from_utf8(encode(key, mode)).unwrap());
        let cases = [
            ("Ctrl-C", "\x03"),
            ("ctrl+d", "\x04"),
            ("Enter", "\r"),
            ("ArrowUp", "\x1b[A"),
            ("Shift-Tab", "\x1b[Z"),
            ("F5", "\x1b[15~"),
        ];
        for (name, bytes) in cases {
            assert_eq!(sent(name, false).as_deref(), Some(bytes));
        }
        assert_eq!(sent("Down", true).as_deref(), Some("\x1bOB"));
        assert!([":wq", "q", "^", "f13"].iter().all(|text| named(text).is_none()));
    }
}
