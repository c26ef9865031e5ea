//! What the one path of a call guarantees, whichever tool takes it.

use serde_json::json;

use crate::files::edit;
use crate::support::*;

const KEY: &str = "sk-straddles-0123456789abcdefghijklmnop";

#[test]
fn no_part_of_a_key_survives_a_cut() {
    let model = Model::start([run("cat cut"), run("cat late"), call("read_file", json!({"path": "cut"}))]);
    let scene = Scene::trusting(&model).env("OPENAI_API_KEY", KEY);
    // These put the key across the end of a long line in `read_file`, and the two ends of a command's gap.
    scene.write("cut", ["x".repeat(7980), "y".repeat(153), "z".repeat(40_000)].join(KEY));
    scene.write("late", ["x".repeat(40_000), "z".repeat(22 * 1024 - 20)].join(KEY));
    let shown = scene.peri(&["exec", "--json", "go"], "").stdout;
    has!(model.results()[0], "[masked OPENAI_API_KEY]", "left out");
    for text in [model.last().text(), scene.stored_text(), shown] {
        has!(text; ! "sk-straddles", "ghijklmnop");
    }
}

const EDITS: usize = 60;

/// A model that plays any number of agents. Each adds its own numbered lines to one file.
fn editors(first: Option<Step>) -> Model {
    let step = || {
        Step::then(|request| {
            let (name, done) = (request.said_by("user").remove(0), request.said_by("tool").len());
            match name.as_str() {
                "parent" if request.text().matches("A background job has ended").count() < 2 => {
                    run(&format!("sleep 0.1 # {done}"))
                }
                // An agent whose file has changed must read it again.
                "left" | "right" if done < EDITS * 2 && done % 2 == 0 => {
                    call("read_file", json!({"path": "f", "limit": 1 + done}))
                }
                "left" | "right" if done < EDITS * 2 => edit("f", "END", &format!("{name} {done}\nEND")),
                _ => say("finished"),
            }
        })
    };
    Model::start(first.into_iter().chain((0..2000).map(|_| step())))
}

fn assert_each_edit_landed_or_was_refused(model: &Model, file: &str) {
    let mut changed = 0;
    for name in ["left", "right"] {
        let last = model.requests().into_iter().rfind(|request| request.said_by("user")[0] == name).unwrap();
        for (index, result) in last.said_by("tool").iter().enumerate().skip(1).step_by(2) {
            let landed = file.lines().any(|line| line == format!("{name} {index}"));
            has!(result, if landed { "Changed f" } else { "has changed since you read it" });
            changed += usize::from(landed);
        }
    }
    assert!(changed > 0 && file.lines().count() == changed + 1);
}

#[test]
fn two_child_agents_lose_none_of_each_others_edits() {
    let child = |task| ("delegate", json!({"task": task, "is_background": true}));
    let model = editors(Some(calls([child("left"), child("right")])));
    let scene = Scene::trusting(&model);
    scene.write("f", "END\n");
    scene.peri(&["exec", "parent"], "");
    assert_each_edit_landed_or_was_refused(&model, &scene.read("f"));
}

fn edit_from_two_processes(model: &Model, scene: &Scene, path: &str) {
    scene.write(path, "END\n");
    std::thread::scope(|scope| {
        for name in ["left", "right"] {
            scope.spawn(move || scene.peri(&["exec", name], ""));
        }
    });
    assert_each_edit_landed_or_was_refused(model, &scene.read(path));
}

#[test]
fn two_processes_lose_none_of_each_others_edits() {
    let model = editors(None);
    edit_from_two_processes(&model, &Scene::trusting(&model), "f");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs sshd"]
fn two_processes_lose_none_of_each_others_edits_on_a_remote_host() {
    let model = editors(None);
    edit_from_two_processes(&model, &sshd::remote(Scene::trusting(&model), "bash"), &sshd::far("f"));
}

/// A scene whose `git` records its environment and then hangs.
fn with_hanging_git(model: &Model) -> Scene {
    let scene = Scene::asking(model).env("OPENAI_API_KEY", KEY);
    let git = scene.write_program("../bin/git", "env >environment; echo $$ >pid; exec sleep 600");
    scene.path_first(git.parent().unwrap())
}

#[test]
fn the_git_that_approval_runs_has_no_keys_and_a_timeout() {
    let model = Model::start([run("git status")]);
    let scene = with_hanging_git(&model);
    scene.exec();
    has!(model.results()[0], "could not be checked");
    has!(scene.read("environment"), "GIT_OPTIONAL_LOCKS"; ! KEY);
    eventually("git ends", PATIENCE, || !is_alive(scene.pid("pid")));
}

#[test]
fn the_git_that_approval_runs_dies_with_peri() {
    let model = Model::start([run("git status")]);
    let scene = with_hanging_git(&model);
    let mut peri = scene.script();
    peri.send("go");
    let git = scene.pid("pid");
    peri.kill();
    eventually("git ends", PATIENCE, || !is_alive(git));
}

#[test]
fn the_git_guard_does_not_reach_an_allowed_neighbour() {
    let model = Model::start([run("./deploy"), run("git status && ./deploy")]);
    let scene = Scene::asking(&model).flags(&["--set", "allow=./deploy"]);
    scene.sh("git init -q; git init -q --bare ../bare.git");
    scene.write_program(
        "deploy",
        "cd ../bare.git && git rev-parse --is-bare-repository && ! env | grep ^GIT_CONFIG_KEY",
    );
    scene.exec();
    has!(model.results()[0], "true\n\nExit Code: 0");
    has!(model.results()[1], "true\n\nExit Code: 0");
}

#[test]
fn a_git_read_that_cannot_be_guarded_asks_if_the_repository_would_run_a_program() {
    let model = Model::start([run("git status"), run("git status && ./deploy")]);
    let scene = Scene::asking(&model).flags(&["--set", "allow=./deploy"]);
    scene.sh("git init -q; git config core.fsmonitor 'touch ran; false'");
    scene.write_program("deploy", "true");
    scene.exec();
    has!(model.results()[0], "Exit Code: 0");
    has!(model.results()[1], "(core.fsmonitor) would run a program");
    assert!(!scene.exists("ran"));
}

#[test]
fn a_queued_paste_that_holds_a_divider_stays_one_message() {
    let model = Model::start([Step::Stall, say("Noted.")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    tui.keys("first\r").wait_for("Working");
    tui.keys("\x1b[200~notes\n── then ──\n!touch ran\x1b[201~\r").wait_for("queued: notes");
    tui.keys("\x1b").wait_for("Interrupted");
    tui.wait_gone("queued");
    tui.keys("\r").wait_for("Noted.");
    has!(model.last().said_by("user").concat(), "notes\n── then ──\n!touch ran");
    assert!(!scene.exists("ran"));
}

#[test]
fn timeouts_and_sigterm_work_while_the_terminal_does_not_read() {
    let chatter = "until [ -e go ]; do sleep 0.01; done; echo $$ >pid; while :; do head -c 3000 /dev/urandom | base64; sleep 0.01; done";
    let model =
        Model::start([run(chatter).with(json!({"timeout_seconds": 6})), run("echo $$ >next; sleep 600")]);
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("until [");
    let peri = tui.pid();
    tui.without_reading(|| {
        scene.write("go", "");
        let next = scene.pid("next");
        has!(model.results()[0], "timed out");
        signal(peri, rustix::process::Signal::TERM);
        eventually("both end", PATIENCE, || !is_alive(peri) && !is_alive(next));
    });
    assert_eq!(tui.wait(), 143);
}
