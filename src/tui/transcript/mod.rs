//! A scrollable, searchable list of entries. Only what is on the screen is laid out.

pub mod card;
pub mod entry;
mod shelf;

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regex::RegexBuilder;
use unicode_width::UnicodeWidthStr;

use self::entry::{Body, Entry, Room};
use self::shelf::Shelf;
use crate::tui::text::highlight::Highlighter;
use crate::tui::text::theme;

/// This many of the latest entries keep their texts in memory, and this many around the screen keep their rows.
const NEARBY: usize = 64;

/// Addresses a row by its entry, so that the address stays valid while entries are added below.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    entry: usize,
    row: usize,
}

/// The conversation's entries, with the scroll position and the current search match.
#[derive(Default)]
pub struct Transcript {
    pub entries: Vec<Entry>,
    /// The first row shown. `None` follows the end.
    top: Option<Place>,
    found: Option<Place>,
    last_id: u64,
    area: Rect,
    screen_height: u16,
    shelf: Shelf,
    /// The entry that was at the top when the rows of distant ones were last forgotten.
    tidied_at: usize,
}

impl Transcript {
    /// The texts of old entries go to a file in `folder`.
    pub fn shelved_in(folder: Option<PathBuf>) -> Self {
        Self { shelf: Shelf::in_folder(folder), ..Self::default() }
    }

    /// Returns an empty transcript with the same screen area.
    pub fn blank(&self) -> Self {
        Self { area: self.area, screen_height: self.screen_height, ..Self::default() }
    }

    pub fn found_entry(&self) -> Option<usize> {
        self.found.map(|place| place.entry)
    }

    pub fn push(&mut self, body: Body) {
        self.last_id += 1;
        self.entries.push(Entry::new(self.last_id, body));
        if let Some(old) = self.entries.iter_mut().nth_back(NEARBY) {
            old.shelve(&mut self.shelf);
        }
    }

    pub fn clear(&mut self) {
        (self.top, self.found) = (None, None);
        self.shelf.start_afresh();
        if std::mem::take(&mut self.entries).len() > NEARBY {
            crate::process::release_freed_memory();
        }
    }

    fn forget_distant_rows(&mut self, top: usize) {
        if top.abs_diff(self.tidied_at) > NEARBY {
            self.tidied_at = top;
            let near = top.saturating_sub(NEARBY)..top + usize::from(self.area.height) + NEARBY;
            let distant = self.entries.iter_mut().enumerate().filter(|(index, _)| !near.contains(index));
            distant.for_each(|(_, entry)| entry.forget_rows());
        }
    }

    pub fn is_scrolled(&self) -> bool {
        self.top.is_some()
    }

    /// How many rows PageUp and PageDown scroll by.
    pub fn page(&self) -> isize {
        self.area.height.saturating_sub(1).max(1) as isize
    }

    fn room(&self) -> Room {
        Room { width: usize::from(self.area.width).max(1), screen_height: self.screen_height.into() }
    }

    fn height_of(&mut self, entry: usize) -> usize {
        let room = self.room();
        self.entries.get_mut(entry).map_or(0, |entry| entry.rows(room).len())
    }

    fn up(&mut self, mut place: Place, mut rows: usize) -> Place {
        while rows > place.row && place.entry > 0 {
            rows -= place.row;
            place = Place { entry: place.entry - 1, row: self.height_of(place.entry - 1) };
        }
        Place { row: place.row.saturating_sub(rows), ..place }
    }

    fn down(&mut self, mut place: Place, rows: usize) -> Place {
        place.row += rows;
        while place.entry < self.entries.len() && place.row >= self.height_of(place.entry) {
            place = Place { entry: place.entry + 1, row: place.row - self.height_of(place.entry) };
        }
        place
    }

    fn last_page(&mut self) -> Place {
        self.up(Place { entry: self.entries.len(), row: 0 }, self.area.height.into())
    }

    fn show_from(&mut self, top: Place) {
        self.top = Some(top).filter(|top| *top < self.last_page());
    }

    pub fn scroll(&mut self, rows: isize) {
        let top = self.top.unwrap_or_else(|| self.last_page());
        let top =
            if rows < 0 { self.up(top, rows.unsigned_abs()) } else { self.down(top, rows.unsigned_abs()) };
        self.show_from(top);
    }

    pub fn go_to(&mut self, entry: usize) {
        self.top = Some(Place { entry, row: 0 });
    }

    pub fn go_to_end(&mut self) {
        self.top = None;
        self.found = None;
    }

