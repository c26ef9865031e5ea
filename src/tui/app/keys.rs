//! Sends each key, paste and turn of the wheel to the topmost thing on the screen.

use std::time::{Duration, Instant};

use crossterm::event::{
    Event as TerminalEvent, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEventKind,
};

use super::{App, Effect};
use crate::output::first_line;
use crate::protocol::{Answer, Input, Menu, MenuItem, Op, Topic, keys};
use crate::tui::overlays::attach::{self, DETACH};
use crate::tui::overlays::pager::Pager;
use crate::tui::overlays::picker::{Picked, Picker};
use crate::tui::overlays::question::Reaction;
use crate::tui::terminal::Request;
use crate::tui::transcript::Transcript;

pub const HELP: &str = "\
Enter  Send; during a turn, queue
Shift-Enter, Ctrl-J  New line
Ctrl-S  Send now, into the running turn
Alt-Up  Take back the last queued line
Esc  Interrupt the turn
Esc Esc  Go back to an earlier message
Shift-Tab  Change the approval mode: auto, ask, edits
Ctrl-B  Move the running command to the background
Ctrl-O  Show all of a command's output, a diff or reasoning
PgUp, PgDn, wheel  Scroll
Ctrl-F  Search the transcript
Up, Down, Ctrl-R  Step through or search what you have typed
Tab  Complete a /command or an @file
Ctrl-V, Alt-V  Attach the image on the clipboard
Ctrl-G  Write the draft in $EDITOR
Ctrl-_, Alt-_  Undo, redo
Shift-drag  Select text; or click once, then drag
Ctrl-Z  Suspend
Ctrl-C  Clear the draft, then interrupt, then quit";

const DOUBLE_PRESS: Duration = Duration::from_millis(800);
const NONE: KeyModifiers = KeyModifiers::NONE;
const CONTROL: KeyModifiers = KeyModifiers::CONTROL;

impl App {
    pub fn input(&mut self, input: TerminalEvent, now: Instant) {
        match input {
            TerminalEvent::Resize(columns, rows) => self.ops.send(Op::Resize(attach::room((columns, rows)))),
            TerminalEvent::FocusGained | TerminalEvent::FocusLost => {
                self.focused = input == TerminalEvent::FocusGained
            }
            TerminalEvent::Mouse(mouse) => match mouse.kind {
                MouseEventKind::ScrollUp => self.wheel(-3),
                MouseEventKind::ScrollDown => self.wheel(3),
                MouseEventKind::Down(_) => self.release_mouse(true),
                _ => {}
            },
            TerminalEvent::Paste(text) => self.paste(&text, now),
            TerminalEvent::Key(key) if key.kind == KeyEventKind::Release => {}
            // With the mouse released, the wheel arrives as arrow keys.
            TerminalEvent::Key(KeyEvent { code: code @ (KeyCode::Up | KeyCode::Down), .. })
                if self.mouse_released && self.attached.is_none() =>
            {
                self.wheel(if code == KeyCode::Up { -1 } else { 1 });
            }
            TerminalEvent::Key(key) => {
                self.release_mouse(false);
                self.key(key, now);
            }
        }
        self.suggestions.follow(
            &self.composer,
            &self.ops,
            self.setup.workspace.as_deref(),
            &self.found_files,
        );
        self.follow_selected_job();
    }

    pub fn tick(&mut self, now: Instant) {
        if let Some(Reaction::Answer(answer)) = self.questions.front_mut().map(|asking| asking.tick(now)) {
            self.answer(answer, now);
        }
    }

    fn release_mouse(&mut self, released: bool) {
        if std::mem::replace(&mut self.mouse_released, released) != released {
            self.effects.push(Effect::Terminal(Request::Mouse(!released)));
        }
    }

    fn view(&mut self) -> &mut Transcript {
        self.pager.as_mut().map_or(&mut self.transcript, |pager| &mut pager.view)
    }

    fn wheel(&mut self, rows: isize) {
        match self.asking() {
            Some(asking) if asking.overflows() => asking.scroll(rows),
            Some(_) => self.view().scroll(rows),
            None => match &mut self.picker {
                Some(picker) => picker.step(rows.signum()),
                None => self.view().scroll(rows),
            },
        }
    }

