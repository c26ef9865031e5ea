//! The approval panel, designed so that someone who is busy typing cannot answer by accident.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use crate::output::revealed;
use crate::protocol::{Action, Answer, Question};
use crate::tui::composer::Composer;
use crate::tui::text::row::{Margin, Row, shorten};
use crate::tui::text::theme;
use crate::tui::transcript::card::{diff_rows, with_line_numbers};

/// The panel takes no answer until it has been visible, with no typing, for this long.
const ARMING_DELAY: Duration = Duration::from_millis(500);
/// A letter answers only if no other follows this soon: `y` may be the start of "yes, but".
const LONE_KEY_DELAY: Duration = Duration::from_millis(400);

/// An option that the panel offers.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Once,
    ForRun,
    Always,
    Edit,
    No,
}

/// The state of the panel for one approval question.
pub struct ApprovalPanel {
    pub question: Question,
    choices: Vec<(char, Choice)>,
    selected: usize,
    /// The user has used the arrows, so Enter is meant for this panel even if there is a draft.
    moved: bool,
    armed_at: Instant,
    /// A shortcut letter and when it was pressed. The letter answers after `LONE_KEY_DELAY` unless a key
    /// follows.
    pressed: Option<(char, Instant)>,
    note_opened: Option<Instant>,
    /// The command being edited, or the note being written.
    pub writing: Option<(Choice, Composer)>,
    scroll: usize,
    /// How many rows of the subject are shown, or `None` if all fit.
    page: Option<usize>,
    /// The rows of the subject (the command, path or diff), and the width that they were laid out for.
    subject: (Vec<Row>, usize),
}

/// What the caller should do after a key or a tick.
pub enum Reaction {
    Nothing,
    Answer(Answer),
    /// The key was not for the panel: type the held-back letter, if any, and then the key into the draft.
    ForDraft(Option<char>),
    /// The user has finished a line of the draft, which cannot be sent while there is a question.
    EndOfLine,
}

impl ApprovalPanel {
    pub fn new(question: Question, now: Instant) -> Self {
        let always = question.always.is_some().then_some(('a', Choice::Always));
        let for_run = question.for_run.is_some().then_some(('r', Choice::ForRun));
        let edit = question.is_editable.then_some(('e', Choice::Edit));
        let choices = [Some(('y', Choice::Once)), for_run, always, edit, Some(('n', Choice::No))]
            .into_iter()
            .flatten()
            .collect();
        Self {
            question,
            choices,
            selected: 0,
            moved: false,
            armed_at: now + ARMING_DELAY,
            pressed: None,
            note_opened: None,
            writing: None,
            scroll: 0,
            page: None,
            subject: (Vec::new(), 0),
        }
    }

    /// Restarts the arming delay. Call when the panel comes into view, and whenever the user types something
    /// else.
    pub fn disarm(&mut self, now: Instant) {
        self.armed_at = now + ARMING_DELAY;
        self.moved = false;
        self.pressed = None;
    }

    /// When the panel next needs a `tick` or a redraw.
    pub fn next_alarm(&self, now: Instant) -> Option<Instant> {
        self.pressed.map(|(_, at)| at + LONE_KEY_DELAY).or(Some(self.armed_at).filter(|armed| *armed > now))
    }

    /// Acts on a shortcut letter that no other key has followed.
    pub fn tick(&mut self, now: Instant) -> Reaction {
        let lone = self.pressed.take_if(|(_, at)| now >= *at + LONE_KEY_DELAY);
        if lone.is_some() { self.choose() } else { Reaction::Nothing }
    }

    /// Whether the subject was too long for the last layout, and so can be scrolled.
    pub fn overflows(&self) -> bool {
        self.page.is_some()
    }

    /// Scrolls the subject by at most a page, so that no row goes by unseen.
    pub fn scroll(&mut self, rows: isize) {
        let page = self.page.unwrap_or(0) as isize;
        self.scroll = self.scroll.saturating_add_signed(rows.clamp(-page, page));
    }

