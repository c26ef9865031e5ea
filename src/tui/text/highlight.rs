//! Colours code on another thread, so that loading and running a grammar never holds up a key.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::mpsc;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack};
use tokio::sync::mpsc::UnboundedSender;

use super::row::Row;
use super::{shells, theme};

/// Longer lines are not parsed, since a grammar can take seconds over minified code.
const LONGEST_LINE: usize = 1000;
const BLOCKS_KEPT: usize = 512;

/// Identifies a code block: its transcript entry, and its offset in that entry.
type Id = (u64, usize);
/// A line's styled runs: the byte offset at which each ends, and its style.
pub type StyledRuns = Vec<(usize, Style)>;

/// A code block, shared by all its rows.
pub struct Code {
    pub id: Id,
    pub language: String,
    pub text: String,
}

/// Where a row starts in a code block: the line's index, and a byte offset into that line.
#[derive(Clone)]
pub struct CodePlace {
    pub code: Rc<Code>,
    pub line: usize,
    pub offset: usize,
}

/// A request to the worker: whole lines of a block, starting at line number `first`.
struct Lines {
    id: Id,
    language: String,
    first: usize,
    text: String,
}

/// The worker's answer: styles for a block's lines, starting at line number `first`.
pub struct Coloured {
    id: Id,
    first: usize,
    lines: Vec<StyledRuns>,
}

/// How much of a block has been sent to the worker, and the styles that have come back.
#[derive(Default)]
struct Block {
    sent_bytes: usize,
    sent_lines: usize,
    lines: Vec<StyledRuns>,
}

/// Caches the styles of code blocks. The worker thread starts when first needed.
pub struct Highlighter {
    results: UnboundedSender<Coloured>,
    worker: Option<mpsc::Sender<Lines>>,
    blocks: HashMap<Id, Block>,
}

impl Highlighter {
    pub fn new(results: UnboundedSender<Coloured>) -> Self {
        Self { results, worker: None, blocks: HashMap::new() }
    }

    /// Stores the worker's answer, unless the answer does not follow on from the cached lines.
    pub fn receive(&mut self, Coloured { id, first, lines }: Coloured) {
        if let Some(block) = self.blocks.get_mut(&id).filter(|block| block.lines.len() == first) {
            block.lines.extend(lines);
        }
    }

    /// Colours `row` from the cache, and sends the block's new lines to the worker. Never blocks.
    pub fn apply(&mut self, row: &mut Row) {
        let Some(CodePlace { code, line, offset }) =
            row.code.take().filter(|place| !place.code.language.is_empty())
        else {
            return;
        };
        if self.blocks.len() > BLOCKS_KEPT {
            self.blocks.clear();
        }
        let block = self.blocks.entry(code.id).or_default();
        if let Some((whole, _)) = code.text.get(block.sent_bytes..).and_then(|new| new.rsplit_once('\n')) {
            let lines = Lines {
                id: code.id,
                language: code.language.clone(),
                first: block.sent_lines,
                text: format!("{whole}\n"),
            };
            block.sent_bytes += lines.text.len();
            block.sent_lines += lines.text.lines().count();
            // If the thread has died, code stays plain.
            let _ = self.worker.get_or_insert_with(|| start(self.results.clone())).send(lines);
        }
        let Some(stretches) = block.lines.get(line) else { return };
        let Some(Span { content, .. }) = row.line.spans.pop() else { return };
        let mut at = 0;
        for &(end, style) in stretches.iter().chain([&(usize::MAX, theme::PLAIN)]) {
            let end = content.floor_char_boundary(end.saturating_sub(offset)).max(at);
            if end > at {
                row.line.spans.push(Span::styled(content[at..end].to_owned(), style));
            }
            at = end;
        }
    }
}

fn start(results: UnboundedSender<Coloured>) -> mpsc::Sender<Lines> {
    let (sender, requests) = mpsc::channel::<Lines>();
    std::thread::spawn(move || {
        let syntaxes = LazyCell::new(two_face::syntax::extra_newlines);
        let palette = [
            ("comment", theme::DIM),
            ("string", theme::GOOD),
            ("markup.inserted", theme::GOOD),
            ("markup.deleted", theme::BAD),
            ("constant", theme::ACCENT),
            ("variable.other.readwrite.shell", theme::ACCENT),
            ("keyword.operator", theme::PLAIN),
            ("keyword", theme::NOTABLE),
            ("storage", theme::NOTABLE),
            ("entity.name", theme::ACCENT),
            ("support", theme::ACCENT),
            ("variable.function.shell", theme::ACCENT),
        ];
        let palette: Vec<_> =
            palette.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect();
        let style_of = |scope: &Scope| {
            palette.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, style)| *style)
        };
        // The parser states of the last few blocks. Only a block that is still streaming needs its state
        // again.
        let mut recent: Vec<(Id, ParseState, ScopeStack)> = Vec::new();
        for Lines { id, language, first, text } in requests {
            if let Some(lines) = shells::colour(&language, &text) {
                let _ = results.send(Coloured { id, first, lines });
                continue;
            }
            let Some(syntax) = syntaxes.find_syntax_by_token(&language) else { continue };
            let known = recent
                .iter()
                .position(|(known, ..)| *known == id)
                .map(|at| recent.remove(at))
                .filter(|_| first > 0);
            let (_, mut state, mut stack) =
                known.unwrap_or_else(|| (id, ParseState::new(syntax), ScopeStack::new()));
            let mut colour = |line: &str| {
                let changes = if line.len() <= LONGEST_LINE {
                    state.parse_line(line, &syntaxes).unwrap_or_default()
                } else {
                    Vec::new()
                };
                let mut end = 0;
                let stretch = |(text, change): (&str, _)| {
                    let _ = stack.apply(change);
                    end += text.len();
                    (end, stack.as_slice().iter().rev().find_map(style_of).unwrap_or_default())
                };
                ScopeRegionIterator::new(&changes, line).map(stretch).collect()
            };
            for (index, batch) in text.split_inclusive('\n').collect::<Vec<_>>().chunks(200).enumerate() {
                let lines = batch.iter().map(|line| colour(line)).collect();
                let _ = results.send(Coloured { id, first: first + index * 200, lines });
            }
            recent.truncate(7);
            recent.insert(0, (id, state, stack));
        }
    });
    sender
}
