//! Each provider's API, through a stand-in that refuses what the provider does, with models that the catalogue lacks.

use serde_json::{Value, json};

use crate::support::*;

#[derive(Clone, Copy)]
pub struct Api {
    pub provider: &'static str,
    /// Two models that are newer than the catalogue.
    models: [&'static str; 2],
    /// What follows the server's root in the base URL.
    path: &'static str,
    rules: Rules,
}

const fn api(provider: &'static str, models: [&'static str; 2], path: &'static str, rules: Rules) -> Api {
    Api { provider, models, path, rules }
}

pub const ANTHROPIC: Api = api("anthropic", ["claude-opus-5-6", "claude-sonnet-6"], "", strict::anthropic);
pub const OPENAI: Api = api("openai", ["gpt-6.2-sol", "gpt-7"], "/v1", strict::openai);
pub const GEMINI: Api = api("gemini", ["gemini-4-flash", "gemini-4-pro"], "", strict::gemini);
pub const OPENROUTER: Api = api("openrouter", ["anthropic/claude-opus-5-6", "acme/new"], "/v1", strict::chat);
pub const COMPAT: Api = api("compat", ["local-1", "local-2"], "/v1", strict::chat);
const AZURE: Api = api("azure", ["my-deployment", "gpt-7"], "", strict::azure);
const MISTRAL: Api = api("mistral", ["mistral-large-5", "devstral-4"], "", strict::mistral);
const OLLAMA: Api = api("ollama", ["qwen9", "gemma9:4b"], "/v1", strict::ollama);
#[cfg(unix)]
pub const APIS: [Api; 8] = [ANTHROPIC, OPENAI, AZURE, GEMINI, OPENROUTER, MISTRAL, OLLAMA, COMPAT];

impl Api {
    /// The same API with another model first.
    pub fn with(self, model: &'static str) -> Self {
        Self { models: [model, self.models[1]], ..self }
    }

    pub fn start(self, steps: impl IntoIterator<Item = Step>) -> Model {
        let ollamas =
            json!({"capabilities": ["tools", "thinking"], "model_info": {"qwen9.context_length": 262_144}});
        Model::start(steps).strict(self.rules).listing(if self.provider == "ollama" {
            ollamas
        } else {
            json!({})
        })
    }

    pub fn url(self, model: &Model) -> String {
        format!("{}{}", model.url.trim_end_matches("/v1"), self.path)
    }

    /// A scene that uses `model` as this provider, but has no key.
    pub fn keyless(self, model: &Model) -> Scene {
        let name = format!("{}/{}", self.provider, self.models[0]);
        Scene::new().flags(&["--model", &name, "--base-url", &self.url(model), "--approve", "all"])
    }

    pub fn scene(self, model: &Model) -> Scene {
        let providers = ["ANTHROPIC", "OPENAI", "AZURE_OPENAI", "GEMINI", "OPENROUTER", "MISTRAL"];
        let with_key =
            |scene: Scene, name| scene.env(&format!("{name}_API_KEY"), &format!("made-up-key-{name}"));
        providers.into_iter().fold(self.keyless(model), with_key)
    }

    /// The body of the one request that a turn makes with `settings`.
    #[track_caller]
    fn body(self, settings: &[&str], list: Value) -> Value {
        let model = Model::start([]).listing(list);
        let flags: Vec<_> = settings.iter().flat_map(|setting| ["--set", setting]).collect();
        self.scene(&model).flags(&flags).exec();
        model.last().body.clone()
    }
}

