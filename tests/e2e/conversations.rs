//! Saved conversations, and long ones.

use std::path::PathBuf;

use crate::models::speaking;
use crate::support::*;

fn saved(scene: &Scene) -> Vec<PathBuf> {
    scene.files("home").into_iter().filter(|path| path.to_string_lossy().contains("conversations")).collect()
}

fn id_of(path: &std::path::Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

#[test]
fn continue_resume_and_new() {
    let model = Model::start([run("echo sh''own"), say("First answer.")]);
    let scene = Scene::trusting(&model);
    scene.plain("first question");
    let first = saved(&scene).remove(0);
    has!(
        scene.peri(&["--plain", "--continue"], "more\n/new\nfresh\n/resume").stdout,
        "> first question",
        "$ echo",
        "First answer.",
        "\n* fresh ",
        id_of(&first)
    );
    has!(
        model.request(2).text(),
        "first question",
        "First answer.",
        "shell choice and jobs from before were not restored",
        "more"
    );
    has!(model.request(3).text(); ! "first question");
    assert_eq!(scene.peri(&["exec", "--resume", &id_of(&first)[..8], "again"], "").stdout, "Done.\n");
    has!(model.last().text(), "more", "again"; ! "fresh\"");
    has!(
        scene.plain(&format!("/resume nope\n/resume {}", id_of(&first))),
        "no saved conversation has the ID",
        "> again"
    );
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&first.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn signatures_go_back_unchanged_after_resuming() {
    for name in ["openai/gpt-5.5", "anthropic/claude-sonnet-5-5", "gemini/gemini-2.5-pro"] {
        let model = Model::start([run("echo hi")]);
        let scene = speaking(name, &model);
        scene.exec();
        scene.peri(&["exec", "--continue", "more"], "");
        let history = |index: usize| {
            ["input", "messages", "contents"]
                .iter()
                .find_map(|key| model.request(index).body[key].as_array().cloned())
                .unwrap()
        };
        has!(model.request(2).text(), "signature");
        assert!(history(2).starts_with(&history(1)), "{name}");
    }
    let model =
        Model::start([raw("200 OK", std::fs::read("tests/fixtures/streams/chat-reasoning.sse").unwrap())]);
    let scene = Scene::trusting(&model);
    scene.exec();
    scene.peri(&["exec", "--continue", "more"], "");
    assert_eq!(model.last().body["messages"][2]["reasoning_content"], "2 + ");
}

#[test]
#[cfg(unix)]
fn after_an_interrupt_or_a_kill_each_call_has_one_result_and_none_runs_again() {
    for ending in [rustix::process::Signal::INT, rustix::process::Signal::KILL] {
        let both = ["echo once >>ran; echo $$ >pid; sleep 600", "touch second"]
            .map(|command| ("run_shell_command", serde_json::json!({"command": command})));
        let model = Model::start([calls(both)]);
        let scene = Scene::trusting(&model);
        let mut script = scene.script();
        script.send("go");
        scene.pid("pid");
        signal(script.pid(), ending);
        script.wait();
        for _ in 0..2 {
            assert_eq!(scene.peri(&["exec", "--continue", "more"], "").code, Some(0));
            assert_eq!(model.results().len(), 2);
        }
        assert!(scene.read("ran") == "once\n" && !scene.exists("second"));
    }
}

#[test]
fn a_file_cut_at_any_byte_opens_with_every_whole_record() {
    let model = Model::start([run("echo é"), say("Answer é.")]);
    let scene = Scene::trusting(&model);
    scene.exec();
    let path = saved(&scene).remove(0);
    let whole = std::fs::read(&path).unwrap();
    let ends: Vec<_> = memchr::memchr_iter(b'\n', &whole).collect();
    for cut in ends[1..].iter().flat_map(|end| [end - 9, *end, end + 1]) {
        std::fs::write(&path, &whole[..cut]).unwrap();
        scene.peri(&["exec", "--continue", "more"], "");
        assert_eq!(model.last().text().contains("Answer é."), cut >= ends[4]);
        assert_eq!(model.results().len(), usize::from(cut >= ends[2]));
        std::fs::read_to_string(&path)
            .unwrap()
            .lines()
            .for_each(|line| assert!(line.parse::<serde_json::Value>().is_ok(), "{line}"));
    }
}

#[test]
#[cfg(unix)]
fn two_hundred_kills_lose_no_completed_message() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let model = Model::start((0..30).map(|n| run(&format!("echo {n}"))));
        let scene = Scene::trusting(&model);
        let mut script = scene.script();
        script.send("go");
        model.request(random.usize(..3));
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..8000)));
        script.kill();
        // Whatever the model was sent had been completed.
        let sent = model.results();
        let again = Model::start([]);
        let mut scene = scene;
        scene.flags.clear();
        assert_eq!(scene.with_model(&again).peri(&["exec", "--continue", "more"], "").code, Some(0));
        assert!(
            again.results().starts_with(&sent)
                && again.results().len() == again.last().said_by("assistant").len()
        );
    }
}

