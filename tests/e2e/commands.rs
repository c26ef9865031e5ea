//! Foreground commands.

use serde_json::json;

use crate::support::*;

fn result_of(command: &str) -> String {
    results_of(&[], [run(command)]).remove(0)
}

#[test]
fn a_result_has_the_output_in_order_and_the_process_information() {
    let result = result_of("echo 1; echo 2 >&2; echo 3; echo $$; exit 7");
    let pid = result.lines().nth(3).unwrap();
    assert!(result.starts_with("1\n2\n3\n"));
    has!(result, format!("Exit Code: 7, PID/PGID {pid}, "));
}

#[test]
fn each_call_starts_fresh_in_the_workspace_or_dir_path() {
    let results = results_of(
        &[],
        [
            run("mkdir 'a b'; cd 'a b'; export X=set"),
            run("echo ${X:-unset} ${PWD##*/}"),
            run("echo ${PWD##*/}").with(json!({"dir_path": "a b"})),
        ],
    );
    assert!(results[1].starts_with("unset work\n") && results[2].starts_with("a b\n"), "{results:?}");
}

#[test]
fn nothing_waits_for_input_or_a_terminal() {
    assert!(result_of("cat; echo after").starts_with("after\n"));
    has!(result_of("read -rs p </dev/tty"), "Exit Code: 1", "tty: true");
}

#[test]
fn inherited_pagers_and_editors_return_at_once() {
    let model = Model::start([
        run("git log"),
        run("git log | tail -1; git log").with(json!({"tty": true})),
        run("git commit --allow-empty"),
        run("PAGER=mine; echo $PAGER"),
    ]);
    let scene = Scene::trusting(&model).env("GIT_PAGER", "sleep 600;").env("GIT_EDITOR", "sleep 600;");
    scene.sh("git init -q; git config user.name t; git config user.email t; for n in $(seq 30); do git commit -q --allow-empty -m change$n; done");
    scene.exec();
    let results = model.results();
    has!(results[0], "change30", "change1\n", "Exit Code: 0");
    has!(results[1], "change30", "Exit Code: 0");
    has!(results[2], "empty commit message");
    assert!(results[3].starts_with("mine\n"));
}

#[test]
fn a_timeout_stops_the_whole_group_and_keeps_the_output() {
    let model = Model::start([
        run("echo stage-one; sleep 30 & echo $! >pid; wait").with(json!({"timeout_seconds": 1}))
    ]);
    let scene = Scene::trusting(&model);
    scene.exec();
    has!(model.results()[0], "stage-one\n", "timed out after 1.0s");
    assert!(!is_alive(scene.pid("pid")));
}