    pub fn key(&mut self, key: KeyEvent, now: Instant, has_draft: bool) -> Reaction {
        let is_plain = (key.modifiers - KeyModifiers::SHIFT).is_empty();
        if let Some((choice, composer)) = &mut self.writing {
            // The `n` that opened the note was the start of "no, …".
            if self.note_opened.take().is_some_and(|at| now < at + LONE_KEY_DELAY)
                && key.code == KeyCode::Char('o')
            {
                composer.insert("n");
            }
            match (key.code, *choice) {
                (KeyCode::Enter, Choice::No) if key.modifiers.is_empty() => {
                    return Reaction::Answer(Answer::No {
                        note: Some(composer.text()).filter(|note| !note.trim().is_empty()),
                    });
                }
                (KeyCode::Enter, _) if key.modifiers.is_empty() && !composer.is_empty() => {
                    return Reaction::Answer(Answer::Edited(composer.text()));
                }
                (KeyCode::Esc, _) => self.writing = None,
                (KeyCode::Up | KeyCode::Down, _) => {
                    composer.move_vertically(if key.code == KeyCode::Up { -1 } else { 1 });
                }
                _ => composer.key(key),
            }
            return Reaction::Nothing;
        }
        let is_armed = now >= self.armed_at;
        let pressed = self.pressed.take().map(|(letter, _)| letter);
        let shortcut = self
            .choices
            .iter()
            .position(|(letter, _)| key.code == KeyCode::Char(*letter))
            .filter(|_| is_plain && is_armed && !has_draft && pressed.is_none());
        match (key.code, shortcut) {
            (KeyCode::PageUp | KeyCode::PageDown, _) => {
                self.scroll(if key.code == KeyCode::PageUp { isize::MIN } else { isize::MAX })
            }
            (KeyCode::Up | KeyCode::Down, _) if is_armed => {
                self.selected = self
                    .selected
                    .saturating_add_signed(if key.code == KeyCode::Up { -1 } else { 1 })
                    .min(self.choices.len() - 1);
                self.moved = true;
            }
            (KeyCode::Enter, _) if is_plain && is_armed && (self.moved || !has_draft) => {
                return self.choose();
            }
            (KeyCode::Enter, _) if is_plain && has_draft => {
                self.disarm(now);
                return Reaction::EndOfLine;
            }
            (KeyCode::Enter | KeyCode::Up | KeyCode::Down, _) if is_plain => self.disarm(now),
            (KeyCode::Char(letter), Some(index)) => {
                self.selected = index;
                // Starting a note is harmless, so `n` acts at once.
                if letter == 'n' {
                    self.note_opened = Some(now);
                    return self.choose();
                }
                self.pressed = Some((letter, now));
            }
            _ => {
                self.disarm(now);
                self.selected = 0;
                return Reaction::ForDraft(pressed);
            }
        }
        Reaction::Nothing
    }

    fn choose(&mut self) -> Reaction {
        self.writing = match self.choices[self.selected].1 {
            Choice::Once => return Reaction::Answer(Answer::Once),
            Choice::ForRun => return Reaction::Answer(Answer::ForRun),
            Choice::Always => return Reaction::Answer(Answer::Always),
            Choice::Edit => Some((Choice::Edit, Composer::with_text(self.question.call.action.heading().1))),
            Choice::No => Some((Choice::No, Composer::default())),
        };
        Reaction::Nothing
    }

