//! Checkpoints of a large workspace, against `git status` in it.

use crate::support::*;
use crate::timing::*;

const FILES: usize = 100_000;
const TURNS: usize = 9;

pub fn run_all() {
    if !is_wanted("checkpoints") {
        return;
    }
    // The model answers at once, so none of a checkpoint hides behind its reply.
    let turn = |n| [run(&format!("echo {n} >changed")), run(&format!("echo {n} >again")), say("Done.")];
    let timed = Timed::start((0..TURNS).flat_map(turn).chain([run("ls"), say("Done.")]));
    let scene = Scene::trusting(&timed.model);
    let source = include_str!("features.rs");
    for n in 0..FILES {
        let start = source.floor_char_boundary(n % 4000);
        let text = &source[start..source.floor_char_boundary(start + 2000)];
        scene.write(&format!("d{}/d{}/file{n}.rs", n / 1000, n / 20), format!("// {n}\n{text}"));
    }
    scene.sh("git init -q; git config gc.auto 0; git add .; git commit -qm x; sync; sleep 1; git status");
    let status = median((0..5).map(|_| millis(|| scene.sh("git status"))).collect());
    let mut script = scene.script();
    for _ in 0..TURNS {
        script.send("go").until("files changed");
    }
    script.send("go").until("Done.");
    let gaps = timed.gaps();
    let each_turn = |step: usize| median(gaps[3..TURNS * 3].iter().skip(step).step_by(3).copied().collect());
    println!("git status of {FILES} files: {status:.0} ms");
    let rows = [
        ("the first checkpoint", gaps[0]),
        ("a later one, before a turn's first change", each_turn(0)),
        ("a call after the first", each_turn(1)),
        ("the one at a turn's end", each_turn(2)),
        ("a call that only reads", gaps[TURNS * 3]),
    ];
    for (name, millis) in rows {
        println!("{name}: {millis:.0} ms, {:.2}x git status", millis / status);
    }
    println!(
        "MiB on disk, the store and then the files: {}",
        scene
            .sh("du -sm ~/.local/share/periwinkle | cut -f1; du -sm --exclude .git . | cut -f1")
            .replace('\n', " ")
    );
}
