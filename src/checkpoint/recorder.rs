//! A workspace with its store: records turns, and takes them back. Everything here blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::interval::JOBS;
use super::restore::{self, Restored};
use super::scan::{Progress, Scan, Scanned};
use super::snapshot::{Change, Snapshot};
use super::store::{Anchor, Lease, Store, Turn, TurnState};
use super::survey::survey;
use crate::sandbox::Survey;

pub type TrackedFiles = Box<dyn Fn(&Path, &[PathBuf]) -> Option<Vec<PathBuf>> + Send + Sync>;

pub struct Recorder {
    root: PathBuf,
    own_data: PathBuf,
    pub store: Store,
    list_tracked: TrackedFiles,
    pub progress: Progress,
    /// The latest snapshot. Its lock also keeps scans from overlapping.
    latest: Mutex<Option<Arc<Snapshot>>>,
}

/// A snapshot whose contents cannot be pruned.
pub struct Checkpoint {
    pub(super) snapshot: Arc<Snapshot>,
    listed: Arc<Listed>,
    pub taken: Instant,
    pub took: Duration,
    lease: Lease,
}

/// What a survey needs of a checkpoint.
pub struct Listed {
    snapshot: Arc<Snapshot>,
    linked_outside: Vec<PathBuf>,
}

/// A turn or an interval whose start is in the store.
pub struct Recording {
    turn: Turn,
    pub(super) before: Arc<Snapshot>,
    running: File,
}

/// A turn that may be changing the workspace.
pub struct OpenTurn {
    recording: Recording,
    _lease: Lease,
    /// The workspace as it still is, until the turn's first survey.
    pub unsurveyed: Option<Arc<Listed>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    pub(super) fn goal(self) -> TurnState {
        if self == Self::Undo { TurnState::Undone } else { TurnState::Done }
    }
}

/// What comes of being told to change the files.
pub enum Attempt<T> {
    Made(T),
    /// Nothing was done this once, since some changes to these files may be the user's own.
    Doubtful(Vec<String>),
}

pub struct Rewound {
    pub restored: Restored,
    /// The first record that has a turn.
    pub first_recorded: Option<u64>,
    /// The destination had a turn that the user has since undone, which stays so.
    pub lacks_undone: bool,
}

/// A rewind, in terms of the IDs of a conversation's records.
pub struct Route {
    /// Those that lead to the present.
    pub from: Vec<u64>,
    /// Those that lead to the destination.
    pub to: Vec<u64>,
    /// The latest that had been written at the destination's time, on any branch.
    pub latest: u64,
}

impl Route {
    /// Whether the turn that began at `record` is not part of the destination.
    pub(super) fn takes_back(&self, record: u64) -> bool {
        record > self.latest || (self.from.contains(&record) && !self.to.contains(&record))
    }
}

impl Recorder {
    pub fn new(root: PathBuf, own_data: PathBuf, list_tracked: TrackedFiles) -> Self {
        let store = Store::new(&own_data.join("checkpoints-1"), &root.to_string_lossy());
        Self { root, own_data, store, list_tracked, progress: Progress::default(), latest: Mutex::default() }
    }

    pub fn checkpoint(&self) -> io::Result<Checkpoint> {
        let mut latest = self.latest.lock();
        let began = Instant::now();
        let lease = self.store.lease()?;
        let previous = latest.get_or_insert_with(|| Arc::new(self.store.index()));
        let scan = Scan {
            root: &self.root,
            own_data: &self.own_data,
            store: &self.store,
            list_tracked: &self.list_tracked,
            progress: &self.progress,
        };
        let Scanned { snapshot, has_read_files, linked_outside } = scan.run(previous)?;
        if has_read_files || snapshot.0.len() != previous.0.len() {
            self.store.save_index(&snapshot)?;
        }
        let snapshot = latest.insert(Arc::new(snapshot)).clone();
        Ok(Checkpoint {
            listed: Arc::new(Listed { snapshot: snapshot.clone(), linked_outside }),
            snapshot,
            taken: Instant::now(),
            took: began.elapsed(),
            lease,
        })
    }

    /// Starts a turn at `before`, where `interval` ends.
    pub fn open_turn(
        &self,
        anchor: Anchor,
        before: Checkpoint,
        interval: Option<Recording>,
    ) -> io::Result<OpenTurn> {
        let Checkpoint { snapshot, listed, lease, .. } = before;
        interval.map(|interval| self.close(interval, &snapshot)).transpose()?;
        // What this turn changes must not be counted as an earlier one's.
        self.close_abandoned(&[&anchor.conversation, JOBS], || Ok(snapshot.clone()))?;
        Ok(OpenTurn { recording: self.open(anchor, snapshot)?, unsurveyed: Some(listed), _lease: lease })
    }

