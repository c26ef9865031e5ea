//! Many mixed commands in one run. `PERI_SOAK=5000` is the full length.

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
    let mut script = scene.script();
    let own = format!("/proc/{}", script.pid());
    let mut samples = Vec::new();
    for batch in 0..commands / BATCH {
        model.add((0..BATCH).flat_map(|_| mixed(&mut random)));
        // The conversation itself grows by design, so each batch has a new one.
        script
            .send("/new")
            .send(&format!("/shell use {}", ["bash", "sh"][batch % 2]))
            .send("go")
            .until("Done.");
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
    assert_eq!((processes_in(&scene).len(), scene.root.join("tmp").read_dir().unwrap().count()), (0, 0));
}
