//! Takes the terminal over, and gives it back as it was.

use std::io::{self, BufWriter, Stdout, Write};
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{Event as Input, KeyCode};
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, disable_raw_mode, enable_raw_mode, is_raw_mode_enabled,
};
use crossterm::{execute, queue};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::app::App;

/// The alternate screen, bracketed paste, focus reports, and the wheel as arrow keys while the mouse is released.
const MODES_ON: &str = "\x1b[?1049h\x1b[?2004h\x1b[?1004h\x1b[?1007s\x1b[?1007h";
const MODES_OFF: &str = "\x1b[?2026l\x1b[?1007l\x1b[?1007r\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?25h\x1b[?1049l";

#[derive(Debug, PartialEq)]
pub enum Request {
    Bell,
    Copy(String),
    /// Whether the mouse reports to us. When it does not, the terminal's own selection works without Shift.
    Mouse(bool),
    Repaint,
}

pub struct Screen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

fn take_over() -> io::Result<()> {
    enable_raw_mode()?;
    #[cfg(windows)]
    crossterm::ansi_support::supports_ansi();
    execute!(io::stdout(), crossterm::style::Print(MODES_ON))?;
    capture_mouse(true)
}

fn capture_mouse(on: bool) -> io::Result<()> {
    if cfg!(windows) && on {
        execute!(io::stdout(), crossterm::event::EnableMouseCapture)
    } else if on {
        // Buttons only: reports of every movement would wake us for nothing.
        execute!(io::stdout(), crossterm::style::Print("\x1b[?1000h\x1b[?1006h"))
    } else {
        execute!(io::stdout(), crossterm::event::DisableMouseCapture)
    }
}

/// Safe to call at any time, from a panic too.
pub fn restore() {
    if is_raw_mode_enabled().unwrap_or(false) {
        // The terminal may have gone, and then there is nothing to restore.
        let _ = capture_mouse(false);
        let _ = execute!(io::stdout(), crossterm::style::Print(MODES_OFF));
        let _ = disable_raw_mode();
    }
}

/// Returns when the user's shell continues us.
pub fn suspend() {
    #[cfg(unix)]
    let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
}

/// A Windows console has no bracketed paste: pasted text arrives as keys, all at once. This makes them one paste again.
pub fn with_burst(first: Input) -> io::Result<Vec<Input>> {
    let mut inputs = vec![first];
    while cfg!(windows) && crossterm::event::poll(Duration::ZERO)? {
        inputs.push(crossterm::event::read()?);
    }
    let typed = inputs.iter().filter_map(Input::as_key_press_event).map(|key| match key.code {
        KeyCode::Char(c) => Some(c),
        KeyCode::Enter => Some('\n'),
        KeyCode::Tab => Some('\t'),
        _ => None,
    });
    Ok(match typed.collect::<Option<String>>() {
        Some(text) if text.trim_end_matches('\n').contains('\n') => vec![Input::Paste(text)],
        _ => inputs,
    })
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let screen =
            Self(Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?);
        take_over()?;
        Ok(screen)
    }

    /// Lends the terminal to something else.
    pub(super) async fn away<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        restore();
        let result = work.await;
        take_over()?;
        self.perform(Request::Repaint)?;
        Ok(result)
    }

    pub(super) fn perform(&mut self, request: Request) -> io::Result<()> {
        match request {
            Request::Bell => execute!(io::stdout(), crossterm::style::Print('\x07')),
            // This goes through the terminal, so it works over SSH.
            Request::Copy(text) => execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text)),
            Request::Mouse(on) => capture_mouse(on),
            Request::Repaint => {
                let size = self.0.size()?;
                self.0.resize(size.into())
            }
        }
    }

    pub(super) fn draw(&mut self, app: &mut App, now: Instant) -> io::Result<()> {
        queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        match &app.attached {
            Some(attached) => {
                self.0.backend_mut().write_all(attached.frame(crossterm::terminal::size()?).as_bytes())?
            }
            None => _ = self.0.draw(|frame| app.draw(frame, now))?,
        }
        execute!(self.0.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // ratatui shows the cursor when it is dropped, and complains on stderr if it cannot.
        let _ = self.0.show_cursor();
        restore();
    }
}
