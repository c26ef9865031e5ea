//! Jobs that outlive peri.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// Prints a line at once, and another when the file `go` appears.
const SERVER: &str =
    "echo $$ >pid; echo listening; until [ -e go ]; do sleep 0.02; done; echo served; exec sleep 600";

/// Asserts that the server goes on writing to the log that `text` names, and ends it.
fn assert_lives_on(scene: &Scene, text: &str) {
    let pid = scene.pid("pid");
    let log = text
        .split(&format!("(process group {pid}, log "))
        .nth(1)
        .unwrap_or_else(|| panic!("{text}"))
        .split(')')
        .next()
        .unwrap();
    scene.write("go", "");
    eventually("the log to grow", PATIENCE, || {
        std::fs::read_to_string(log).unwrap() == "listening\nserved\n"
    });
    signal(pid, Signal::KILL);
}

#[test]
fn keep_running_outlives_peri_with_its_own_log_and_everything_else_ends() {
    let model = Model::start([
        run(SERVER).with(json!({"keep_running": true})),
        task("wait", json!({"until": "listening"})),
        background("echo $$ >other; echo up; sleep 600"),
        task("wait", json!({"until": "up"})),
    ]);
    let scene = Scene::trusting(&model);
    let progress = scene.exec().stderr;
    has!(model.results()[1], "listening\n", "has appeared");
    assert!(!is_alive(scene.pid("other")));
    assert_lives_on(&scene, progress.split("Kept running: ").nth(1).unwrap());
}

#[test]
fn task_keep_does_that_for_a_running_job_even_if_peri_is_killed() {
    let scene = Scene::new();
    let mut script = scene.script();
    let id = job_id(&script.send(&format!("!sh -c '{SERVER}' &")).until("started job_")).unwrap().to_owned();
    scene.pid("pid");
    let said = script.send(&format!("/task keep {id}")).until("will outlive peri");
    script.send("/task list").until("running");
    script.kill();
    eventually("the watchdog to finish", PATIENCE, || {
        scene.root.join("tmp").read_dir().unwrap().count() == 1
    });
    assert_lives_on(&scene, &said);
}

#[test]
fn keeping_asks_whatever_the_rules_allow_and_says_why_it_cannot() {
    for mode in ["auto", "ask"] {
        let model = Model::start([run("sleep 600").with(json!({"keep_running": true}))]);
        Scene::new().with_model(&model).flags(&["--approve", mode, "--set", "allow=sleep"]).exec();
        has!(model.results()[0], "needs approval", "goes on running after peri has exited");
    }
    let model = Model::start([background("sleep 600")]);
    let scene = Scene::new().with_model(&model);
    let mut script = scene.script();
    let id = job_id(&script.send("go").until("Done.")).unwrap().to_owned();
    script.send(&format!("/task keep {id}")).until("cannot be kept: it is in the sandbox");
}

#[test]
fn a_kept_job_can_still_be_cancelled() {
    let model = Model::start([
        run(SERVER).with(json!({"keep_running": true})),
        task("wait", json!({"until": "listening"})),
        task("cancel", json!({})),
    ]);
    let scene = Scene::trusting(&model);
    has!(scene.exec().stderr; ! "Kept running");
    assert!(!is_alive(scene.pid("pid")));
}
