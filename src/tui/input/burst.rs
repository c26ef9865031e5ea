//! Tells a paste from typing where the terminal does not mark it, as a Windows console does not.

use std::io;
use std::time::Duration;

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::source;

#[derive(Default)]
pub struct Bursts {
    /// The characters whose keys are down. Only a Windows console reports a key's release.
    held: Vec<char>,
}

impl Bursts {
    /// Returns `first` and whatever has arrived with it.
    ///
    /// Where a paste is not bracketed, as on a Windows console, its text arrives as keys, all at once. Those become one
    /// paste again, so that no line of it is sent or run by the newline after it.
    pub fn read(&mut self, first: TerminalEvent) -> io::Result<Vec<TerminalEvent>> {
        // A long paste arrives in pieces.
        const PASTE_GAP: Duration = Duration::from_millis(30);
        let mut events = vec![self.with_alt_code(first)];
        let mut text = String::new();
        let mut is_paste = false;
        let mut follows_return = false;
        loop {
            let key = events.last().and_then(TerminalEvent::as_key_press_event);
            let ends_crlf = follows_return && key.is_some_and(|key| key.modifiers == KeyModifiers::CONTROL);
            follows_return = key.map_or(follows_return, |key| key.code == KeyCode::Enter);
            if let Some(c) = key.and_then(pasted_char).filter(|_| !ends_crlf) {
                is_paste |= c != '\n' && text.ends_with('\n');
                text.push(c);
            }
            let Some(next) = (if is_paste { source::within(PASTE_GAP)? } else { source::arrived()? }) else {
                break;
            };
            events.push(self.with_alt_code(next));
        }
        if is_paste {
            events.retain(|event| !matches!(event, TerminalEvent::Key(_)));
            events.push(TerminalEvent::Paste(text));
        } else if text.starts_with(['!', '/']) && text.trim_end().len() > 1 {
            // One line may have been typed over a slow link, so it stays as typed. But only an Enter of its own runs it.
            events.retain(|event| event.as_key_press_event().and_then(pasted_char) != Some('\n'));
        }
        Ok(events)
    }

    /// A console sends a character that the keyboard lacks, such as `—`, as if it had been typed on the number pad with
    /// Alt. Only the release of Alt carries it, so a release that follows no press is taken for one. A chord that the
    /// terminal has kept for itself, such as Ctrl-V, leaves a lone release too, and is no character.
    pub fn with_alt_code(&mut self, event: TerminalEvent) -> TerminalEvent {
        match event {
            TerminalEvent::Key(KeyEvent {
                code: KeyCode::Char(c),
                kind: KeyEventKind::Release,
                modifiers,
                ..
            }) => {
                if self.held.is_empty() {
                    let is_alt_code = modifiers.is_empty() && !c.is_ascii_alphanumeric();
                    return if is_alt_code { TerminalEvent::Key(KeyCode::Char(c).into()) } else { event };
                }
                // Shift may have changed since the press, and the character with it.
                self.held.remove(self.held.iter().position(|held| *held == c).unwrap_or(0));
            }
            // A character beyond U+FFFF comes as a press with no release.
            TerminalEvent::Key(KeyEvent { code: KeyCode::Char(c), .. })
                if cfg!(windows) && c.len_utf16() == 1 && !self.held.contains(&c) =>
            {
                self.held.push(c)
            }
            TerminalEvent::FocusLost | TerminalEvent::FocusGained => self.held.clear(),
            _ => {}
        }
        event
    }
}

/// The character that `key` stands for in pasted text.
fn pasted_char(key: KeyEvent) -> Option<char> {
    match (key.modifiers, key.code) {
        // In raw mode a line feed reads as Ctrl-J.
        (KeyModifiers::NONE, KeyCode::Enter) | (KeyModifiers::CONTROL, KeyCode::Char('j')) => Some('\n'),
        (KeyModifiers::CONTROL, _) => None,
        (_, KeyCode::Char(c)) => Some(c),
        (_, KeyCode::Tab) => Some('\t'),
        _ => None,
    }
}

