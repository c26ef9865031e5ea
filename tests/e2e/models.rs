//! Providers, wire formats, odd streams and retries.

use serde_json::{Value, json};

#[cfg(unix)]
use crate::files::{edit, read};
use crate::support::*;

pub const KEYS: [(&str, &str); 4] = [
    ("PERI_API_KEY", "made-up-compat-key"),
    ("OPENAI_API_KEY", "made-up-openai-key"),
    ("ANTHROPIC_API_KEY", "made-up-anthropic-key"),
    ("GEMINI_API_KEY", "made-up-gemini-key"),
];

pub fn speaking(name: &str, model: &Model) -> Scene {
    let url = if name.starts_with("gemini") { model.url.trim_end_matches("/v1") } else { &model.url };
    let scene = Scene::new().flags(&["--model", name, "--base-url", url, "--approve", "all"]);
    KEYS.iter().fold(scene, |scene, (variable, key)| scene.env(variable, key))
}

fn chunks(chunks: &[Value]) -> Step {
    raw(
        "200 OK",
        chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n",
    )
}

fn tool_chunk(calls: Value, finish: &str) -> Step {
    chunks(&[
        json!({"choices": [{"delta": {"tool_calls": calls}}]}),
        json!({"choices": [{"delta": {}, "finish_reason": finish}]}),
    ])
}

/// Fixes a failing test from start to finish, and returns the last request, having checked which key it carried.
#[cfg(unix)]
fn fix_a_bug(name: &str, key: &str) -> (String, Value) {
    let model = Model::start([
        run("sh test.sh"),
        read("add.sh"),
        edit("add.sh", "$1 - $2", "$1 + $2"),
        run("sh test.sh"),
        say("Fixed."),
    ]);
    let scene = speaking(name, &model).flags(&["--set", "reasoning-effort=high"]);
    scene.write("add.sh", "add() { echo $(($1 - $2)); }\n");
    scene.write("test.sh", ". ./add.sh; [ $(add 2 2) = 4 ] && echo PASSED || { echo FAILED; exit 1; }\n");
    assert_eq!(scene.exec().stdout, "Fixed.\n");
    let last = model.last();
    has!(last.text(), "FAILED", "PASSED");
    KEYS.iter()
        .for_each(|(_, value)| assert_eq!(last.head.contains(value), value.contains(key), "{}", last.head));
    (last.head.clone(), last.body.clone())
}

