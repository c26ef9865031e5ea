use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use proptest::prelude::*;

use super::*;

struct Project {
    folder: tempfile::TempDir,
    root: PathBuf,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("work");
        fs::create_dir(&root).unwrap();
        Self { folder, root }
    }

    /// Each has the store to itself, as after a restart.
    fn recorder(&self) -> Recorder {
        Recorder::new(self.root.clone(), self.folder.path().join("data"), Box::new(|_, _| None))
    }

    fn turn(&self, change: impl FnOnce()) -> usize {
        let recorder = self.recorder();
        let turn = recorder.open_turn(Anchor::default(), recorder.checkpoint().unwrap(), None).unwrap();
        change();
        recorder.close_turn(turn, false).unwrap().0.len()
    }

    fn step(&self, direction: Direction) -> Restored {
        let recorder = self.recorder();
        recorder.restore(recorder.next_turn("", direction, &[]).unwrap().unwrap(), direction.goal()).unwrap()
    }

    /// Every path with its kind, mode and contents, found without the code under test.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let describe = |entry: ignore::DirEntry| {
            let contents = fs::read_link(entry.path()).map(|target| target.as_os_str().as_bytes().to_vec());
            let mode = entry.path().symlink_metadata().unwrap().permissions().mode();
            (
                entry.path().to_owned(),
                (mode, contents.or_else(|_| fs::read(entry.path())).unwrap_or_default()),
            )
        };
        ignore::WalkBuilder::new(&self.root)
            .standard_filters(false)
            .build()
            .map(Result::unwrap)
            .map(describe)
            .collect()
    }

    fn path(&self, parts: &[usize]) -> PathBuf {
        const NAMES: [&[u8]; 5] = [
            b"a",
            b"b",
            b"-odd name\n*",
            "é".as_bytes(),
            if cfg!(target_os = "linux") { b"\xff" } else { b"c" },
        ];
        parts.iter().fold(self.root.clone(), |path, part| path.join(OsStr::from_bytes(NAMES[*part])))
    }

    /// Many of these fail, for want of a folder say, which is a change too: none.
    fn apply(&self, (kind, path, other): &(u8, Vec<usize>, Vec<usize>)) {
        let (path, other) = (self.path(path), self.path(other));
        let remove = || fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        let _ = match kind {
            // These have one size, and come within one tick of the clock.
            0..4 => fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, [*kind; 3])),
            4 => remove(),
            5 => fs::rename(&path, other),
            6 => fs::set_permissions(&path, fs::Permissions::from_mode(0o750)),
            7 => remove().and_then(|()| symlink(other, &path)),
            8 => remove().and_then(|()| fs::write(&path, "")),
            _ => remove().and_then(|()| fs::create_dir(&path)),
        };
    }
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn undo_and_redo_give_back_the_exact_tree(
        turns in prop::collection::vec(
            prop::collection::vec((0..10u8, prop::collection::vec(0..5usize, 1..3), prop::collection::vec(0..5usize, 1..3)), 1..15),
            2..5,
        ),
    ) {
        let project = Project::new();
        let mut trees = vec![project.tree()];
        for changes in &turns {
            let changed = project.turn(|| changes.iter().for_each(|change| project.apply(change)));
            prop_assert_eq!(changed > 0, trees.last() != Some(&project.tree()));
            trees.extend((changed > 0).then(|| project.tree()));
        }
        let steps = trees.iter().rev().skip(1).map(|tree| (Direction::Undo, tree));
        for (direction, tree) in steps.chain(trees.iter().skip(1).map(|tree| (Direction::Redo, tree))) {
            prop_assert_eq!(project.step(direction).left_alone, []);
            prop_assert_eq!(&project.tree(), tree);
        }
    }

    #[test]
    fn undo_and_redo_follow_two_stacks_whatever_comes_between(steps in prop::collection::vec(0..3u8, 1..14)) {
        let project = Project::new();
        let (mut done, mut undone) = (Vec::new(), Vec::new());
        for (number, step) in steps.into_iter().enumerate() {
            let (direction, from, to) = match step {
                0 => {
                    let path = project.root.join(number.to_string());
                    project.turn(|| fs::write(&path, "").unwrap());
                    done.push(path);
                    undone.clear();
                    continue;
                }
                1 => (Direction::Undo, &mut done, &mut undone),
                _ => (Direction::Redo, &mut undone, &mut done),
            };
            match from.pop() {
                Some(path) => {
                    to.push(path);
                    project.step(direction);
                }
                None => prop_assert!(project.recorder().next_turn("", direction, &[]).unwrap().is_none()),
            }
            prop_assert!(done.iter().all(|path| path.exists()));
            prop_assert_eq!(fs::read_dir(&project.root).unwrap().count(), done.len());
        }
    }

    #[test]
    fn a_damaged_store_never_writes_what_was_not_there(
        damage in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, Option<u8>)>(), 1..4),
    ) {
        let project = Project::new();
        let write = |name: &str, text: &str| fs::write(project.root.join(name), text.repeat(9)).unwrap();
        ["changed", "removed"].iter().for_each(|name| write(name, "old "));
        let before = project.tree();
        project.turn(|| {
            ["changed", "added"].iter().for_each(|name| write(name, "new "));
            fs::remove_file(project.root.join("removed")).unwrap();
        });
        let after = project.tree();
        let walk = ignore::WalkBuilder::new(project.folder.path().join("data")).sort_by_file_name(Ord::cmp).build();
        let stored: Vec<_> = walk.flatten().map(|entry| entry.into_path()).filter(|path| path.is_file()).collect();
        for (file, at, byte) in damage {
            let mut bytes = fs::read(file.get(&stored)).unwrap();
            bytes.push(0);
            match byte {
                Some(byte) => *at.get_mut(&mut bytes) = byte,
                None => bytes.truncate(at.index(bytes.len()) + 1),
            }
            fs::write(file.get(&stored), &bytes[..bytes.len() - 1]).unwrap();
        }
        let recorder = project.recorder();
        if let Ok(Some(turn)) = recorder.next_turn("", Direction::Undo, &[]) {
            let _ = recorder.restore(turn, Direction::Undo.goal());
        }
        let now = project.tree();
        for path in now.keys().chain(after.keys()) {
            prop_assert!([before.get(path), after.get(path)].contains(&now.get(path)), "{:?}", path);
        }
        // The next turn can be taken back as usual.
        project.turn(|| write("later", "new "));
        project.step(Direction::Undo);
        prop_assert_eq!(project.tree(), now);
    }
}

