//! How the line interface shows the runtime's events.

use std::io;

use crossterm::terminal;

use super::Plain;
use super::asking::ApprovalPrompt;
use super::key_entry::KeyEntry;
use super::keyboard::Keyboard;
use crate::protocol::{Event, Input, Outcome};
use crate::tui::overlays::attach::Attached;

impl Plain {
    pub(super) fn event(&mut self, event: Event) -> io::Result<()> {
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

    fn show_first_question(&mut self) {
        if let Some(asking) = self.questions.front_mut() {
            // A half-typed line would become the start of the answer. Up brings it back.
            if let Some(Keyboard { editor, .. }) = self.keyboard.as_mut().filter(|_| !asking.is_shown()) {
                editor.history.add(&editor.draft.take(), &self.secrets);
            }
            asking.show(&mut self.printer);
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
}
