//! What a conversation costs: caching, steps in price, and the figure on the status line.

use serde_json::json;

use crate::providers::{ANTHROPIC, Api, OPENAI, OPENROUTER, usage};
use crate::support::*;

#[test]
fn requests_share_a_cache_key_and_a_summary_is_not_cached() {
    for api in [OPENAI, ANTHROPIC, OPENROUTER] {
        let model = Model::start([say(&"long ".repeat(900)), say("Short.")]);
        let scene = api.scene(&model);
        scene.plain("first\nsecond\n/compact");
        scene.peri(&["--plain", "--continue"], "third\n/new\nfourth");
        let [first, second, summary, resumed, fresh] = [0, 1, 2, 3, 4].map(|index| model.request(index));
        has!(summary.text(), "Write only the notes"; ! "cache_control", "prompt_cache_key");
        if api.provider == "openai" {
            let key = |request: &Request| request.body["prompt_cache_key"].as_str().unwrap().to_owned();
            assert!(
                key(&first) == key(&second) && key(&first) == key(&resumed) && key(&first) != key(&fresh)
            );
            assert_eq!(summary.body["prompt_cache_options"], json!({"mode": "explicit"}));
        } else {
            has!(resumed.text(), "cache_control");
        }
    }
}

/// An answer from OpenAI that says that the request had `tokens` tokens.
fn answer_after(tokens: u64) -> Step {
    let reply = wire::reply("post /responses", 1, &"long ".repeat(900), &[]);
    raw("200 OK", reply.replace(r#""input_tokens":1000"#, &format!(r#""input_tokens":{tokens}"#)))
}

#[test]
fn compaction_comes_before_a_step_in_price_unless_a_window_is_set() {
    let cases: [(Api, u64, &[&str], bool); 4] = [
        (OPENAI, 200_000, &[], false),
        (OPENAI, 260_000, &[], true),
        (OPENAI.with("gpt-5.5"), 260_000, &[], true),
        (OPENAI, 260_000, &["--set", "context-window=1000000"], false),
    ];
    for (api, tokens, flags, compacts) in cases {
        let model = Model::start([answer_after(tokens)]);
        assert_eq!(api.scene(&model).flags(flags).plain("first\nsecond").contains("Summarising"), compacts);
    }
}

#[test]
fn the_cost_past_a_step_in_price_is_the_higher_one() {
    // GPT-5.5 costs $5 for a million tokens in and $30 out, and the reply has 10.
    for (tokens, dollars) in [(272_000, 1.36 + 0.0003), (300_000, 3.0 + 0.00045)] {
        let model = Model::start([answer_after(tokens)]);
        let usage = usage(&OPENAI.with("gpt-5.5").scene(&model).peri(&["exec", "--json", "go"], ""));
        assert!((usage["cost"].as_f64().unwrap() - dollars).abs() < 1e-9, "{usage}");
    }
}

#[test]
fn a_resumed_conversation_has_cost_what_its_child_agents_did_too() {
    let model = Model::start([call("delegate", json!({"task": "look"})), say("A report."), say("Done.")]);
    let scene = OPENAI.with("gpt-5.5").scene(&model);
    let cost = |arguments: &[&str]| usage(&scene.peri(arguments, ""))["cost"].as_f64().unwrap();
    let first = cost(&["exec", "--json", "go"]);
    has!(model.last().text(), "A report.");
    let resumed = cost(&["exec", "--json", "--continue", "more"]);
    // Three replies, and then a fourth of the same size.
    assert!(first > 0.0 && (resumed - first * 4.0 / 3.0).abs() < 1e-9, "{first} {resumed}");
}
