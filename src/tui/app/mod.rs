//! What is on the screen, and how events change it.

mod draw;
pub mod keys;
mod status;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::protocol::{Action, CallId, Copyable, Event, Level, Op, Status, Topic};
use crate::runtime::Ops;
use crate::secrets::Secrets;
use crate::tui::composer::Composer;
use crate::tui::composer::completion::Suggestions;
use crate::tui::composer::file_search::FoundFiles;
use crate::tui::composer::history::InputHistory;
use crate::tui::composer::returned::Returned;
use crate::tui::overlays::attach::Attached;
use crate::tui::overlays::key_prompt::KeyPrompt;
use crate::tui::overlays::pager::Pager;
use crate::tui::overlays::picker::Picker;
use crate::tui::overlays::question::ApprovalPanel;
use crate::tui::terminal::Request;
use crate::tui::text::highlight::{Coloured, Highlighter};
use crate::tui::text::markdown;
use crate::tui::text::theme;
use crate::tui::transcript::Transcript;
use crate::tui::transcript::card::Card;
use crate::tui::transcript::entry::{Body, Entry};

/// A turn that took this long rings when it ends, if the user is elsewhere.
const LONG_TURN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Setup {
    pub history_file: PathBuf,
    /// `None` when the files are on another host.
    pub workspace: Option<PathBuf>,
    pub home: String,
    pub no_color: bool,
    /// For the input history, which the TUI itself saves.
    pub secrets: Arc<Secrets>,
    /// The command that resumes a conversation, less its ID.
    pub resume_command: String,
}

/// Where the results of the TUI's own threads arrive.
pub struct Workers {
    coloured: mpsc::UnboundedReceiver<Coloured>,
    found_files: mpsc::UnboundedReceiver<FoundFiles>,
}

pub enum WorkerResult {
    Coloured(Coloured),
    FoundFiles(FoundFiles),
}

impl Workers {
    pub async fn next(&mut self) -> Option<WorkerResult> {
        tokio::select! {
            coloured = self.coloured.recv() => coloured.map(WorkerResult::Coloured),
            found = self.found_files.recv() => found.map(WorkerResult::FoundFiles),
        }
    }
}

/// What the app needs done to the real terminal.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Terminal(Request),
    Edit(String),
    Suspend,
}

pub struct App {
    pub ops: Ops,
    pub setup: Setup,
    found_files: mpsc::UnboundedSender<FoundFiles>,
    pub effects: Vec<Effect>,
    pub status: Status,
    pub transcript: Transcript,
    pub highlighter: Highlighter,
    pub composer: Composer,
    pub returned: Returned,
    pub suggestions: Suggestions,
    pub history: InputHistory,
    /// Each line after what it waits for.
    pub queue: Vec<(&'static str, String)>,
    pub picker: Option<Picker>,
    pub watched_job: Option<String>,
    /// The job whose whole log the pager has asked for.
    pub(super) read_job: Option<String>,
    /// The first is on the screen.
    pub questions: VecDeque<ApprovalPanel>,
    pub key_prompt: Option<KeyPrompt>,
    pub pager: Option<Pager>,
    /// The query, and whether it was found.
    pub search: Option<(String, bool)>,
    pub attached: Option<Attached>,
    pub busy_since: Option<Instant>,
    pub interrupting: bool,
    /// The calls that are running, with their entries.
    pub running: Vec<(CallId, usize)>,
    /// The first entry of the reply that is streaming.
    reply_from: Option<usize>,
    /// When Esc was last pressed with nothing to do.
    idle_escape: Option<Instant>,
    pub focused: bool,
    pub mouse_released: bool,
    pub started: Instant,
    /// Set at the end, to the conversation's ID if it was saved.
    pub exited: Option<Option<String>>,
}

impl App {
    pub fn new(ops: Ops, setup: Setup) -> (Self, Workers) {
        let (coloured_sender, coloured) = mpsc::unbounded_channel();
        let (found_sender, found_files) = mpsc::unbounded_channel();
        let app = Self {
            transcript: Transcript::shelved_in(setup.history_file.parent().map(Into::into)),
            history: InputHistory::new(setup.history_file.clone()),
            highlighter: Highlighter::new(coloured_sender),
            ops,
            setup,
            found_files: found_sender,
            returned: Returned::default(),
            effects: Vec::new(),
            status: Status::default(),
            composer: Composer::default(),
            suggestions: Suggestions::default(),
            queue: Vec::new(),
            picker: None,
            watched_job: None,
            read_job: None,
            questions: VecDeque::new(),
            key_prompt: None,
            pager: None,
            search: None,
            attached: None,
            busy_since: None,
            interrupting: false,
            running: Vec::new(),
            reply_from: None,
            idle_escape: None,
            focused: true,
            mouse_released: false,
            started: Instant::now(),
            exited: None,
        };
        (app, Workers { coloured, found_files })
    }

