//! The terminal that a TTY command draws on.

use std::fmt::Write;

use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use super::colours::{self, BLOCK};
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
    /// Counts the rows that have left the top.
    rows_scrolled: usize,
    /// Lines that have bypassed the emulator, and the count of scrolled rows after which they belong.
    bypassed: Option<(usize, String)>,
}

impl vt100::Callbacks for Hooks {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if !alternate_screen {
            // Writing to a `String` cannot fail.
            let _ = row.write_formatted_basic(&mut self.scrolled, &mut self.state);
            self.rows_scrolled += 1;
            if let Some((_, lines)) = self.bypassed.take_if(|(due, _)| *due == self.rows_scrolled) {
                self.scrolled += &lines;
            }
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
        let (first_line, rest) = text.split_at(text.find('\n').map_or(0, |end| end + 1));
        let (second_line, rest) = rest.split_at(rest.find('\n').map_or(0, |end| end + 1));
        self.0.process(first_line.as_bytes());
        let rest = self.scrolls_with(second_line).then(|| self.bypass(rest)).flatten().unwrap_or(rest);
        self.0.process(rest.as_bytes());
        let scrolled = &mut self.0.callbacks_mut().scrolled;
        for text in basic_formatted_to_plain(scrolled) {
            store.gather(text);
        }
        store.settle();
        scrolled.clear();
    }

    /// Processes `line`, and returns whether it was printed as plain text and scrolled the whole screen. If so, the
    /// emulator is not in the middle of a sequence.
    fn scrolls_with(&mut self, line: &str) -> bool {
        let (words, ending) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
        let column = |emulator: &vt100::Parser<Hooks>| emulator.screen().cursor_position().1;
        let was_at_start = column(&self.0) == 0;
        self.0.process(words.as_bytes());
        let (has_printed, rows_scrolled) =
            (was_at_start && column(&self.0) > 0, self.0.callbacks().rows_scrolled);
        self.0.process(ending.as_bytes());
        has_printed && self.0.callbacks().rows_scrolled > rows_scrolled && plain_lines(line).is_some()
    }

    /// In a flood, most lines would scroll off within the same read, so they need no emulator. Returns the rest of `text`,
    /// which pushes off the rows that are on the screen now. The screen must just have scrolled.
    fn bypass<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let screen = self.0.screen();
        let last_row = screen.size().0.get() - 1;
        if last_row == 0 || screen.cursor_position() != (last_row, 0) {
            return None;
        }
        let mut line_ends = memchr::memrchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        let (end, start) = (line_ends.next()?, line_ends.nth(usize::from(last_row) - 1)?);
        plain_lines(&text[start..end])?;
        let last_colour = text[..start].rfind('\x1b').map(|at| &text[at..]);
        if last_colour.is_some_and(|colour| !colour.starts_with("\x1b[0m") && !colour.starts_with("\x1b[m")) {
            return None;
        }
        let hooks = self.0.callbacks_mut();
        hooks.bypassed = Some((hooks.rows_scrolled + usize::from(last_row), plain_lines(&text[..start])?));
        self.0.process(if last_colour.is_some() { b"\x1b[m" } else { b"" });
        Some(&text[start..])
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

/// The lines of `text`, each with a newline before it, as the emulator gives its rows. `None` unless they are whole lines
/// of printable ASCII, with no sequences but colours.
fn plain_lines(text: &str) -> Option<String> {
    let mut text = text;
    let (mut colourless, mut buffer) = (String::new(), [0; BLOCK]);
    if text.contains('\x1b') {
        while !text.is_empty() {
            let (block, rest) = colours::strip(text, &mut buffer)?;
            colourless += block;
            text = rest;
        }
        text = &colourless;
    }
    let (mut lines, mut start) = (String::with_capacity(text.len()), 0);
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        let line = text[start..end].strip_suffix('\r')?;
        // Without an early exit, this takes a few vector instructions.
        line.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte)).then_some(())?;
        lines.extend(["\n", line]);
        start = end + 1;
    }
    (start == text.len()).then_some(lines)
}
