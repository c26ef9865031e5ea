//! The TUI's manners, in a real pseudo-terminal.

use std::sync::mpsc;

use rustix::process::Signal;

use crate::support::*;

/// Every mode that was switched on must have been switched off after.
fn assert_modes_restored(written: &str) {
    for mode in ["1049", "2004", "1004", "1000", "1006", "1007"] {
        assert!(
            written.rfind(&format!("\x1b[?{mode}h")) < written.rfind(&format!("\x1b[?{mode}l")),
            "mode {mode}"
        );
    }
    assert_eq!(written.matches("\x1b[>5u").count(), written.matches("\x1b[<u").count());
    assert!(written.rfind("\x1b[?25l") <= written.rfind("\x1b[?25h"));
}

#[test]
fn the_terminal_is_restored_after_every_kind_of_exit_and_across_ctrl_z() {
    for ending in ["quit", "term", "suspend", "panic"] {
        let scene = Scene::new().env("PERI_PANIC_ON", "boom");
        let script = format!(
            "set -m; stty -g >before; {PERI}; stty -g >after; echo outside; read; fg; echo finished; read"
        );
        let mut terminal = scene.in_terminal("bash", &["-c", &script]);
        terminal.wait_for("Ask anything");
        terminal.keys("!echo $PPID >pid; sleep 600 & echo $! >job\r").wait_for("1 job");
        match ending {
            "quit" => _ = terminal.keys("/quit now\r"),
            "suspend" => _ = terminal.keys("\x1a"),
            "panic" if cfg!(debug_assertions) => _ = terminal.keys("boom\r"),
            _ => signal(scene.pid("pid"), Signal::TERM),
        }
        terminal.wait_for("outside");
        assert_eq!(scene.read("before"), scene.read("after"), "{ending}");
        assert_modes_restored(&terminal.written());
        if ending == "suspend" {
            terminal.keys("\r").wait_for("1 job");
            terminal.keys("/quit now\r").wait_for("finished");
            assert_modes_restored(&terminal.written());
        }
        eventually("the job to end", PATIENCE, || !is_alive(scene.pid("job")));
    }
}

