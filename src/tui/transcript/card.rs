//! A call in the transcript: what ran, the end of its output, and how it ended.

use std::borrow::Cow;
use std::time::Duration;

use ratatui::text::Span;

use crate::output::last_lines;
use crate::protocol::{Action, Call, CallEnd, Syntax, elapsed};
use crate::tui::text::row::{Margin, Row, shorten};
use crate::tui::text::{shells, theme};

const COMMAND_ROWS: usize = 6;
const OUTPUT_ROWS: usize = 6;
/// The user ran it in order to read it.
const OWN_OUTPUT_ROWS: usize = 40;
/// A diff leaves room on the screen for its heading and the composer, down to the fewest rows.
const ROWS_BESIDE_DIFF: usize = 10;
const FEWEST_DIFF_ROWS: usize = 12;
const LIVE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct Card {
    pub call: Call,
    live: String,
    partial: String,
    pub end: Option<CallEnd>,
}

pub fn language(syntax: Syntax) -> &'static str {
    match syntax {
        Syntax::Posix => shells::POSIX_COMMAND,
        Syntax::Fish => "fish",
        Syntax::PowerShell => "ps1",
        Syntax::Cmd => "bat",
    }
}

pub fn diff_rows(diff: &str, margin: &Margin, width: usize) -> Vec<Row> {
    let style = |line: &str| match line.chars().next() {
        Some('+') => theme::GOOD,
        Some('-') => theme::BAD,
        Some('@') => theme::ACCENT,
        _ => theme::DIM,
    };
    let rows = |line: &str| {
        // A line that wraps goes on beside its sign and its number, not under them.
        let number = line.get(1..).and_then(|rest| {
            let digits = rest.strip_prefix(' ')?.trim_start();
            let code = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            code.strip_prefix("  ").filter(|_| code.len() < digits.len()).map(|code| line.len() - code.len())
        });
        let sign = usize::from(line.starts_with(['+', '-', ' ']));
        let (gutter, code) = line.split_at(number.filter(|_| sign == 1).unwrap_or(sign));
        margin.clone().then(gutter, style(line), false).text(code, style(line), width)
    };
    diff.lines().flat_map(rows).collect()
}

/// Puts each line's number after its sign: the old one for a line that was removed, and else the new one.
pub fn with_line_numbers(diff: &str) -> String {
    let (mut old, mut new) = (0usize, 0usize);
    let number = |line| {
        let line: &str = line;
        let number = match line.chars().next() {
            Some('-') => old,
            Some(' ' | '+') => new,
            _ => {
                let mut starts =
                    line.split([' ', ',']).filter_map(|word| word.strip_prefix(['-', '+'])?.parse().ok());
                (old, new) = starts.next().zip(starts.next()).unwrap_or((old, new));
                return (None, line);
            }
        };
        old += usize::from(!line.starts_with('+'));
        new += usize::from(!line.starts_with('-'));
        (Some(number), line)
    };
    let lines: Vec<_> = diff.lines().map(number).collect();
    let digits = lines.iter().filter_map(|(number, _)| *number).max().unwrap_or(0).to_string().len();
    let show = |(number, line): (Option<usize>, &str)| match number {
        Some(number) => format!("{} {number:>digits$}  {}\n", &line[..1], &line[1..]),
        None => format!("{line}\n"),
    };
    lines.into_iter().map(show).collect()
}

impl Card {
    pub fn new(call: Call) -> Self {
        Self { call, live: String::new(), partial: String::new(), end: None }
    }

    pub fn add_output(&mut self, text: &str, partial: String) {
        self.live += text;
        self.live.drain(..self.live.floor_char_boundary(self.live.len().saturating_sub(LIVE_BYTES)));
        self.partial = partial;
    }

    pub fn finish(&mut self, end: CallEnd) {
        self.live = String::new();
        self.partial = String::new();
        self.end = Some(end);
    }

    pub fn output(&self) -> Cow<'_, str> {
        self.end.as_ref().map_or_else(
            || [self.live.as_str(), &self.partial].concat().into(),
            |end| end.output.as_str().into(),
        )
    }

    pub fn rows(&self, entry: u64, width: usize, screen_height: usize) -> Vec<Row> {
        let (marker, style) = match &self.end {
            None => ("○ ", theme::ACCENT),
            Some(end) if end.ok => ("✓ ", theme::GOOD),
            Some(_) => ("✗ ", theme::BAD),
        };
        let (who, what) = self.call.action.heading();
        let mut margin =
            Margin::hanging(marker, style).then(format!("{} ", shorten(who, width / 3)), theme::BOLD, false);
        let what = &what[..what.floor_char_boundary(width * COMMAND_ROWS * 4 + 4)];
        let mut rows = match &self.call.action {
            Action::Command { syntax, .. } => {
                margin.code((entry, 0), language(*syntax), &format!("{what}\n"), width)
            }
            _ => margin.text(what, theme::PLAIN, width),
        };
        let mut folded = rows.len() > COMMAND_ROWS;
        rows.truncate(COMMAND_ROWS);

        let mut margin = Margin::indent(2).then("│ ", theme::DIM, true);
        if let Action::Edit { diff, .. } = &self.call.action {
            let most = screen_height.saturating_sub(ROWS_BESIDE_DIFF).max(FEWEST_DIFF_ROWS);
            let shown: String = diff.split_inclusive('\n').take(most + 1).collect();
            let diff = diff_rows(&with_line_numbers(&shown), &margin, width);
            folded |= diff.len() > most;
            rows.extend(diff.into_iter().take(most));
        }
        let output = self.output();
        let most = if self.call.by_user { OWN_OUTPUT_ROWS } else { OUTPUT_ROWS };
        let tail = last_lines(&output, most, width * most * 4);
        if !tail.is_empty() {
            let shown = if self.end.as_ref().is_some_and(|end| end.is_error) {
                margin.text(tail, theme::PLAIN, width)
            } else if self.call.by_user && output.contains("\n@@ -") {
                diff_rows(tail, &margin, width)
            } else {
                margin.verbatim(tail, theme::DIM, width)
            };
            let hidden = shown.len().saturating_sub(most);
            if hidden > 0 || tail.len() < output.trim_end_matches('\n').len() {
                folded = true;
                rows.push(Span::styled("  ⋮", theme::DIM).into());
            }
            rows.extend(shown.into_iter().skip(hidden));
        }

        let mut notes: Vec<_> = self
            .end
            .iter()
            .map(|end| Span::styled(end.summary.clone(), if end.ok { theme::DIM } else { theme::BAD }))
            .collect();
        let took = self
            .end
            .as_ref()
            .filter(|end| end.exit_code.is_some() || end.millis >= 1000)
            .map(|end| elapsed(Duration::from_millis(end.millis)));
        let extras = [
            took,
            self.call.agent.as_ref().map(|agent| format!("child agent: {agent}")),
            folded.then(|| "Ctrl-O shows all".into()),
        ];
        for extra in extras.into_iter().flatten() {
            notes
                .push(Span::styled(if notes.is_empty() { extra } else { format!(" · {extra}") }, theme::DIM));
        }
        if !notes.is_empty() {
            rows.extend(Margin::hanging("  └ ", theme::DIM).prose(&notes, width));
        }
        rows
    }
}
