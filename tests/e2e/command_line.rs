//! Arguments, `exec` and the line interface.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn exec_prints_only_the_answer_on_stdout() {
    let thinking_aloud = Step::Reply {
        text: "Let me look.".into(),
        calls: vec![("run_shell_command".into(), json!({"command": "echo progress"}))],
    };
    let model = Model::start([thinking_aloud, say("The answer.")]);
    let finished = Scene::trusting(&model).peri(&["exec", "summarise", "this"], "\u{feff}piped\r\ntext");
    assert_eq!((finished.stdout.as_str(), finished.code), ("The answer.\n", Some(0)));
    has!(finished.stderr, "Let me look.\n", "$ echo progress\nprogress\n[exit 0");
    assert_eq!(model.request(0).said_by("user"), ["summarise this\n\npiped\ntext"]);
}

#[test]
fn exec_json_is_one_event_a_line() {
    let model = Model::start([run("exit 3"), say("a\u{9b}b")]);
    let finished = Scene::trusting(&model).peri(&["exec", "--json", "go"], "");
    let events: Vec<Value> = finished.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let find = |kind: &str| events.iter().rfind(|event| event["type"] == kind).unwrap();
    assert_eq!(
        (&find("call_start")["command"], &find("call_end")["exit_code"]),
        (&json!("exit 3"), &json!(3))
    );
    assert_eq!((&find("text")["text"], &find("idle")["outcome"]), (&json!("a\u{9b}b"), &json!("done")));
    assert!(
        find("exited")["resume"].is_string()
            && finished.stderr.is_empty()
            && !finished.stdout.contains('\u{9b}')
    );
}

#[test]
fn piped_stdin_is_a_prompt_and_never_a_command() {
    let model = Model::start([]);
    let scene = Scene::trusting(&model);
    assert_eq!(scene.peri(&[], "!echo x > x\n/quit\n").stdout, "Done.\n");
    assert_eq!(model.last().said_by("user"), ["!echo x > x\n/quit\n"]);
    assert!(!scene.exists("x"));
}

#[test]
fn failures_have_a_cause_and_a_non_zero_exit() {
    let cases: [(&[&str], &str); 8] = [
        (&["exec", "go"], "no model is connected"),
        (&["exec"], "there is no prompt"),
        (&["exec", "go", "--model", "antropic/x"], "did you mean `anthropic`"),
        (&["exec", "go", "--model", "OpenAI/x"], "set OPENAI_API_KEY"),
        (&["exec", "go", "--model", "compat/x"], "--base-url"),
        (&["exec", "go", "--model", "compat/x", "--base-url", "localhost:1"], "starts with http://"),
        (&["exec", "go", "-C", "missing"], "cannot work in missing"),
        (&["--plain", "--continue"], "no saved conversation"),
    ];
    for (args, cause) in cases {
        let finished = Scene::new().peri(args, "");
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{args:?}");
        has!(finished.stderr, cause);
    }
    has!(Scene::new().peri(&["exec"], vec![b'x'; 17 << 20]).stderr, "limit of 16 MiB");
}

#[test]
fn without_a_model_commands_still_work() {
    let finished = Scene::new().peri(&["--plain"], "\u{feff}!echo hi\r\n\r\n/HELP\r\n/shel\r\nhello");
    has!(finished.stdout, "\nhi\n", "/shell [use", "did you mean /shell?", "Choose one with /model");
    assert_eq!(finished.code, Some(1));
}

#[test]
fn nothing_is_sent_until_the_user_asks_and_a_path_is_a_message() {
    let model = Model::start([]);
    let scene = Scene::new().with_model(&model);
    scene.plain("/shell\n/model\n!echo hi\n/set");
    assert_eq!(model.requests().len(), 0);
    scene.plain("/usr/bin/thing is broken");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let mut child = Scene::new()
        .command(&["completions", "zsh"])
        .current_dir(".")
        .stdout(std::io::pipe().unwrap().1)
        .spawn()
        .unwrap();
    assert!(child.wait().unwrap().success());
    has!(Scene::new().peri(&["completions", "bash"], "").stdout, "--approve", "exec");
}
