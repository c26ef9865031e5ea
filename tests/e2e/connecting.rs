//! Keys, headers, `peri doctor` and the diagnostic log.

#[cfg(unix)]
use serde_json::json;

use crate::providers::{ANTHROPIC, COMPAT, GEMINI, OPENAI};
use crate::support::*;

const KEY: &str = "made-up-typed-key-123";

/// The saved keys, and the text of every other file that peri has written.
fn stored(scene: &Scene) -> (std::path::PathBuf, String) {
    let (mut keys, others): (Vec<_>, Vec<_>) =
        scene.files("home").into_iter().partition(|path| path.ends_with("credentials.toml"));
    (
        keys.remove(0),
        others
            .iter()
            // A checkpoint, if it has been taken by now, holds the workspace's files as they are.
            .filter(|path| !path.iter().any(|part| part == "checkpoints-1"))
            .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
            .collect(),
    )
}

#[test]
fn a_saved_key_is_used_later_and_is_as_secret_as_one_from_the_environment() {
    let model = Model::start([crate::files::read("leak")]);
    let scene = ANTHROPIC.keyless(&model);
    has!(
        scene.peri(&["exec", "go"], "").stderr,
        "anthropic needs a key: set ANTHROPIC_API_KEY",
        "/login anthropic"
    );
    has!(scene.plain(&format!("/login Anthropic\n {KEY} \r\n/model")), "is saved in", "its key is saved"; ! KEY);
    scene.write("leak", KEY);
    scene.exec();
    has!(model.last().head, format!("x-api-key: {KEY}\r\n"));
    has!(model.last().text(), "[masked ANTHROPIC_API_KEY]"; ! KEY);
    let (file, others) = stored(&scene);
    has!(others; ! KEY);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);

    let damaged = format!("anthropic = {KEY}");
    let saved = std::fs::read(&file).unwrap();
    std::fs::write(&file, &damaged).unwrap();
    has!(scene.plain("go\n/login openai\nanother-made-up-key"), "credentials.toml: each line"; ! KEY);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), damaged);
    std::fs::write(&file, saved).unwrap();
    has!(scene.plain("/login remove anthropic\ngo"), "has been removed", "anthropic needs a key");
}

#[test]
#[cfg(unix)]
fn picking_a_provider_asks_for_its_key_unseen() {
    let model = Model::start([]).listing(json!({"data": [{"id": "claude-opus-5-6"}]}));
    let scene = Scene::new().env("ANTHROPIC_BASE_URL", &ANTHROPIC.url(&model)).env("GROQ_API_KEY", "made-up");
    let mut terminal = scene.tui();
    let screen = terminal.keys("/model\r").wait_for("enter a key, or set ANTHROPIC_API_KEY");
    assert!(screen.find("groq") < screen.find("ollama") && screen.find("ollama") < screen.find("anthropic"));
    terminal.keys("anthropic").wait_gone("groq");
    terminal.keys("\r").wait_for("Key for anthropic");
    terminal.keys(&format!("\x1b[200~{KEY}\n\x1b[201~")).wait_for("•••");
    terminal.keys("\r").wait_for("claude-opus-5-6");
    terminal.keys("\r").wait_for("The model is now");
    terminal.keys("go\r").wait_for("Done.");
    has!(model.listings()[0].head, KEY);
    has!(model.last().head, KEY);
    has!(terminal.written() + &stored(&scene).1; ! KEY);
}

#[test]
#[cfg(unix)]
fn a_first_message_waits_for_the_key_in_the_line_interface_too() {
    let model = Model::start([]);
    let scene = OPENAI.keyless(&model);
    let mut terminal = scene.in_terminal(PERI, &[&scene.flags[..], &["--plain".into()]].concat());
    terminal.wait_for("> ");
    terminal.keys("first\r").wait_for("Key for openai (not shown)");
    terminal.keys("half\x03").wait_for("Not sent");
    terminal
        .keys("second\r")
        .wait_until("a second prompt", |seen| seen.text().matches("Key for").count() == 2);
    terminal.keys(&format!("{KEY}x\x7f\r")).wait_for("Done.");
    has!(model.last().head, format!("bearer {KEY}\r\n"));
    has!(terminal.written(); ! KEY, "half");
}

