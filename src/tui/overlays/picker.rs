//! The one panel that shows every menu: arrows, type to filter, Enter, Esc.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Input, Menu, MenuItem, Topic};
use crate::tui::text::row::{Margin, Row, clean, fit_columns, padded};
use crate::tui::text::theme;

const MOST_ITEMS: usize = 12;
const NARROWEST_COLUMN: usize = 14;

/// An open menu, with its filter and selection.
pub struct Picker {
    pub menu: Menu,
    filter: String,
    /// No part of the filter was pasted.
    is_typed: bool,
    /// The items that pass the filter, best first.
    shown: Vec<MenuItem>,
    selected: usize,
    /// The selected job's log.
    pub log: String,
}

/// What the caller should do after a key.
pub enum Picked {
    Nothing,
    Close,
    /// Close the picker, and run this command.
    Choice(String),
    /// Run this command, and keep the picker open.
    Aside(String),
    /// Close the picker, and show the log of the job with this ID.
    Log(String),
}

impl Picker {
    pub fn new(menu: Menu) -> Self {
        let selected = menu.items.iter().position(|item| item.current).unwrap_or(0);
        Self {
            shown: menu.items.clone(),
            menu,
            filter: String::new(),
            is_typed: true,
            selected,
            log: String::new(),
        }
    }

    /// Replaces the menu, keeping the filter and, if still listed, the selected item.
    pub fn update(&mut self, menu: Menu) {
        let id = self.selected().map(|item| item.id.clone());
        self.menu = menu;
        self.refilter();
        self.selected = self.shown.iter().position(|item| Some(&item.id) == id.as_ref()).unwrap_or(0);
    }

    pub fn selected(&self) -> Option<&MenuItem> {
        self.shown.get(self.selected)
    }

    pub fn paste(&mut self, text: &str) {
        self.is_typed = false;
        self.type_text(text);
    }

    fn type_text(&mut self, text: &str) {
        self.filter.extend(text.chars().filter(|c| !c.is_control()).take(2000));
        self.refilter();
    }

    fn refilter(&mut self) {
        let mut matcher = Matcher::default();
        let mut buffer = Vec::new();
        let pattern = |kind| Pattern::new(&self.filter, CaseMatching::Ignore, Normalization::Smart, kind);
        let fuzzy = pattern(AtomKind::Fuzzy);
        let exact = pattern(AtomKind::Substring);
        // Nearly anything matches a long path fuzzily, so only the name is matched that way.
        let mut score = |item: &MenuItem| {
            let name = item.columns.first()?;
            let by_name = fuzzy.score(Utf32Str::new(name, &mut buffer), &mut matcher);
            let by_rest = exact.score(Utf32Str::new(&item.columns.join(" "), &mut buffer), &mut matcher);
            by_name.or(by_rest).map(|_| {
                std::cmp::Reverse((name.eq_ignore_ascii_case(self.filter.trim()), by_rest.is_some(), by_name))
            })
        };
        let mut scored: Vec<_> =
            self.menu.items.iter().filter_map(|item| Some((score(item)?, item))).collect();
        scored.sort_by_key(|(score, _)| *score);
        self.shown = scored.into_iter().map(|(_, item)| item.clone()).collect();
        self.selected = 0;
        let typed = self.filter.trim();
        if let Some(command) = self
            .menu
            .typed
            .as_ref()
            .filter(|_| !typed.is_empty() && self.shown.iter().all(|item| item.id != typed))
        {
            self.shown.push(MenuItem::new("", [&format!("Use \"{typed}\"")], format!("{command}{typed}")));
        }
    }

    pub fn step(&mut self, by: isize) {
        self.selected = self.selected.saturating_add_signed(by).min(self.shown.len().saturating_sub(1));
    }

