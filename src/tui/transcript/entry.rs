//! One item of the transcript, laid out when it is first seen at a width.

use ratatui::text::Span;

use super::card::{self, Card};
use crate::output::last_lines;
use crate::protocol::{Action, FileDiff, Level};
use crate::tui::text::markdown::{self, Settled};
use crate::tui::text::row::{Margin, Row};
use crate::tui::text::theme;

const USER_ROWS: usize = 16;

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

/// What an entry's layout depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Room {
    pub width: usize,
    pub screen_height: usize,
}

pub struct Entry {
    id: u64,
    body: Body,
    rows: Vec<Row>,
    /// What `rows` were made for.
    room: Room,
    stale: bool,
    settled: Settled,
}

impl Entry {
    pub fn new(id: u64, body: Body) -> Self {
        Self { id, body, rows: Vec::new(), room: Room::default(), stale: true, settled: Settled::default() }
    }

    pub fn body(&self) -> &Body {
        &self.body
    }

    /// An answer may only be added to.
    pub fn body_mut(&mut self) -> &mut Body {
        self.stale = true;
        &mut self.body
    }

    /// A cheap test before the rows are searched. `needle` is in lower case.
    pub fn may_contain(&self, needle: &str) -> bool {
        let has = |text: &str| needle.split(' ').all(|word| text.to_lowercase().contains(word));
        match &self.body {
            Body::Welcome { .. } => false,
            Body::FileDiff(file) => has(&file.to_text()),
            Body::Call(card) => {
                has(&format!("{:?} {} {}", card.call.action, card.call.action.heading().1, card.output()))
            }
            Body::User(text)
            | Body::Answer(text)
            | Body::Reasoning(text)
            | Body::Notice(_, text)
            | Body::Help(text)
            | Body::Log(text)
            | Body::Diff(text) => has(text),
        }
    }

    /// Whether `needle`, in lower case, is in what the pager would show.
    pub fn folds(&self, needle: &str) -> bool {
        let has = |text: &str| text.to_lowercase().contains(needle);
        match &self.body {
            Body::Call(card) => {
                has(&card.output()) || matches!(&card.call.action, Action::Edit { diff, .. } if has(diff))
            }
            Body::Reasoning(text) => has(text),
            Body::FileDiff(file) => has(&file.diff),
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
        self.rows = match &self.body {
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
