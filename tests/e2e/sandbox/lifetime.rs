//! Jobs, terminals and pids in the sandbox, and its end.
#![cfg(target_os = "linux")]

use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::orphans::processes_in;

/// The pid that the latest result gives after `label`.
fn pid_after(label: &str, request: &Request) -> String {
    let result = request.said_by("tool").pop().unwrap();
    result.split(label).nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect()
}

#[test]
fn a_pid_that_the_model_is_given_works_in_its_kill() {
    let model = Model::start([
        background("sleep 600"),
        Step::then(|request| run(&format!("kill {}", pid_after("PGID ", request)))),
        task("wait", json!({})),
        run("setsid -f sleep 601 >/dev/null 2>&1; sleep 0.1; :"),
        Step::then(|request| {
            run(&format!("kill {} && sleep 0.1 && ! pgrep sleep", pid_after("(pid ", request)))
        }),
        run("echo begun; setsid -w sleep 602").with(json!({"timeout_seconds": 0.5})),
        run("pgrep sleep"),
    ]);
    project(&model).exec();
    let results = model.results();
    has!(results[2], "SIGTERM");
    has!(results[3], "runs until peri exits");
    has!(results[4], "Exit Code: 0");
    has!(results[5], "begun", "timed out");
    has!(results[6], "Exit Code: 1");
}

#[test]
fn a_terminal_takes_input_unasked_and_logs_can_be_read() {
    let model = Model::start([
        background("tty; read line; echo \"got $line\" | tee answer").with(json!({"tty": true})),
        task("write", json!({"input": "this\n"})),
        task("wait", json!({})),
        run("seq 200000"),
        Step::then(|request| {
            let result = request.said_by("tool").pop().unwrap();
            run(&format!(
                "grep -x 100000 {}",
                result.split("output is in ").nth(1).unwrap().lines().next().unwrap()
            ))
        }),
    ]);
    let scene = project(&model);
    scene.exec();
    has!(model.results()[1], "/dev/pts/0", "got this");
    has!(model.results()[4], "100000\n", "Exit Code: 0");
}

#[test]
fn daemons_and_files_end_however_peri_does() {
    for ending in [Signal::TERM, Signal::KILL] {
        let model = Model::start([
            run(
                "env -i setsid -f sh -c \"trap '' TERM HUP; ulimit -x 1; while :; do touch /tmp/busy; sleep 0.01; done\" >/dev/null 2>&1",
            ),
            background("sleep 600"),
        ]);
        let scene = project(&model);
        let mut script = scene.script();
        script.send("go").until("Done.");
        assert!(processes_in(&scene).len() >= 3);
        signal(script.pid(), ending);
        eventually("every process to end", Duration::from_secs(5), || processes_in(&scene).is_empty());
        eventually("the files to go", PATIENCE, || scene.root.join("tmp").read_dir().unwrap().count() == 0);
    }
}

#[test]
fn kills_at_seeded_moments_leave_nothing() {
    let mut random = fastrand::Rng::with_seed(2);
    let scene = Scene::new();
    scene.write("../home/.cache/data", "");
    for _ in 0..30 {
        let model = Model::start((0..8).flat_map(|_| {
            [background("touch ~/.cache/x /tmp/x; sleep 600"), run("setsid -f sleep 600 >/dev/null 2>&1")]
        }));
        let mut script = scene.start(&["--plain", "--model", "compat/mock", "--base-url", &model.url]);
        script.send("/task list").until("no jobs");
        script.send("go");
        std::thread::sleep(Duration::from_micros(random.u64(..200_000)));
        script.kill();
    }
    eventually("every process to end", Duration::from_secs(5), || processes_in(&scene).is_empty());
    eventually("the files to go", PATIENCE, || scene.root.join("tmp").read_dir().unwrap().count() == 0);
}

#[test]
fn a_kill_just_as_the_temporary_folder_appears_leaves_nothing() {
    for _ in 0..10 {
        let model = Model::start([run("touch made; sleep 600")]);
        let scene = Scene::new().with_model(&model);
        let is_empty = || scene.root.join("tmp").read_dir().unwrap().next().is_none();
        let (mut script, began) = (scene.script(), std::time::Instant::now());
        script.send("go");
        // Any pause would miss the moment.
        while is_empty() {
            assert!(began.elapsed() < PATIENCE);
        }
        script.kill();
        eventually("the folder to go", PATIENCE, is_empty);
    }
}

#[test]
fn a_sandbox_whose_holder_is_killed_is_started_again() {
    let model = Model::start([run("echo kept >/tmp/note")]);
    let scene = project(&model);
    let mut script = scene.script();
    script.send("go").until("Done.");
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", script.pid())).unwrap();
    let is_holder =
        |pid: &&str| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains("sandbox");
    let holder = children.split_whitespace().find(is_holder).unwrap().parse().unwrap();
    signal(holder, Signal::KILL);
    eventually("the holder to end", PATIENCE, || !is_alive(holder));
    model.add([run("cat /tmp/note; touch .git/x")]);
    script.send("again").until("Done.");
    has!(model.results()[1], "kept\n", "Read-only");
}
