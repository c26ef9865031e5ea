//! Nothing outlives peri.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn every_descendant_ends_however_peri_does() {
    for ending in [Signal::HUP, Signal::TERM, Signal::INT, Signal::KILL, Signal::ABORT] {
        let scene = Scene::new();
        let mut script = scene.script();
        script.send("!sh -c 'sleep 600 & echo $! >job; wait' &");
        script.send("!set -m; sleep 600 & echo $! >group; :");
        script.send("!trap '' TERM HUP; echo $$ >stubborn; while :; do echo more; sleep 0.01; done");
        let pids = ["job", "group", "stubborn"].map(|file| scene.pid(file));
        signal(script.pid(), ending);
        eventually("every process to end", Duration::from_secs(2), || !pids.into_iter().any(is_alive));
        eventually("the logs to go", PATIENCE, || scene.root.join("tmp").read_dir().unwrap().count() == 0);
    }
}

#[test]
fn closing_the_terminal_ends_the_commands() {
    let scene = Scene::new();
    let mut tui = scene.tui();
    tui.keys("!echo $$ >pid; sleep 600\r");
    let pid = scene.pid("pid");
    signal(tui.pid(), Signal::HUP);
    assert_eq!(tui.wait(), 129);
    assert!(!is_alive(pid));
}

/// The processes whose working folder is the scene's, which every command's is.
#[cfg(target_os = "linux")]
pub fn processes_in(scene: &Scene) -> Vec<String> {
    let inside = std::fs::read_dir("/proc").unwrap().flatten().filter(|entry| {
        entry.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(&scene.root))
    });
    inside.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_kills_at_seeded_moments_leave_nothing() {
    let (scene, mut random) =
        (Scene::new().flags(&["--set", "shell-max-background-jobs=1000"]), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let mut script = scene.script();
        script.send("/task list").until("no jobs");
        script.send(&["!sleep 600 &", "!sh -c 'sleep 600; :' &", "!true"].repeat(20).join("\n"));
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        script.kill();
    }
    eventually("every process to end", Duration::from_secs(2), || processes_in(&scene).is_empty());
}