/// Calls, a shell switch, compaction, an interrupt, a resume after `AGENTS.md` has changed, a job's notice, and switches
/// to another model, to another provider and back. Returns the stand-in, which must have refused nothing.
#[cfg(unix)]
fn a_day(api: Api, effort: &str) -> Model {
    let both =
        ["echo one", "seq 100000 102000"].map(|command| ("run_shell_command", json!({"command": command})));
    let model = api.start([calls(both), say("First."), run("echo two"), say("Second."), say("NOTES")]);
    model.add([run("echo three"), run("echo $$ >pid; sleep 600")]);
    let other_api = if api.provider == "openai" { ANTHROPIC } else { OPENAI };
    let other = other_api.start([run("echo five"), say("Elsewhere.")]);
    let scene = api.scene(&model).flags(&["--set", &format!("reasoning-effort={effort}")]);
    let mut script = scene.script();
    script.send("first\n/shell use sh\nsecond\n/compact\nthird").until("conversation is now about");
    eventually("the command to interrupt", PATIENCE, || scene.exists("pid") || !model.refusals().is_empty());
    signal(script.pid(), rustix::process::Signal::INT);
    script.wait();

    scene.write("AGENTS.md", "Be brief.");
    model.add([background("until [ -e go ]; do sleep 0.01; done; rm go")]);
    model.add([run("touch go; while [ -e go ]; do sleep 0.01; done"), say("Fourth.")]);
    let switch =
        |api: Api, name: &str, server: &Model| format!("/model {}/{name} {}", api.provider, api.url(server));
    let script = [
        "fourth",
        &switch(api, api.models[1], &model),
        "fifth",
        &switch(other_api, other_api.models[0], &other),
        "sixth",
        &switch(api, api.models[0], &model),
        "seventh",
    ];
    let finished = scene.peri(&["--plain", "--continue"], script.join("\n"));
    assert_eq!((model.refusals(), other.refusals()), (vec![], vec![]), "{}", api.provider);
    has!(finished.stdout, "Fourth.", "Elsewhere."; ! "error:", "warning:");
    has!(
        model.last().text(),
        "NOTES",
        "interrupted that turn",
        "Be brief.",
        "job has ended",
        "Elsewhere.",
        "seventh"
    );
    model
}

