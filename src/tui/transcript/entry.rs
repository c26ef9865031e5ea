//! One item of the transcript, laid out when it is first seen at a width.

use std::borrow::Cow;

use ratatui::text::Span;
use regex::Regex;

use super::card::{self, Card};
use super::shelf::{Shelf, Shelved};
use crate::output::last_lines;
use crate::protocol::{Action, FileDiff, Level};
use crate::tui::text::markdown::{self, Settled};
use crate::tui::text::row::{Margin, Row};
use crate::tui::text::theme;

const USER_ROWS: usize = 16;
/// A shorter text takes less memory than it is worth to shelve.
const SHELVED_BYTES: usize = 256;

#[derive(Clone)]
pub enum Body {
    Welcome {
        has_model: bool,
    },
    User(String),
    Answer(String),
    Reasoning(String),
    Call(Box<Card>),
    Notice(Level, String),
    /// Lines of a term, two or more spaces, and its meaning.
    Help(String),
    /// One line, which opens in the pager.
    FileDiff(Box<FileDiff>),
    /// Pieces of what the pager shows, with no gap between them.
    Log(String),
    Diff(String),
}

impl Body {
    /// Those that can be long.
    fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Welcome { .. } => Vec::new(),
            Self::FileDiff(file) => vec![&mut file.diff],
            Self::Call(card) => {
                let (Action::Command { command: subject, .. }
                | Action::Read { path: subject }
                | Action::Edit { diff: subject, .. }
                | Action::Tool { detail: subject, .. }) = &mut card.call.action;
                [subject].into_iter().chain(card.end.as_mut().map(|end| &mut end.output)).collect()
            }
            Self::User(text)
            | Self::Answer(text)
            | Self::Reasoning(text)
            | Self::Notice(_, text)
            | Self::Help(text)
            | Self::Log(text)
            | Self::Diff(text) => vec![text],
        }
    }
}

/// What an entry's layout depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Room {
    pub width: usize,
    pub screen_height: usize,
}

pub struct Entry {
    id: u64,
    /// The texts that have been shelved are empty here.
    body: Body,
    /// Each with its place in `Body::texts_mut`.
    shelved: Vec<(usize, Shelved)>,
    rows: Vec<Row>,
    /// What `rows` were made for.
    room: Room,
    stale: bool,
    settled: Settled,
}

impl Entry {
    pub fn new(id: u64, body: Body) -> Self {
        Self {
            id,
            body,
            shelved: Vec::new(),
            rows: Vec::new(),
            room: Room::default(),
            stale: true,
            settled: Settled::default(),
        }
    }

