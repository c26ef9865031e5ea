//! `peri --plain`: the line interface, for a person at a terminal or a script on stdin.

mod asking;
mod events;
mod input;
mod key_entry;
mod keyboard;
mod lines;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use crossterm::terminal;
use futures::future::OptionFuture;

use self::asking::ApprovalPrompt;
use self::key_entry::KeyEntry;
use self::keyboard::Keyboard;
use self::lines::Lines;
use super::printer::{Printer, flush};
use crate::protocol::{ApprovalMode, Event, Input, Level, Op};
use crate::runtime::{Handle, Ops};
use crate::secrets::Secrets;
use crate::tui::overlays::attach::{self, Attached};

struct Plain {
    ops: Ops,
    printer: Printer,
    is_terminal: bool,
    /// `None` where stdin is read by the line: a script, a dumb terminal, or output that goes to a file.
    keyboard: Option<Keyboard>,
    secrets: Arc<Secrets>,
    busy: bool,
    mode: Option<ApprovalMode>,
    /// The user's own lines are on the screen already, unless they come from a script or the past.
    typed_something: bool,
    queued: usize,
    questions: VecDeque<ApprovalPrompt>,
    /// Set while a key is being asked for. A script gives it as its next line.
    key_entry: Option<KeyEntry>,
    attached: Option<Attached>,
    /// What has happened behind an attached terminal, whose screen would take it away.
    held: Vec<Event>,
    failed: bool,
}

/// Whether the terminal is read key by key, and not by the line.
pub fn reads_keys() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub async fn run(
    Handle { ops, mut events }: Handle,
    history_file: PathBuf,
    secrets: Arc<Secrets>,
    prompt: Option<String>,
) -> io::Result<ExitCode> {
    let is_terminal = io::stdin().is_terminal();
    let keyboard = reads_keys().then(|| Keyboard::open(history_file)).transpose()?;
    let mut lines = keyboard.is_none().then(|| Lines::from_stdin(is_terminal));
    let mut plain = Plain {
        ops,
        printer: Printer::default(),
        is_terminal,
        keyboard,
        secrets,
        busy: prompt.is_some(),
        mode: None,
        typed_something: false,
        queued: 0,
        questions: VecDeque::new(),
        key_entry: None,
        attached: None,
        held: Vec::new(),
        failed: false,
    };
    let mut greeted = !is_terminal;
    if let Some(text) = prompt {
        plain.ops.send(Op::Submit(Input::Message(text)));
    }
    plain.send_size();
    let mut resized = resizes()?;
    loop {
        // A script's next line waits for the one before. A person's is queued by the runtime.
        let wants_input = is_terminal || !plain.busy || plain.key_entry.is_some();
        let lines = lines.as_mut().filter(|lines| wants_input && !lines.has_ended());
        let is_raw = plain.attached.is_some() || (is_terminal && plain.key_entry.is_some());
        tokio::select! {
            biased;
            event = events.next() => match event {
                Some(Event::Status(status)) if !std::mem::replace(&mut greeted, true) => {
                    plain.mode = Some(status.approve);
                    let model = status.model.unwrap_or("no model yet (see /model)".into());
                    plain.printer.line(&format!("Periwinkle · {model} · {} · /help lists the commands", status.shell));
                    plain.prompt();
                }
                Some(Event::Exited { .. }) | None => break,
                Some(event) => plain.event(event)?,
            },
            _ = resized.recv() => plain.send_size(),
            Some(input) = OptionFuture::from(plain.keyboard.as_mut().map(Keyboard::next)) => plain.input(input?).await?,
            Some(input) = OptionFuture::from(lines.map(|lines| lines.next(is_raw))) => match input {
                Ok(Some(bytes)) if plain.attached.is_some() => plain.keys(bytes),
                Ok(Some(bytes)) if plain.key_entry.is_some() => plain.provider_key(&bytes),
                Ok(Some(bytes)) => plain.line(crate::files::decode(&bytes).trim_end_matches('\n')),
                Ok(None) => plain.ops.send(Op::Shutdown),
                Err(error) => {
                    plain.failed = true;
                    plain.event(Event::Notice { level: Level::Error, text: error.to_string() })?;
                }
            },
        }
        if events.is_empty() {
            plain.flush(greeted && plain.wants_row()).await?;
        }
    }
    plain.printer.end_line();
    plain.flush(false).await?;
    Ok(if plain.failed && !is_terminal { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

#[cfg(unix)]
fn resizes() -> io::Result<tokio::signal::unix::Signal> {
    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::window_change())
}

/// Windows tells of a resize only among key events.
#[cfg(windows)]
fn resizes() -> io::Result<tokio::signal::windows::CtrlBreak> {
    tokio::signal::windows::ctrl_break()
}

impl Plain {
    fn send_size(&self) {
        if self.is_terminal
            && let Ok(size) = terminal::size()
        {
            self.ops.send(Op::Resize(attach::room(size)));
        }
    }

    /// Whether the row for typing should be on the screen.
    fn wants_row(&self) -> bool {
        let has_draft = self.keyboard.as_ref().is_some_and(|keyboard| !keyboard.editor.draft.is_empty());
        self.attached.is_none()
            && self.key_entry.is_none()
            && (has_draft || !self.busy || !self.questions.is_empty())
    }

    async fn flush(&mut self, shows_row: bool) -> io::Result<()> {
        match &mut self.keyboard {
            Some(keyboard) => {
                if !self.questions.is_empty() {
                    self.printer.end_line();
                }
                flush(&mut keyboard.frame(&mut self.printer, shows_row), io::stdout()).await
            }
            None => flush(&mut self.printer.text, io::stdout()).await,
        }
    }

    fn prompt(&mut self) {
        if self.is_terminal
            && self.keyboard.is_none()
            && !self.busy
            && self.attached.is_none()
            && self.questions.is_empty()
        {
            self.printer.end_line();
            self.printer.write("> ");
        }
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        if self.keyboard.is_none() || self.attached.is_some() {
            crate::tui::terminal::restore();
        }
    }
}
