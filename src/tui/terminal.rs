//! Takes the terminal over, and gives it back as it was.

use std::io::{self, BufWriter, Stdout, Write};

use crossterm::clipboard::CopyToClipboard;
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, disable_raw_mode, enable_raw_mode, is_raw_mode_enabled,
};
use crossterm::{execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

/// The alternate screen, bracketed paste, focus reports, and the wheel as arrow keys while the mouse is released.
const MODES_ON: &str = "\x1b[?1049h\x1b[?2004h\x1b[?1004h\x1b[?1007s\x1b[?1007h";
const MODES_OFF: &str = "\x1b[?2026l\x1b[?1007l\x1b[?1007r\x1b[?1004l\x1b[?2004l\x1b[0m\x1b[?25h\x1b[?1049l";

/// The kitty keyboard protocol, by which Shift-Enter differs from Enter. Other terminals ignore these, and a Windows
/// console reports Shift by itself.
pub const KEYBOARD_ON: &str = if cfg!(unix) { "\x1b[>5u" } else { "" };
pub const KEYBOARD_OFF: &str = if cfg!(unix) { "\x1b[<u" } else { "" };

#[derive(Debug, PartialEq)]
pub enum Request {
    Bell,
    Copy(String),
    /// Whether the mouse reports to us. When it does not, the terminal's own selection works without Shift.
    Mouse(bool),
    Repaint,
}

/// The buffers that frames are drawn in, and the way from them to the terminal.
pub(super) type Canvas = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

pub(super) fn canvas() -> io::Result<Canvas> {
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
}

pub(super) struct Screen(Canvas);

fn take_over() -> io::Result<()> {
    enable_raw_mode()?;
    #[cfg(windows)]
    crossterm::ansi_support::supports_ansi();
    execute!(io::stdout(), crossterm::style::Print(MODES_ON), crossterm::style::Print(KEYBOARD_ON))?;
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
        let _ =
            execute!(io::stdout(), crossterm::style::Print(KEYBOARD_OFF), crossterm::style::Print(MODES_OFF));
        let _ = disable_raw_mode();
    }
}

/// Leaves raw mode when dropped. Unlike `restore`, that writes nothing, so it works when the terminal is not reading.
pub struct LeaveRawMode;

impl Drop for LeaveRawMode {
    fn drop(&mut self) {
        let _ = disable_raw_mode();
    }
}

/// Stops peri, and returns when the user's shell has brought it to the foreground again.
///
/// `bg` and `kill %1` continue it in the background, where taking the terminal back would stop it once more. The
/// runtime works meanwhile.
pub async fn suspend() {
    #[cfg(unix)]
    {
        crate::process::suspend(|| {
            let _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
            // The signal stops another thread first, so this one may get here before the stop does.
            std::thread::sleep(std::time::Duration::from_millis(50));
        });
        while crate::process::is_in_background() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }
}

/// Some terminals, such as Terminal.app, ignore a request to copy.
fn copy_to_system(text: String) {
    // On X11 the text is there only for as long as its owner is.
    static OWNER: parking_lot::Mutex<Option<arboard::Clipboard>> = parking_lot::Mutex::new(None);
    if std::env::var_os("SSH_CONNECTION").is_none() {
        let _ = std::thread::Builder::new().spawn(|| {
            *OWNER.lock() =
                arboard::Clipboard::new().ok().and_then(|mut own| own.set_text(text).ok().map(|()| own));
        });
    }
}

impl Screen {
    pub(super) fn enter(canvas: Canvas) -> io::Result<Self> {
        let screen = Self(canvas);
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
            Request::Copy(text) => {
                copy_to_system(text.clone());
                // This goes through the terminal, so it works over SSH.
                execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
            }
            Request::Mouse(on) => capture_mouse(on),
            Request::Repaint => {
                let size = self.0.size()?;
                self.0.resize(size.into())
            }
        }
    }

    pub(super) fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        self.0.draw(render)?;
        execute!(self.0.backend_mut(), EndSynchronizedUpdate)
    }

    /// Shows a frame that is already made of escape sequences.
    pub(super) fn draw_raw(&mut self, frame: &str) -> io::Result<()> {
        queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        self.0.backend_mut().write_all(frame.as_bytes())?;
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