#[test]
fn the_end_of_the_conversation_and_the_way_back_stay_on_the_screen() {
    let model = Model::start([say("The last words.")]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.in_terminal(PERI, &[&["first prompt".to_owned()], &scene.flags[..]].concat());
    tui.wait_for("The last words.");
    let screen = tui.keys("\x04").wait_for("--resume ");
    has!(screen, "› first prompt", "The last words."; ! "Ask anything");
    let id = screen.split("--resume").nth(1).unwrap().split_whitespace().collect::<String>();
    scene.in_terminal(PERI, &["--resume", &id]).wait_for("The last words.");
}

#[test]
fn resizing_in_mid_stream_shows_every_line_once() {
    let (pieces, stream) = mpsc::channel();
    let model = Model::start([Step::Live(stream)]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.tui();
    tui.keys("go\r");
    for (number, (cols, rows)) in [(100, 30), (20, 5), (41, 9), (100, 30)].into_iter().enumerate() {
        tui.resize(cols, rows);
        pieces.send(format!("- line{number}\n")).unwrap();
        tui.wait_for(&format!("line{number}"));
    }
    tui.wait_until("each line once", |seen| {
        (0..4).all(|number| seen.text().matches(&format!("line{number}")).count() == 1)
    });
}

#[test]
fn a_message_can_steer_the_turn_and_a_queued_one_can_be_taken_back() {
    let steps = [
        ("run_shell_command", serde_json::json!({"command": "until [ -e go ]; do sleep 0.02; done"})),
        ("run_shell_command", serde_json::json!({"command": "touch skipped"})),
    ];
    let model = Model::start([calls(steps)]);
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    tui.keys("start\r").wait_for("until");
    tui.keys("later\r").wait_for("queued: later");
    tui.keys("\x1b[1;3A").wait_for("› later");
    tui.keys(", no, now\x13").wait_for("after this call: later, no, now");
    scene.write("go", "");
    tui.wait_for("Done.");
    assert_eq!(model.request(1).said_by("user"), ["start", "later, no, now"]);
    assert!(!scene.exists("skipped"));
}

#[test]
fn a_paste_the_editor_and_the_full_log() {
    let model = Model::start([run("seq 100000")]);
    let scene = Scene::trusting(&model);
    let editor = scene.write_program("my editor", "echo editing; read -r typed; echo \" $typed\" >>\"$1\"");
    let scene = scene.env("EDITOR", &format!("'{}'", editor.display()));
    let mut tui = scene.tui();
    tui.keys("\x1b[200~one\r\ntwo\r\nthree\x1b[201~").wait_for("three");
    tui.keys("\x07").wait_for("editing");
    tui.keys("edited\r").wait_for("three edited");
    tui.keys("\r").wait_for("Done.");
    assert_eq!(model.request(0).said_by("user"), ["one\ntwo\nthree edited"]);
    tui.keys("\x0f/54321").wait_for("54322");
}

#[test]
fn a_first_prompt_with_no_model_opens_the_picker_and_is_kept() {
    let model = Model::start([]).listing(serde_json::json!({"data": [{"id": "served-model"}]}));
    let scene = Scene::new();
    let mut tui = scene.tui();
    tui.wait_for("No model is connected yet");
    tui.keys("my prompt\r").wait_for("set ANTHROPIC_API_KEY");
    tui.keys(&format!("{}\r", model.url)).wait_for("served-model");
    tui.keys("\r").wait_for("The model is now compat/served-model");
    tui.keys("\r").wait_for("Done.");
    assert_eq!(model.last().said_by("user"), ["my prompt"]);
}

#[test]
fn a_wait_to_retry_can_be_interrupted() {
    let model = Model::start([raw("429 Slow\r\nRetry-After: 200", "later")]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("Trying again in 3m20s");
    tui.keys("\x1b").wait_for("Interrupted.");
}

#[test]
#[cfg(target_os = "linux")]
fn an_open_question_and_a_silent_job_cost_no_wake_up() {
    let model = Model::start([run("touch x")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    tui.enter("!sleep 600 &").keys("go\r").wait_for_question();
    let switches = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", tui.pid())).unwrap().flatten();
        let statuses: String =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok()).collect();
        statuses
            .lines()
            .filter(|line| line.contains("ctxt_switches") || line.starts_with("State"))
            .collect::<String>()
    };
    // Anything that polled, even once in two seconds, would spoil every one of these windows.
    eventually("a still spell", PATIENCE, || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_secs(2));
        before == switches()
    });
}

#[test]
fn pasted_text_is_never_sent_or_run_by_itself() {
    let model = Model::start([say("One."), say("Two."), say("Three.")]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.tui();
    tui.keys("notes:\r!touch ran\r\nmore").wait_for("more");
    assert!(model.requests().is_empty());
    tui.keys("\r").wait_for("One.");
    tui.keys("\x1b[200~!touch ran\x1b[201~\r").wait_for("Two.");
    tui.keys("/quit\rnow").wait_for("  now");
    tui.keys("\r").wait_for("Three.");
    assert_eq!(model.last().said_by("user"), ["notes:\n!touch ran\nmore", " !touch ran", " /quit\nnow"]);
    tui.keys("!\x1b[200~echo pas''ted\x1b[201~\r").wait_for("│ pasted");
    tui.burst("!touch ran\r").wait_for("Bash !touch ran");
    tui.keys("\x03").keys("!echo la''ter\r").wait_for("│ later");
    assert!(!scene.exists("ran"));
}

#[test]
fn lines_pasted_into_the_line_interface_are_one_message() {
    let model = Model::start([say("Noted.")]);
    let scene = Scene::new().with_model(&model).flags(&["--plain"]);
    let mut terminal = scene.in_terminal(PERI, &scene.flags);
    terminal.wait_for("/help lists");
    terminal.burst("!touch first\r!touch ran\rmore\r").wait_for("more⏎");
    terminal.burst("\r").wait_for("Noted.");
    assert_eq!(model.last().said_by("user"), [" !touch first\n!touch ran\nmore\n"]);
}

#[test]
fn a_paste_into_a_job_that_exits_without_reading_does_not_hang() {
    let scene = Scene::new();
    let mut tui = scene.tui();
    tui.keys("/tty stty raw -echo; echo rea''dy; until [ -e go ]; do sleep 0.05; done\r").wait_for("ready");
    tui.keys(&format!("\x1b[200~{}\x1b[201~", "x".repeat(200_000)));
    scene.write("go", "");
    tui.wait_for("exit 0");
    signal(tui.pid(), rustix::process::Signal::TERM);
    assert_eq!(tui.wait(), 143);
}

#[test]
fn a_jobs_whole_log_opens_live_and_the_job_can_be_restarted() {
    let job =
        "echo >>starts; seq 100000 130000; until [ -e go ]; do sleep 0.01; done; echo la''te; sleep 600";
    let model = Model::start([background(job), task("wait", serde_json::json!({"until": "130000"}))]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("Done.");
    tui.keys("/task\r").wait_for("Enter log");
    tui.keys("\r")
        .wait_until("the log", |seen| seen.text().contains("129990") && seen.text().contains("/ search"));
    scene.write("go", "");
    tui.wait_for("late");
    tui.keys("/115000").wait_for("115001");
    tui.keys("\x1b").wait_for("Ctrl-R restart");
    std::fs::remove_file(scene.work.join("go")).unwrap();
    tui.keys("\x12")
        .wait_until("the new log", |seen| seen.text().contains("130000") && !seen.text().contains("late"));
    assert_eq!(scene.read("starts"), "\n\n");
    tui.keys("\x1b").wait_for("has been started again");
}

#[test]
fn habits_from_other_programs_work() {
    let model = Model::start([say("First."), say("Second.")]);
    let scene = Scene::asking(&model);
    assert_eq!(scene.peri(&["exec", "--force breaks it"], "").stdout, "First.\n");
    let scene = scene.flags(&["--resume"]);
    let mut tui = scene.in_terminal(PERI, &scene.flags);
    tui.wait_for("--force breaks it");
    tui.keys("/status\r").wait_for("Approval: ask");
    tui.keys("one").burst("\x1b[13;2u").keys("two\r").wait_for("Second.");
    assert_eq!(model.last().said_by("user"), ["one\ntwo"]);
}

#[test]
fn the_line_interface_prints_an_approved_diff_once() {
    let model = Model::start([crate::files::write("new", "one line\n")]);
    let scene = Scene::asking(&model).flags(&["--plain", "go"]);
    let mut terminal = scene.in_terminal(PERI, &scene.flags);
    terminal.wait_for("y = yes");
    // An answer that comes too soon after the question is not taken.
    eventually("the answer to count", PATIENCE, || {
        terminal.keys("y\r").watch(PATIENCE / 30, |seen| seen.text().contains("Done.")).is_ok()
    });
    assert_eq!(terminal.wait_for("Done.").matches("+one line").count(), 1);
}

#[test]
fn the_line_interface_shows_a_typed_commands_lines_as_they_come_and_once() {
    let scene = Scene::new().flags(&["--plain"]);
    let mut terminal = scene.in_terminal(PERI, &scene.flags);
    terminal.wait_for("/help lists");
    terminal.keys("!seq 700 702; until [ -e go ]; do sleep 0.01; done; seq 703 799\r").wait_for("702\n");
    scene.write("go", "");
    terminal.wait_for("[exit 0");
    let written = terminal.written();
    let numbers = written.lines().filter_map(|line| line.trim().parse::<u32>().ok());
    assert!(numbers.filter(|number| *number > 700).eq(701..800), "{written}");
}

#[test]
fn the_start_of_a_long_transcript_can_still_be_searched_and_read() {
    let model = Model::start((0..300).map(|index| run(&format!("printf 'out-%s- %0300d\\n' {index} 0"))));
    let scene = Scene::trusting(&model);
    let mut tui = scene.tui();
    has!(tui.enter("go").wait_for("Done."); ! "out-1-");
    has!(tui.keys("\x06\x1b[200~out-1-\x1b[201~").wait_for("out-1- "), "out-2- ");
}