    pub fn body(&self) -> Cow<'_, Body> {
        let mut body = Cow::Borrowed(&self.body);
        for (index, shelved) in &self.shelved {
            *body.to_mut().texts_mut()[*index] = shelved.read();
        }
        body
    }

    /// An answer may only be added to.
    pub fn body_mut(&mut self) -> &mut Body {
        for (index, shelved) in std::mem::take(&mut self.shelved) {
            *self.body.texts_mut()[index] = shelved.read();
        }
        self.stale = true;
        &mut self.body
    }

    /// What cannot be written stays in memory.
    pub fn shelve(&mut self, shelf: &mut Shelf) {
        for (index, text) in self.body.texts_mut().into_iter().enumerate() {
            if text.len() >= SHELVED_BYTES
                && let Ok(shelved) = shelf.put(text)
            {
                *text = String::new();
                self.shelved.reserve_exact(1);
                self.shelved.push((index, shelved));
            }
        }
    }

    pub fn forget_rows(&mut self) {
        (self.rows, self.settled, self.stale) = (Vec::new(), Settled::default(), true);
    }

    /// A cheap test before the rows are searched, in which the words may stand apart.
    pub fn may_contain(&self, words: &[Regex]) -> bool {
        let has = |texts: &[&str]| words.iter().all(|word| texts.iter().any(|text| word.is_match(text)));
        match &*self.body() {
            Body::Welcome { .. } => false,
            Body::FileDiff(file) => has(&[&file.heading(), &file.diff]),
            Body::Call(card) => {
                let (who, what) = card.call.action.heading();
                let diff = if let Action::Edit { diff, .. } = &card.call.action { diff.as_str() } else { "" };
                has(&[who, what, diff, &card.output()])
            }
            Body::User(text)
            | Body::Answer(text)
            | Body::Reasoning(text)
            | Body::Notice(_, text)
            | Body::Help(text)
            | Body::Log(text)
            | Body::Diff(text) => has(&[text]),
        }
    }

    /// Whether `needle` is in what the pager would show.
    pub fn folds(&self, needle: &Regex) -> bool {
        match &*self.body() {
            Body::Call(card) => {
                needle.is_match(&card.output())
                    || matches!(&card.call.action, Action::Edit { diff, .. } if needle.is_match(diff))
            }
            Body::Reasoning(text) => needle.is_match(text),
            Body::FileDiff(file) => needle.is_match(&file.diff),
            _ => false,
        }
    }

    /// Ends with a blank row, if the entry stands apart from the next.
    pub fn rows(&mut self, room: Room) -> &[Row] {
        if std::mem::replace(&mut self.room, room) != room {
            self.stale = true;
            self.settled = Settled::default();
        }
        if std::mem::take(&mut self.stale) {
            self.lay_out();
            if !matches!(self.body, Body::Log(_) | Body::Diff(_) | Body::FileDiff(_)) && !self.rows.is_empty()
            {
                self.rows.push(Row::default());
            }
        }
        &self.rows
    }

    fn lay_out(&mut self) {
        let Room { width, screen_height } = self.room;
        let whole = (!self.shelved.is_empty()).then(|| self.body().into_owned());
        self.rows = match whole.as_ref().unwrap_or(&self.body) {
            Body::Answer(text) => {
                return markdown::extend(&mut self.rows, &mut self.settled, text, self.id, width);
            }
            Body::Welcome { has_model } => welcome(*has_model, width),
            Body::User(text) => {
                let start = &text[..text.floor_char_boundary(width * USER_ROWS * 4 + 4)];
                let mut rows =
                    Margin::hanging("› ", theme::SELECTED).text(start.trim_end(), theme::BOLD, width);
                if rows.len() > USER_ROWS {
                    rows.truncate(USER_ROWS - 1);
                    rows.extend(Margin::indent(2).text("… Ctrl-O shows all", theme::DIM, width));
                }
                rows
            }
            Body::Reasoning(text) if text.trim().is_empty() => Vec::new(),
            Body::Reasoning(text) => {
                let latest = crate::tui::text::row::shorten(
                    last_lines(text.trim(), 1, width * 4).trim_matches('*'),
                    width.saturating_sub(12),
                );
                vec![Span::styled(format!("  Thinking: {latest}"), theme::DIM.italic()).into()]
            }
            Body::Call(card) => card.rows(self.id, width, screen_height),
            Body::Notice(Level::Info, text) => {
                Margin::hanging("· ", theme::DIM).text(text, theme::DIM, width)
            }
            Body::Notice(Level::Warning, text) => {
                Margin::hanging("! ", theme::NOTABLE.bold()).text(text, theme::PLAIN, width)
            }
            Body::Notice(Level::Error, text) => {
                Margin::hanging("✗ ", theme::BAD).text(text, theme::BAD, width)
            }
            Body::Help(text) => definitions(text, width),
            Body::Log(text) => {
                Margin::default().verbatim(text.strip_suffix('\n').unwrap_or(text), theme::PLAIN, width)
            }
            Body::FileDiff(file) => Margin::indent(2).verbatim(&file.heading(), theme::DIM, width),
            Body::Diff(text) => card::diff_rows(text, &Margin::default(), width),
        };
    }
}

/// Two columns. A term that is too long for the first has a row of its own.
fn definitions(text: &str, width: usize) -> Vec<Row> {
    let pairs: Vec<_> = text.lines().map(|line| line.split_once("  ").unwrap_or((line, ""))).collect();
    let column = pairs
        .iter()
        .map(|(term, _)| term.chars().count())
        .filter(|length| *length <= width / 3)
        .max()
        .unwrap_or(0)
        + 2;
    let mut rows = Vec::new();
    for (term, meaning) in pairs {
        let fits = term.chars().count() + 2 <= column;
        if !fits {
            rows.extend(Margin::indent(2).text(term, theme::ACCENT, width));
        }
        let beside = format!("  {:<column$}", if fits { term } else { "" });
        rows.extend(Margin::hanging(beside, theme::ACCENT).text(meaning.trim(), theme::PLAIN, width));
    }
    rows
}

fn welcome(has_model: bool, width: usize) -> Vec<Row> {
    let title = [
        Span::styled("Periwinkle", theme::BOLD),
        Span::styled(concat!(" ", env!("CARGO_PKG_VERSION")), theme::DIM),
    ];
    let opening = if has_model {
        "Describe a task, such as \"run the tests and fix what fails\", or try:"
    } else {
        "No model is connected yet. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or run a local server, and pick it with /model. These work without one:"
    };
    let mut rows = Margin::indent(2).prose(&title, width);
    rows.extend(Margin::indent(2).text(&format!("\n{opening}\n"), theme::PLAIN, width));
    rows.extend(definitions("/shell  choose the shell that commands run in\n!git status  run a command yourself\n/help  list the commands and keys", width));
    rows
}