#[test]
fn commands_reach_the_shell_as_written() {
    let cases = [
        ("cat <<'END'\nalpha &\nEND", "alpha &\n"),
        ("echo ok # note", "ok\n"),
        (r#"printf '%s\n' "it's" 'p != q' '$HOME'"#, "it's\np != q\n$HOME\n"),
        (r"printf '1/3\r2/3\r\033[K\033[32m3/3\033[0m\nok\r\n'", "3/3\nok\n"),
    ];
    for ((_, output), result) in cases.iter().zip(results_of(&[], cases.map(|(command, _)| run(command)))) {
        assert!(result.starts_with(&format!("{output}\nExit Code: 0")), "{result}");
    }
}

#[test]
fn no_login_profile_is_read() {
    let scene = Scene::new();
    let program = scene.write_program("bin/tool", "echo the project tool");
    for profile in [".bash_profile", ".profile", ".bashrc"] {
        scene.write(
            &format!("../home/{profile}"),
            "touch \"$HOME/../work/profile-ran\"; PATH=/nowhere; /bin/sleep 30",
        );
    }
    let scene = scene.path_first(program.parent().unwrap());
    has!(scene.plain("!tool"), "the project tool");
    assert!(!scene.exists("profile-ran"));
}

#[test]
fn long_output_keeps_both_ends_and_names_its_log() {
    let read_log = Step::then(|request| {
        run(&format!(
            "wc -c <{}",
            request.said_by("tool")[0].split("output is in ").nth(1).unwrap().lines().next().unwrap()
        ))
    });
    let results = results_of(&[], [run(r"printf '%0200000d\n' 0; echo LAST; exit 3"), read_log]);
    assert!(results[0].starts_with("0000") && results[0].len() < 32_000);
    has!(results[0], "LAST\n", "Exit Code: 3", "KiB left out");
    assert!(results[1].trim_start().starts_with("200006\n"));
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_flat_in_a_flood() {
    let peak = "grep VmHWM /proc/$PPID/status";
    let results = results_of(
        &[],
        [
            run(peak),
            run(r"head -c 100000000 /dev/zero | tr '\0' x"),
            run(peak),
            run("wc -c ../tmp/peri-*/*.log"),
        ],
    );
    let first_number =
        |text: &str| text.split_whitespace().find_map(|word| word.parse::<u64>().ok()).unwrap();
    assert!(
        first_number(&results[2]) - first_number(&results[0]) < 8 * 1024,
        "{} {}",
        results[0],
        results[2]
    );
    assert!(results[1].len() < 32_000 && first_number(&results[3]) < 9 << 20);
    has!(results[1], "Exit Code: 0");
}

#[test]
fn binary_output_is_called_binary() {
    has!(result_of("head -c 4096 /bin/ls"), "[binary output, 4096 bytes"; ! "␀");
}

#[test]
fn a_command_that_cannot_start_names_the_cause_and_the_next_one_works() {
    let results = results_of(
        &[],
        [
            run("touch here").with(json!({"dir_path": "gone"})),
            run(&format!(": {}", "x".repeat(3_000_000))),
            run("echo a\0b"),
            run("ls"),
            run("rmdir \"$PWD\""),
            run("pwd"),
            run("echo fine").with(json!({"dir_path": "/"})),
        ],
    );
    has!(results[0], "work/gone does not exist");
    has!(results[1], "too long for this system");
    has!(results[2], "NUL");
    has!(results[3], "(no output)");
    has!(results[5], "work does not exist");
    has!(results[6], "fine\n");
}

#[test]
fn bad_arguments_go_back_to_the_model() {
    let results = results_of(
        &[],
        [
            call("run_shell_command", json!({})),
            run("true").with(json!({"place": "/"})),
            run("true").with(json!({"timeout_seconds": "soon"})),
            run("true").with(json!({"timeout_seconds": -1})),
            call("bash", json!({})),
            run("echo fine").with(json!({"timeout_seconds": null, "tty": null})),
        ],
    );
    for (result, cause) in results.iter().zip([
        "missing field `command`",
        "unknown field `place`",
        "timeout_seconds: invalid type",
        "more than 0",
        "The tools are: run_shell",
        "fine\n",
    ]) {
        has!(result, cause);
    }
}

#[test]
fn the_users_command_goes_to_the_model_with_the_next_message() {
    let model = Model::start([]);
    Scene::new().with_model(&model).plain("!echo $((6 * 7))\nwhat was that?\n");
    assert_eq!(model.requests().len(), 1);
    has!(model.last().said_by("user")[0], "echo $((6 * 7))", "42\n", "Exit Code: 0", "what was that?");
}

#[test]
fn no_control_sequence_reaches_the_users_terminal() {
    let attack = r"printf '\033]52;c;aGk=\a\033]0;x\a\033[2Jshown\n'";
    let model = Model::start([run(attack), say("\x1b]0;title\x07\u{9b}2Jsaid")]);
    let scene = Scene::trusting(&model);
    has!(scene.plain("go"), "\nshown\n", "said"; ! "\x1b", "\x07", "\u{9b}");
    model.add([run(attack), run(attack).with(json!({"tty": true})), say("\x1b]0;title\x07\u{9b}2Jsaid")]);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("said");
    has!(tui.written(); ! "\x1b]", "\x07", "\u{9b}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_inherits_no_descriptor_and_no_blocked_or_ignored_signal() {
    let results = results_of(
        &["--shell", "sh"],
        [run("exec ls /proc/self/fd"), run("exec grep -E 'Sig(Blk|Ign)' /proc/self/status")],
    );
    assert!(results[0].starts_with(&(Scene::new().sh("exec ls /proc/self/fd") + "\n")), "{}", results[0]);
    // The C library keeps signals 32 and 33 for itself.
    for mask in results[1].lines().take(2).map(|line| u64::from_str_radix(&line[8..], 16).unwrap()) {
        assert_eq!(mask & 0x7fff_ffff, 0, "{}", results[1]);
    }
}

#[test]
fn the_user_is_told_that_cd_does_not_last() {
    assert_eq!(Scene::new().plain("!cd ..\n!cd .. && pwd").matches("cd does not last").count(), 1);
}

#[test]
fn the_logs_of_old_commands_are_bounded_in_total() {
    let floods = (0..9).map(|_| run("head -c 8000000 /dev/zero | tr '\\0' x"));
    let results = results_of(&[], floods.chain([run("ls -t ../tmp/peri-*/*.log")]));
    let kept: Vec<_> = results[9].lines().filter_map(|line| line.strip_prefix("..")).collect();
    assert_eq!(kept.len(), (48 << 20) / 8_000_000 + 1, "{}", results[9]);
    has!(results[8], kept[0]);
}

#[test]
fn a_flood_past_the_logs_cap_has_its_true_size_and_a_clean_masked_end() {
    const KEY: &str = "sk-0123456789abcdef";
    let flood = "yes 'é a line' | head -n 6000000";
    let model = Model::start([
        run(&format!("echo first; {flood}; seq 50000; printf '\\033[31m%s\\033[0m last' $(cat key)")),
        run(&format!("{flood}; echo middle; yes | head -n 400000 | tr '\\n' '\\r'; echo last")),
    ]);
    let scene = Scene::trusting(&model).env("OPENAI_API_KEY", KEY);
    scene.write("key", KEY);
    scene.flags(&["--set", "shell-background-log-max-bytes=100000"]).exec();
    let results = model.results();
    let end: String = (47000..=50000).map(|number| format!("{number}\n")).collect();
    has!(results[0], "first\né a line\n", "[… 57.5 MiB left out …]", format!("{end}[masked OPENAI_API_KEY] last"); ! KEY);
    assert_eq!(results[0].matches("left out").count(), 1);
    has!(results[1], "é a line\nmiddle\nlast\n");
}