#[cfg(all(test, windows))]
mod tests {
    use std::os::windows::io::AsRawHandle;

    use futures::{FutureExt, StreamExt};
    use windows_sys::Win32::System::Console::*;

    use super::*;

    /// The records that a console makes of pasted text.
    fn records(text: &str) -> Vec<INPUT_RECORD> {
        const SHIFT: u16 = 0x10;
        const ALT: u16 = 0x12;
        const PAD_ONE: u16 = 0x61;
        let record = |(is_down, key, c, state): (bool, u16, u16, u32)| {
            let mut record = INPUT_RECORD { EventType: KEY_EVENT as u16, ..Default::default() };
            record.Event.KeyEvent = KEY_EVENT_RECORD {
                bKeyDown: is_down.into(),
                wRepeatCount: 1,
                wVirtualKeyCode: key,
                wVirtualScanCode: 0,
                uChar: KEY_EVENT_RECORD_0 { UnicodeChar: c },
                dwControlKeyState: state,
            };
            record
        };
        let stroke = |key, c, state| vec![(true, key, c, state), (false, key, c, state)];
        let alt_code = |c| {
            [
                vec![(true, ALT, 0, LEFT_ALT_PRESSED)],
                stroke(PAD_ONE, 0, LEFT_ALT_PRESSED).repeat(3),
                vec![(false, ALT, c, 0)],
            ]
            .concat()
        };
        let halves = |c: char| c.encode_utf16(&mut [0; 2]).to_vec().into_iter();
        let keys = text.chars().flat_map(|c| match c {
            'A'..='Z' => [
                vec![(true, SHIFT, 0, SHIFT_PRESSED)],
                stroke(c as u16, c as u16, SHIFT_PRESSED),
                vec![(false, SHIFT, 0, 0)],
            ]
            .concat(),
            // What is left of the Ctrl-V that the terminal took.
            '\x16' => {
                vec![(false, 'V' as u16, c as u16, LEFT_CTRL_PRESSED), (false, 'V' as u16, 'v' as u16, 0)]
            }
            // The old console's way, and Windows Terminal's.
            '—' | '🌱' => halves(c).flat_map(alt_code).collect(),
            '🦀' => halves(c).flat_map(|half| stroke(0, half, 0)).collect(),
            _ => stroke(c.to_ascii_uppercase() as u16, c as u16, 0),
        });
        keys.map(record).collect()
    }

    #[tokio::test]
    async fn a_paste_into_a_real_console_is_one_paste() {
        use std::os::windows::process::CommandExt;
        if std::env::var_os("PERI_OWN_CONSOLE").is_none() {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again.arg("a_paste_into_a_real_console").env("PERI_OWN_CONSOLE", "1");
            let output = again
                .creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW)
                .output()
                .unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            return assert!(report.contains("1 passed"), "{report}");
        }
        let console = std::fs::File::options().read(true).write(true).open("CONIN$").unwrap();
        let mut events = source::events();
        // SAFETY: the handle is open.
        unsafe { FlushConsoleInputBuffer(console.as_raw_handle()) };
        assert!(events.next().now_or_never().is_none());
        let (records, mut written) = (records("🦀one\rTWO — b🦀🦀\r—🌱Three\x16"), 0);
        // SAFETY: the handle is open, and the true number of records is given.
        unsafe {
            WriteConsoleInputW(
                console.as_raw_handle(),
                records.as_ptr(),
                records.len() as u32,
                &raw mut written,
            );
        }
        assert_eq!(written as usize, records.len());
        let burst = Bursts::default().read(events.next().await.unwrap().unwrap()).unwrap();
        assert_eq!(burst, [TerminalEvent::Paste("🦀one\nTWO — b🦀🦀\n—🌱Three".into())]);
    }
}