#[test]
fn nothing_is_restored_through_a_link_that_has_taken_a_folders_place() {
    let project = Project::new();
    let (folder, outside) = (project.root.join("sub"), project.folder.path().join("outside"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("f"), "x").unwrap();
    project.turn(|| fs::remove_file(folder.join("f")).unwrap());
    fs::rename(&folder, &outside).unwrap();
    symlink(&outside, &folder).unwrap();
    assert_eq!(project.step(Direction::Undo).left_alone, [("sub/f".into(), "it has changed since".into())]);
    assert!(!outside.join("f").exists());
}

#[test]
fn pruning_drops_the_oldest_turns_and_spares_a_running_one() {
    let project = Project::new();
    let write = |seed: usize| {
        fs::write(
            project.root.join("f"),
            std::iter::repeat_with(|| fastrand::u8(..)).take(10_000 + seed).collect::<Vec<_>>(),
        )
        .unwrap()
    };
    for turn in 0..6 {
        project.turn(|| write(turn));
    }
    let recorder = project.recorder();
    let running = recorder.checkpoint().unwrap();
    recorder.store.prune(Duration::ZERO, 0).unwrap();
    assert_eq!(recorder.store.turns().len(), 6);
    drop(running);
    recorder.store.prune(Duration::MAX, 35_000).unwrap();
    assert_eq!((recorder.store.turns().len(), recorder.store.packs().len()), (2, 3));
    assert_eq!(project.step(Direction::Undo).written, ["f"]);
    recorder.store.prune(Duration::ZERO, u64::MAX).unwrap();
    assert!(recorder.store.turns().is_empty());
}
