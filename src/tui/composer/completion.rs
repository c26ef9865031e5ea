//! The suggestions under the input box: slash commands and their arguments, and `@` file names.

use std::path::Path;

use ratatui::text::{Line, Span};
use tokio::sync::mpsc::UnboundedSender;

use super::Composer;
use super::file_search::{FileSearch, FoundFiles};
use crate::protocol::{Completion, Op};
use crate::runtime::Ops;
use crate::tui::text::row::{padded, shorten};
use crate::tui::text::theme;

#[derive(Default)]
pub struct Suggestions {
    /// What is being completed: a whole slash command, or `@` and the start of a path.
    subject: String,
    choices: Vec<Completion>,
    /// The choices are for `subject` itself, not for what was there a key ago.
    fresh: bool,
    selected: usize,
    /// The user has moved the selection, so Enter means it.
    moved: bool,
    files: Option<FileSearch>,
}

impl Suggestions {
    pub fn is_open(&self) -> bool {
        !self.choices.is_empty()
    }

    /// Stays closed until the draft changes.
    pub fn dismiss(&mut self, composer: &Composer) {
        *self = Self { subject: subject(composer), ..Self::default() };
    }

    /// `workspace` is `None` when the files are on another host.
    pub fn follow(
        &mut self,
        composer: &Composer,
        ops: &Ops,
        workspace: Option<&Path>,
        found: &UnboundedSender<FoundFiles>,
    ) {
        let subject = subject(composer);
        if subject == self.subject {
            return;
        }
        match (subject.strip_prefix('@'), workspace) {
            (Some(query), Some(root)) => self
                .files
                .get_or_insert_with(|| FileSearch::start(root.to_owned(), found.clone()))
                .search(query),
            _ if subject.starts_with('/') => ops.send(Op::Complete(subject.clone())),
            _ => *self = Self::default(),
        }
        self.subject = subject;
        self.fresh = false;
        self.selected = 0;
        self.moved = false;
    }

    pub fn offer(&mut self, subject: &str, choices: Vec<Completion>) {
        if subject == self.subject {
            self.selected = self.selected.min(choices.len().saturating_sub(1));
            self.choices = choices;
            self.fresh = true;
        }
    }

    pub fn offer_files(&mut self, FoundFiles { query, paths }: FoundFiles) {
        let choices = paths.into_iter().map(|line| Completion { line, help: String::new() });
        self.offer(&format!("@{query}"), choices.collect());
    }

    pub fn select(&mut self, by: isize) {
        self.selected = (self.selected as isize + by).rem_euclid(self.choices.len().max(1) as isize) as usize;
        self.moved = true;
    }

    /// Whether Enter takes the selection. It does not guess at an argument that the user has not picked.
    pub fn is_meant(&self) -> bool {
        self.is_open() && self.fresh && (self.moved || !self.subject.contains(' '))
    }

    /// Returns whether the draft is now a whole slash command.
    pub fn accept(&mut self, composer: &mut Composer) -> bool {
        let Some(Completion { line, .. }) = self.choices.get(self.selected) else { return false };
        let is_command = self.subject.starts_with('/');
        let is_open_ended = line.ends_with('/');
        let gap = if is_open_ended { "" } else { " " };
        if is_command {
            composer.replace(&format!("{line}{gap}"));
        } else {
            let path = if line.contains(' ') { format!("@\"{line}\" ") } else { format!("@{line}{gap}") };
            composer.replace_before_cursor(self.subject.chars().count(), &path);
        }
        is_command && !is_open_ended
    }

    pub fn lines(&self, width: usize, most: usize) -> Vec<Line<'static>> {
        let column = self
            .choices
            .iter()
            .map(|choice| choice.line.chars().count())
            .max()
            .unwrap_or(0)
            .min(width.saturating_sub(2));
        let line = |(index, choice): (usize, &Completion)| {
            let (marker, style) =
                if index == self.selected { ("› ", theme::SELECTED) } else { ("  ", theme::PLAIN) };
            let help = shorten(&choice.help, width.saturating_sub(column + 4));
            Line::from(vec![
                Span::styled(format!("{marker}{}  ", padded(&choice.line, column)), style),
                Span::styled(help, theme::DIM),
            ])
        };
        let has_more = self.choices.len() > most && most > 1;
        let most = most - usize::from(has_more);
        let shown = self.choices.iter().enumerate().skip((self.selected + 1).saturating_sub(most)).take(most);
        let position = format!("  {}/{} · ↑↓ for more", self.selected + 1, self.choices.len());
        shown.map(line).chain(has_more.then(|| Line::styled(position, theme::DIM))).collect()
    }
}

fn subject(composer: &Composer) -> String {
    let text = composer.visible();
    let word = composer.around_cursor().0.rsplit([' ', '\t']).next().unwrap_or_default();
    if word.starts_with('@') && !text.starts_with(['!', '/']) {
        word.to_owned()
    } else if text.starts_with('/') && !text.contains('\n') && text.len() < 500 {
        text
    } else {
        String::new()
    }
}
