//! All of one entry: a command's log, a diff, reasoning or a long message.

use super::job_log::JobLog;
use crate::files;
use crate::protocol::Action;
use crate::tui::transcript::Transcript;
use crate::tui::transcript::card::with_line_numbers;
use crate::tui::transcript::entry::Body;

/// Each piece is laid out only when it comes into view.
const PIECE_BYTES: usize = 16 * 1024;

pub struct Pager {
    /// Which entry of the conversation this is.
    pub entry: usize,
    pub view: Transcript,
    pub hides_question: bool,
    /// Set if it shows a job's log instead.
    pub job: Option<JobLog>,
}

impl Pager {
    /// Opens the first of `candidates` that has more to show.
    pub fn open(transcript: &Transcript, mut candidates: impl Iterator<Item = usize>) -> Option<Self> {
        candidates.find_map(|entry| {
            let mut view = transcript.blank();
            let mut is_growing = false;
            match &*transcript.entries.get(entry)?.body() {
                Body::User(text) if text.len() > 300 || text.lines().count() > 8 => {
                    add(&mut view, text, Body::Log)
                }
                Body::Reasoning(text) => view.push(Body::Answer(text.clone())),
                Body::FileDiff(file) => {
                    add(&mut view, &format!("{}\n\n", file.heading()), Body::Log);
                    add(&mut view, &with_line_numbers(&file.diff), Body::Diff);
                }
                Body::Call(card) if let Some(id) = card.end.as_ref().and_then(|end| end.job.clone()) => {
                    return Some(Self::of_job(transcript, id, entry));
                }
                Body::Call(card) => {
                    is_growing = card.end.is_none();
                    let (who, what) = card.call.action.heading();
                    add(&mut view, &format!("{who}: {what}\n\n"), Body::Log);
                    if let Action::Edit { diff, .. } = &card.call.action {
                        add(&mut view, &with_line_numbers(diff), Body::Diff);
                    }
                    let log = card.end.as_ref().and_then(|end| files::read_log(end.log.as_ref()?));
                    add(&mut view, &log.map_or_else(|| card.output(), Into::into), Body::Log);
                }
                _ => return None,
            }
            if !is_growing {
                view.go_to(0);
            }
            Some(Self { entry, view, hides_question: false, job: None })
        })
    }

    /// Shows the entry as it now is, from the same place.
    pub fn refresh(&mut self, transcript: &Transcript) {
        if let Some(fresh) = Self::open(transcript, [self.entry].into_iter()) {
            (self.view.entries, self.job) = (fresh.view.entries, fresh.job);
        }
    }
}

pub(super) fn add(view: &mut Transcript, mut text: &str, body: fn(String) -> Body) {
    while !text.is_empty() {
        let most = &text[..text.floor_char_boundary(PIECE_BYTES)];
        let (piece, rest) = text
            .split_at(most.rfind('\n').filter(|_| most.len() < text.len()).map_or(most.len(), |end| end + 1));
        view.push(body(piece.to_owned()));
        text = rest;
    }
}