    fn paste(&mut self, text: &str, now: Instant) {
        if let Some(prompt) = self.key_prompt.as_mut().filter(|_| self.attached.is_none()) {
            return prompt.paste(text);
        }
        let is_asking = self.asking().is_some();
        match (self.questions.front_mut().filter(|_| is_asking), &mut self.picker, &mut self.search) {
            _ if self.attached.is_some() => self.ops.send(Op::Keys(keys::encode_text(text))),
            (Some(asking), ..) => {
                asking.disarm(now);
                match &mut asking.writing {
                    Some((_, composer)) => composer.insert(text),
                    None => self.composer.paste(text),
                }
            }
            (_, Some(picker), _) => picker.paste(text),
            (.., Some((query, _))) => {
                *query += &first_line(text, 200);
                self.find_onwards(true);
            }
            _ => self.composer.paste(text),
        }
    }

    fn key(&mut self, key: KeyEvent, now: Instant) {
        if let Some(attached) = &self.attached {
            let bytes = keys::encode(key, attached.application_cursor);
            return self.ops.send(if bytes == [DETACH] { Op::Detach } else { Op::Keys(bytes) });
        }
        match (key.modifiers, key.code) {
            (CONTROL, KeyCode::Char('z')) if cfg!(unix) => self.effects.push(Effect::Suspend),
            (CONTROL, KeyCode::Char('l')) => self.effects.push(Effect::Terminal(Request::Repaint)),
            (_, KeyCode::BackTab) if self.picker.is_none() => self.ops.send(Op::NextApprovalMode),
            _ if self.key_prompt.is_some() => {
                if let Some(answer) = self.key_prompt.as_mut().and_then(|prompt| prompt.key(key)) {
                    self.ops.send(Op::ProviderKey(answer));
                }
            }
            _ if self.asking().is_some() => self.question_key(key, now),
            _ if self.picker.is_some() => self.picker_key(key),
            _ if self.search.is_some() => self.search_key(key),
            (_, KeyCode::PageUp | KeyCode::PageDown) => {
                let page = self.view().page();
                self.view().scroll(if key.code == KeyCode::PageUp { -page } else { page });
            }
            (CONTROL, KeyCode::Home) => self.view().go_to(0),
            (CONTROL, KeyCode::End) => self.view().go_to_end(),
            _ if self.pager.is_some() => {
                self.questions.iter_mut().for_each(|asking| asking.disarm(now));
                self.pager_key(key);
            }
            _ => self.main_key(key, now),
        }
    }

    fn answer(&mut self, answer: Answer, now: Instant) {
        if let Some(question) = self.questions.front().map(|asking| asking.question.id) {
            self.ops.send(Op::Answer { question, answer });
            self.close_question(question, now);
        }
    }

    fn question_key(&mut self, key: KeyEvent, now: Instant) {
        let Some(asking) = self.questions.front_mut() else { return };
        match (key.modifiers, key.code) {
            (CONTROL, KeyCode::Char('c')) if !self.composer.is_empty() => self.composer.replace(""),
            (CONTROL, KeyCode::Char('c')) | (_, KeyCode::Esc)
                if asking.writing.is_none() || key.code != KeyCode::Esc =>
            {
                // A background child's question belongs to no turn, so it is refused as well.
                self.ops.send(Op::Interrupt);
                self.answer(Answer::No { note: None }, now);
            }
            (CONTROL, KeyCode::Char('o')) => {
                asking.disarm(now);
                self.search = None;
                self.picker = None;
                self.open_pager_on_screen();
            }
            (_, KeyCode::PageUp | KeyCode::PageDown) if !asking.overflows() => {
                self.transcript
                    .scroll(self.transcript.page() * if key.code == KeyCode::PageUp { -1 } else { 1 });
            }
            _ => match asking.key(key, now, !self.composer.is_empty()) {
                Reaction::Nothing => {}
                Reaction::Answer(answer) => self.answer(answer, now),
                Reaction::EndOfLine if self.composer.text().ends_with('\n') => {}
                Reaction::EndOfLine => self.composer.insert("\n"),
                Reaction::ForDraft(earlier) => {
                    self.composer.insert(&earlier.map(String::from).unwrap_or_default());
                    self.composer.key(key);
                }
            },
        }
    }

