//! Background jobs.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

#[test]
fn a_trailing_ampersand_makes_one_job_that_lasts_as_long_as_the_work() {
    let work = format!("({UNTIL_GO}; touch alive)");
    for step in
        [run(&format!("cd . && {work} &")), run(&format!("{work} & # why")), background(&format!("{work} &"))]
    {
        let results = results_of(
            &[],
            [
                step.with(json!({"timeout_seconds": 0.001})),
                task("list", json!({})),
                run("touch go"),
                task("wait", json!({})),
                run("ls alive"),
            ],
        );
        assert!(results[0].starts_with("Started as job_"), "{}", results[0]);
        assert_eq!((results[1].lines().count(), results[1].contains("running")), (1, true), "{}", results[1]);
        has!(results[3], "Exit Code: 0");
        assert!(results[4].starts_with("alive\n"));
    }
}

#[test]
fn other_ampersands_make_no_job() {
    let cases = [
        (r"echo a \&", "a &\n"),
        ("echo $((6 & 3))", "2\n"),
        ("echo b # later &", "b\n"),
        ("echo c &&", "syntax error"),
        ("echo d 2>&1", "d\n"),
    ];
    let results =
        results_of(&[], cases.iter().map(|(command, _)| run(command)).chain([task("list", json!({}))]));
    cases.iter().zip(&results).for_each(|((_, expected), result)| has!(result, *expected));
    assert_eq!(results[5], "There are no jobs.");
}

#[test]
fn what_a_command_leaves_behind_is_a_job_that_can_be_ended() {
    // The second has moved to a process group of its own, and does not hold the pipe.
    for command in
        ["(sleep 600 & echo $! >pid); echo hi", "set -m; sleep 600 >/dev/null 2>&1 & echo $! >pid; echo hi"]
    {
        let scene = Scene::new();
        let mut script = scene.script();
        let printed = script.send(&format!("!{command}")).until("[exit 0");
        let id = job_id(&printed).unwrap();
        has!(printed, "\nhi\n");
        has!(script.send("/task list").until(id), "running");
        script.send(&format!("/task end {}", &id[4..8])).until("ended by the user");
        assert!(!is_alive(scene.pid("pid")));
    }
}