    /// Saves `before`, so that what follows can be taken back even if peri is killed meanwhile.
    pub(super) fn open(&self, anchor: Anchor, before: Arc<Snapshot>) -> io::Result<Recording> {
        let turn = Turn::starting_now(anchor);
        Ok(Recording { running: self.store.open_turn(&turn, &before)?, turn, before })
    }

    /// Finds what the sandbox must protect, in `known` or else in a new checkpoint.
    pub fn survey(&self, known: Option<Arc<Listed>>) -> io::Result<Survey> {
        let listed = known.map_or_else(|| self.checkpoint().map(|now| now.listed), Ok)?;
        Ok(survey(&self.root, &listed.snapshot, &listed.linked_outside))
    }

    /// Returns the turn's changes, and with `has_jobs` the interval that follows it.
    pub fn close_turn(&self, turn: OpenTurn, has_jobs: bool) -> io::Result<(Vec<Change>, Option<Recording>)> {
        let after = self.checkpoint()?;
        let changes = self.close(turn.recording, &after.snapshot)?;
        Ok((changes, has_jobs.then(|| self.open_interval(after.snapshot)).transpose()?))
    }

    pub(super) fn close(
        &self,
        Recording { turn, before, running }: Recording,
        now: &Snapshot,
    ) -> io::Result<Vec<Change>> {
        let changes = before.changes_to(now, &self.root);
        drop(running);
        self.store.close_turn(
            &turn,
            TurnState::Done,
            if are_worth_undoing(&changes) { &changes } else { &[] },
        )?;
        Ok(changes)
    }

    pub(super) fn changes_since(&self, before: &Snapshot) -> io::Result<Vec<Change>> {
        Ok(before.changes_to(&self.checkpoint()?.snapshot, &self.root))
    }

    /// Closes the turns during which peri was killed. They are taken to have changed all that differs by now.
    fn close_abandoned(
        &self,
        conversations: &[&str],
        now: impl Fn() -> io::Result<Arc<Snapshot>>,
    ) -> io::Result<()> {
        let is_open = |turn: &Turn| {
            turn.state == TurnState::Open && conversations.contains(&&*turn.anchor.conversation)
        };
        for turn in self.store.turns().into_iter().filter(is_open) {
            if let Some(before) = self.store.abandoned_snapshot(&turn) {
                self.store.close_turn(&turn, TurnState::CutOff, &before.changes_to(&*now()?, &self.root))?;
            }
        }
        Ok(())
    }

    /// The turns of `conversation` that changed files, from the oldest.
    pub fn turns(&self, conversation: &str) -> io::Result<Vec<Turn>> {
        self.close_abandoned(&[conversation], || Ok(self.checkpoint()?.snapshot))?;
        let mut turns = self.store.turns();
        turns.retain(|turn| turn.state != TurnState::Open && turn.anchor.conversation == conversation);
        Ok(turns)
    }

    /// The turn that `/undo` or `/redo` would act on. A new turn ends the way forward for those undone before it.
    ///
    /// `branch` lists the records that lead to the present. A turn that was rewound on another branch is not redone.
    pub fn next_turn(
        &self,
        conversation: &str,
        direction: Direction,
        branch: &[u64],
    ) -> io::Result<Option<Turn>> {
        let mut turns = self.turns(conversation)?;
        turns.retain(|turn| !turn.state.is_past_redo());
        turns.retain(|turn| turn.state != TurnState::Rewound || branch.contains(&turn.anchor.record));
        let mut turns = turns.into_iter().rev();
        Ok(match direction {
            Direction::Undo => turns.find(|turn| !turn.state.is_taken_back()),
            Direction::Redo => {
                turns.take_while(|turn| !matches!(turn.state, TurnState::Done | TurnState::CutOff)).last()
            }
        })
    }

    /// Takes back or repeats one turn.
    pub fn step(&self, mut turn: Turn, direction: Direction) -> io::Result<Attempt<Restored>> {
        if let Some(paths) = self.disclose_cut_off([&mut turn])? {
            return Ok(Attempt::Doubtful(paths));
        }
        self.restore(turn, direction.goal()).map(Attempt::Made)
    }

