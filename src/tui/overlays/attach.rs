//! Shows a job's terminal to the attached user, and encodes the user's keys for the job.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::protocol::Size;

/// The byte for Ctrl-], which detaches from the job.
pub const DETACH: u8 = 0x1d;

/// The job that the user is attached to, and its latest screen.
#[derive(Default)]
pub struct Attached {
    pub id: String,
    pub drawing: String,
    pub application_cursor: bool,
}

/// The size of the job's terminal: all of the user's but the last row, which holds the hint.
pub fn room((columns, rows): (u16, u16)) -> Size {
    Size::new(rows.saturating_sub(1), columns)
}

impl Attached {
    /// The escape sequences that draw the job's screen and the hint.
    pub fn frame(&self, (columns, rows): (u16, u16)) -> String {
        let hint: String = format!("Ctrl-] detaches from {} · your keys are not recorded", self.id)
            .chars()
            .take(usize::from(columns).saturating_sub(1))
            .collect();
        format!("{}\x1b7\x1b[{rows};1H\x1b[0;7m{hint}\x1b[0m\x1b8", self.drawing)
    }

    /// Returns the bytes that a terminal sends when `text` is pasted.
    pub fn encode_paste(text: &str) -> Vec<u8> {
        text.replace("\r\n", "\r").replace('\n', "\r").into_bytes()
    }

    /// Returns the bytes that a terminal sends for `key`, or none for an unsupported key.
    pub fn encode(&self, key: KeyEvent) -> Vec<u8> {
        let held = |modifier| key.modifiers.contains(modifier);
        let modifiers = 1
            + u8::from(held(KeyModifiers::SHIFT))
            + 2 * u8::from(held(KeyModifiers::ALT))
            + 4 * u8::from(held(KeyModifiers::CONTROL));
        let cursor = |letter: char| match modifiers {
            1 => format!("\x1b{}{letter}", if self.application_cursor { 'O' } else { '[' }),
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
}
