//! All of one entry: a command's log, a diff, reasoning or a long message.

use super::entry::Body;
use super::transcript::Transcript;
use crate::files;
use crate::output::Secrets;
use crate::protocol::Action;

/// Each piece is laid out only when it comes into view.
const PIECE_BYTES: usize = 16 * 1024;
const LARGEST_LOG: u64 = 256 << 20;

pub struct Pager {
    /// Which entry of the conversation this is.
    pub entry: usize,
    pub view: Transcript,
    pub hides_question: bool,
}

impl Pager {
    /// Opens the first of `candidates` that has more to show.
    pub fn open(
        transcript: &Transcript,
        mut candidates: impl Iterator<Item = usize>,
        secrets: &Secrets,
    ) -> Option<Self> {
        candidates.find_map(|entry| {
            let (mut view, mut is_growing) = (transcript.blank(), false);
            match transcript.entries.get(entry)?.body() {
                Body::User(text) if text.len() > 300 || text.lines().count() > 8 => {
                    add(&mut view, text, Body::Log)
                }
                Body::Reasoning(text) => view.push(Body::Answer(text.clone())),
                Body::Call(card) => {
                    is_growing = card.end.is_none();
                    let (who, what) = card.call.action.heading();
                    add(&mut view, &format!("{who}: {what}\n\n"), Body::Log);
                    if let Action::Edit { diff, .. } = &card.call.action {
                        add(&mut view, diff, Body::Diff);
                    }
                    let log =
                        card.end.as_ref().and_then(|end| files::read(end.log.as_ref()?, LARGEST_LOG).ok());
                    add(
                        &mut view,
                        &log.map_or_else(
                            || card.output(),
                            |bytes| secrets.mask(String::from_utf8_lossy(&bytes)),
                        ),
                        Body::Log,
                    );
                }
                _ => return None,
            }
            if !is_growing {
                view.go_to(0);
            }
            Some(Self { entry, view, hides_question: false })
        })
    }

    /// Shows the entry as it now is, from the same place.
    pub fn refresh(&mut self, transcript: &Transcript, secrets: &Secrets) {
        if let Some(fresh) = Self::open(transcript, [self.entry].into_iter(), secrets) {
            self.view.entries = fresh.view.entries;
        }
    }
}

fn add(view: &mut Transcript, mut text: &str, body: fn(String) -> Body) {
    while !text.is_empty() {
        let most = &text[..text.floor_char_boundary(PIECE_BYTES)];
        let (piece, rest) = text
            .split_at(most.rfind('\n').filter(|_| most.len() < text.len()).map_or(most.len(), |end| end + 1));
        view.push(body(piece.to_owned()));
        text = rest;
    }
}
