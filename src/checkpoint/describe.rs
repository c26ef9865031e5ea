//! Changes as people read them.

use std::time::{Duration, Instant};

use super::snapshot::{Change, Entry};
use super::store::Store;
use crate::output::{Diff, byte_size};
use crate::protocol::FileDiff;
use crate::secrets::Secrets;
use crate::secrets::files::may_be_secret;

/// The end of a turn waits no longer than this for its lines to be counted.
const COUNTING_TIME: Duration = Duration::from_millis(500);
const LARGEST_DIFFS: usize = 32 << 20;

/// The line that ends a turn or an interval, which `/diff` and `/undo` name by `argument`. `None` if no file has changed.
pub fn summary(store: &Store, changes: &[Change], argument: &str) -> Option<String> {
    let files: Vec<_> = changes.iter().filter(|change| change.is_of_file()).collect();
    let began = Instant::now();
    let counts = files.iter().try_fold((0, 0), |(added, removed), change| {
        let diff =
            texts(store, change).map(|[before, after]| Diff::between(&before, &after, &Secrets::default()));
        let (more, fewer) = diff.map_or((0, 0), |diff| (diff.added, diff.removed));
        (began.elapsed() < COUNTING_TIME).then_some((added + more, removed + fewer))
    });
    let lines = counts.map(|(added, removed)| format!(", +{added} -{removed} lines")).unwrap_or_default();
    let plural = |count| if count == 1 { "" } else { "s" };
    let unrecorded =
        changes.iter().filter(|change| change.omission().is_some() && !change.is_routine()).count();
    let mut parts = Vec::new();
    parts.extend(
        (!files.is_empty()).then(|| format!("{} file{} changed{lines}", files.len(), plural(files.len()))),
    );
    parts.extend(
        (unrecorded > 0).then(|| format!("{unrecorded} change{} that cannot be undone", plural(unrecorded))),
    );
    let undo = if files.is_empty() { String::new() } else { format!(" · /undo{argument} takes it back") };
    (!parts.is_empty()).then(|| format!("{} · /diff{argument} shows that{undo}", parts.join(" · ")))
}

pub fn diffs(store: &Store, changes: &[Change], secrets: &Secrets) -> Vec<FileDiff> {
    let mut size = 0;
    let describe = |change: &Change| {
        let mut notes = vec![status(change)];
        let text = match change.omission() {
            Some(why) => Err(format!("not recorded: {why}")),
            None if may_be_secret(change.path()) => {
                Err("not shown, since it is likely to hold a secret".into())
            }
            None if size > LARGEST_DIFFS => {
                Err(format!("not shown, after {} of other changes", byte_size(size as u64)))
            }
            None => texts(store, change).map(|[before, after]| {
                Diff::between(&secrets.mask_found(&before), &secrets.mask_found(&after), secrets)
            }),
        };
        let diff = match text {
            Ok(diff) => {
                notes.push(format!("+{} -{}", diff.added, diff.removed));
                diff.text
            }
            Err(why) => {
                notes.push(why);
                String::new()
            }
        };
        size += diff.len();
        FileDiff { path: change.name(), status: notes.join(", "), diff }
    };
    changes.iter().filter(|change| change.is_of_file() || change.omission().is_some()).map(describe).collect()
}

fn status(change: &Change) -> String {
    match (&change.before, &change.after) {
        (None | Some(Entry::Folder { .. }), _) => "new".into(),
        (_, None | Some(Entry::Folder { .. })) => "deleted".into(),
        (Some(Entry::File { mode: old, .. }), Some(Entry::File { mode, .. })) if old != mode => {
            format!("mode {old:o} to {mode:o}")
        }
        _ => "changed".into(),
    }
}

/// Both sides as text, or why they cannot be shown as that.
fn texts(store: &Store, change: &Change) -> Result<[String; 2], String> {
    let text = |side: &Option<Entry>| match side {
        Some(Entry::File { blob, .. }) => match store.contents(blob) {
            Ok(bytes) if memchr::memchr(0, &bytes[..bytes.len().min(8192)]).is_some() => {
                Err("binary".to_owned())
            }
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => Err(error.to_string()),
        },
        Some(Entry::Link(target)) => Ok(format!("a link to {}\n", target.display())),
        _ => Ok(String::new()),
    };
    Ok([text(&change.before)?, text(&change.after)?])
}