    /// Names the files that the cut-off ones among `turns` have changed, if any. From now on they count as any other turn.
    fn disclose_cut_off<'t>(
        &self,
        turns: impl IntoIterator<Item = &'t mut Turn>,
    ) -> io::Result<Option<Vec<String>>> {
        let mut paths = Vec::new();
        for turn in turns.into_iter().filter(|turn| turn.state == TurnState::CutOff) {
            paths.extend(
                self.store.changes(turn)?.iter().filter(|change| change.is_of_file()).map(Change::name),
            );
            self.store.set_state(turn, TurnState::Done)?;
        }
        Ok(Some(paths).filter(|paths| !paths.is_empty()))
    }

    /// Makes the files what they were at another place in the conversation.
    pub fn rewind(&self, conversation: &str, route: &Route) -> io::Result<Attempt<Rewound>> {
        let mut unwanted = self.turns(conversation)?;
        unwanted.retain(|turn| !turn.state.is_taken_back() && route.takes_back(turn.anchor.record));
        if let Some(paths) = self.disclose_cut_off(&mut unwanted)? {
            return Ok(Attempt::Doubtful(paths));
        }
        let mut restored = Restored::default();
        let mut restore = |turn: Turn, goal| self.restore(turn, goal).map(|step| restored.follow_with(step));
        for turn in unwanted.into_iter().rev() {
            restore(turn, TurnState::Rewound)?;
        }
        // Taking a turn back can change the state of others.
        let turns = self.turns(conversation)?;
        let mut lacks_undone = false;
        for turn in turns.iter().filter(|turn| route.to.contains(&turn.anchor.record)) {
            match turn.state {
                TurnState::Rewound | TurnState::LeftBehind | TurnState::Partial => {
                    restore(turn.clone(), TurnState::Done)?
                }
                TurnState::Undone | TurnState::Abandoned => {
                    lacks_undone |= !route.takes_back(turn.anchor.record)
                }
                TurnState::Open | TurnState::Done | TurnState::CutOff => {}
            }
        }
        let first_recorded = turns.first().map(|turn| turn.anchor.record);
        Ok(Attempt::Made(Rewound { restored, first_recorded, lacks_undone }))
    }

    /// Takes `turn` back or repeats it, whichever leads to the state `goal`.
    pub fn restore(&self, mut turn: Turn, goal: TurnState) -> io::Result<Restored> {
        let _lease = self.store.lease()?;
        // Otherwise a workspace that has been renamed would be made again.
        self.root.metadata()?;
        let mut changes = self.store.changes(&turn)?;
        if goal.is_taken_back() {
            changes = changes.into_iter().map(Change::reversed).collect();
        }
        if goal.is_taken_back() && turn.anchor.conversation != JOBS {
            self.end_redo_before(&turn)?;
        }
        let is_first_try = turn.state != TurnState::Partial;
        self.store.set_state(&mut turn, TurnState::Partial)?;
        let mut report = Restored::default();
        restore::apply(&self.root, &self.store, &changes, &mut report);
        // The user may clear the way and try again. After that, the turn must not block the way to earlier ones.
        report.can_retry = goal.is_taken_back() && is_first_try && report.is_blocked();
        if !report.can_retry {
            self.store.set_state(&mut turn, goal)?;
        }
        Ok(report)
    }

    /// While `turn` is in effect, it hides from `/redo` the turns that were taken back before it. They must stay hidden
    /// when it is taken back too.
    fn end_redo_before(&self, turn: &Turn) -> io::Result<()> {
        let earlier = self.store.turns().into_iter().take_while(|other| other.began() < turn.began());
        for mut other in earlier.filter(|other| other.anchor.conversation == turn.anchor.conversation) {
            match other.state {
                TurnState::Undone => self.store.set_state(&mut other, TurnState::Abandoned)?,
                TurnState::Rewound => self.store.set_state(&mut other, TurnState::LeftBehind)?,
                // An undo can finish the job from either state.
                TurnState::Partial => self.store.set_state(&mut other, TurnState::Done)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// What `turns` have changed between them.
    pub fn combined_changes(&self, turns: &[Turn]) -> io::Result<Vec<Change>> {
        let mut combined = BTreeMap::<PathBuf, Change>::new();
        for turn in turns {
            for change in self.store.changes(turn)? {
                let after = change.after.clone();
                combined.entry(change.path().to_owned()).or_insert(change).after = after;
            }
        }
        Ok(combined.into_values().filter(|change| !change.is_empty()).collect())
    }
}

/// A build or a commit alone is nothing to take back, or to stand between `/undo` and the turn before.
pub(super) fn are_worth_undoing(changes: &[Change]) -> bool {
    changes.iter().any(|change| !change.is_routine())
}
