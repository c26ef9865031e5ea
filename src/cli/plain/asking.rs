//! An approval question in the line interface.

use std::time::{Duration, Instant};

use crate::cli::printer::{Printer, heading};
use crate::output::revealed;
use crate::protocol::{Action, Answer, Question};

/// A line that ends sooner than this was typed before the question could be read.
const ARMING_DELAY: Duration = Duration::from_millis(500);

/// The state of one approval question.
pub struct ApprovalPrompt {
    question: Question,
    shown_at: Option<Instant>,
    editing: bool,
    is_answered: bool,
}

impl ApprovalPrompt {
    pub fn new(question: Question) -> Self {
        Self { question, shown_at: None, editing: false, is_answered: false }
    }

    pub fn id(&self) -> u64 {
        self.question.id
    }

    pub fn is_shown(&self) -> bool {
        self.shown_at.is_some()
    }

    pub fn is_waiting(&self) -> bool {
        self.is_shown() && !self.is_answered
    }

    /// Prints the question, discarding any half-typed line. Later calls do nothing.
    pub fn show(&mut self, printer: &mut Printer) {
        if self.is_shown() {
            return;
        }
        // A half-typed line in the terminal's buffer would become the start of the answer.
        #[cfg(unix)]
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        self.shown_at = Some(Instant::now());
        printer.line(&format!("Approval needed\n{}", revealed(&heading(&self.question.call))));
        match &self.question.call.action {
            Action::Command { folder, .. } => {
                printer.line(&format!("in {}{}", revealed(folder), self.question.manner_phrase()))
            }
            Action::Edit { diff, .. } => {
                printer.line(&revealed(diff));
                printer.asked.push(self.question.call.id);
            }
            _ => {}
        }
        for reason in &self.question.reasons {
            printer.line(&format!("! {}", revealed(reason)));
        }
        self.prompt(printer);
    }

    fn prompt(&self, printer: &mut Printer) {
        let always =
            self.question.always.as_ref().map(|always| format!("a = {always}, ")).unwrap_or_default();
        let for_run =
            self.question.for_run.as_ref().map(|for_run| format!("r = {for_run}, ")).unwrap_or_default();
        printer.end_line();
        printer.write(&format!(
            "y = yes, {for_run}{always}{}n [NOTE] = no: ",
            if self.question.is_editable { "e = edit, " } else { "" }
        ));
    }

    /// Offers a typed line to the question. Returns `None` if the line is the user's next message, and
    /// `Some(None)` if the line was consumed without giving an answer yet.
    pub fn take(&mut self, line: &str, printer: &mut Printer) -> Option<Option<Answer>> {
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let is_armed = self.shown_at.is_some_and(|shown| shown.elapsed() >= ARMING_DELAY);
        let answer = match (word.to_lowercase().as_str(), rest) {
            _ if std::mem::take(&mut self.editing) && !word.is_empty() => Answer::Edited(line.to_owned()),
            ("y" | "yes", "") if is_armed => Answer::Once,
            ("r" | "run", "") if is_armed && self.question.for_run.is_some() => Answer::ForRun,
            ("a" | "always", "") if is_armed && self.question.always.is_some() => Answer::Always,
            ("n" | "no", note) if is_armed => {
                Answer::No { note: Some(note.to_owned()).filter(|note| !note.is_empty()) }
            }
            ("e" | "edit", "") if is_armed && self.question.is_editable => {
                self.editing = true;
                printer.write(if self.question.stands_alone { "Send instead: " } else { "Run instead: " });
                return Some(None);
            }
            (word, rest) => {
                self.prompt(printer);
                // Anything that is not an attempt at an answer is the user's next message.
                return (rest.is_empty()
                    && ["", "y", "yes", "r", "run", "a", "always", "e", "edit", "n", "no"].contains(&word))
                .then_some(None);
            }
        };
        self.is_answered = true;
        Some(Some(answer))
    }
}