#[test]
fn a_second_process_and_a_newer_format_leave_the_file_alone() {
    let model = Model::start([]);
    let scene = Scene::trusting(&model);
    let mut script = scene.script();
    script.send("go").until("Done.");
    has!(scene.peri(&["exec", "--continue", "x"], "").stderr, "is open in another peri");
    script.finish();
    let path = saved(&scene).remove(0);
    let newer = "{\"format\":3,\"more\":1}\n{\"unknown\":{}}\n{\"cut";
    std::fs::write(&path, newer).unwrap();
    has!(scene.peri(&["exec", "--continue", "x"], "").stderr, "saved by a newer peri (format 3");
    assert_eq!(std::fs::read_to_string(path).unwrap(), newer);
}

#[test]
fn the_sample_of_each_format_opens_whole_and_can_be_continued() {
    for format in [1, 2] {
        let model = Model::start([]);
        let scene = speaking("anthropic/claude-sonnet-5-5", &model);
        let data = if cfg!(windows) { ".config" } else { ".local/share" };
        let sample =
            std::fs::read_to_string(format!("tests/fixtures/conversation-format-{format}.jsonl")).unwrap();
        let path = format!("../home/{data}/periwinkle/conversations/elsewhere/f0f0f0f0f0f0.jsonl");
        scene.write(&path, &sample);
        let resume = |input: &str| scene.peri(&["--plain", "--resume", "f0f0"], input).stdout;
        assert_eq!(
            resume("/rewind").contains("a branch that you left, after  An abandoned idea"),
            format == 2
        );
        assert_eq!(scene.read(&path), sample);
        for printed in [resume("next"), resume("again")] {
            has!(printed, "> Fix the sum", "Bash $ git status -s", "Edit: add.sh\n@@", "+b", "Read: add.sh", "summarised here", "It is fixed.", "began in /project"; ! "damaged", "abandoned");
        }
        has!(model.last().text(), "Fix the sum", "The sum used a minus.", "\"signature\":\"c2ln\"", "It is fixed.", "job_00aa11", "next"; ! "git status -s", "abandoned");
        assert!(scene.read(&path).starts_with("{\"format\":2,"));
        has!(resume(""), "It is fixed.", "> again");
    }
}

#[test]
#[cfg(unix)]
fn a_migration_that_fails_leaves_the_original() {
    let model = Model::start([]);
    let scene = Scene::trusting(&model);
    let sample = include_str!("../fixtures/conversation-format-1.jsonl");
    let path = "../home/.local/share/periwinkle/conversations/elsewhere/f0f0f0f0f0f0.jsonl";
    scene.write(path, sample);
    let limited = ["-c", "ulimit -f 1; exec \"$@\"", "sh", PERI, "exec", "--resume", "f0f0", "go"];
    let output = scene.program("sh").args(limited).args(&scene.flags).output().unwrap();
    has!(String::from_utf8_lossy(&output.stderr), "could not be saved");
    assert_eq!(scene.read(path), sample);
}

#[test]
#[cfg(unix)]
fn a_full_disk_is_reported_once_and_the_work_goes_on() {
    let model = Model::start([run("seq 2000"), run("echo still-working")]);
    let scene = Scene::trusting(&model);
    // A limit on file size makes writes fail as a full disk does.
    let output = scene
        .program("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 4; exec \"$@\"", "sh", PERI, "exec", "go"])
        .args(&scene.flags)
        .output()
        .unwrap();
    assert_eq!(
        (
            String::from_utf8_lossy(&output.stderr).matches("Could not save the conversation").count(),
            &output.stdout[..]
        ),
        (1, &b"Done.\n"[..])
    );
    assert_eq!(scene.peri(&["exec", "--continue", "more"], "").code, Some(0));
}