    fn picker_key(&mut self, key: KeyEvent) {
        let Some(picker) = &mut self.picker else { return };
        match (picker.key(key), picker.menu.topic) {
            (Picked::Nothing, _) => return,
            (Picked::Aside(command), _) => return self.ops.send(Op::Submit(Input::Slash(command))),
            (Picked::Choice(text), Topic::Drafts) => self.recalled(&text),
            (Picked::Choice(command), _) => self.ops.send(Op::Submit(Input::Slash(command))),
            (Picked::Log(id), _) => {
                self.pager = Some(Pager::of_job(&self.transcript, id, self.transcript.entries.len()))
            }
            (Picked::Close, _) => {}
        }
        self.picker = None;
    }

    fn find(&mut self, upwards: bool, afresh: bool) {
        if let Some((query, _)) = self.search.take() {
            let found = self.view().find(&query, upwards, afresh) || query.is_empty();
            self.search = Some((query, found));
        }
    }

    /// The transcript is searched from its newest end, and the pager from its top.
    fn find_onwards(&mut self, afresh: bool) {
        self.find(self.pager.is_none(), afresh);
    }

    pub(super) fn open_pager(&mut self, candidates: impl Iterator<Item = usize>) {
        if let Some(pager) = Pager::open(&self.transcript, candidates) {
            // The same job's log may be opened afresh.
            self.read_job = self.read_job.take().map(|_| String::new());
            self.pager = Some(Pager { hides_question: !self.questions.is_empty(), ..pager });
        }
    }

    fn open_pager_on_screen(&mut self) {
        let last = self.transcript.last_visible();
        self.open_pager((0..=last).rev());
    }

    fn search_key(&mut self, key: KeyEvent) {
        let Some((query, _)) = &mut self.search else { return };
        match (key.modifiers == CONTROL, key.code) {
            (_, KeyCode::Esc) | (true, KeyCode::Char('c')) => self.search = None,
            (true, KeyCode::Char('o')) if self.pager.is_none() => {
                self.open_pager(self.transcript.found_entry().into_iter());
                self.find_onwards(self.pager.is_some());
            }
            (_, KeyCode::Enter) | (true, KeyCode::Char('f')) => self.find_onwards(false),
            (_, KeyCode::Up) | (true, KeyCode::Char('p')) => self.find(true, false),
            (_, KeyCode::Down) | (true, KeyCode::Char('n')) => self.find(false, false),
            (_, KeyCode::Backspace) => {
                query.pop();
                self.find_onwards(true);
            }
            (false, KeyCode::Char(c)) => {
                query.push(c);
                self.find_onwards(true);
            }
            _ => {}
        }
    }

    fn pager_key(&mut self, key: KeyEvent) {
        let Some(Pager { entry, view, job, .. }) = &mut self.pager else { return };
        let entry = *entry;
        match (key.modifiers == CONTROL, key.code) {
            (_, KeyCode::Esc | KeyCode::Char('q')) | (true, KeyCode::Char('c' | 'o')) => self.pager = None,
            (_, KeyCode::Char('/')) | (true, KeyCode::Char('f')) => self.search = Some((String::new(), true)),
            (_, KeyCode::Up | KeyCode::Char('k')) => view.scroll(-1),
            (_, KeyCode::Down | KeyCode::Char('j')) => view.scroll(1),
            (_, KeyCode::Char(' ')) => view.scroll(view.page()),
            (_, KeyCode::Home | KeyCode::Char('g')) => view.go_to(0),
            (_, KeyCode::End | KeyCode::Char('G')) => view.go_to_end(),
            (true, KeyCode::Char('r')) if let Some(job) = job => {
                self.ops.send(Op::Submit(Input::Slash(format!("/task restart {}", job.id))));
            }
            (_, KeyCode::Left) => self.open_pager((0..entry).rev()),
            (_, KeyCode::Right) => self.open_pager(entry + 1..self.transcript.entries.len()),
            _ => {}
        }
    }