#[test]
#[cfg(unix)]
fn chat_completions() {
    let (head, body) = fix_a_bug("compat/mock", "compat");
    has!(head, "post /v1/chat/completions ", "authorization: bearer made-up");
    let (call, result) = (&body["messages"][2]["tool_calls"][0], &body["messages"][3]);
    assert_eq!(
        [&body["model"], &body["stream"], &body["reasoning_effort"]],
        [&json!("mock"), &json!(true), &json!("high")]
    );
    assert_eq!(
        [&body["tools"][0]["type"], &body["tools"][0]["function"]["parameters"]["required"][0]],
        ["function", "command"]
    );
    assert_eq!([&call["id"], &call["function"]["arguments"]], ["call_1_0", r#"{"command":"sh test.sh"}"#]);
    assert_eq!([&result["role"], &result["tool_call_id"]], ["tool", "call_1_0"]);
}

#[test]
#[cfg(unix)]
fn responses() {
    let (head, body) = fix_a_bug("openai/gpt-5.5", "openai");
    has!(head, "post /v1/responses ", "authorization: bearer made-up");
    let input = &body["input"];
    assert_eq!([&body["store"], &body["tools"][0]["strict"]], [false, false]);
    assert_eq!(
        [&body["reasoning"]["effort"], &body["include"][0], &body["tools"][0]["name"]],
        ["high", "reasoning.encrypted_content", "run_shell_command"]
    );
    assert_eq!(
        [&input[1]["encrypted_content"], &input[2]["type"], &input[3]["type"]],
        ["signature1", "function_call", "function_call_output"]
    );
    assert_eq!([&input[2]["call_id"], &input[3]["call_id"]], ["call_1_0", "call_1_0"]);
    has!(body["instructions"].as_str().unwrap(), "Execution context");
}

#[test]
#[cfg(unix)]
fn anthropic() {
    let (head, body) = fix_a_bug("anthropic/claude-sonnet-5-5", "anthropic");
    has!(head, "post /v1/messages ", "x-api-key: made-up", "anthropic-version: 2023-06-01");
    let (said, result) = (&body["messages"][1]["content"], &body["messages"][2]["content"][0]);
    assert_eq!(
        [&body["cache_control"]["type"], &body["tools"][0]["input_schema"]["type"]],
        ["ephemeral", "object"]
    );
    assert_eq!(said[0], json!({"type": "thinking", "thinking": "Hm.", "signature": "signature1"}));
    assert_eq!(
        [&said[1]["type"], &said[1]["input"]["command"], &result["type"], &result["tool_use_id"]],
        ["tool_use", "sh test.sh", "tool_result", "call_1_0"]
    );
    assert_eq!(body["max_tokens"], 128_000);
    has!(body["system"].to_string(), "Execution context");
}

#[test]
#[cfg(unix)]
fn gemini() {
    let (head, body) = fix_a_bug("gemini/gemini-2.5-pro", "gemini");
    has!(head, "post /v1beta/models/gemini-2.5-pro:streamgeneratecontent?alt=sse");
    let (said, result) = (&body["contents"][1], &body["contents"][2]);
    assert_eq!(
        [
            &said["role"],
            &said["parts"][0]["thoughtSignature"],
            &said["parts"][0]["functionCall"]["args"]["command"]
        ],
        ["model", "signature001", "sh test.sh"]
    );
    assert_eq!(
        [&result["role"], &result["parts"][0]["functionResponse"]["name"]],
        ["user", "run_shell_command"]
    );
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["name"], "run_shell_command");
    has!(body["systemInstruction"].to_string(), "Execution context");
}

#[test]
fn recorded_streams() {
    let recording =
        |name: String| raw("200 OK", std::fs::read(format!("tests/fixtures/streams/{name}.sse")).unwrap());
    for (dialect, name) in [("chat", "compat/m"), ("messages", "anthropic/m"), ("responses", "openai/m")] {
        for (kind, calls) in
            [("text", 0), ("reasoning", 0), ("reasoning-only", 0), ("tool-call", 1), ("parallel", 2)]
        {
            let model = Model::start([
                recording(format!("{dialect}-{kind}")),
                recording(format!("{dialect}-after-tool-result")),
            ]);
            let finished = speaking(name, &model).peri(&["exec", "--json", "go"], "");
            let count = |kind: &str| finished.stdout.matches(&format!("\"type\":\"{kind}\"")).count();
            assert_eq!(
                (count("call_end"), count("reasoning") > 0),
                (calls, kind.starts_with("reasoning")),
                "{dialect}-{kind}: {}",
                finished.stdout
            );
            assert!(
                kind == "reasoning-only" || (count("text") > 0 && finished.code == Some(0)),
                "{dialect}-{kind}: {}",
                finished.stdout
            );
        }
    }
}

#[test]
fn cut_off_arguments_are_never_repaired_or_run() {
    let model = Model::start([raw(
        "200 OK",
        std::fs::read("tests/fixtures/streams/chat-tool-call-truncated.sse").unwrap(),
    )]);
    has!(Scene::trusting(&model).exec().stderr; ! "one two");
    has!(model.results()[0], "were cut off");
    assert_eq!(model.last().body["messages"][2]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[test]
fn odd_but_complete_calls_run() {
    let echo = |word: &str| json!({"name": "run_shell_command", "arguments": format!(r#"{{"command":"echo {word}"}}"#)});
    let model = Model::start([
        tool_chunk(
            json!([{"id": "a", "function": echo("one")}, {"id": "b", "function": echo("two")}]),
            "stop",
        ),
        tool_chunk(json!([{"index": 0, "function": echo("three")}]), "length"),
        tool_chunk(json!([{"index": 0, "id": "c", "function": echo("four")}]), "eos_token"),
        tool_chunk(
            json!([{"index": 0, "id": "c", "function": {"name": "run_shell_command", "arguments": ""}}]),
            "tool_calls",
        ),
    ]);
    Scene::trusting(&model).exec();
    assert_eq!(model.results().len(), 5);
    model
        .results()
        .iter()
        .zip(["one", "two", "three", "four", "missing field `command`"])
        .for_each(|(result, expected)| has!(result, expected));
    let ids = |request: usize| {
        model.request(request).body["messages"]
            .as_array()
            .map(|messages| [messages[5]["tool_calls"][0]["id"].clone(), messages[6]["tool_call_id"].clone()])
            .unwrap()
    };
    assert!(
        ids(2)[0].as_str().is_some_and(|id| !id.is_empty()) && ids(2)[0] == ids(2)[1] && ids(2) == ids(4)
    );
}

#[test]
fn noise_in_a_stream_is_not_an_error() {
    let body = ": ping\r\n\r\ndata: {\"choices\":[{\"index\":0}]}\r\n\r\ndata: {}\r\n\r\ndata: {\"choices\":[{\"delta\":{\"content\":\"é測\"}}]}\r\n\r\ndata: [DONE]\r\n\r\n";
    let model = Model::start([Step::Raw { head: "200 OK".into(), body: body.into(), piece: 1 }]);
    let finished = Scene::trusting(&model).exec();
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("é測\n", ""));
}

#[test]
fn passing_failures_are_retried_visibly_and_nothing_runs_twice() {
    let call_then_error = chunks(&[
        json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "run_shell_command", "arguments": "{\"command\":\"echo x >> ran\"}"}}]}}]}),
        json!({"error": {"message": "busy", "code": 503}}),
    ]);
    let dropped = raw("200 OK", "data: {\"choices\":[{\"delta\":{\"content\":\"cut\"}}]}\n\n");
    let model = Model::start([
        call_then_error,
        raw("429 Too Many\r\nRetry-After: 0", "slow down"),
        run("echo x >> ran"),
        Step::Stall,
        dropped,
        say("Whole."),
    ]);
    let scene = Scene::trusting(&model).flags(&["--set", "model-stall-seconds=1"]);
    let finished = scene.exec();
    has!(
        finished.stderr,
        "503: busy. Trying again",
        "429: slow down",
        "again in 0ms (2 of 5)",
        "went silent",
        "ended early"
    );
    assert_eq!((finished.stdout.as_str(), scene.read("ran").lines().count()), ("Whole.\n", 1));
}

