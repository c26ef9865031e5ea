//! Lays the screen out, from the bottom up.

use std::time::Instant;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};
use ratatui::text::{Line, Span};

use super::App;
use super::status;
use crate::output::first_line;
use crate::protocol::Action;
use crate::tui::overlays::question::Choice;
use crate::tui::text::row::{Row, clean, shorten};
use crate::tui::text::theme;
use crate::tui::transcript::entry::Body;

const QUEUE_ROWS: usize = 3;

/// Takes up to `rows` from the bottom of `area`.
fn cut(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

fn put<L: Into<Line<'static>>>(
    frame: &mut Frame,
    area: &mut Rect,
    lines: impl IntoIterator<Item = L, IntoIter: ExactSizeIterator>,
) -> Rect {
    let lines = lines.into_iter();
    let place = cut(area, lines.len());
    for (line, y) in lines.zip(place.y..place.bottom()) {
        frame.buffer_mut().set_line(place.x, y, &line.into(), place.width);
    }
    place
}

fn put_rows(frame: &mut Frame, area: &mut Rect, rows: Vec<Row>) -> Rect {
    put(frame, area, rows.into_iter().map(|row| row.line))
}

/// tmux keeps a flag as two cells. Marking the hidden second one makes a later frame overwrite it too.
fn mark_flags(buffer: &mut Buffer) {
    for index in 1..buffer.content.len() {
        if buffer.content[index - 1].symbol().chars().filter(|c| ('🇦'..='🇿').contains(c)).count() == 2 {
            buffer.content[index].modifier = Modifier::HIDDEN;
        }
    }
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame, now: Instant) {
        let mut area = frame.area();
        let width = usize::from(area.width);
        put(frame, &mut area, [status::line(&self.status, &self.setup.home, width)]);
        let is_roomy = area.height >= 10;
        let rule = |frame: &mut Frame, area: &mut Rect| {
            put(frame, area, is_roomy.then(|| Span::styled("─".repeat(width), theme::DIM)))
        };
        cut(&mut area, is_roomy.into());
        if let Some(prompt) = &self.key_prompt {
            let lines = prompt.lines();
            let cursor = lines[0].width().min(width.saturating_sub(1));
            let place = put(frame, &mut area, lines);
            frame.set_cursor_position((cursor as u16, place.y));
            rule(frame, &mut area);
        } else if self.asking().is_some() {
            self.draw_question(frame, &mut area, now);
            rule(frame, &mut area);
        } else if let Some(picker) = &self.picker {
            let (rows, cursor) = picker.rows(
                width,
                usize::from(area.height) - usize::from(is_roomy),
                theme::spinner(now - self.started),
            );
            let place = put_rows(frame, &mut area, rows);
            frame.set_cursor_position((cursor.min(width.saturating_sub(1)) as u16, place.y));
            rule(frame, &mut area);
        } else if let Some((query, found)) = &self.search {
            let typed = Line::from(vec![Span::styled("  Search  ", theme::BOLD), Span::raw(clean(query))]);
            let cursor = typed.width().min(width.saturating_sub(1));
            let hint = match (found, &self.pager) {
                (true, None) => "  ↑↓ older, newer · Ctrl-O opens it · Esc close",
                (true, Some(_)) => "  ↑↓ previous, next · Esc close",
                (false, _) => "  not found · Esc close",
            };
            let place = put(frame, &mut area, [typed + Span::styled(hint, theme::DIM)]);
            frame.set_cursor_position((cursor as u16, place.y));
            rule(frame, &mut area);
        } else if self.pager.is_some() {
            let back = if self.questions.is_empty() { "close" } else { "back to the question" };
            let is_job = self.pager.as_ref().is_some_and(|pager| pager.job.is_some());
            let more = if is_job { "Ctrl-R restart" } else { "←→ other entries" };
            let hint = format!("  ↑↓ PgUp PgDn scroll · {more} · / search · Esc {back}");
            put(frame, &mut area, [Span::styled(hint, theme::DIM)]);
            rule(frame, &mut area);
        } else {
            let suggestions = self.suggestions.lines(width, usize::from(area.height) / 2);
            put(frame, &mut area, suggestions);
            self.draw_composer(frame, &mut area, true);
            let returned = self.returned.lines(width, usize::from(area.height) / 2);
            put(frame, &mut area, returned);
            rule(frame, &mut area);
            let activity = self.activity(width, now, usize::from(area.height) / 2);
            put(frame, &mut area, activity);
        }
        let view = self.pager.as_mut().map_or(&mut self.transcript, |pager| &mut pager.view);
        view.draw(
            area,
            frame.buffer_mut(),
            &mut self.highlighter,
            self.search.as_ref().map_or("", |(query, _)| query),
        );
        mark_flags(frame.buffer_mut());
        if self.setup.no_color {
            for cell in &mut frame.buffer_mut().content {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }

    fn draw_composer(&mut self, frame: &mut Frame, area: &mut Rect, has_focus: bool) {
        let prompt = match self.composer.visible().starts_with('!') {
            true => Span::styled(
                format!("{} ", shorten(&self.status.shell, usize::from(area.width) / 3)),
                theme::NOTABLE.bold(),
            ),
            false => Span::styled("› ", theme::SELECTED),
        };
        let most = usize::from(area.height / if has_focus { 2 } else { 6 }).max(1);
        let place = cut(area, self.composer.height(area.width, prompt.width()).min(most));
        let placeholder = if self.busy_since.is_some() {
            "Enter queues a message · Ctrl-S sends it now"
        } else {
            "Ask anything · / commands · ! shell · @ files"
        };
        self.composer.draw(frame, place, prompt, placeholder, has_focus);
    }

    fn draw_question(&mut self, frame: &mut Frame, area: &mut Rect, now: Instant) {
        let has_draft = !self.composer.is_empty();
        match self.questions.front_mut().and_then(|asking| asking.writing.as_mut()) {
            Some((choice, composer)) => {
                let (prompt, placeholder) = if *choice == Choice::Edit {
                    ("Edit › ", "")
                } else {
                    ("Note › ", "what to do instead (optional)")
                };
                let place =
                    cut(area, composer.height(area.width, 7).min(usize::from(area.height / 2).max(1)));
                composer.draw(frame, place, Span::styled(prompt, theme::SELECTED), placeholder, true);
            }
            None if has_draft => self.draw_composer(frame, area, false),
            None => {}
        }
        if let Some(asking) = self.questions.front_mut() {
            // Some of the conversation stays in view, where there is room.
            let height = usize::from(area.height);
            let rows =
                asking.rows(area.width.into(), if height > 18 { height - 4 } else { height }, now, has_draft);
            put_rows(frame, area, rows);
        }
    }

    /// What is going on, and what waits for it.
    fn activity(&self, width: usize, now: Instant, most: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        // Work that is over in an instant would only flicker.
        if let Some(busy) = self.busy_since.map(|since| now - since).filter(|busy| *busy >= theme::SPIN) {
            let is_command = |index: &usize| matches!(self.transcript.entries.get(*index).map(|entry| entry.body()).as_deref(), Some(Body::Call(card)) if card.call.agent.is_none() && matches!(card.call.action, Action::Command { .. }));
            let (doing, hint) = match self.running.iter().any(|(_, index)| is_command(index)) {
                _ if self.interrupting => ("Stopping", ""),
                true => ("Running", " · Esc interrupts · Ctrl-B moves it to the background"),
                false => ("Working", " · Esc interrupts"),
            };
            lines.push(Line::from(vec![
                Span::styled(format!("{} {doing}", theme::spinner(busy)), theme::ACCENT),
                Span::styled(format!(" {}s{hint}", busy.as_secs()), theme::DIM),
            ]));
        }
        let mut notes: Vec<_> = self
            .queue
            .iter()
            .take(QUEUE_ROWS)
            .map(|(label, line)| format!("{label}: {}", first_line(line, width)))
            .collect();
        match self.queue.len().saturating_sub(QUEUE_ROWS) {
            _ if self.queue.is_empty() => {}
            0 => notes.push("Alt-Up takes the last one back".into()),
            more => notes.push(format!("and {more} more · Alt-Up takes the last one back")),
        }
        notes.extend(
            self.transcript.is_scrolled().then(|| "↓ more below · PgDn, or Ctrl-End for the end".into()),
        );
        notes.extend(self.mouse_released.then(|| "Drag to select text · type to carry on".into()));
        lines.extend(
            notes.iter().map(|note| {
                Line::styled(format!("  {}", shorten(note, width.saturating_sub(2))), theme::DIM)
            }),
        );
        lines.truncate(most);
        lines
    }
}
