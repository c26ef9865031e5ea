//! `peri --plain`: the line interface, for a person at a terminal or a script on stdin.

mod asking;
mod key_entry;
mod keyboard;
mod lines;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEventKind, KeyModifiers};
use crossterm::terminal;
use futures::future::OptionFuture;

use self::asking::ApprovalPrompt;
use self::key_entry::KeyEntry;
use self::keyboard::Keyboard;
use self::lines::Lines;
use super::printer::{Printer, flush};
use crate::protocol::{ApprovalMode, Event, Input, Level, Op, Outcome, keys};
use crate::runtime::{Handle, Ops};
use crate::secrets::Secrets;
use crate::tui::overlays::attach::{self, Attached, DETACH};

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
    fn show_first_question(&mut self) {
        if let Some(asking) = self.questions.front_mut() {
            // A half-typed line would become the start of the answer. Up brings it back.
            if let Some(Keyboard { editor, .. }) = self.keyboard.as_mut().filter(|_| !asking.is_shown()) {
                editor.history.add(&editor.draft.take(), &self.secrets);
            }
            asking.show(&mut self.printer);
        }
    }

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

    /// Switches a terminal that is otherwise read by the line.
    fn set_raw_mode(&self, is_raw: bool) -> io::Result<()> {
        match is_raw {
            _ if !self.is_terminal || self.keyboard.is_some() => Ok(()),
            true => terminal::enable_raw_mode(),
            false => terminal::disable_raw_mode(),
        }
    }

    async fn input(&mut self, first: TerminalEvent) -> io::Result<()> {
        let burst = match &mut self.keyboard {
            Some(keyboard) if self.attached.is_none() => keyboard.burst(first).await?,
            Some(keyboard) => vec![keyboard.bursts.with_alt_code(first)],
            None => vec![first],
        };
        for event in burst {
            let bytes = match &event {
                TerminalEvent::Paste(text) => keys::encode_text(text),
                TerminalEvent::Key(key) if key.kind != KeyEventKind::Release => keys::encode(
                    *key,
                    self.attached.as_ref().is_some_and(|attached| attached.application_cursor),
                ),
                _ => {
                    self.send_size();
                    continue;
                }
            };
            if self.attached.is_some() {
                self.keys(bytes);
            } else if self.key_entry.is_some() {
                self.provider_key(&bytes);
            } else {
                self.edit(event).await?;
            }
        }
        Ok(())
    }

    async fn edit(&mut self, event: TerminalEvent) -> io::Result<()> {
        let Some(keyboard) = &mut self.keyboard else { return Ok(()) };
        let editor = &mut keyboard.editor;
        match event {
            TerminalEvent::Paste(text) => editor.draft.paste(&text),
            TerminalEvent::Key(key) => match (key.modifiers == KeyModifiers::CONTROL, key.code) {
                (true, KeyCode::Char('c')) if !editor.draft.is_empty() => editor.draft.replace(""),
                (true, KeyCode::Char('c')) => self.ops.send(Op::Interrupt),
                (true, KeyCode::Char('d')) if editor.draft.is_empty() => self.ops.send(Op::Shutdown),
                (_, KeyCode::BackTab) => self.ops.send(Op::NextApprovalMode),
                (true, KeyCode::Char('z')) if cfg!(unix) => keyboard.suspend().await?,
                _ => {
                    let Some(line) = editor.key(key) else { return Ok(()) };
                    if self.questions.is_empty() {
                        editor.history.add(&line, &self.secrets);
                    }
                    self.printer.line(&format!("> {line}"));
                    self.line(&line);
                }
            },
            _ => {}
        }
        Ok(())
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

    fn line(&mut self, line: &str) {
        if self.is_terminal {
            self.printer.user_typed();
            self.typed_something = true;
        }
        if let Some(asking) = self.questions.front_mut()
            && let Some(answer) = asking.take(line, &mut self.printer)
        {
            if let Some(answer) = answer {
                self.ops.send(Op::Answer { question: asking.id(), answer });
            }
        } else {
            self.busy = true;
            // Several lines that are read at once are a paste, which is never a command.
            let is_paste = self.keyboard.is_none() && line.contains('\n');
            let input = if is_paste { Input::Message(line.to_owned()) } else { Input::parse(line) };
            self.ops.send(Op::Submit(input));
        }
    }

    fn keys(&mut self, mut bytes: Vec<u8>) {
        let detach = bytes.iter().position(|&byte| byte == DETACH);
        bytes.truncate(detach.unwrap_or(bytes.len()));
        self.ops.send(Op::Keys(bytes));
        if detach.is_some() {
            self.ops.send(Op::Detach);
        }
    }

    fn provider_key(&mut self, bytes: &[u8]) {
        if let Some(key) = self.key_entry.as_mut().and_then(|entry| entry.feed(bytes)) {
            self.key_entry = None;
            self.ops.send(Op::ProviderKey(key));
        }
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        match event {
            event if self.attached.is_some() && !matches!(event, Event::Screen { .. } | Event::Detached) => {
                self.held.push(event)
            }
            Event::Status(status) => {
                if self.mode.replace(status.approve).is_some_and(|old| old != status.approve)
                    && self.keyboard.is_some()
                {
                    self.printer.line(&format!("The mode is now {}.", status.approve.name()));
                }
            }
            Event::Busy => self.busy = true,
            Event::Idle { outcome, .. } => {
                self.busy = false;
                self.failed = self.failed || matches!(outcome, Outcome::Failed | Outcome::Refused);
                self.prompt();
            }
            Event::Conversation { .. } => self.typed_something = false,
            Event::User { text } if !self.typed_something => self.printer.line(&format!("> {text}")),
            Event::Text { text } => self.printer.write(&text),
            Event::ReplyEnd | Event::ReplyDropped => self.printer.end_line(),
            Event::Menu(menu) | Event::MenuUpdate(menu) if menu.loading => {}
            Event::MenuUpdate(menu) if menu.topic.is_live() => {}
            Event::Menu(menu) | Event::MenuUpdate(menu) => self.printer.line(&menu.to_text()),
            Event::Queue { lines, .. } => {
                lines
                    .iter()
                    .skip(std::mem::replace(&mut self.queued, lines.len()))
                    .for_each(|line| self.printer.line(&format!("queued: {line}")));
            }
            Event::Draft { inputs } => {
                let lines: Vec<_> = inputs.iter().map(Input::to_line).collect();
                self.printer.line(&format!("Not sent:\n{}", lines.join("\n── then ──\n")))
            }
            Event::Copy { .. } => {
                self.printer.line("/copy works in the full-screen interface. Here, select the text.")
            }
            Event::Question(question) => {
                self.questions.push_back(ApprovalPrompt::new(question));
                self.show_first_question();
            }
            Event::QuestionClosed { id } => {
                if self.questions.iter().any(|asking| asking.id() == id && asking.is_waiting()) {
                    self.printer.line("That question needs no answer any more.");
                }
                self.questions.retain(|asking| asking.id() != id);
                self.show_first_question();
            }
            Event::KeyPrompt { title } => {
                self.set_raw_mode(true)?;
                self.key_entry = Some(KeyEntry::default());
                self.printer.end_line();
                self.printer.write(&format!("{title} (not shown): "));
            }
            Event::KeyPromptClosed => {
                self.set_raw_mode(false)?;
                self.key_entry = None;
                self.printer.end_line();
            }
            Event::Attached { id } => {
                self.set_raw_mode(true)?;
                self.printer.text += "\x1b[?1049h";
                self.attached = Some(Attached { id, ..Attached::default() });
            }
            Event::Screen { drawing, application_cursor } => {
                if let Some(attached) = &mut self.attached {
                    attached.drawing = drawing;
                    self.printer.text += &format!(
                        "\x1b[?1{}{}",
                        if application_cursor { 'h' } else { 'l' },
                        attached.frame(terminal::size()?)
                    );
                }
            }
            Event::Detached => {
                self.set_raw_mode(false)?;
                self.printer.text += "\x1b[?1l\x1b[0m\x1b[?25h\x1b[?1049l";
                self.attached = None;
                self.prompt();
                std::mem::take(&mut self.held).into_iter().try_for_each(|event| self.event(event))?;
            }
            event => {
                self.printer.progress(&event);
                if matches!(event, Event::Notice { .. }) {
                    self.prompt();
                }
            }
        }
        Ok(())
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        if self.keyboard.is_none() || self.attached.is_some() {
            crate::tui::terminal::restore();
        }
    }
}