    pub fn key(&mut self, key: KeyEvent) -> Picked {
        let control = key.modifiers == KeyModifiers::CONTROL;
        let item = self.selected().cloned().unwrap_or_default();
        let is_job = self.menu.topic == Topic::Jobs && self.selected().is_some();
        match (control, key.code) {
            (true, KeyCode::Char('c')) => return Picked::Close,
            (_, KeyCode::Esc) => return self.menu.back.clone().map_or(Picked::Close, Picked::Choice),
            // A command typed out of habit, with the menu already open.
            (_, KeyCode::Enter)
                if self.is_typed
                    && self.menu.topic != Topic::Drafts
                    && matches!(Input::parse(&self.filter), Input::Slash(_))
                    && self.shown.iter().all(|item| item.id.is_empty()) =>
            {
                return Picked::Choice(self.filter.clone());
            }
            (true, KeyCode::Char('o')) if is_job => return Picked::Log(item.id),
            (_, KeyCode::Enter) if is_job && item.choose.is_none() => return Picked::Log(item.id),
            (true, KeyCode::Char('r')) if is_job => {
                return Picked::Aside(format!("/task restart {}", item.id));
            }
            (_, KeyCode::Enter) if self.menu.topic == Topic::Confirm => {
                return item.choose.map_or(Picked::Close, Picked::Choice);
            }
            (_, KeyCode::Enter) => return item.choose.map_or(Picked::Nothing, Picked::Choice),
            (_, KeyCode::Delete) | (true, KeyCode::Char('d')) => {
                return item.remove.map_or(Picked::Nothing, Picked::Aside);
            }
            (_, KeyCode::Up | KeyCode::BackTab) | (true, KeyCode::Char('p')) => self.step(-1),
            (_, KeyCode::Down | KeyCode::Tab) | (true, KeyCode::Char('n' | 'r')) => self.step(1),
            (_, KeyCode::PageUp) => self.step(-(MOST_ITEMS as isize)),
            (_, KeyCode::PageDown) => self.step(MOST_ITEMS as isize),
            (_, KeyCode::Backspace) | (true, KeyCode::Char('h' | 'u' | 'w')) => {
                self.filter.pop();
                if matches!(key.code, KeyCode::Char('u' | 'w')) {
                    self.filter.clear();
                }
                self.refilter();
            }
            (false, KeyCode::Char(c)) => self.type_text(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
        Picked::Nothing
    }

    /// Lays the picker out in at most `height` rows. Also returns the cursor's column in the first row.
    pub fn rows(&self, width: usize, height: usize, spinner: &str) -> (Vec<Row>, usize) {
        let (title, explanation) = self.menu.title.split_once('\n').unwrap_or((&self.menu.title, ""));
        let mut heading =
            vec![Span::styled(format!("  {}  ", clean(title)), theme::BOLD), Span::raw(self.filter.clone())];
        let cursor = heading.iter().map(Span::width).sum();
        if self.filter.is_empty() && self.menu.topic != Topic::Confirm {
            heading.push(Span::styled("type to filter", theme::DIM));
        }
        if self.menu.loading {
            heading.push(Span::styled(format!("  {spinner} loading"), theme::ACCENT));
        }
        let mut rows = vec![Row::from(heading)];
        let wrapped = |text: &str, style| {
            if text.is_empty() { Vec::new() } else { Margin::indent(2).text(text, style, width) }
        };
        rows.extend(wrapped(explanation, theme::DIM).into_iter().take(height.saturating_sub(4)));

        let mut natural = self.menu.column_widths();
        // A few columns that can be read are better than all of them cut to nothing.
        while natural.len() > 1
            && natural.iter().map(|natural| 2 + natural.min(&NARROWEST_COLUMN)).sum::<usize>() + 2 > width
        {
            natural.pop();
        }
        let widths = fit_columns(natural.clone(), width.saturating_sub(2 + 2 * natural.len()));
        let mut below = self
            .menu
            .error
            .iter()
            .flat_map(|error| Margin::hanging("✗ ", theme::BAD).text(error, theme::BAD, width))
            .collect::<Vec<_>>();
        match self.selected() {
            None if self.menu.loading => {}
            None => below.extend(wrapped(
                if self.menu.items.is_empty() { &self.menu.hint } else { "Nothing matches." },
                theme::DIM,
            )),
            Some(item)
                if item.columns.len() > 1
                    && item
                        .columns
                        .iter()
                        .enumerate()
                        .any(|(index, cell)| cell.width() > widths.get(index).copied().unwrap_or(0)) =>
            {
                below.extend(wrapped(&item.columns.join("  "), theme::DIM));
            }
            Some(_) => {}
        }
        if !self.log.is_empty() {
            let log = Margin::indent(2).then("│ ", theme::DIM, true).verbatim(&self.log, theme::DIM, width);
            below.extend(log.iter().skip(log.len().saturating_sub(height / 2)).cloned());
        }
        let room = height.saturating_sub(rows.len() + 1);
        let count =
            self.shown.len().min(MOST_ITEMS).min(room.saturating_sub(below.len()).max(room.min(3)).max(1));
        let first = self.selected.saturating_sub(count / 2).min(self.shown.len() - count);
        rows.extend(
            self.shown
                .iter()
                .enumerate()
                .skip(first)
                .take(count)
                .map(|(index, item)| item_row(item, index == self.selected, &widths, width)),
        );
        rows.extend(below.into_iter().take(room.saturating_sub(count)));
        rows.push(Span::styled(self.hints(count), theme::DIM).into());
        (rows, cursor)
    }

    fn hints(&self, visible: usize) -> String {
        let item = self.selected().cloned().unwrap_or_default();
        let is_jobs = self.menu.topic == Topic::Jobs;
        let hints = [
            (self.shown.len() > visible).then(|| format!("{}/{}", self.selected + 1, self.shown.len())),
            (self.shown.len() > 1).then(|| "↑↓ move".into()),
            (item.choose.is_some() || self.menu.topic == Topic::Confirm)
                .then(|| if is_jobs { "Enter attach" } else { "Enter choose" }.into()),
            (is_jobs && self.selected().is_some()).then(|| {
                format!("{} log · Ctrl-R restart", if item.choose.is_some() { "Ctrl-O" } else { "Enter" })
            }),
            item.remove.map(|_| if is_jobs { "Del end" } else { "Del remove" }.into()),
            Some(if self.menu.back.is_some() { "Esc back" } else { "Esc close" }.into()),
            self.shown.iter().any(|item| item.current).then(|| "* current".into()),
        ];
        format!("  {}", hints.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    }
}

fn item_row(item: &MenuItem, is_selected: bool, widths: &[usize], width: usize) -> Row {
    let (main, rest) =
        if is_selected { (theme::SELECTED, theme::ACCENT) } else { (theme::PLAIN, theme::DIM) };
    let mut spans = vec![Span::styled(
        format!("{} {} ", if is_selected { '›' } else { ' ' }, if item.current { '*' } else { ' ' }),
        main,
    )];
    match &item.columns[..] {
        [only] => spans.push(Span::styled(padded(only, width.saturating_sub(4)), main)),
        cells => spans.extend(cells.iter().zip(widths).enumerate().map(|(index, (cell, width))| {
            Span::styled(padded(cell, *width) + "  ", if index == 0 { main } else { rest })
        })),
    }
    spans.into()
}
