//! A call in a container, beside the bare `podman exec` of the same command.

use crate::support::podman::{IMAGES, Running, podman, with_engine};
use crate::support::*;
use crate::timing::*;

const ROUNDS: usize = 20;
const CALLS: usize = 10;

pub fn run_all() {
    if !is_wanted("containers") || which::which("podman").is_err() {
        return;
    }
    for (image, shell) in IMAGES.into_iter().zip(["/bin/sh", "/usr/bin/bash"]) {
        let scene = with_engine(Scene::new(), "podman");
        let running = Running::start(&scene, image);
        let (mut bare, mut ours) = (Vec::new(), Vec::new());
        // The engine's time drifts by more than peri's share, so the two take turns.
        for _ in 0..ROUNDS {
            let timed = Timed::start((0..CALLS).map(|n| run(&format!("echo {n}"))));
            let target = format!("podman://{}", running.name);
            with_engine(Scene::trusting(&timed.model), "podman").flags(&["--remote", &target]).exec();
            ours.extend(timed.gaps());
            let exec = || podman(&scene, &["exec", "--interactive", &running.name, shell, "-c", "echo 1"]);
            bare.extend((0..CALLS).map(|_| millis(exec)));
        }
        let (bare, ours) = (median(bare), median(ours));
        println!("call in {image:<24}{ours:>8.1} ms    bare exec {bare:>8.1} ms    {:+.1} ms", ours - bare);
    }
}