#[test]
fn what_detaches_on_purpose_is_left_alone() {
    let detach = "perl -MPOSIX -e 'select undef, undef, undef, $ARGV[0]; setsid; open F, q(>), $ARGV[1]; print F qq($$\\n); close F; sleep 600'";
    let scene = Scene::new();
    let mut script = scene.script();
    script.send(&format!("!{detach} 0 soon & echo started")).until("[exit 0");
    script.send(&format!("!{detach} 1 late & echo started")).until("[exit 0");
    let pids = ["soon", "late"].map(|file| scene.pid(file));
    script.send("/task list");
    has!(script.finish(); ! "running", "Stopped");
    for pid in pids {
        assert!(is_alive(pid));
        signal(pid, Signal::KILL);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs tmux and setsid"]
fn a_tmux_server_outlives_peri() {
    let scene = Scene::new();
    let printed =
        scene.plain("!tmux -S ../socket new -d 'sleep 60'\n!setsid sleep 20 & echo $! >pid; echo started");
    has!(printed, "started"; ! "Stopped");
    scene.sh("tmux -S ../socket kill-server; kill $(cat pid)");
}

#[test]
fn a_jobs_end_wakes_the_model_with_exactly_one_notice() {
    let model = Model::start([
        background(&format!("{UNTIL_GO}; echo bui''lt; exit 4")),
        say("Waiting."),
        say("Woken."),
    ]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    script.send("go").until("Waiting.");
    script.send("/shell use sh").send("/task list").until("running");
    assert_eq!(model.requests().len(), 2);
    scene.write("go", "");
    script.until("Woken.");
    script.send("more").until("Done.");
    has!(model.request(2).said_by("user")[1], "job has ended", "Exit Code: 4", "built", "Shell: Bash");
    assert_eq!((model.requests().len(), model.last().text().matches("job has ended").count()), (4, 1));
}

#[test]
fn what_the_user_started_or_ended_does_not_wake_the_model() {
    let model = Model::start([background("sleep 600"), say("Waiting.")]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    let printed = script.send("go").until("Waiting.");
    script.send(&format!("/task end {}", job_id(&printed).unwrap())).until("ended by the user");
    script.send("!exit 9 &").until("· exit 9");
    script.send("next").until("Done.");
    assert_eq!(model.requests().len(), 3);
    has!(model.last().said_by("user")[1], "ended by the user", "Exit Code: 9", "next");
}

#[test]
fn wait_peek_and_cancel() {
    let model = Model::start([
        background("trap '' TERM; echo $$ >pid; seq 100000; echo listen''ing; sleep 600"),
        task("wait", json!({"until": "listening"})),
        task("wait", json!({"until": "\n50000\n"})),
        task("wait", json!({"timeout_seconds": 0.05})),
        task("peek", json!({})),
        run("ls -ld ../tmp/peri-* ../tmp/peri-*/*.log"),
        task("peek", json!({"task_id": "job_zz"})),
        task("write", json!({"input": "x"})),
        task("cancel", json!({})),
    ]);
    let scene = Scene::trusting(&model);
    scene.exec();
    let (results, pid) = (model.results(), scene.pid("pid"));
    has!(results[1], "`listening` has appeared", "100000\nlistening"; ! "\n5000\n");
    has!(results[2], "has appeared");
    has!(results[3], "did not end within 50ms", ": running");
    has!(results[4], format!("PID/PGID {pid}"), "Command: trap", "Log: "; ! "100000\n");
    has!(results[5], "drwx------", "-rw-------");
    has!(results[6], "no job is called", job_id(&results[0]).unwrap());
    has!(results[7], "has no terminal");
    has!(results[8], ": cancelled", "SIGKILL");
    has!(model.last().text(); ! "job has ended");
    assert!(!is_alive(pid) && scene.files("tmp").is_empty());
}

#[test]
fn the_job_limit_refuses_launches_but_not_what_already_runs() {
    let launch = || ("run_shell_command", json!({"command": "sleep 600", "is_background": true}));
    let steps = [
        calls([launch(), launch(), launch()]),
        run("perl -e 'fork or sleep 600'"),
        task("peek", json!({"task_id": "job_"})),
    ];
    let results = results_of(&["--set", "shell-max-background-jobs=2"], steps);
    has!(
        results[2],
        "2 jobs are already running",
        job_id(&results[0]).unwrap(),
        job_id(&results[1]).unwrap()
    );
    has!(results[3], "now the job");
    has!(results[4], "could mean several jobs", job_id(&results[3]).unwrap());
}

#[test]
fn the_log_cap_stops_a_job_but_not_a_foreground_command() {
    let steps = [
        background("yes"),
        task("wait", json!({})),
        run("cat ../tmp/peri-*/{job}.log | wc -c"),
        run("seq 500000"),
    ];
    let results = results_of(&["--set", "shell-background-log-max-bytes=100000"], steps);
    has!(results[1], "its log passed 97 KiB (shell-background-log-max-bytes)", "SIGKILL");
    assert!(results[2].trim_start().starts_with("100000\n"), "{}", results[2]);
    has!(results[3], "500000\n", "Exit Code: 0");
}

#[test]
fn a_slow_command_moves_to_the_background_and_its_cap_counts_from_there() {
    let model = Model::start([
        run(&format!("seq 100000; {UNTIL_GO}; seq 1000; echo fin''ished")),
        run("touch go"),
        task("wait", json!({})),
    ]);
    Scene::trusting(&model)
        .flags(&[
            "--set",
            "shell-auto-background-seconds=1",
            "--set",
            "shell-background-log-max-bytes=500000",
        ])
        .plain("go");
    has!(model.results()[0], "now the background job");
    has!(model.results()[2], "finished", "Exit Code: 0");
}

#[test]
fn exec_names_the_jobs_that_it_stops() {
    let model = Model::start([background("sleep 600")]);
    let finished = Scene::trusting(&model).exec();
    has!(finished.stderr, format!("Stopped {} (sleep 600)", job_id(&model.results()[0]).unwrap()));
}

#[test]
fn ctrl_b_the_panel_and_quitting_with_jobs() {
    let scene = Scene::new();
    let mut tui = scene.tui();
    tui.keys(&format!("!echo $$ >pid; echo ear''ly; {UNTIL_GO}; echo la''ter; sleep 600\r"))
        .wait_for("early");
    tui.keys("\x02").wait_for("1 job");
    tui.keys("/task\r").wait_for("Del end");
    scene.write("go", "");
    tui.wait_for("later");
    tui.keys("\x1b[3~").wait_gone("1 job");
    assert!(!is_alive(scene.pid("pid")));

    tui.keys("\x03").wait_gone("Esc close");
    tui.keys("!echo $$ >pid2 && sleep 600 &\r").wait_for("1 job");
    tui.keys("\x03").wait_for("Quit? This stops");
    tui.keys("\r").wait_gone("Quit?");
    assert!(is_alive(scene.pid("pid2")));
    tui.keys("/quit\r").wait_for("Quit?");
    tui.keys("n\r").wait_gone("Quit?");
    tui.keys("/quit\r").wait_for("Quit?");
    assert_eq!(tui.keys("y\r").wait(), 0);
    assert!(!is_alive(scene.pid("pid2")));
}

#[test]
fn a_job_wakes_neither_exec_nor_another_conversation() {
    let model = Model::start([background("echo $$ >pid; until [ -e over ]; do sleep 0.01; done")]);
    let scene = Scene::trusting(&model);
    let work = scene.work.clone();
    model.add([Step::then(move |_| {
        std::fs::write(work.join("over"), "").unwrap();
        let pid = || {
            std::fs::read_to_string(work.join("pid"))
                .ok()?
                .strip_suffix('\n')?
                .parse()
                .ok()
                .and_then(rustix::process::Pid::from_raw)
        };
        eventually("the job to be reaped", PATIENCE, || {
            pid().is_some_and(|pid| rustix::process::test_kill_process(pid).is_err())
        });
        say("The answer.")
    })]);
    assert_eq!((scene.exec().stdout, model.requests().len()), ("The answer.\n".into(), 2));

    let model = Model::start([background("until [ -e over ]; do sleep 0.01; done")]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    script.send("go").send("/new").send("!touch over").until("· exit 0 ·");
    script.send("hello").until("Done.");
    has!(model.request(2).text(), "hello", "A background job has ended");
}

/// Detaches as a daemon does, writes its pid to the file that is its argument, and then keeps printing.
const DAEMON: &str = "perl -MPOSIX -e 'fork and exit; setsid; $0 = q(server); open F, q(>), $ARGV[0]; print F qq($$\\n); close F;
    $| = 1; for (1..6000) { print qq(tick\\n); open F, q(>>ticks); print F 1; close F; select undef, undef, undef, 0.05 }'";

#[test]
fn a_timeout_and_a_cancel_reach_processes_in_sessions_of_their_own() {
    let model = Model::start([
        run(&format!("{DAEMON} timed; sleep 600")).with(json!({"timeout_seconds": 2})),
        background(&format!("{DAEMON} running; sleep 600")),
        task("wait", json!({"until": "tick"})),
        task("cancel", json!({})),
        background(&format!("{DAEMON} ended")),
        task("wait", json!({})),
        task("cancel", json!({})),
    ]);
    let scene = Scene::trusting(&model);
    has!(scene.exec().stderr; ! "left behind");
    has!(model.results()[5], format!("(pid {})", scene.pid("ended")));
    for name in ["timed", "running", "ended"] {
        assert!(!is_alive(scene.pid(name)), "{name}");
    }
}

#[test]
fn a_daemon_is_named_twice_and_survives_the_loss_of_its_stdout() {
    let model = Model::start([run(&format!("{DAEMON} pid"))]);
    let scene = Scene::trusting(&model);
    let printed = scene.exec().stderr;
    let pid = scene.pid("pid");
    has!(model.results()[0], "will outlive peri", format!("(pid {pid})"));
    has!(printed.split("left behind").nth(1).unwrap(), format!("(pid {pid})"));
    let ticks = scene.read("ticks").len();
    eventually("it prints on", PATIENCE, || scene.read("ticks").len() > ticks + 5);
    signal(pid, rustix::process::Signal::KILL);
}

#[test]
fn what_comes_before_a_backgrounded_command_runs_first_unless_there_is_no_room() {
    let model = Model::start([
        run("sleep 0.2; echo hi | tee f; sleep 600 &"),
        run("cat f"),
        run("touch g; sleep 600 &"),
    ]);
    let scene = Scene::trusting(&model).flags(&["--set", "shell-max-background-jobs=1"]);
    scene.exec();
    has!(model.results()[0], "hi\n", "which is now the job");
    has!(model.results()[1], "hi\n");
    has!(model.results()[2], "which is the limit");
    assert!(!scene.exists("g"));
}

#[test]
fn task_end_needs_no_id_for_the_only_job() {
    let scene = Scene::new();
    let mut script = scene.script();
    script.send("!sh -c 'echo $$ >pid; exec sleep 600' &").until("job_");
    let pid = scene.pid("pid");
    script.send("/task end");
    eventually("the job to end", PATIENCE, || !is_alive(pid));
}