    pub fn event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Status(status) => {
                if let Some(Body::Welcome { has_model }) =
                    self.transcript.entries.first_mut().map(Entry::body_mut)
                {
                    *has_model = status.model.is_some();
                }
                self.status = status;
            }
            Event::Conversation { .. } => {
                self.transcript.clear();
                self.pager = None;
                self.running.clear();
                self.reply_from = None;
                self.transcript.push(Body::Welcome { has_model: self.status.model.is_some() });
            }
            Event::Busy => self.busy_since = Some(now),
            Event::Idle { .. } => {
                self.interrupting = false;
                if self.busy_since.take().is_some_and(|since| now - since >= LONG_TURN) {
                    self.ring();
                }
            }
            Event::User { text } => self.transcript.push(Body::User(text)),
            Event::Text { text } => self.stream(text, false),
            Event::Reasoning { text } => self.stream(text, true),
            Event::ReplyEnd => self.reply_from = None,
            Event::ReplyDropped => self.drop_reply(),
            Event::CallStart(call) => {
                self.running.push((call.id, self.transcript.entries.len()));
                self.transcript.push(Body::Call(Box::new(Card::new(call))));
            }
            Event::CallOutput { id, text, partial } => {
                self.with_card(id, |card| card.add_output(&text, partial))
            }
            Event::CallEnd(end) => {
                let id = end.id;
                self.with_card(id, |card| card.finish(end));
                if let Some(at) = self.running.iter().position(|(running, _)| *running == id) {
                    let (_, index) = self.running.remove(at);
                    self.put_report_last(index);
                }
            }
            Event::Question(question) => {
                self.questions.push_back(ApprovalPanel::new(question, now));
                self.ring();
            }
            Event::QuestionClosed { id } => self.close_question(id, now),
            Event::ImagePasted { path } => self.composer.attach(&path),
            Event::KeyPrompt { title } => self.key_prompt = Some(KeyPrompt::new(title)),
            Event::KeyPromptClosed => self.key_prompt = None,
            Event::Notice { level, text } => self.transcript.push(Body::Notice(level, text)),
            Event::Help { text } => {
                self.transcript.push(Body::Help(format!("{text}\n\n{}", keys::HELP)));
                self.transcript.go_to(self.transcript.entries.len() - 1);
            }
            Event::Diff { files } => {
                let first = self.transcript.entries.len();
                for file in files {
                    self.transcript.push(Body::FileDiff(Box::new(file)));
                }
                self.open_pager(first..self.transcript.entries.len());
            }
            Event::Menu(menu) => self.picker = Some(Picker::new(menu)),
            Event::MenuUpdate(menu) => {
                if let Some(picker) = self
                    .picker
                    .as_mut()
                    .filter(|picker| (picker.menu.topic, &picker.menu.title) == (menu.topic, &menu.title))
                {
                    picker.update(menu);
                }
            }
            Event::JobLog { id, text } => {
                if let Some(picker) = &mut self.picker
                    && self.watched_job == Some(id)
                {
                    picker.log = text;
                }
            }
            Event::JobOutput { id, text, partial } => {
                self.pager.iter_mut().for_each(|pager| pager.add_output(&id, &text, &partial))
            }
            Event::JobRestarted { old, new } => {
                if let Some(pager) = self.pager.as_mut().filter(|_| self.read_job == Some(old)) {
                    *pager = Pager::of_job(&self.transcript, new, pager.entry);
                }
            }
            Event::Queue { lines, steering } => {
                let labels =
                    std::iter::repeat_n("after this call", steering).chain(std::iter::repeat("queued"));
                self.queue = labels.zip(lines).collect();
            }
            Event::Draft { inputs } => {
                self.returned.prepend(inputs, &mut self.composer);
                self.suggestions.dismiss(&self.composer);
            }
            Event::Completions { line, choices } => self.suggestions.offer(&line, choices),
            Event::Attached { id } => self.attached = Some(Attached { id, ..Attached::default() }),
            Event::Screen { drawing, application_cursor } => {
                self.attached = self.attached.take().map(|Attached { id, .. }| Attached {
                    id,
                    drawing,
                    application_cursor,
                });
            }
            Event::Detached => {
                self.attached = None;
                self.questions.iter_mut().for_each(|asking| asking.disarm(now));
                self.effects.push(Effect::Terminal(Request::Repaint));
            }
            Event::Answered { .. } | Event::Prompts { .. } => {}
            Event::Copy { what } => self.copy(what),
            Event::Exited { resume } => self.exited = Some(resume),
        }
        self.follow_selected_job();
    }

    pub fn receive(&mut self, result: WorkerResult) {
        match result {
            WorkerResult::Coloured(coloured) => self.highlighter.receive(coloured),
            WorkerResult::FoundFiles(found) => self.suggestions.offer_files(found),
        }
    }

    pub fn edited(&mut self, result: std::io::Result<String>) {
        match result {
            Ok(text) => self.composer.replace(&text),
            Err(error) => self.transcript.push(Body::Notice(
                Level::Error,
                format!("The draft is unchanged: {error}. Set EDITOR to your editor."),
            )),
        }
    }

    /// `None` when nothing moves, so that an idle screen costs nothing.
    pub fn next_alarm(&self, now: Instant) -> Option<Instant> {
        if let Some(asking) = self.questions.front() {
            return asking.next_alarm(now);
        }
        let spins =
            self.busy_since.is_some() || self.picker.as_ref().is_some_and(|picker| picker.menu.loading);
        (spins && self.attached.is_none()).then_some(now + theme::SPIN)
    }

    /// What stays on the normal screen.
    pub fn farewell(&mut self) -> String {
        let resume = self
            .exited
            .iter()
            .flatten()
            .map(|id| format!("To carry on: {} {id}\n", self.setup.resume_command));
        self.transcript.last_screen() + &resume.collect::<String>()
    }

    /// The question on the screen. It stands aside while the user reads what led to it.
    pub(super) fn asking(&mut self) -> Option<&mut ApprovalPanel> {
        self.questions.front_mut().filter(|_| !self.pager.as_ref().is_some_and(|pager| pager.hides_question))
    }

    pub(super) fn close_question(&mut self, id: u64, now: Instant) {
        if self.questions.front().is_some_and(|asking| asking.question.id == id) {
            self.questions.iter_mut().for_each(|next| next.disarm(now));
        }
        self.questions.retain(|asking| asking.question.id != id);
    }

    pub(super) fn follow_selected_job(&mut self) {
        let shown = self.pager.as_ref().and_then(|pager| Some(pager.job.as_ref()?.id.clone()));
        if shown != self.read_job {
            self.ops.send(Op::ReadLog(shown.clone()));
            self.read_job = shown;
        }
        let jobs = self.picker.as_mut().filter(|picker| picker.menu.topic == Topic::Jobs);
        let selected = jobs.as_ref().and_then(|picker| Some(picker.selected()?.id.clone()));
        if selected != self.watched_job {
            if let Some(picker) = jobs {
                picker.log.clear();
            }
            self.ops.send(Op::Watch(selected.clone()));
            self.watched_job = selected;
        }
    }

    fn stream(&mut self, piece: String, is_reasoning: bool) {
        let from = *self.reply_from.get_or_insert(self.transcript.entries.len());
        // A job's notice may have come in between.
        let open = self.transcript.entries[from..]
            .iter_mut()
            .rfind(|entry| matches!(&*entry.body(), Body::Answer(_) | Body::Reasoning(_)));
        match (open.map(Entry::body_mut), is_reasoning) {
            (Some(Body::Answer(text)), false) | (Some(Body::Reasoning(text)), true) => *text += &piece,
            _ => {
                self.transcript.push(if is_reasoning { Body::Reasoning(piece) } else { Body::Answer(piece) })
            }
        }
    }

    /// The entries stay, emptied, so that the places of the others hold.
    fn drop_reply(&mut self) {
        let from = self.reply_from.take().unwrap_or(self.transcript.entries.len());
        for entry in self.transcript.entries[from..]
            .iter_mut()
            .filter(|entry| matches!(&*entry.body(), Body::Answer(_) | Body::Reasoning(_)))
        {
            *entry.body_mut() = Body::Reasoning(String::new());
        }
    }

    /// Moves a finished `delegate` below the cards of its child, which led to its report.
    fn put_report_last(&mut self, index: usize) {
        let Some((entry, later)) = self.transcript.entries.get_mut(index..).and_then(<[_]>::split_first_mut)
        else {
            return;
        };
        let is_delegate =
            matches!(&*entry.body(), Body::Call(card) if card.call.action.heading().0 == "Delegate");
        if is_delegate
            && later
                .iter()
                .any(|entry| matches!(&*entry.body(), Body::Call(card) if card.call.agent.is_some()))
        {
            let card = std::mem::replace(entry.body_mut(), Body::Reasoning(String::new()));
            self.transcript.push(card);
        }
    }

    fn with_card(&mut self, id: CallId, change: impl FnOnce(&mut Card)) {
        let index = self.running.iter().find(|(running, _)| *running == id).map(|(_, index)| *index);
        if let Some(Body::Call(card)) =
            index.and_then(|index| self.transcript.entries.get_mut(index)).map(Entry::body_mut)
        {
            change(card);
            // Only the end of live output is kept, so it would slide under a reader who has scrolled.
            let follows = |pager: &&mut Pager| {
                Some(pager.entry) == index && (card.end.is_some() || !pager.view.is_scrolled())
            };
            if let Some(pager) = self.pager.as_mut().filter(follows) {
                pager.refresh(&self.transcript);
            }
        }
    }

    fn ring(&mut self) {
        if !self.focused {
            self.effects.push(Effect::Terminal(Request::Bell));
        }
    }

    fn copy(&mut self, what: Copyable) {
        let source = self.transcript.entries.iter().rev().find_map(|entry| match (what, &*entry.body()) {
            (Copyable::Answer, Body::Answer(text)) => Some(text.clone()),
            (Copyable::Code, Body::Answer(text)) => markdown::last_code(text),
            (Copyable::Command, Body::Call(card)) => matches!(card.call.action, Action::Command { .. })
                .then(|| card.call.action.heading().1.to_owned()),
            _ => None,
        });
        let notice = source.as_ref().map_or("There is nothing like that to copy yet.".into(), |text| {
            format!("Sent {} characters to the clipboard.", text.chars().count())
        });
        self.transcript.push(Body::Notice(Level::Info, notice));
        self.effects.extend(source.map(|text| Effect::Terminal(Request::Copy(text))));
    }
}