    fn main_key(&mut self, key: KeyEvent, now: Instant) {
        let follows_escape = self.idle_escape.take().is_some_and(|pressed| now - pressed < DOUBLE_PRESS);
        let is_busy = self.busy_since.is_some();
        let is_suggesting = self.suggestions.is_open();
        match (key.modifiers, key.code) {
            (NONE, KeyCode::Enter) => {
                if !self.suggestions.is_meant() || self.suggestions.accept(&mut self.composer) {
                    self.send(Op::Submit);
                }
            }
            (CONTROL, KeyCode::Char('s')) => self.send(|input| match input {
                Input::Message(text) => Op::Steer(text),
                command => Op::Submit(command),
            }),
            (NONE, KeyCode::Tab) => drop(self.suggestions.accept(&mut self.composer)),
            (KeyModifiers::ALT, KeyCode::Up) => self.ops.send(Op::TakeBack),
            (NONE, KeyCode::Up | KeyCode::Backspace)
                if self.composer.is_empty() && !self.returned.is_empty() =>
            {
                self.returned.edit_last(&mut self.composer)
            }
            (NONE, KeyCode::Up) if self.composer.is_empty() && !self.queue.is_empty() => {
                self.ops.send(Op::TakeBack)
            }
            (NONE, KeyCode::Up) | (CONTROL, KeyCode::Char('p')) => self.vertical(-1),
            (NONE, KeyCode::Down) | (CONTROL, KeyCode::Char('n')) => self.vertical(1),
            (_, KeyCode::Esc) if is_suggesting => self.suggestions.dismiss(&self.composer),
            (_, KeyCode::Esc) if is_busy => self.interrupt(),
            (_, KeyCode::Esc) if follows_escape && self.composer.is_empty() => {
                self.ops.send(Op::Submit(Input::Slash("/rewind".into())))
            }
            (_, KeyCode::Esc) => {
                self.idle_escape = Some(now);
                self.transcript.go_to_end();
            }
            (CONTROL, KeyCode::Char('c')) if !self.composer.is_empty() || !self.returned.is_empty() => {
                self.composer.replace("");
                self.returned.take();
            }
            (CONTROL, KeyCode::Char('c')) if is_busy && !self.interrupting => self.interrupt(),
            (CONTROL, KeyCode::Char('c' | 'd')) if self.composer.is_empty() => {
                self.ops.send(Op::Submit(Input::Slash("/quit".into())))
            }
            (CONTROL, KeyCode::Char('b')) if !self.running.is_empty() => self.ops.send(Op::Background),
            (CONTROL, KeyCode::Char('f')) if self.composer.around_cursor().1.is_empty() => {
                self.search = Some((String::new(), true))
            }
            // Windows Terminal takes Ctrl-V for itself.
            (CONTROL | KeyModifiers::ALT, KeyCode::Char('v')) => self.ops.send(Op::PasteImage),
            (CONTROL, KeyCode::Char('g')) => self.effects.push(Effect::Edit(self.composer.text())),
            (CONTROL, KeyCode::Char('o')) => self.open_pager_on_screen(),
            (CONTROL, KeyCode::Char('r')) => {
                let mut seen = std::collections::HashSet::new();
                let drafts = self.history.entries().iter().rev().filter(|text| seen.insert(*text));
                let items =
                    drafts.map(|text| MenuItem::new(text, [&first_line(text, 300)], text.clone())).collect();
                self.picker = Some(Picker::new(Menu::new(
                    Topic::Drafts,
                    "History",
                    "You have not typed anything yet.",
                    items,
                )));
            }
            _ => self.composer.key(key),
        }
    }

    fn interrupt(&mut self) {
        self.interrupting = true;
        self.ops.send(Op::Interrupt);
    }

    fn vertical(&mut self, by: isize) {
        if self.suggestions.is_open() {
            self.suggestions.select(by);
        } else if !self.composer.move_vertically(by)
            && let Some(text) = self.history.step(by, self.composer.text())
        {
            self.recalled(&text);
        }
    }

    /// Suggestions would take over the arrows that are stepping through the history.
    fn recalled(&mut self, text: &str) {
        self.composer.replace(text);
        self.suggestions.dismiss(&self.composer);
    }

    /// Sends the returned inputs, and then the draft as `op` makes it.
    fn send(&mut self, op: fn(Input) -> Op) {
        for input in self.returned.take() {
            self.ops.send(Op::Submit(input));
        }
        let text = self.composer.take();
        if !text.trim().is_empty() {
            self.history.add(&text, &self.setup.secrets);
            self.transcript.go_to_end();
            self.ops.send(op(Input::parse(&text)));
        }
    }
}