#[test]
#[cfg(unix)]
fn a_day_passes_with_every_api() {
    for api in APIS {
        a_day(api, "off");
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs the providers' Python SDKs"]
fn a_days_requests_fit_the_types_of_the_official_sdks() {
    let script = std::fs::canonicalize("tests/stand-ins/sdk_types.py").unwrap();
    for api in APIS {
        let mut bodies: Vec<_> = a_day(api, "high").requests().iter().map(|request| request.text()).collect();
        let scene = Scene::new();
        let check = |bodies: &[String]| {
            scene.write("bodies", bodies.join("\n"));
            scene.sh(&format!("python3 '{}' {} <bodies 2>&1 || :", script.display(), api.provider))
        };
        assert_eq!(check(&bodies), format!("{} checked\n", bodies.len()), "{}", api.provider);
        // The check must be able to fail.
        bodies[1] = bodies[1].replace("\"role\":", "\"part\":");
        assert_ne!(check(&bodies[1..2]), "1 checked\n", "{}", api.provider);
    }
}

#[test]
fn new_models_are_asked_to_show_their_reasoning_and_get_their_whole_output() {
    let claude = ANTHROPIC.body(&[], json!({}));
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    assert_eq!(
        claude["thinking"],
        json!({"type": "adaptive", "display": "summarized", "block_binding": binding})
    );
    assert_eq!(claude["max_tokens"], 128_000);
    let gpt = OPENAI.body(&[], json!({}));
    assert_eq!((&gpt["reasoning"], &gpt["max_output_tokens"]), (&json!({"summary": "auto"}), &Value::Null));
    let gemini = GEMINI.body(&[], json!({}));
    assert_eq!(
        gemini["generationConfig"],
        json!({"maxOutputTokens": 65_536, "thinkingConfig": {"includeThoughts": true}})
    );
    assert!(OPENAI.with("gpt-4.1").body(&["reasoning-effort=high"], json!({}))["reasoning"].is_null());
}

#[test]
fn effort_becomes_what_the_model_takes() {
    let gemini = "/generationConfig/thinkingConfig";
    let cases = [
        (ANTHROPIC, "off", "/output_config/effort", json!("low")),
        (ANTHROPIC.with("claude-opus-5-5"), "off", "/output_config/effort", json!("low")),
        (ANTHROPIC.with("claude-sonnet-5-5"), "off", "/thinking", json!({"type": "between_tools"})),
        (
            ANTHROPIC.with("claude-haiku-4-5"),
            "high",
            "/thinking",
            json!({"type": "enabled", "budget_tokens": 24_576}),
        ),
        (OPENAI, "off", "/reasoning/effort", json!("low")),
        (OPENAI.with("gpt-5.5"), "off", "/reasoning", json!({"effort": "none"})),
        (OPENAI.with("gpt-5.5"), "max", "/reasoning/effort", json!("xhigh")),
        (GEMINI, "off", gemini, json!({"thinkingLevel": "low", "includeThoughts": true})),
        (
            GEMINI.with("gemini-2.5-pro"),
            "off",
            gemini,
            json!({"thinkingBudget": 128, "includeThoughts": true}),
        ),
        (GEMINI.with("gemini-2.5-flash"), "off", gemini, json!({"thinkingBudget": 0})),
        (
            GEMINI.with("gemini-2.5-flash"),
            "max",
            gemini,
            json!({"thinkingBudget": 24_576, "includeThoughts": true}),
        ),
        (OPENROUTER, "off", "/reasoning/effort", json!("low")),
        (COMPAT, "off", "/reasoning_effort", json!("none")),
    ];
    for (api, effort, field, expected) in cases {
        let body = api.body(&[&format!("reasoning-effort={effort}")], json!({}));
        assert_eq!(body.pointer(field), Some(&expected), "{} {effort}", api.models[0]);
    }
}

#[test]
fn max_output_tokens_reaches_every_api() {
    let cases = [
        (ANTHROPIC, "/max_tokens"),
        (OPENAI, "/max_output_tokens"),
        (GEMINI, "/generationConfig/maxOutputTokens"),
        (OPENROUTER, "/max_tokens"),
        (COMPAT, "/max_tokens"),
        (OLLAMA, "/options/num_predict"),
    ];
    for (api, field) in cases {
        assert_eq!(
            api.body(&["max-output-tokens=3000"], json!({})).pointer(field),
            Some(&json!(3000)),
            "{field}"
        );
    }
    let budgeted = ANTHROPIC
        .with("claude-haiku-4-5")
        .body(&["max-output-tokens=4000", "reasoning-effort=max"], json!({}));
    assert_eq!(budgeted["thinking"]["budget_tokens"], 3000);
}

/// The status line's last figures.
pub fn usage(finished: &Finished) -> Value {
    let status = finished.stdout.lines().rfind(|line| line.contains(r#""type":"status""#)).unwrap();
    status.parse::<Value>().unwrap()["usage"].take()
}

#[test]
fn limits_come_from_the_providers_list() {
    let cases = [
        (
            ANTHROPIC,
            json!({"data": [{"id": "claude-opus-5-6", "max_input_tokens": 77_000, "max_tokens": 9000}]}),
        ),
        (
            GEMINI,
            json!({"models": [{"name": "models/gemini-4-flash", "inputTokenLimit": 77_000, "outputTokenLimit": 9000}]}),
        ),
        (
            OPENROUTER,
            json!({"data": [{"id": "x"}, {"id": "anthropic/claude-opus-5-6", "context_length": 77_000}]}),
        ),
        (MISTRAL, json!({"data": [{"id": "mistral-large-5", "max_context_length": 77_000}]})),
        (COMPAT, json!({"data": [{"id": "local-1", "max_model_len": 77_000}]})),
        (COMPAT, json!({"data": [{"id": "any.gguf", "meta": {"n_ctx": 77_000, "n_ctx_train": 131_072}}]})),
    ];
    for (api, list) in cases {
        let model = Model::start([]).listing(list.clone());
        let usage = usage(&api.scene(&model).peri(&["exec", "--json", "go"], ""));
        assert_eq!((&usage["context_window"], &usage["cost"]), (&json!(77_000), &Value::Null), "{list}");
        assert_eq!(model.last().text().contains(":9000"), list.to_string().contains(":9000"), "{list}");
    }
    let yes = json!({"supported": true});
    let capabilities = json!({"thinking": {"supported": true, "types": {"adaptive": yes, "disabled": yes}}});
    let list = json!({"data": [{"id": "claude-opus-5-6", "capabilities": capabilities}]});
    assert_eq!(ANTHROPIC.body(&["reasoning-effort=off"], list)["thinking"], json!({"type": "disabled"}));
}

#[test]
fn ollama_is_given_a_window_and_told_not_to_cut() {
    let trained = |tokens: u64| json!({"model_info": {"qwen9.context_length": tokens}});
    let cases: [(&[&str], Value, u64); 6] = [
        (&[], trained(262_144), 32_768),
        (&[], trained(8192), 8192),
        (&["context-window=100000"], trained(40_960), 40_960),
        (&["context-window=6000"], trained(40_960), 6000),
        (&[], json!({"parameters": "stop x\nnum_ctx     65536"}), 65_536),
        (&[], json!({"models": [{"name": "qwen9:latest", "context_length": 131_072}]}), 131_072),
    ];
    for (settings, answer, window) in cases {
        let body = OLLAMA.body(settings, answer);
        assert_eq!([&body["options"]["num_ctx"], &body["truncate"]], [&json!(window), &json!(false)]);
    }
    let behind_compat = COMPAT.body(&[], json!({"data": [{"id": "local-1", "owned_by": "library"}]}));
    assert_eq!(behind_compat["options"]["num_ctx"], 32_768);

    let model = OLLAMA.start([crate::files::read("big")]);
    let scene = OLLAMA.scene(&model);
    scene.write("big", "a line of text, and some more\n".repeat(1000));
    scene.exec();
    assert_eq!((model.refusals(), model.results()[0].len()), (vec![], 30_000));
}

#[test]
#[cfg(unix)]
fn old_reasoning_that_is_refused_is_dropped_once() {
    let errors = [
        (ANTHROPIC, "400 -", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (OPENAI, "400 -", "The encrypted content for item rs_1 could not be verified."),
        (
            OPENAI,
            "404 -",
            "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.",
        ),
        (GEMINI, "400 -", "Corrupted thought signature."),
    ];
    for (api, status, message) in errors {
        let refusal = raw(status, json!({"error": {"message": message}}).to_string());
        let model = api.start([run("echo one"), refusal, run("echo two")]);
        has!(api.scene(&model).exec().stderr; ! "warning");
        assert_eq!((model.refusals(), model.requests().len()), (vec![], 4));
        let signatures = |index| model.request(index).text().matches(r#"":"signature"#).count();
        assert_eq!([1, 2, 3].map(signatures), [1, 0, 1], "{message}");
    }
}

#[test]
#[cfg(unix)]
fn a_gateway_without_the_binding_setting_still_survives_a_shell_switch() {
    let model = Model::start([run("echo one"), say("First."), run("echo two")]).strict(|request, earlier| {
        let head = request.head.replace("thinking-binding-controls", "stripped");
        strict::anthropic(&Request { head, body: request.body.clone(), arrived: request.arrived }, earlier)
    });
    has!(ANTHROPIC.scene(&model).plain("first\n/shell use sh\nsecond"), "First.", "Done."; ! "error:");
    let refusals = model.refusals();
    assert_eq!(refusals.len(), 2);
    has!(refusals.concat(), "block_binding: Extra inputs", "bound to a different conversation");
}

#[test]
fn an_option_that_the_model_refuses_is_left_out_from_then_on() {
    let cases = [
        (
            OPENAI,
            "Your organization must be verified to generate reasoning summaries.",
            "\"summary\":\"auto\"",
            "",
        ),
        (OPENAI, "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key", ""),
        (
            GEMINI,
            "Thinking level HIGH is not supported for this model.",
            "thinkingLevel",
            "this reasoning-effort",
        ),
        (ANTHROPIC, "adaptive thinking is not supported on this model", "adaptive", "this reasoning-effort"),
        (ANTHROPIC, "max_tokens: 128000 > 64000, which is the maximum allowed", "128000", ""),
    ];
    for (api, message, option, warning) in cases {
        let model =
            Model::start([raw("400 -", json!({"error": {"message": message}}).to_string()), run("echo hi")]);
        let stderr = api.scene(&model).flags(&["--set", "reasoning-effort=high"]).exec().stderr;
        assert!(stderr.contains(warning) && stderr.contains("warning") != warning.is_empty(), "{stderr}");
        let sent: Vec<_> = model.requests().iter().map(|request| request.text().contains(option)).collect();
        assert_eq!(sent, [true, false, false], "{message}");
    }
}

#[test]
fn azure_takes_any_address_that_its_portal_shows() {
    for path in
        ["", "/", "/openai/v1/", "/openai/deployments/x/chat/completions?api-version=2025-01-01-preview"]
    {
        let model = AZURE.start([]);
        Api { path, ..AZURE }.scene(&model).exec();
    }
}

#[test]
fn a_provider_that_cannot_call_tools_is_not_offered_but_its_key_stays_hidden() {
    let scene = Scene::new().env("PERPLEXITY_API_KEY", "made-up-perplexity-key");
    has!(scene.plain("/model"), "mistral"; ! "perplexity", "hyperbolic", "mira");
    has!(scene.plain("/model perplexity/sonar"), "perplexity cannot call tools");
    has!(scene.plain("!echo made-up-perplexity-key"), "[masked PERPLEXITY_API_KEY]");
}

#[test]
#[cfg(unix)]
fn a_long_turn_is_not_encoded_afresh_for_each_request() {
    for api in APIS {
        let model = api.start((0..8).map(|index| run(&format!("seq {index}0000 {index}2000"))));
        // A debug build also checks each body against one that is encoded whole.
        let scene = api.scene(&model).env("PERI_LOG", "../peri.log");
        scene.exec();
        assert_eq!(model.refusals(), [""; 0], "{}", api.provider);
        has!(model.last().text(), "\\n10001\\n", "\\n71999\\n"; ! "peri-kept");
        let tools = api.provider != "anthropic";
        has!(
            scene.read("../peri.log"),
            format!("already encoded: Omitted {{ messages: 13, tools: {tools} }}")
        );
    }
}