    /// The last entry that is on the screen.
    pub fn last_visible(&mut self) -> usize {
        self.top
            .map_or(self.entries.len(), |top| self.down(top, self.area.height.saturating_sub(1).into()).entry)
    }

    /// Scrolls to the next match, ignoring case and wrapping round, and returns whether there is one. With
    /// `afresh`, starts from the end of the transcript instead of from the current match.
    pub fn find(&mut self, query: &str, upwards: bool, afresh: bool) -> bool {
        let pattern =
            |text: &str| RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok();
        let (Some(needle), Some(words)) =
            (pattern(query), query.split(' ').map(pattern).collect::<Option<Vec<_>>>())
        else {
            return false;
        };
        let room = self.room();
        let count = self.entries.len();
        let from = self
            .found
            .take()
            .filter(|_| !afresh)
            .unwrap_or(Place { entry: count.saturating_sub(1), row: usize::MAX });
        for step in (0..=count).take_while(|_| count > 0 && !query.is_empty()) {
            let entry =
                if upwards { (from.entry + count - step) % count } else { (from.entry + step) % count };
            if !self.entries[entry].may_contain(&words) {
                continue;
            }
            let is_ahead = |row: usize| step > 0 || if upwards { row < from.row } else { row > from.row };
            let rows = self.entries[entry].rows(room).iter().enumerate();
            let matching = rows.filter(|(_, shown)| needle.is_match(&shown.line.to_string()));
            let mut hits: Vec<_> = matching.map(|(row, _)| row).collect();
            // The first row stands for a match that is folded away.
            if hits.is_empty() && self.entries[entry].folds(&needle) {
                hits.push(0);
            }
            let mut hits = hits.into_iter().filter(|row| is_ahead(*row));
            if let Some(row) = if upwards { hits.next_back() } else { hits.next() } {
                let top = self.up(Place { entry, row }, usize::from(self.area.height) / 2);
                self.show_from(top);
                self.found = Some(Place { entry, row });
                return true;
            }
            self.entries[entry].forget_rows();
        }
        false
    }

    /// Calls `each` with up to `height` rows from `top` on.
    fn visit(&mut self, top: Place, height: usize, mut each: impl FnMut(Place, &crate::tui::text::row::Row)) {
        let room = self.room();
        let mut left = height;
        for (entry, item) in self.entries.iter_mut().enumerate().skip(top.entry) {
            for (row, shown) in
                item.rows(room).iter().enumerate().skip(if entry == top.entry { top.row } else { 0 })
            {
                let Some(fewer) = left.checked_sub(1) else { return };
                left = fewer;
                each(Place { entry, row }, shown);
            }
        }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer, highlighter: &mut Highlighter, query: &str) {
        self.area = area;
        self.screen_height = buffer.area.height;
        if let Some(top) = self.top {
            // A wider screen has fewer rows.
            let row = top.row.min(self.height_of(top.entry).saturating_sub(1));
            self.show_from(Place { row, ..top });
        }
        let top = self.top.unwrap_or_else(|| self.last_page());
        self.forget_distant_rows(top.entry);
        let found = self.found;
        let needle = query.to_lowercase();
        let mut y = area.y;
        self.visit(top, area.height.into(), |place, row| {
            let mut row = row.clone();
            highlighter.apply(&mut row);
            buffer.set_line(area.x, y, &row.line, area.width);
            if !needle.is_empty() {
                let text = row.line.to_string().to_lowercase();
                if found == Some(place) && !text.contains(&needle) {
                    buffer.set_style(Rect { y, height: 1, ..area }, theme::FOUND);
                }
                for (at, _) in text.match_indices(&needle) {
                    let hit = Rect::new(
                        area.x.saturating_add(text[..at].width() as u16),
                        y,
                        needle.width() as u16,
                        1,
                    )
                    .intersection(area);
                    buffer.set_style(
                        hit,
                        if found == Some(place) { theme::FOUND } else { theme::BOLD.underlined() },
                    );
                }
            }
            y += 1;
        });
    }

    /// Returns the last screenful as plain text, without the welcome banner.
    pub fn last_screen(&mut self) -> String {
        let top = self.last_page();
        let mut text = String::new();
        let first = usize::from(matches!(
            self.entries.first().map(Entry::body).as_deref(),
            Some(Body::Welcome { .. })
        ));
        self.visit(top.max(Place { entry: first, row: 0 }), self.area.height.into(), |_, row| {
            text += &format!("{}\n", row.line.to_string().trim_end())
        });
        text
    }
}
