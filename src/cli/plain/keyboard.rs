//! Reads a terminal key by key, which is the only way to tell a pasted line from a typed one.

use std::io;
use std::path::PathBuf;

use crossterm::event::Event as TerminalEvent;
use crossterm::style::Print;
use crossterm::{execute, terminal};
use futures::StreamExt;

use crate::cli::printer::Printer;
use crate::tui::input::{self, Bursts};
use crate::tui::line_editor::{ERASE_ROW, LineEditor};
use crate::tui::terminal::{KEYBOARD_OFF, KEYBOARD_ON, suspend};

/// The terminal in raw mode, until this is dropped.
pub struct Keyboard {
    pub editor: LineEditor,
    /// `None` while peri is suspended, when reading would stop it again.
    events: Option<input::Events>,
    pub bursts: Bursts,
    shows_row: bool,
}

impl Keyboard {
    pub fn open(history_file: PathBuf) -> io::Result<Self> {
        Ok(Self {
            editor: LineEditor::new(history_file),
            events: Some(take_over()?),
            bursts: Bursts::default(),
            shows_row: false,
        })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> io::Result<TerminalEvent> {
        let events = self.events.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        events.next().await.ok_or(io::ErrorKind::UnexpectedEof)?
    }

    /// Returns `first` with whatever has arrived with it, as one paste if it is one.
    pub async fn burst(&mut self, first: TerminalEvent) -> io::Result<Vec<TerminalEvent>> {
        let mut bursts = std::mem::take(&mut self.bursts);
        let burst;
        (burst, self.bursts) = tokio::task::spawn_blocking(move || (bursts.read(first), bursts)).await?;
        burst
    }

    pub async fn suspend(&mut self) -> io::Result<()> {
        self.events = None;
        give_back();
        suspend().await;
        self.events = Some(take_over()?);
        Ok(())
    }

    /// Takes the printer's output, and returns what to write for it. With `shows_row`, the draft stays below the
    /// output, and an unfinished line is left in the printer.
    pub fn frame(&mut self, printer: &mut Printer, shows_row: bool) -> String {
        let had_row = std::mem::replace(&mut self.shows_row, shows_row);
        if shows_row && !had_row {
            printer.end_line();
        }
        let end =
            if shows_row { printer.text.rfind('\n').map_or(0, |at| at + 1) } else { printer.text.len() };
        let mut frame = String::from(if had_row { ERASE_ROW } else { "" });
        frame += &printer.text.drain(..end).as_str().replace('\n', "\r\n");
        if shows_row {
            frame += &self.editor.row(terminal::size().map_or(80, |(columns, _)| columns.max(20).into()));
        }
        frame
    }
}

fn take_over() -> io::Result<input::Events> {
    terminal::enable_raw_mode()?;
    #[cfg(windows)]
    crossterm::ansi_support::supports_ansi();
    execute!(io::stdout(), Print("\x1b[?2004h"), Print(KEYBOARD_ON))?;
    Ok(input::events())
}

fn give_back() {
    // The terminal may have gone, and then there is nothing to restore.
    let _ = execute!(io::stdout(), Print(KEYBOARD_OFF), Print("\x1b[?2004l"));
    let _ = terminal::disable_raw_mode();
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        give_back();
    }
}
