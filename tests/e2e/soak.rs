//! Many mixed commands in one run. `PERI_SOAK=5000` is the full length.

use std::time::Duration;

use serde_json::json;

use crate::orphans::processes_in;
use crate::support::*;

const BATCH: usize = 50;

fn mixed(random: &mut fastrand::Rng) -> Vec<Step> {
    let (tty, brief) = (json!({"tty": true}), json!({"timeout_seconds": 0.01}));
    match random.u8(..16) {
        0 => vec![run("seq 20000")],
        1 => vec![run("sleep 600; :").with(brief)],
        2 => vec![run("sleep 600; :").with(tty).with(brief)],
        3 | 4 => vec![run("echo hi").with(tty)],
        5 | 6 => vec![background("sleep 600; :"), task("cancel", json!({}))],
        7 => vec![background("cat").with(tty), task("cancel", json!({}))],
        8 | 9 => vec![run("seq 100 &"), task("wait", json!({}))],
        10 => vec![run("true").with(json!({"dir_path": "missing"}))],
        11 => vec![calls(
            ["cat made", "ls", "pwd"].map(|command| ("run_shell_command", json!({"command": command}))),
        )],
        12 => vec![run(&format!("echo {} >>made", random.u32(..)))],
        _ => vec![run(&format!("echo {}; echo err >&2; exit 3", random.u32(..)))],
    }
}

#[test]
fn a_soak_leaves_no_process_zombie_descriptor_or_file_and_memory_is_flat() {
    soak("all", 1);
}

#[test]
fn so_does_a_soak_in_the_sandbox() {
    soak("auto", 2);
}

/// `helpers` is how many children peri keeps: the watchdog, and the sandbox's holder.
fn soak(mode: &str, helpers: usize) {
    let commands = std::env::var("PERI_SOAK").map_or(400, |count| count.parse().unwrap());
    let (model, mut random) = (Model::start([]), fastrand::Rng::with_seed(3));
    let scene = Scene::new().with_model(&model).flags(&["--approve", mode]);
    let port = model.url.rsplit(':').next().unwrap().trim_end_matches("/v1");
    let scene = scene.flags(&["--set", &format!("sandbox-hosts=localhost:{port}"), "--set", "allow=git add"]);
    scene.sh("git init -q");
    let mut script = scene.script();
    let own = format!("/proc/{}", script.pid());
    let mut samples = Vec::new();
    for batch in 0..commands / BATCH {
        // In the sandbox, these need grants: the model's port, and a writable `.git`.
        let connect = format!("curl -s {}/models", model.url);
        model.add([run(&format!("echo {batch} >made")), run(&connect), run("git add made")]);
        model.add((0..BATCH).flat_map(|_| mixed(&mut random)));
        // The conversation itself grows by design, so each batch has a new one.
        script
            .send("/new")
            .send(&format!("/shell use {}", ["bash", "sh"][batch % 2]))
            .send("go")
            .until("Done.");
        script.send("/undo").until("removed made");
        has!(model.results()[..3].concat(); ! "refused", "denied");
        let status = std::fs::read_to_string(format!("{own}/status")).unwrap();
        let memory: usize =
            status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        let children = std::fs::read_to_string(format!("{own}/task/{}/children", script.pid())).unwrap();
        assert_eq!(
            (children.split_whitespace().count(), processes_in(&scene).len()),
            (helpers, 1),
            "only peri and its helpers"
        );
        assert!(scene.files("tmp").len() <= 64 + helpers);
        // The sandbox has a socket for each port that another test has open.
        let files = std::fs::read_dir(format!("{own}/fd"))
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.path().read_link().ok());
        samples.push((
            memory,
            files.filter(|file| mode == "all" || !file.to_string_lossy().starts_with("socket:")).count(),
        ));
    }
    let ((early_memory, early_files), (late_memory, late_files)) =
        (samples[samples.len() / 2], samples[samples.len() - 1]);
    println!(
        "KiB and descriptors, halfway and at the end: {early_memory} {early_files}, {late_memory} {late_files}"
    );
    assert!(late_memory < early_memory + 4096 && late_files <= early_files + 1, "{samples:?}");
    script.finish();
    assert!(has_left_nothing(&scene));
}

/// No process, mount or temporary file.
fn has_left_nothing(scene: &Scene) -> bool {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    processes_in(scene).is_empty()
        && !mounts.contains(scene.root.to_str().unwrap())
        && scene.root.join("tmp").read_dir().unwrap().next().is_none()
}

#[test]
#[ignore = "needs Podman"]
fn a_soak_in_a_container_and_kills_leave_nothing_either() {
    let (model, mut random) = (Model::start([]), fastrand::Rng::with_seed(4));
    let scene = podman::in_image(Scene::trusting(&model), podman::IMAGES[0]);
    // A call costs a hundred times as much here.
    let commands = std::env::var("PERI_SOAK").map_or(400, |count| count.parse::<usize>().unwrap()) / 20;
    model.add([run("touch made")].into_iter().chain((0..commands).flat_map(|_| mixed(&mut random))));
    let mut script = scene.script();
    script.send("go").until("Done.");
    script.send("/undo").until("removed made");
    let name = podman::containers(&scene).remove(0);
    let processes = || podman::podman(&scene, &["top", &name, "state", "args"]);
    eventually("the commands to end", PATIENCE, || !processes().contains("sleep 600"));
    has!(processes(); ! "\nZ");
    script.finish();
    for _ in 0..commands / 5 {
        let mut script = scene.script();
        script.send("!sleep 600 &\n!sleep 600");
        std::thread::sleep(Duration::from_millis(random.u64(..1200)));
        script.kill();
    }
    eventually("the containers to go", PATIENCE, || {
        podman::containers(&scene).is_empty() && has_left_nothing(&scene)
    });
}

#[test]
fn a_hundred_kills_in_the_sandbox_leave_nothing_and_lose_nothing() {
    // Most of a round is the wait for the watchdog, so they run ten at a time.
    std::thread::scope(|scope| {
        for first in 0..10 {
            scope.spawn(move || (first..100).step_by(10).for_each(kill_in_the_sandbox));
        }
    });
}

fn kill_in_the_sandbox(round: u64) {
    let mut random = fastrand::Rng::with_seed(round);
    let changes = [run("echo new >kept; mv moved elsewhere"), background("sleep 600; :")];
    let model = Model::start(changes.into_iter().chain((0..20).flat_map(|_| mixed(&mut random))));
    let scene = Scene::new().with_model(&model);
    scene.sh("printf old | tee kept moved");
    let mut script = scene.script();
    script.send("go");
    model.request(random.usize(..4));
    std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
    script.kill();
    let sent = model.requests().last().unwrap().said_by("tool").len();
    eventually(&format!("round {round} to leave nothing"), PATIENCE, || has_left_nothing(&scene));
    assert!(scene.stored_text().matches(r#"{"result":"#).count() >= sent, "round {round}");
    scene.peri(&["--plain"], "/undo\n/undo");
    assert_eq!(scene.sh("ls; cat kept moved"), "kept\nmoved\noldold", "round {round}");
}