    /// Lays the panel out for `height` rows. The choices are never cut to make room for the subject.
    pub fn rows(&mut self, width: usize, height: usize, now: Instant, has_draft: bool) -> Vec<Row> {
        let (title, place) = match &self.question.call.action {
            Action::Command { shell, folder, .. } => (
                format!("Run this in {shell}{}?", self.question.manner_phrase()),
                format!("  in {}", revealed(folder)),
            ),
            Action::Read { .. } => ("Read this file?".into(), String::new()),
            Action::Edit { path, is_new: true, .. } => (format!("Create {}?", revealed(path)), String::new()),
            Action::Edit { path, .. } => (format!("Change {}?", revealed(path)), String::new()),
            Action::Tool { name, .. } => (format!("Allow {name}?"), String::new()),
        };
        let asker = self
            .question
            .call
            .agent
            .as_ref()
            .map(|agent| format!("Child agent \"{agent}\": "))
            .unwrap_or_default();
        let mut rows = Margin::hanging("? ", theme::NOTABLE.bold())
            .prose(&[Span::styled(asker + &title, theme::BOLD), Span::styled(place, theme::DIM)], width);
        rows.truncate((height / 4).max(1));
        let mut footer = self.footer(width, height >= 12, now >= self.armed_at, has_draft);
        let reasons = self.question.reasons.iter().flat_map(|reason| {
            Margin::hanging("  ! ", theme::NOTABLE).text(&revealed(reason), theme::PLAIN, width)
        });
        if self.subject.1 != width {
            let mut margin = Margin::indent(2).then("│ ", theme::DIM, true);
            let subject = match &self.question.call.action {
                Action::Edit { diff, .. } => diff_rows(&with_line_numbers(&revealed(diff)), &margin, width),
                action => margin.text(&revealed(action.heading().1), theme::BOLD, width),
            };
            self.subject = (subject, width);
        }
        // The reasons stay in view if there is room, and otherwise scroll with the subject.
        let mut trailing = reasons.collect::<Vec<_>>();
        let room = height.saturating_sub(rows.len() + footer.len()).max(1);
        if trailing.len() * 2 <= room {
            footer.splice(..0, std::mem::take(&mut trailing));
        }
        let total = self.subject.0.len() + trailing.len();
        let room = height.saturating_sub(rows.len() + footer.len()).max(1);
        let visible = if total > room { (room - 1).max(1) } else { total };
        self.scroll = self.scroll.min(total - visible);
        self.page = (total > visible).then_some(visible);
        rows.extend(self.subject.0.iter().chain(&trailing).skip(self.scroll).take(visible).cloned());
        if total > visible {
            let position = format!(
                "  {} more rows · PgUp/PgDn to read ({}-{} of {total})",
                total - visible,
                self.scroll + 1,
                self.scroll + visible
            );
            rows.push(Span::styled(position, theme::NOTABLE.bold()).into());
        }
        rows.truncate(height.saturating_sub(footer.len()));
        rows.extend(footer);
        rows
    }

    fn footer(&self, width: usize, is_roomy: bool, is_armed: bool, has_draft: bool) -> Vec<Row> {
        match &self.writing {
            Some((Choice::Edit, _)) => {
                return vec![Span::styled("  Enter runs your version · Esc goes back", theme::DIM).into()];
            }
            Some(_) => return vec![Span::styled("  Enter refuses · Esc goes back", theme::DIM).into()],
            None => {}
        }
        let selected = Some(self.selected).filter(|_| self.moved || !has_draft);
        let label = |index: usize| match self.choices[index].1 {
            Choice::Once => "Yes, once",
            Choice::ForRun => self.question.for_run.as_deref().unwrap_or_default(),
            Choice::Always => self.question.always.as_deref().unwrap_or_default(),
            Choice::Edit if self.question.stands_alone => "Edit, then send",
            Choice::Edit => "Edit, then run",
            Choice::No => "No, with a note",
        };
        let choice = |(index, (letter, _)): (usize, &(char, Choice))| {
            let (marker, style) =
                if Some(index) == selected { ('›', theme::SELECTED) } else { (' ', theme::PLAIN) };
            let text = if is_roomy {
                format!("{marker} {letter}  {}", label(index))
            } else {
                format!("{marker}{letter}")
            };
            Span::styled(shorten(&text, width), if is_armed { style } else { theme::DIM })
        };
        let choices = self.choices.iter().enumerate().map(choice);
        if !is_roomy {
            let meaning = selected.map(|index| Span::raw(shorten(&format!("  {}", label(index)), width)));
            return vec![choices.chain(meaning).collect::<Vec<_>>().into()];
        }
        let hint = match selected {
            None => Span::styled(
                "  You have a draft, so answer with ↑↓ then Enter · Esc stops the turn",
                theme::NOTABLE,
            ),
            Some(_) if has_draft => Span::styled("  ↑↓ and Enter · Esc stops the turn", theme::DIM),
            Some(_) => Span::styled("  A letter, or ↑↓ and Enter · Esc stops the turn", theme::DIM),
        };
        [Span::raw("")].into_iter().chain(choices).chain([hint]).map(Row::from).collect()
    }
}
