//! Rows of the screen, and wrapping text into rows. All untrusted text passes through here and is made
//! printable.

use std::ops::Range;
use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::highlight::{Code, CodePlace};
use crate::output::printable;

/// One row of the screen, already wrapped.
#[derive(Clone, Default)]
pub struct Row {
    pub line: Line<'static>,
    /// Set if the last span is code, which `Highlighter` colours when the row is drawn.
    pub code: Option<CodePlace>,
}

impl<T: Into<Line<'static>>> From<T> for Row {
    fn from(line: T) -> Self {
        Self { line: line.into(), code: None }
    }
}

/// The prefixes of a block's first row and of its later rows. Both are the same width.
#[derive(Clone, Default)]
pub struct Margin {
    pub first: Vec<Span<'static>>,
    pub rest: Vec<Span<'static>>,
}

impl Margin {
    /// A hanging indent: `marker` on the first row, and blanks on later rows.
    pub fn hanging(marker: impl Into<String>, style: Style) -> Self {
        Self::default().then(marker, style, false)
    }

    pub fn indent(width: usize) -> Self {
        Self::hanging(" ".repeat(width), Style::new())
    }

    /// Appends `marker` to the margin. Later rows get the marker too if `repeats`, and otherwise blanks.
    pub fn then(mut self, marker: impl Into<String>, style: Style, repeats: bool) -> Self {
        let marker = Span::styled(clean(&marker.into()), style);
        self.rest.push(if repeats { marker.clone() } else { Span::raw(" ".repeat(marker.width())) });
        self.first.push(marker);
        self
    }

    /// The columns of `width` that the margin leaves, but at least 2, so that a wide character fits.
    pub fn room(&self, width: usize) -> usize {
        width.saturating_sub(self.rest.iter().map(Span::width).sum()).max(2)
    }

    /// Builds one row without wrapping or cleaning `spans`. Only the first call uses the `first` prefix.
    pub fn row(&mut self, spans: impl IntoIterator<Item = Span<'static>>) -> Row {
        let mut line = std::mem::replace(&mut self.first, self.rest.clone());
        line.extend(spans);
        line.into()
    }

    /// Wraps styled text at words.
    pub fn prose(&mut self, spans: &[Span], width: usize) -> Vec<Row> {
        let mut text = String::new();
        let mut styles = Vec::new();
        for span in spans {
            let start = text.len();
            text += &clean(&span.content);
            styles.push((start..text.len(), span.style));
        }
        let styled = |row: Range<usize>| {
            let touching = styles[styles.partition_point(|(range, _)| range.end <= row.start)..]
                .iter()
                .take_while(|(range, _)| range.start < row.end);
            touching
                .map(|(range, style)| {
                    Span::styled(text[range.start.max(row.start)..range.end.min(row.end)].to_owned(), *style)
                })
                .collect::<Vec<_>>()
        };
        breaks(&text, self.room(width), true).into_iter().map(|row| self.row(styled(row))).collect()
    }

    pub fn text(&mut self, text: &str, style: Style, width: usize) -> Vec<Row> {
        self.prose(&[Span::styled(text, style)], width)
    }

    /// Wraps text at the last column, as a terminal does.
    pub fn verbatim(&mut self, text: &str, style: Style, width: usize) -> Vec<Row> {
        let text = clean(text);
        breaks(&text, self.room(width), false)
            .into_iter()
            .map(|row| self.row([Span::styled(text[row].to_owned(), style)]))
            .collect()
    }

    /// Wraps a code block, and marks its rows for highlighting. `id` must be unique to the block, and stay
    /// the same as the block grows.
    pub fn code(&mut self, id: (u64, usize), language: &str, text: &str, width: usize) -> Vec<Row> {
        let code = Rc::new(Code { id, language: language.to_owned(), text: clean(text) });
        let mut rows = Vec::new();
        let room = self.room(width);
        for (number, line) in code.text.lines().enumerate() {
            for range in breaks(line, room, true) {
                let place = CodePlace { code: code.clone(), line: number, offset: range.start };
                rows.push(Row { code: Some(place), ..self.row([Span::raw(line[range].to_owned())]) });
            }
        }
        rows
    }
}

/// Makes `text` printable, and replaces each tab with four spaces.
pub fn clean(text: &str) -> String {
    printable(text).replace('\t', "    ")
}

/// The byte range of each row when `text` is wrapped. A newline always ends a row, and belongs to none.
pub fn breaks(text: &str, width: usize, at_words: bool) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    let mut line_start = 0;
    for line in text.split('\n') {
        let mut start = 0;
        let mut used = 0;
        let mut word = None;
        // A short line needs no measuring: no character is wider than its bytes, except a tab.
        let measured = if line.len() > width || line.contains('\t') { line } else { "" };
        for (at, grapheme) in measured.grapheme_indices(true) {
            let needs = if grapheme == "\t" { 4 } else { grapheme.width() };
            let is_break = at_words && grapheme == " ";
            while used + needs > width && at > start && !is_break {
                let (end, before) = word.take().unwrap_or((at, used));
                rows.push(line_start + start..line_start + end);
                start = end;
                used -= before;
            }
            used += needs;
            if is_break {
                word = Some((at + 1, used));
            }
        }
        rows.push(line_start + start..line_start + line.len());
        line_start += line.len() + 1;
    }
    rows
}

/// Cuts `text` to one line of at most `width` columns. A path loses its middle, anything else its end.
pub fn shorten(text: &str, width: usize) -> String {
    let text = clean(text).replace('\n', " ");
    if text.width() <= width {
        return text;
    }
    let fit = |graphemes: &mut dyn Iterator<Item = &str>, room: usize| -> usize {
        let mut used = 0;
        graphemes
            .take_while(|grapheme| {
                used += grapheme.width();
                used <= room
            })
            .map(str::len)
            .sum()
    };
    let room = width.saturating_sub(1);
    let is_path = text.starts_with(['/', '~', '\\']) || text.get(1..3) == Some(":\\");
    let end = if is_path { room * 2 / 3 } else { 0 };
    format!(
        "{}…{}",
        &text[..fit(&mut text.graphemes(true), room - end)],
        &text[text.len() - fit(&mut text.graphemes(true).rev(), end)..]
    )
}

/// Shortens or pads `text` to `width` columns.
pub fn padded(text: &str, width: usize) -> String {
    let text = shorten(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// Narrows the widest columns until the total is at most `room`.
pub fn fit_columns(mut widths: Vec<usize>, room: usize) -> Vec<usize> {
    for width in &mut widths {
        *width = room.min(*width);
    }
    while widths.iter().sum::<usize>() > room {
        if let Some(widest) = widths.iter_mut().max_by_key(|width| **width) {
            *widest -= 1;
        }
    }
    widths
}