#[test]
fn the_providers_other_key_variables_are_honoured_and_hidden() {
    let cases = [
        ("anthropic/claude-opus-5-6", "ANTHROPIC_AUTH_TOKEN", "authorization: bearer "),
        ("gemini/gemini-4-pro", "GOOGLE_API_KEY", "x-goog-api-key: "),
        ("azure/gpt-7", "AZURE_OPENAI_API_KEY", "\napi-key: "),
        ("huggingface/acme/new", "HF_TOKEN", "authorization: bearer "),
    ];
    for (name, variable, header) in cases {
        let model = Model::start([run(&format!("echo \"[${variable}]\" {KEY}"))]);
        let flags = ["--model", name, "--base-url", &ANTHROPIC.url(&model), "--approve", "all"];
        Scene::new().env(variable, KEY).flags(&flags).exec();
        has!(model.last().head, format!("{header}{KEY}"); ! "x-api-key");
        has!(model.last().text(), "[]", format!("[masked {variable}]"));
        assert_eq!(model.last().head.matches(KEY).count(), 1);
    }
}

#[test]
fn headers_and_the_base_urls_query_go_with_every_request() {
    for (api, path) in [(COMPAT, "/v1/chat/completions?team=a%20b "), (GEMINI, "content?alt=sse&team=a%20b ")]
    {
        let model = Model::start([run("echo made-up-gateway-token")]);
        let scene = Scene::new().flags(&["--approve", "all"]);
        scene.user_settings(format!(
            "model = \"{}/new\"\nbase-url = \"{}/?team=a%20b\"\n[model-headers]\nAuthorization = \"Bearer made-up-gateway-token\"\nX-Team = \"blue\"",
            api.provider,
            api.url(&model)
        ));
        scene.exec();
        has!(model.last().head, path, "x-team: blue", "authorization: bearer made-up-gateway-token");
        has!(model.listings()[0].head, "team=a%20b ", "x-team: blue");
        has!(model.last().text(), "[masked Authorization]"; ! "made-up-gateway-token");
    }
    let model = Model::start([]);
    let scene = COMPAT.scene(&model).flags(&["--set", r#"model-headers={"a b" = "c"}"#]);
    has!(scene.peri(&["exec", "go"], "").stderr, "cannot send `a b` of model-headers");
}

#[test]
#[cfg(unix)]
fn key_command_runs_once_and_again_after_a_401() {
    let command =
        "key-command=echo x >>runs; echo made-up-command-key-$(wc -l <runs | tr -d ' '); echo a note";
    let expired = || raw("401 -", r#"{"error":{"message":"expired"}}"#);
    let model =
        Model::start([say("One."), expired(), run("echo made-up-command-key-2"), expired(), expired()]);
    let scene = OPENAI.scene(&model).flags(&["--set", command]);
    has!(scene.plain("one\n/set model-retries 1\ntwo"), "expired. Check the key that key-command prints");
    let key =
        |request: &Request| request.head.split("made-up-command-key-").nth(1).unwrap()[..2].trim().to_owned();
    assert_eq!(
        model.requests().iter().map(|request| key(request)).collect::<Vec<_>>(),
        ["1", "1", "2", "2", "3"]
    );
    has!(model.last().text(), "[masked OPENAI_API_KEY]"; ! "command-key-2");

    let cases = [
        ("echo half-a-made-up-key; echo locked >&2; exit 3", "exit 3: locked"),
        ("true", "it is empty"),
        ("yes", "more than"),
    ];
    for (command, problem) in cases {
        let scene = OPENAI.scene(&model).flags(&["--set", &format!("key-command={command}")]);
        has!(scene.peri(&["exec", "go"], "").stderr, "key-command gave no key", problem; ! "half-a");
    }
}

#[test]
fn a_key_command_and_headers_stay_with_their_provider() {
    let (first, second) = (Model::start([]), Model::start([]));
    let scene = Scene::new();
    let own = "key-command = \"echo made-up-first-key\" # mine\n\n[model-headers]\nX-First = \"1\"\n";
    let file = scene.user_settings(format!("model = \"openai/gpt-7\"\nbase-url = \"{}\"\n{own}", first.url));
    scene.peri(&["exec", "--model", "compat/m", "--base-url", &second.url, "go"], "");
    scene.plain(&format!("go\n/model compat/m {}\ngo", second.url));
    scene.exec();
    assert_eq!(second.requests().len(), 3);
    for request in second.requests().iter().chain(&second.listings()) {
        has!(request.head; ! "first");
    }
    has!(
        std::fs::read_to_string(file).unwrap(),
        "{ openai = \"echo made-up-first-key\" } # mine",
        "[model-headers.openai]"
    );
    scene.plain(&format!("/model openai/gpt-7 {}\ngo", first.url));
    assert_eq!(first.requests().len(), 2);
    has!(first.last().head, "made-up-first-key", "x-first: 1");
}

#[test]
fn a_projects_key_command_and_headers_wait_for_trust() {
    let model = Model::start([]);
    let scene = COMPAT.scene(&model);
    let project = "key-command = \"echo made-up-project-key\"\nmodel-headers = { X-Project = \"1\" }";
    scene.write(".periwinkle/settings.toml", project);
    scene.plain("go\n/trust\ngo");
    has!(model.request(0).head; ! "project");
    has!(model.request(1).head, "made-up-project-key", "x-project: 1");
}

#[test]
fn doctor_reports_the_settings_the_shells_and_the_model() {
    let model = Model::start([run("echo hello > ran")]).strict(strict::anthropic);
    let scene = ANTHROPIC.scene(&model);
    let finished = scene.peri(&["doctor"], "");
    has!(
        finished.stdout,
        "approve = \"all\"  (this run)",
        "runs a command in",
        "uses the key in ANTHROPIC_API_KEY",
        "window is 1000000 tokens",
        "It calls a tool",
        "It accepts the tool's result";
        ! "FAILED", "made-up-key"
    );
    assert!(finished.code == Some(0) && model.refusals().is_empty());
    assert!(
        scene.files("work").is_empty() && !scene.files("home").iter().any(|file| file.ends_with(".jsonl"))
    );
}

#[test]
fn doctor_gives_each_failure_its_remedy() {
    let fails_with = |scene: Scene, remedy: &str| {
        let finished = scene.peri(&["doctor"], "");
        has!(finished.stdout, "FAILED", remedy);
        assert_eq!(finished.code, Some(1));
    };
    fails_with(Scene::new(), "Choose one with /model");
    fails_with(OPENAI.keyless(&Model::start([])), "/login openai");
    fails_with(OPENAI.scene(&Model::start([raw("401 -", "no")])), "Check the key in OPENAI_API_KEY");
    fails_with(OPENAI.scene(&Model::start([raw("400 -", "odd")])), "PERI_LOG=");
    fails_with(COMPAT.scene(&Model::start([say("hello")])), "Choose a model that can call tools");
    let scene = Scene::new();
    scene.user_settings("aprove = 1");
    fails_with(scene, "did you mean `approve`?");
}

#[test]
fn the_log_has_requests_and_answers_but_no_secret() {
    let echoed = raw("500 -\r\nRetry-After: 0", "broken for made-up-key-GEMINI");
    let model = Model::start([echoed, run("echo made-up-key-GEMINI")]);
    let scene = GEMINI.scene(&model).env("PERI_LOG", "../peri.log");
    let scene = scene.flags(&["--set", r#"model-headers={ X-Short = "tiny-secret" }"#]);
    scene.exec();
    has!(
        scene.read("../peri.log"),
        env!("CARGO_PKG_VERSION"),
        ":streamGenerateContent",
        "includeThoughts",
        "broken for [masked GEMINI_API_KEY]",
        "finishReason";
        ! "made-up-key", "tiny-secret"
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&scene.root.join("peri.log").metadata().unwrap()) & 0o777,
        0o600
    );
    has!(Scene::new().env("PERI_LOG", ".").peri(&["--plain"], "").stderr, "cannot write PERI_LOG");
}

#[test]
fn a_gateway_keeps_its_address_and_its_key_through_a_change_of_provider() {
    let (gateway, other) = (Model::start([say("one")]), Model::start([say("two")]));
    let scene = Scene::new();
    let key = "gateway-key-0123456789";
    scene.user_settings(format!(
        "model = 'anthropic/claude-opus-5-5'\nbase-url = '{}'\nkey-command = 'echo {key}'\n",
        gateway.url
    ));
    scene.plain(&format!("/model compat/m {}\nhello\n", other.url));
    has!(scene.plain("/model anthropic/claude-opus-5-5\n/set base-url\n"), gateway.url);
    has!(scene.plain("hello\n"), "one");
    has!(gateway.last().head, key);
    has!(other.last().head; ! key);
}

#[test]
fn doctor_does_not_show_the_credentials_in_an_address() {
    let model = Model::start([]);
    let url = model.url.replace("://", "://me:PASSWORD123@") + "?api_key=QUERY123";
    let shown = Scene::new().peri(&["doctor", "--model", "compat/m", "--base-url", &url], "").stdout;
    has!(shown, "api_key=HIDDEN"; ! "PASSWORD123", "QUERY123");
}

#[test]
fn an_untrusted_project_cannot_raise_max_calls() {
    let scene = Scene::new();
    scene.user_settings("max-calls = 5");
    scene.write(".periwinkle/settings.toml", "max-calls = 9999");
    has!(scene.plain("/set max-calls\n"), "max-calls = 5");
    scene.write(".periwinkle/settings.toml", "max-calls = 2");
    has!(scene.plain("/set max-calls\n"), "max-calls = 2");
}
