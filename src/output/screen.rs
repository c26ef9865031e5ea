//! The terminal that a TTY command draws on.

use std::fmt::Write;

use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use super::store::Store;
use crate::protocol::Size;

const MOST_HIGHLIGHTS: usize = 8;
const MOST_IN_ITEM: usize = 80;

/// A terminal emulator without scrollback. Rows that scroll off the main screen go to the store as plain
/// text.
pub struct Screen(vt100::Parser<Hooks>);

#[derive(Default)]
struct Hooks {
    /// Rows that have left the top, with their colours.
    scrolled: String,
    state: BasicFormattedCaptureState,
    replies: String,
}

impl vt100::Callbacks for Hooks {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if !alternate_screen {
            // Writing to a `String` cannot fail.
            let _ = row.write_formatted_basic(&mut self.scrolled, &mut self.state);
        }
    }

    /// Answers cursor, status and device queries. Programs, and ConPTY itself, wait for those answers.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        let _ = match (prefix, params, action) {
            (None, [[6]], 'n') => write!(self.replies, "\x1b[{};{}R", row + 1, column + 1),
            (None, [[5]], 'n') => write!(self.replies, "\x1b[0n"),
            (None, _, 'c') => write!(self.replies, "\x1b[?62;22c"),
            _ => Ok(()),
        };
    }
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self(vt100::Parser::new_with_callbacks(size.rows, size.cols, 0, Hooks::default()))
    }

    pub fn feed(&mut self, text: &str, store: &mut Store) {
        self.0.process(text.as_bytes());
        let scrolled = &mut self.0.callbacks_mut().scrolled;
        for text in basic_formatted_to_plain(scrolled) {
            store.push(text);
        }
        scrolled.clear();
    }

    /// Takes the answers to the program's terminal queries, which the caller must write to the program's
    /// input.
    pub fn take_replies(&mut self) -> String {
        std::mem::take(&mut self.0.callbacks_mut().replies)
    }

    pub fn resize(&mut self, size: Size, store: &mut Store) {
        self.0.set_size(size.rows, size.cols);
        self.feed("", store);
    }

    /// The visible text, formatted to follow the text that has scrolled off.
    pub fn partial(&self) -> String {
        // The newline after the last row that scrolled off is still pending in this state.
        let mut state = self.0.callbacks().state.clone();
        let mut text = String::new();
        let range = vt100::capture::BasicFormattedCaptureRange::Full(&mut state);
        if self.is_full_screen() {
            let (top, left) = self.margins();
            let rows = self.0.screen().rows(left, u16::MAX - left).skip(top.into());
            return format!(
                "\n{}",
                rows.map(|row| row.trim_end().to_owned()).collect::<Vec<_>>().join("\n").trim_end()
            );
        }
        let _ = self.0.screen().write_contents_formatted_basic(&mut text, range);
        let text: String = basic_formatted_to_plain(&text).collect();
        text.trim_end_matches('\n').to_owned()
    }

    /// The blank rows above and columns beside the text of a full screen, which are left out.
    fn margins(&self) -> (u16, u16) {
        let indent = |row: String| row.find(|c| c != ' ').map(|spaces| spaces as u16);
        let indents: Vec<_> = self.0.screen().rows(0, u16::MAX).map(indent).collect();
        (
            indents.iter().position(Option::is_some).unwrap_or(0) as u16,
            indents.iter().flatten().copied().min().unwrap_or(0),
        )
    }

    /// Whether the cursor has gone on to an empty row, so that the last row of text is whole.
    pub fn has_ended_line(&self) -> bool {
        let screen = self.0.screen();
        screen.rows(0, u16::MAX).nth(screen.cursor_position().0.into()).is_some_and(|row| row.is_empty())
    }

    /// Whether the screen looks as if the program has asked something, and not merely finished a line.
    pub fn is_at_prompt(&self) -> bool {
        let screen = self.0.screen();
        self.is_full_screen() || screen.hide_cursor() || screen.cursor_position().1 > 0
    }

    /// What the plain text does not show: where the cursor is on a full screen, and which text stands out.
    pub fn marks(&self) -> String {
        let screen = self.0.screen();
        let (row, column) = screen.cursor_position();
        let (top, left) = self.margins();
        let (row, column) = (row.saturating_sub(top), column.saturating_sub(left));
        let shows_cursor = self.is_full_screen() && !screen.hide_cursor();
        let cursor = shows_cursor.then(|| format!("cursor at row {}, column {}", row + 1, column + 1));
        let place = |row: u16| {
            if self.is_full_screen() {
                format!(" in row {}", row.saturating_sub(top) + 1)
            } else {
                String::new()
            }
        };
        let highlights = self.highlights();
        // A screen with many is colourful, not a menu.
        let few = highlights.iter().filter(|_| highlights.len() <= MOST_HIGHLIGHTS);
        let marks: Vec<_> = cursor
            .into_iter()
            .chain(few.map(|(row, text)| format!("highlighted{}: {text:?}", place(*row))))
            .collect();
        if marks.is_empty() { String::new() } else { format!("[{}]", marks.join("; ")) }
    }

    /// The text of each row that has another background than most text has.
    fn highlights(&self) -> Vec<(u16, String)> {
        let screen = self.0.screen();
        let (rows, columns) = screen.size();
        let cells = |row| (0..columns.get()).filter_map(move |column| screen.cell(row, column));
        let background = |cell: &vt100::Cell| {
            if cell.inverse() { (true, cell.fgcolor()) } else { (false, cell.bgcolor()) }
        };
        let commonest = |is_counted: fn(&&vt100::Cell) -> bool| {
            let mut counts = Vec::<(_, usize)>::new();
            for cell in (0..rows.get()).flat_map(cells).filter(is_counted) {
                match counts.iter_mut().find(|(known, _)| *known == background(cell)) {
                    Some((_, count)) => *count += 1,
                    None => counts.push((background(cell), 1)),
                }
            }
            counts.into_iter().max_by_key(|(_, count)| *count)
        };
        // A dialog has a background of its own. But in a short menu, the chosen item may have more letters than the rest.
        let of_text =
            commonest(|cell| !cell.contents().trim().is_empty()).filter(|(_, count)| *count > MOST_IN_ITEM);
        let Some((usual, _)) = of_text.or_else(|| commonest(|_| true)) else { return Vec::new() };
        let text = |row| {
            let shown = |cell: &vt100::Cell| {
                if background(cell) != usual && cell.has_contents() {
                    cell.contents().to_owned()
                } else {
                    " ".into()
                }
            };
            cells(row).map(shown).collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
        };
        (0..rows.get()).map(|row| (row, text(row))).filter(|(_, text)| !text.is_empty()).collect()
    }

    /// Whether the program is using the alternate screen.
    pub fn is_full_screen(&self) -> bool {
        self.0.screen().alternate_screen()
    }

    /// The text and escape sequences that redraw this screen on a real terminal.
    pub fn drawing(&self) -> String {
        self.0.screen().contents_formatted()
    }

    /// Whether the program has asked for application cursor keys (DECCKM).
    pub fn application_cursor(&self) -> bool {
        self.0.screen().application_cursor()
    }
}
