//! What saves the model a call, a token or a second.

use serde_json::json;

use crate::support::*;

#[test]
fn reads_and_children_run_side_by_side_and_a_write_keeps_its_place() {
    // Each of these ends only if the other runs meanwhile.
    let shell = |command: &str| ("run_shell_command", json!({"command": command}));
    let model = Model::start([calls([
        shell("cat first"),
        shell("cat second"),
        shell("echo new >f"),
        ("read_file", json!({"path": "f"})),
        shell("cat f"),
    ])]);
    let scene = Scene::trusting(&model);
    scene.sh("mkfifo first second; echo old >f");
    let work = scene.work.clone();
    let writer = std::thread::spawn(move || {
        ["second", "first"].map(|name| std::fs::write(work.join(name), format!("from {name}\n")).unwrap())
    });
    let progress = scene.exec().stderr;
    writer.join().unwrap();
    let results = model.results();
    for (result, start) in results.iter().zip(["from first", "from second", "(no output)", "new", "new"]) {
        assert!(result.starts_with(start), "{results:?}");
    }
    let shown: Vec<_> = progress.lines().filter(|line| !line.starts_with('[')).take(4).collect();
    assert_eq!(shown, ["Bash $ cat first", "from first", "Bash $ cat second", "from second"]);

    let delegate = |task: &str| ("delegate", json!({"task": task}));
    let model =
        Model::start([calls([delegate("one"), delegate("two")]), run("echo met >pipe"), run("cat pipe")]);
    let scene = Scene::trusting(&model);
    scene.sh("mkfifo pipe");
    has!(scene.exec().stderr, "met\n");
}

#[test]
fn a_result_has_one_line_of_facts_and_names_only_an_unusual_folder() {
    let results = results_of(&[], [run("echo hi"), run("true").with(json!({"dir_path": "/"}))]);
    let facts = results[0].strip_prefix("hi\n\nExit Code: 0, PID/PGID ").unwrap();
    assert!(!facts.contains('\n') && facts.len() < 20, "{facts}");
    has!(results[1], "\nFolder: /"; ! "Shell:");
}

#[test]
fn the_prompt_has_the_facts_is_small_and_stays_the_same() {
    let model = Model::start([run("git init -q sub")]);
    let scene = Scene::new().with_model(&model);
    scene.sh("git init -q");
    let date = || scene.sh("date +%F").trim().to_owned();
    let days = [date(), scene.exec().stdout, date()];
    let [first, last] = [model.request(0), model.last()].map(|request| request.said_by("system").concat());
    assert_eq!(first, last);
    assert!(first.contains(&format!("Date: {}", days[0])) || first.contains(&days[2]), "{first}");
    let version = scene.sh("bash -c 'echo $BASH_VERSION'");
    has!(
        first,
        format!("Shell version: {}\n", version.split('(').next().unwrap()),
        "Git repository: yes",
        " tools"
    );
    let size = model.request(0).body.to_string().len();
    assert!(size <= 6500, "{size}");
}

#[test]
fn a_command_that_wants_a_removed_key_is_told_how_to_get_it() {
    let model = Model::start([run("echo 'OpenAI: no API key given'; exit 1"), run("echo failed; exit 1")]);
    Scene::trusting(&model).env("OPENAI_API_KEY", "sk-dummy-0123456789").exec();
    has!(model.results()[0], "OPENAI_API_KEY is a secret", "shell-pass-env");
    has!(model.results()[1]; ! "shell-pass-env");
}

#[test]
fn in_exec_a_slow_command_becomes_a_job_and_an_early_answer_is_queried_once() {
    let model = Model::start([
        run("until [ -e go ]; do sleep 0.02; done; echo built"),
        say("Too early."),
        run("touch go"),
        call("check_async_tasks", json!({"action": "wait"})),
        run("sleep 600"),
        say("Again."),
        say("Final."),
    ]);
    let finished = Scene::trusting(&model).flags(&["--set", "shell-auto-background-seconds=1"]).exec();
    has!(model.results()[0], "stopped when you give your answer"; ! "You will be told");
    has!(model.last().text(), "built");
    assert_eq!(model.last().text().matches("Your answer would stop").count(), 2);
    assert_eq!(finished.stdout, "Final.\n");
}

#[test]
#[ignore = "needs python3"]
fn pythons_output_arrives_and_a_wait_gives_only_what_is_new() {
    let script = "python3 -c 'import time; print(\"listen\" + \"ing\"); time.sleep(600)'";
    let model = Model::start([
        background(script),
        task("wait", json!({"until": "listening"})),
        task("wait", json!({"timeout_seconds": 0.1})),
        background("seq 100000; sleep 600"),
        task("wait", json!({"until": "100000"})),
        call("check_async_tasks", json!({"action": "peek"})),
    ]);
    let events = Scene::trusting(&model)
        .flags(&["--set", "shell-background-log-max-bytes=1000000"])
        .peri(&["exec", "--json", "go"], "")
        .stdout;
    has!(events, r#""ok":false,"summary":"still running after 100ms""#);
    let results = model.results();
    has!(results[1], "listening\n");
    has!(results[2], "Timed out: it did not end", "(no new output)"; ! "listening");
    has!(results[4], "1\n2\n", "left out …]", "100000\n", "Log: ", "is killed when that passes");
    has!(results[5], "several jobs are running, so say which (task_id)");
}

#[test]
fn a_message_sent_into_the_turn_cuts_a_wait_short() {
    let model = Model::start([background("sleep 600"), task("wait", json!({"timeout_seconds": 600}))]);
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("Jobs wait");
    tui.keys("never mind\x13").wait_for("Done.");
    has!(model.results()[1], "cut short");
    has!(model.last().text(), "never mind");
}

#[test]
fn until_returns_the_whole_line_that_it_matched() {
    let server = background("printf 'listening on '; sleep 0.05; echo port-$((40 + 2)); sleep 600");
    let results = results_of(&[], [server, task("wait", json!({"until": "listening"}))]);
    has!(results[1], "listening on port-42");
}