#[cfg(unix)]
fn overflow() -> Step {
    raw("400 Bad", std::fs::read("tests/fixtures/streams/chat-overflow.response.json").unwrap())
}

#[test]
#[cfg(unix)]
fn compaction_keeps_the_task_recent_turns_and_running_jobs() {
    let ways: [(&[&str], &str, Vec<Step>); 3] = [
        (&[], "/compact\n", vec![]),
        (&[], "", vec![overflow()]),
        (&["--set", "context-window=5000"], "", vec![]),
    ];
    for (flags, command, before_summary) in ways {
        let model = Model::start([background("sleep 600"), run("seq 100000 101500"), say("Listed.")]);
        model.add([say(&"long ".repeat(1500))].into_iter().chain(before_summary).chain([say("THE NOTES")]));
        let scene = Scene::trusting(&model).flags(flags);
        scene.plain(&format!("the original task\nsecond\n{command}latest words"));
        let requests = model.requests();
        assert!(requests[requests.len() - 2].body["tools"].is_null(), "{flags:?} {command}");
        has!(model.last().text(), "the original task", "THE NOTES", "still running:\\njob_", "latest words"; ! "101400");
        has!(scene.stored_text(), "101400");
        scene.peri(&["exec", "--continue", "more"], "");
        has!(model.last().text(), "THE NOTES", "latest words"; ! "101400");
    }
}

#[test]
fn tokens_and_cost_are_reported() {
    let model = Model::start([]);
    let stdout = speaking("anthropic/claude-sonnet-5-5", &model).peri(&["exec", "--json", "go"], "").stdout;
    let status: serde_json::Value =
        stdout.lines().rfind(|line| line.contains("\"status\"")).unwrap().parse().unwrap();
    assert_eq!(status["usage"]["context_tokens"], 1010);
    assert!(
        status["usage"]["cost"].as_f64().unwrap() > 0.0
            && status["usage"]["context_window"].as_u64().unwrap() >= 200_000
    );
}

#[test]
#[cfg(unix)]
fn the_request_in_hand_outlasts_every_compaction() {
    let long = || run("seq 100000 101500");
    let model = Model::start([say("Deleted."), long(), long(), say("Halfway."), say("NOTES ONE")]);
    let scene = Scene::trusting(&model);
    scene.plain("delete the logs\nrename foo\n!seq 100000 101500\n/compact\n!seq 100000 101500");
    model.add([say("NOTES TWO")]);
    scene.peri(&["--plain", "--continue"], "/compact\ngo on");
    has!(model.last().text(), "delete the logs", "NOTES TWO", "before this point:\\nrename foo"; ! "NOTES ONE");
}

#[test]
#[cfg(unix)]
fn a_result_is_seen_before_it_is_summarised() {
    let model = Model::start([crate::files::read("big"), say("Read."), run("cat big")]);
    let scene = Scene::trusting(&model).flags(&["--set", "context-window=12000"]);
    scene.write("big", (0..1500).map(|n| format!("line {n} of a rather long file\n")).collect::<String>());
    scene.exec();
    let page = model.results().remove(0);
    let lines = page.matches("long file\n").count();
    assert!(
        page.len() <= 12_000 && page.ends_with(&format!("continue with offset {}]", lines + 1)),
        "{page}"
    );
    scene.exec();
    let results = model.results();
    has!(results[0], "line 0 ", "line 1499 ", "too long for the context window");
    assert!(model.requests().len() == 4 && results[0].len() < 13_000);

    // With no known window it is given up only when the server has refused it twice.
    let model = Model::start([run("seq 100000 101500"), overflow(), say("ONE"), overflow(), say("TWO")]);
    Scene::trusting(&model).exec();
    has!(model.request(3).text(), "ONE", "100700");
    has!(model.last().text(), "TWO", "Ask for less"; ! "100700");
}

#[test]
fn half_a_header_does_not_hide_the_conversation_before_it() {
    let model = Model::start([]);
    let scene = Scene::trusting(&model);
    scene.peri(&["exec", "earlier words"], "");
    std::fs::write(saved(&scene)[0].with_file_name("zzzzzzzzzzzz.jsonl"), "{\"form").unwrap();
    scene.peri(&["exec", "--continue", "more"], "");
    has!(model.last().text(), "earlier words", "more");
}
