//! Commands in a pseudo-terminal.

use serde_json::json;

use crate::support::*;

fn in_tty(command: &str) -> Step {
    run(command).with(json!({"tty": true}))
}

#[test]
fn a_tty_command_has_a_terminal_that_answers_queries() {
    let results = results_of(
        &[],
        [
            in_tty(r"stty -echo; printf '\033[6n'; read -rs -t 10 -d R && echo answered"),
            in_tty(r"stty size </dev/tty; printf 'aaa\nbbb\n\033[2Accc\n\n'; exit 6"),
        ],
    );
    assert!(results[0].starts_with("answered\n"), "{}", results[0]);
    has!(results[1], "40 120\nccc\nbbb\n", "Exit Code: 6");
}

#[test]
fn a_prompting_command_becomes_a_job_that_the_model_can_type_into() {
    let results = results_of(
        &[],
        [
            in_tty("read -rp 'Name? ' name; echo hello-$name; sleep 600"),
            task("write", json!({"input": "you\n", "until": "hello-"})),
            task("write", json!({"input": "\u{3}", "until": "never"})),
        ],
    );
    has!(results[0], "Name?", "Waiting for input, as job_");
    has!(results[1], "Name? you\nhello-you");
    has!(results[2], "SIGINT");
}

#[test]
fn the_user_can_attach_and_what_they_type_unseen_is_recorded_nowhere() {
    let model = Model::start([
        in_tty("read -rs -p 'PIN: ' p; echo length-${#p}; sleep 600").with(json!({"is_background": true})),
        say("Attach, please."),
    ]);
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    let screen = tui.keys("go\r").wait_for("Attach, please.");
    tui.keys(&format!("/task attach {}\r", job_id(&screen).unwrap())).wait_for("Ctrl-] detaches");
    tui.wait_for("PIN:");
    tui.keys("7#9@\r").wait_for("length-4");
    tui.keys("\x1d").wait_for("Attach, please.");
    model.add([task("peek", json!({}))]);
    tui.keys("look\r").wait_for("Done.");
    has!(model.last().text() + &scene.stored_text(), "length-4"; ! "7#9@");
}

#[test]
fn the_user_can_start_one_and_it_follows_the_terminals_size() {
    let scene = Scene::new();
    let command = "/tty trap 'stty size' WINCH; stty size; until read -rt 1; do :; done\r";
    for mut terminal in [scene.tui(), scene.in_terminal(PERI, &["--plain"])] {
        terminal.wait_for("Periwinkle");
        terminal.keys(command).wait_for("29 100");
        terminal.resize(70, 20);
        terminal.wait_for("19 70");
        terminal.keys("\r").wait_gone("Ctrl-] detaches");
        terminal.keys("!echo ba''ck\r").wait_for("back");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_runs_leave_no_descriptor_thread_or_child() {
    // Threads of tokio's blocking pool come and go, so only growth counts for them.
    let census = || {
        run(
            "exec 2>/dev/null; ls -l /proc/$PPID/fd | grep -vc 'pipe:'; cat /proc/$PPID/task/*/children | wc -w; ls /proc/$PPID/task | wc -l",
        )
    };
    let runs = (0..100).map(|n| {
        if n % 4 == 0 {
            in_tty("sleep 600").with(json!({"timeout_seconds": 0.02}))
        } else {
            in_tty(&format!("echo {n}"))
        }
    });
    let results = results_of(&[], [run("true"), census()].into_iter().chain(runs).chain([census()]));
    let counts =
        |result: &String| result.lines().take(3).map(|line| line.parse().unwrap()).collect::<Vec<u32>>();
    let (before, after) = (counts(&results[1]), counts(&results[102]));
    assert!(
        after[0] <= before[0] + 1 && after[1] == before[1] && after[2] <= before[2] + 2,
        "{before:?} {after:?}"
    );
}

#[test]
fn the_last_screen_of_a_quick_command_stays() {
    for flags in [&[][..], &["--plain"]] {
        let scene = Scene::new();
        let mut terminal = scene.in_terminal(PERI, flags);
        terminal.wait_for("/help");
        terminal.keys("/tty echo imp''ortant; exit 3\r").wait_until("its result", |seen| {
            seen.text().contains("important") && seen.text().contains("· exit 3 ·")
        });
    }
}

#[test]
fn a_line_pasted_into_the_line_interface_is_never_a_command() {
    let model = Model::start([say("Noted.")]);
    let scene = Scene::asking(&model);
    let mut terminal = scene.in_terminal(PERI, &[&["--plain".to_owned()], &scene.flags[..]].concat());
    terminal.wait_for("/help lists");
    terminal.burst("\x1b[200~!touch ran\n\x1b[201~").wait_for(">  !touch ran⏎");
    terminal.burst("\r").wait_for("Noted.");
    terminal.burst("!touch unmarked\r").wait_for("> !touch unmarked");
    terminal.burst("\x03").wait_gone("unmarked");
    terminal.burst("!").wait_for("\n> !");
    terminal.burst("\x1b[200~echo as''ked\x1b[201~").wait_for("as''ked");
    terminal.burst("\r").wait_for("asked");
    terminal
        .burst("\x1b[A")
        .wait_until("history", |seen| seen.text().matches("> !echo as''ked").count() == 2);
    assert_eq!(scene.sh("ls"), "");
}
