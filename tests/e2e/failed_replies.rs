//! Replies that fail, are refused or go round in circles, and conversations that do not fit.

use serde_json::{Value, json};

use crate::providers::{ANTHROPIC, Api, COMPAT, GEMINI, OPENAI, OPENROUTER};
use crate::support::*;

/// A reply with some text and a whole call, whose normal ending is replaced by `ending`.
fn ending_in(api: Api, ending: &str) -> Step {
    let (path, normal) = match api.provider {
        "anthropic" => ("/messages", r#""stop_reason":"tool_use""#),
        "gemini" => ("generatecontent", r#""finishReason":"STOP""#),
        "openai" => ("/responses", r#""status":"completed","output""#),
        _ => ("/chat", r#""finish_reason":"tool_calls""#),
    };
    let reply = wire::reply(
        path,
        1,
        "PARTIAL",
        &[("write_file".into(), json!({"path": "ran", "content": "PARTIAL"}))],
    );
    assert!(reply.contains(normal), "{reply}");
    raw("200 OK", reply.replace(normal, ending))
}

fn error(status: &str, error: Value) -> Step {
    raw(status, json!({"error": error}).to_string())
}

#[test]
fn an_abnormal_ending_is_never_a_success_and_is_retried_if_it_may_pass() {
    let cases = [
        (OPENROUTER, r#""finish_reason":"error""#, true),
        (OPENROUTER, r#""finish_reason":"error","error":{"code":502,"message":"upstream broke"}"#, true),
        (COMPAT, r#""finish_reason":"abort""#, true),
        (COMPAT, r#""finish_reason":"something_new""#, false),
        (GEMINI, r#""finishReason":"MALFORMED_FUNCTION_CALL""#, true),
        (GEMINI, r#""finishReason":"RECITATION""#, true),
        (GEMINI, r#""finishReason":"LANGUAGE""#, false),
        (ANTHROPIC, r#""stop_reason":"something_new""#, false),
        (OPENAI, r#""status":"failed","error":{"code":"server_error","message":"oops"},"output""#, true),
        (OPENAI, r#""status":"incomplete","incomplete_details":{"reason":"max_messages"},"output""#, false),
    ];
    for (api, ending, may_pass) in cases {
        for retries in [0, 1] {
            let model = Model::start([ending_in(api, ending), say("Whole.")]);
            let scene = api.scene(&model).flags(&["--set", &format!("model-retries={retries}")]);
            let finished = scene.peri(&["exec", "go"], "");
            let expected = if may_pass && retries == 1 { (Some(0), "Whole.\n") } else { (Some(1), "") };
            assert_eq!((finished.code, finished.stdout.as_str()), expected, "{ending}: {}", finished.stderr);
            assert!(!scene.exists("ran"), "{ending}");
        }
    }
}

#[test]
fn a_refusal_is_shown_runs_nothing_and_leaves_later_requests_clean() {
    let words = json!({"type": "message", "id": "m", "role": "assistant", "content": [{"type": "refusal", "refusal": "I cannot."}]});
    let in_words = wire::stream(vec![
        json!({"type": "response.output_item.done", "output_index": 0, "item": words}),
        json!({"type": "response.completed", "response": {"status": "completed", "output": [words]}}),
    ]);
    let cases = [
        (
            ANTHROPIC,
            ending_in(ANTHROPIC, r#""stop_reason":"refusal","stop_details":{"explanation":"Too risky."}"#),
            "Too risky",
        ),
        (GEMINI, ending_in(GEMINI, r#""finishReason":"SAFETY""#), "filter"),
        (
            GEMINI,
            raw("200 OK", wire::stream(vec![json!({"promptFeedback": {"blockReason": "OTHER"}})])),
            "blocked",
        ),
        (COMPAT, ending_in(COMPAT, r#""finish_reason":"content_filter""#), "filter"),
        (
            COMPAT,
            raw("200 OK", wire::reply("", 1, "I cannot.", &[]).replace("content", "refusal")),
            "I cannot",
        ),
        (OPENAI, raw("200 OK", in_words), "I cannot"),
        (
            OPENAI,
            error("400 -", json!({"code": "content_filter", "message": "It was filtered."})),
            "filtered",
        ),
    ];
    for (api, refusal, reason) in cases {
        let model = Model::start([say("Earlier."), refusal]);
        let scene = api.scene(&model);
        let finished = scene.peri(&["--plain"], "harmless\nTRIGGER\nagain");
        has!(finished.stdout, "error: the model refused: ", reason, "Done.");
        assert!(finished.code == Some(1) && !scene.exists("ran"));
        has!(model.last().text(), "harmless", "Earlier.", "again"; ! "TRIGGER", "PARTIAL", "I cannot");
        has!(scene.peri(&["--plain", "--continue"], "more").stdout, "> TRIGGER", "The model refused");
        has!(model.last().text(), "harmless", "more"; ! "TRIGGER", "PARTIAL");
    }
}

#[test]
fn a_refused_result_is_withheld_first_and_then_its_whole_turn() {
    let refusal = || ending_in(COMPAT, r#""finish_reason":"content_filter""#);
    let model =
        Model::start([say("Earlier."), crate::files::read("f"), refusal(), refusal()]).strict(strict::chat);
    let scene = COMPAT.scene(&model);
    scene.write("f", "TRIGGER");
    scene.plain("harmless\nthe task\ngo on\nsomething else");
    has!(model.request(3).text(), "the task", "its result is left out", "go on"; ! "TRIGGER");
    has!(model.request(4).text(), "harmless", "something else"; ! "the task", "go on");
}

#[test]
fn the_servers_word_on_retrying_is_followed() {
    let retry_info = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.02s"}]);
    let cases = [
        (error("429 -", json!({"message": "Slow.", "details": retry_info})), Some("20ms")),
        (error("429 -", json!({"message": "Please try again in 0.03s."})), Some("30ms")),
        (error("429 -\r\nretry-after-ms: 40\r\nretry-after: 9", json!("slow")), Some("40ms")),
        (error("400 -\r\nx-should-retry: true\r\nretry-after: 0", json!("odd")), Some("0ms")),
        (error("500 -\r\nx-should-retry: false", json!("broken")), None),
        (error("429 -", json!({"code": "insufficient_quota", "message": "Pay."})), None),
    ];
    for (failure, wait) in cases {
        let model = Model::start([failure]);
        let finished = COMPAT.scene(&model).peri(&["exec", "go"], "");
        assert_eq!(model.requests().len(), 1 + usize::from(wait.is_some()), "{}", finished.stderr);
        has!(finished.stderr, wait.map_or("error: ".into(), |wait| format!("Trying again in {wait} ")));
    }
}

#[test]
fn an_errors_inner_message_is_shown_and_its_body_is_bounded() {
    let inner =
        json!({"raw": json!({"error": {"message": "bad tool name"}}).to_string(), "provider_name": "Acme"});
    let model =
        Model::start([error("400 -", json!({"message": "Provider returned error", "metadata": inner}))]);
    has!(OPENROUTER.scene(&model).peri(&["exec", "go"], "").stderr, "(Acme: bad tool name)");

    // A body that never ends: peri can finish only by ceasing to read it.
    let model = Model::start([Step::Endless("400 -".into())]);
    let stderr = COMPAT.scene(&model).peri(&["exec", "go"], "").stderr;
    assert!(stderr.contains("answered 400: xxx") && stderr.len() < 1000, "{stderr}");
}

#[test]
fn a_rejection_in_unknown_words_gets_one_compaction_if_the_request_is_large() {
    let odd = || error("400 -", json!("E1042"));
    let long = || say(&"long ".repeat(9000));
    let cases = [
        (vec![long(), odd(), say("NOTES")], 4, "Done."),
        (vec![long(), odd(), say("NOTES"), odd()], 4, "error: compat answered 400: E1042"),
        (vec![say("Short."), odd()], 2, "error: compat answered 400: E1042"),
    ];
    for (steps, requests, ending) in cases {
        let model = Model::start(steps);
        has!(COMPAT.scene(&model).flags(&["--set", "context-window=24000"]).plain("first\nsecond"), ending);
        assert_eq!(model.requests().len(), requests);
    }
}

#[test]
fn a_summary_that_was_cut_off_is_never_kept() {
    let cut_off = || raw("200 OK", wire::reply("", 1, "HALF A NOTE", &[]).replace("\"stop\"", "\"length\""));
    let long = || say(&"long ".repeat(900));
    let model =
        Model::start([long(), long(), cut_off(), cut_off(), say("Fine."), cut_off(), say("WHOLE NOTES")]);
    let scene = COMPAT.scene(&model);
    let printed =
        scene.plain("first\nnever touch main\n/compact\nthird\n/compact Keep the API names\nfourth");
    has!(printed, "the conversation is unchanged: it was cut off");
    has!(model.request(4).text(), "never touch main"; ! "HALF A NOTE");
    has!(model.request(6).text(), "Keep the API names", "write at most");
    has!(model.last().text(), "WHOLE NOTES"; ! "HALF A NOTE");
}

#[test]
fn the_users_rules_reach_the_summariser_however_much_surrounds_them() {
    let model = Model::start((0..41).map(|_| say(&"long ".repeat(900))));
    let script = format!("{0}never touch main\n{0}/set context-window 5000\n/compact", "more\n".repeat(20));
    COMPAT.scene(&model).plain(&script);
    has!(model.last().text(), "Write only the notes", "never touch main");
    assert!(model.last().said_by("user")[0].len() <= 7600);
}

#[test]
fn when_compaction_cannot_make_room_the_turn_stops_and_names_the_cause() {
    let model = Model::start([]);
    let scene = COMPAT.scene(&model).flags(&["--set", "context-window=8000"]);
    let finished = scene.peri(&["exec"], "word ".repeat(20_000));
    has!(finished.stderr, "window of 8000 tokens", "filled by your message (about 33");
    scene.write("AGENTS.md", "rule ".repeat(20_000));
    has!(scene.peri(&["exec", "go"], "").stderr, "filled by the instructions in AGENTS.md");
    assert_eq!((finished.code, model.requests().len()), (Some(1), 0));

    let model = Model::start([error("400 -", json!("input is too long"))]);
    let stderr = COMPAT.scene(&model).peri(&["exec", "go"], "").stderr;
    has!(stderr, "filled by peri's own prompt and tools", "The provider said: input is too long");
}

#[test]
fn a_cycle_without_progress_is_warned_of_and_then_stopped() {
    let cut_off =
        || raw("200 OK", std::fs::read("tests/fixtures/streams/chat-tool-call-truncated.sse").unwrap());
    let alternating = |n| if n % 2 == 0 { crate::files::read("missing") } else { run("echo same") };
    let model = |step: &dyn Fn(usize) -> Step| Model::start((0..400).map(step));
    let cycles = [
        (model(&|n| run("no-such-program").with(json!({"description": format!("Try {n}")}))), 3, 6),
        (model(&|_| cut_off()), 3, 6),
        (model(&alternating), 6, 12),
        (model(&|_| run("echo same")), 6, 12),
    ];
    for (model, warned_after, stopped_after) in cycles {
        let finished = COMPAT.scene(&model).peri(&["exec", "go"], "");
        has!(finished.stderr, "error: the turn was stopped, because the model made the same");
        assert_eq!((finished.code, model.requests().len()), (Some(1), stopped_after));
        let warned =
            model.requests().iter().position(|request| request.text().contains("Do something different"));
        assert_eq!(warned, Some(warned_after));
    }
}

#[test]
#[cfg(unix)]
fn progress_waiting_and_a_change_of_course_are_not_loops() {
    let waits = (0..20).map(|_| task("wait", json!({"timeout_seconds": 0.01})));
    let growth = (0..20).map(|_| run("echo x >> f; wc -l <f"));
    let steps = [background("sleep 600")].into_iter().chain(waits).chain(growth);
    has!(COMPAT.scene(&Model::start(steps)).exec().stderr; ! "the same");

    let failing = || (0..5).map(|_| run("false"));
    let model = Model::start(failing().chain([run("true")]).chain(failing()));
    COMPAT.scene(&model).exec();

    let model = Model::start([calls(
        [(); 40].map(|()| ("run_shell_command", json!({"command": "echo >>f; false"}))),
    )]);
    let scene = COMPAT.scene(&model);
    scene.exec();
    assert_eq!((scene.read("f").len(), model.results().len()), (6, 40));
}

#[test]
fn max_calls_bounds_a_turn_with_its_child_agents() {
    let write = |n: usize| call("write_file", json!({"path": format!("f{n}"), "content": "x"}));
    let model =
        Model::start([write(0), call("delegate", json!({"task": "more"})), write(1), write(2), write(3)]);
    let scene = COMPAT.scene(&model).flags(&["--set", "max-calls=3"]);
    let finished = scene.peri(&["exec", "go"], "");
    has!(finished.stderr, "error: the turn was stopped", "the 3 tool calls that max-calls allows");
    assert_eq!((finished.code, scene.files("work").len()), (Some(1), 2));

    model.add([write(4), write(5), write(6), say("Within."), write(7), write(8), write(9)]);
    has!(scene.plain("one\ntwo"), "Within.", "Done."; ! "error");
}

#[test]
#[cfg(unix)]
fn a_failing_command_whose_count_moves_is_not_a_loop() {
    let step = || run("echo >>done; echo $((9 - $(wc -l <done))) migrations remaining in 0.$$s; false");
    let model = Model::start((0..8).map(|_| step()));
    let finished = Scene::trusting(&model).exec();
    has!(finished.stderr; ! "same call");
    has!(model.results()[7], "1 migrations remaining");
}

#[test]
fn a_chat_stream_from_a_responses_address_is_a_failure() {
    let model = Model::start([raw("200 OK\r\ncontent-type: text/event-stream", wire::chat_text("hi"))]);
    let scene = Scene::new().env("OPENAI_API_KEY", "dummy");
    let finished = scene.peri(
        &["--model", "openai/gpt-7", "--base-url", &model.url, "--set", "model-retries=0", "exec", "hi"],
        "",
    );
    assert_eq!(finished.code, Some(1), "{}", finished.stderr);
}

#[test]
fn a_refused_summary_does_not_block_a_request_that_fits() {
    let refusal = wire::stream(vec![
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "content_filter"}]}),
    ]);
    let long = wire::stream(vec![json!({
        "choices": [{"index": 0, "delta": {"content": "long ".repeat(4000)}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 12_000, "completion_tokens": 5000, "total_tokens": 17_000},
    })]);
    let stream = |body| raw("200 OK\r\ncontent-type: text/event-stream", body);
    let model = Model::start([stream(long), stream(refusal), say("Still here.")]);
    let printed =
        Scene::new().with_model(&model).flags(&["--set", "context-window=20000"]).plain("one\ntwo\n");
    has!(printed, "the model refused to write one", "Still here.");
}

#[test]
fn a_web_page_in_place_of_an_answer_is_named_by_its_title() {
    let page = "<!DOCTYPE html>\n<html><head><TITLE>Sign in</TITLE></head><body><p>Welcome</p></body></html>";
    let model = Model::start([raw("405 Method Not Allowed\r\nContent-Type: text/html", page)]);
    has!(Scene::trusting(&model).peri(&["exec", "go"], "").stderr, "a web page, \"Sign in\"", "address"; ! "<p>");
}
