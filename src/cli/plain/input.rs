//! What the line interface does with keys and lines.

use std::io;

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEventKind, KeyModifiers};

use super::Plain;
use crate::protocol::{Input, Op, keys};
use crate::tui::overlays::attach::DETACH;

impl Plain {
    pub(super) async fn input(&mut self, first: TerminalEvent) -> io::Result<()> {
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

    pub(super) fn line(&mut self, line: &str) {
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

    pub(super) fn keys(&mut self, mut bytes: Vec<u8>) {
        let detach = bytes.iter().position(|&byte| byte == DETACH);
        bytes.truncate(detach.unwrap_or(bytes.len()));
        self.ops.send(Op::Keys(bytes));
        if detach.is_some() {
            self.ops.send(Op::Detach);
        }
    }

    pub(super) fn provider_key(&mut self, bytes: &[u8]) {
        if let Some(key) = self.key_entry.as_mut().and_then(|entry| entry.feed(bytes)) {
            self.key_entry = None;
            self.ops.send(Op::ProviderKey(key));
        }
    }
}