#[test]
fn retry_after_is_waited_for() {
    let model = Model::start([raw("503 Busy\r\nRetry-After: 1", "busy")]);
    Scene::trusting(&model).exec();
    assert!((model.request(1).arrived - model.request(0).arrived).as_secs() >= 1);
}

#[test]
fn lasting_failures_say_so_at_once_and_retries_are_bounded() {
    let failing = |head: &str, body: &str| (0..9).map(|_| raw(head, body)).collect::<Vec<_>>();
    let elsewhere = Model::start([]);
    let delta = |delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    let arguments = |text: &str| {
        delta(
            json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "read_file", "arguments": text}}]}),
        )
    };
    let cases = [
        (
            failing("401 No", r#"{"error":{"message":"bad key made-up-compat-key"}}"#),
            1,
            "bad key [masked PERI_API_KEY]. Check the key in PERI_API_KEY",
        ),
        (failing("404 No", r#"{"error":"no such model"}"#), 1, "Check the model's name, compat/mock"),
        (failing("500 Oops\r\nRetry-After: 0", "oops"), 6, "500: oops"),
        (failing("429 No\r\nRetry-After: 7200", "later"), 1, "asks to wait 2h00m"),
        (failing(&format!("307 Go\r\nLocation: {}", elsewhere.url), ""), 1, "307"),
        (vec![raw("200 OK", format!("data: {}", "x".repeat(17 << 20)))], 1, "16 MiB for one event"),
        (vec![raw("200 OK", delta(json!({"content": "x".repeat(1 << 20)})).repeat(17))], 1, "16 MiB of text"),
        (vec![raw("200 OK", arguments(&"[".repeat(100)).repeat(2))], 1, "128 levels"),
    ];
    for (steps, requests, message) in cases {
        let model = Model::start(steps);
        let finished = speaking("compat/mock", &model).peri(&["exec", "go"], "");
        has!(finished.stderr, message);
        assert_eq!((finished.code, model.requests().len()), (Some(1), requests), "{message}");
    }
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn proxy_variables_are_honoured() {
    let proxy = Model::start([]);
    let scene = Scene::new().env("HTTP_PROXY", proxy.url.trim_end_matches("/v1")).flags(&[
        "--model",
        "compat/m",
        "--base-url",
        "http://model.invalid/v1",
    ]);
    scene.exec();
    has!(proxy.last().head, "post http://model.invalid/v1/chat/completions");
}

#[test]
fn the_start_of_a_request_is_the_same_between_turns() {
    let model = Model::start([run("echo hi")]);
    Scene::trusting(&model).plain("one\n!echo x\ntwo\nthree");
    for pair in model.requests().windows(2) {
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
        assert!(
            pair[1].body["messages"]
                .as_array()
                .unwrap()
                .starts_with(pair[0].body["messages"].as_array().unwrap())
        );
    }
    assert!(model.request(0).text().len() < 8000);
}

#[test]
fn model_lists_switches_in_mid_conversation_and_saves_the_choice() {
    let (first, second) = (
        Model::start([say("From the first.")]),
        Model::start([]).listing(include_str!("../fixtures/streams/models.response.json").parse().unwrap()),
    );
    let scene = speaking("anthropic/claude-sonnet-5-5", &first);
    let settings = scene.user_settings("# keep me\nmodel = \"ollama/old\" # and me\n");
    let printed = scene.plain(&format!(
        "one\n/model\n/model groq/x\n/model {0}\n/model compat/smollm2 {0}\ntwo",
        second.url
    ));
    has!(
        printed,
        "ANTHROPIC_API_KEY is set",
        "set OPENROUTER_API_KEY",
        "ollama",
        "groq needs a key",
        "  smollm2\n"
    );
    has!(second.last().text(), "smollm2", "From the first."; ! "signature1");
    assert_eq!(
        std::fs::read_to_string(settings).unwrap(),
        format!("# keep me\nmodel = \"compat/smollm2\" # and me\nbase-url = \"{}\"\n", second.url)
    );

    // The saved address was the compat server's, so another provider's key must not go there.
    let mut scene = scene;
    scene.flags.clear();
    has!(scene.peri(&["--plain", "--model", "openai/x"], "/set base-url").stdout, "(not set)");
}
