//! `peri acp`.

use serde_json::json;

use crate::images::encoded;
use crate::support::*;

#[test]
#[ignore = "needs agent-client-protocol from PyPI and mcp-server-everything"]
fn the_official_python_client_drives_it() {
    let model = Model::start([
        run("touch x; echo ran-in-${0##*/}"),
        call("mcp__all__echo", json!({"message": "from acp"})),
        say("All done."),
        run("sleep 600"),
    ]);
    let scene = Scene::asking(&model);
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-ins/acp_client.py");
    let output = scene.program("python3").args([client, PERI, "acp"]).args(&scene.flags).output().unwrap();
    assert_eq!(output.stdout, b"the client is satisfied\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn bad_messages_get_an_error_and_the_server_goes_on() {
    let scene = Scene::new();
    let mut acp = Acp::open(&scene);
    let huge = format!(r#"{{"id":1,"method":"{}"}}"#, "x".repeat(17 << 20));
    let cases = [
        ("{oops", -32700),
        ("[1]", -32600),
        (r#"{"id":2}"#, -32600),
        (&huge, -32600),
        (r#"{"id":3,"method":"dance"}"#, -32601),
        (r#"{"id":4,"method":"session/new"}"#, -32602),
    ];
    for (line, code) in cases {
        assert_eq!(acp.exchange(line)["error"]["code"], code, "{line:.40}");
    }
    has!(acp.prompt("hello").to_string(), "no model is connected");
    has!(acp.request("_periwinkle/wsl/open", json!({"distribution": "U"})).to_string(), "only on Windows");
    has!(
        acp.request("session/load", json!({"cwd": "/missing", "mcpServers": []})).to_string(),
        "cannot work in /missing"
    );
}

#[test]
fn an_editor_is_offered_the_users_commands() {
    let scene = Scene::new();
    scene.write(".claude/commands/fix-issue.md", "---\nargument-hint: [number]\n---\nMend it");
    has!(Acp::open(&scene).script.until("availableCommands"), "fix-issue", "Mend it", "[number]");
}

#[test]
fn an_editors_picture_reaches_the_model() {
    let model = Model::start([]);
    let scene = Scene::asking(&model);
    let picture = json!({"type": "image", "mimeType": "image/png", "data": encoded(1)});
    let answer = Acp::open(&scene).request("session/prompt", json!({"prompt": [picture]}));
    assert_eq!(answer["result"]["stopReason"], "end_turn");
    has!(model.last().text(), &encoded(1), "[image: 1]");
}

#[test]
fn jobs_can_be_listed_and_ended_and_all_end_with_the_client() {
    let model = Model::start([background("sleep 600"), background("echo $$ >pid; sleep 600")]);
    let scene = Scene::trusting(&model);
    let mut acp = Acp::open(&scene);
    assert_eq!(acp.prompt("go")["result"]["stopReason"], "end_turn");
    let jobs = acp.request("_periwinkle/jobs/list", json!({}))["result"]["jobs"].take();
    assert_eq!(
        acp.request("_periwinkle/jobs/end", json!({"jobId": jobs[0]["id"]}))["result"]["job"]["state"],
        "ended by the user"
    );
    let pid = scene.pid("pid");
    assert_eq!(jobs[1]["pid"], pid);
    assert!(acp.script.wait().success() && !is_alive(pid) && scene.files("tmp").is_empty());
}

#[test]
fn the_slash_command_the_panel_and_the_rpc_give_the_same_list_and_effect() {
    let model = Model::start([]);
    let scene = Scene::asking(&model).env("PATH", "/usr/bin:/bin");
    let mut acp = Acp::open(&scene);
    let list = acp.request("_periwinkle/shells/refresh", json!({}))["result"].take();
    let ids: Vec<_> =
        list["shells"].as_array().unwrap().iter().map(|shell| shell["id"].as_str().unwrap()).collect();
    let ids_in = |text: &str| {
        text.lines()
            .filter(|line| line.contains(" /") && !line.contains("auto") && !line.contains('·'))
            .filter_map(|line| line.split_whitespace().last())
            .filter(|id| id.contains('-'))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };

    acp.prompt("/shell");
    assert_eq!(ids_in(&acp.seen), ids);
    acp.request("_periwinkle/shells/select", json!({"shell": ids[1]}));
    acp.prompt("go");
    assert_eq!(ids_in(&scene.plain(&format!("/shell\n/shell use {}\ngo", ids[1]))), ids);
    let mut tui = scene.tui();
    assert_eq!(ids_in(&tui.keys("/shell\r").wait_for("Esc close")), ids);
    tui.keys("\x1b[B\x1b[B\r").wait_for("Commands now run in");
    tui.keys("go\r").wait_for("Done.");
    has!(model.request(0).text(), "Shell: POSIX sh");
    let context = |index| {
        model.request(index).said_by("system")[0].split_once("# Execution context").unwrap().1.to_owned()
    };
    assert!(context(0) == context(1) && context(1) == context(2));
}

#[test]
fn each_prompt_gets_its_own_outcome() {
    let model = Model::start([Step::Stall, raw("400 Bad", "no good")]);
    let scene = Scene::asking(&model);
    let mut acp = Acp::open(&scene);
    let params = json!({"sessionId": acp.session, "prompt": [{"type": "text", "text": "go"}]});
    let prompt = |id: u8| json!({"id": id, "method": "session/prompt", "params": params}).to_string();
    acp.script.send(&prompt(1));
    model.request(0);
    has!(acp.prompt("/task list").to_string(), "end_turn");
    acp.script
        .send(&json!({"method": "session/cancel", "params": params}).to_string())
        .send(&prompt(2))
        .send(&prompt(3));
    for expected in ["cancelled", "no good", "end_turn"] {
        has!(acp.response().to_string(), expected);
    }
}

#[test]
fn a_slash_command_that_fails_during_a_turn_gets_an_error() {
    let model = Model::start([run("echo $$ >pid; sleep 600")]);
    let scene = Scene::trusting(&model);
    let mut acp = Acp::open(&scene);
    let params = json!({"sessionId": acp.session, "prompt": [{"type": "text", "text": "go"}]});
    acp.script
        .send(&json!({"jsonrpc": "2.0", "id": 2, "method": "session/prompt", "params": params}).to_string());
    scene.pid("pid");
    has!(acp.prompt("/task end job_none")["error"].to_string(), "no job is called");
    assert_eq!(acp.prompt("/task list")["result"]["stopReason"], "end_turn");
}

#[test]
#[ignore = "needs acpx"]
fn acpx_completes_a_turn_with_an_edit() {
    let model = Model::start([crate::files::edit("note", "old", "new"), say("Edited it.")]);
    let scene = Scene::asking(&model);
    scene.write("note", "old\n");
    let agent = format!("{PERI} acp {}", scene.flags.join(" "));
    let output = node_program(&scene, "acpx")
        .args(["--approve-all", "--agent", &agent, "exec", "go"])
        .output()
        .unwrap();
    has!(String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), "Edited it.", "end_turn");
    assert_eq!(scene.read("note"), "new\n");
}

#[test]
fn a_jobs_end_waits_for_the_next_prompt() {
    let model = Model::start([background("until [ -e go ]; do sleep 0.01; done; echo fini''shed")]);
    let scene = Scene::trusting(&model);
    let mut acp = Acp::open(&scene);
    acp.prompt("go");
    scene.write("go", "");
    eventually("the job to end", PATIENCE, || {
        acp.request("_periwinkle/jobs/list", json!({}))["result"]["jobs"][0]["running"] == false
    });
    assert_eq!(model.requests().len(), 2);
    has!(acp.seen; ! "finished");
    acp.prompt("and now?");
    has!(acp.seen, "finished");
    has!(model.last().text(), "A background job has ended", "with the user's next message");
}

#[test]
fn the_commands_are_sent_again_for_a_client_that_was_not_ready() {
    let scene = Scene::new();
    let mut acp = Acp::open(&scene);
    for _ in 0..3 {
        has!(acp.script.until("availableCommands"), "\"shell\"");
    }
}

#[test]
fn a_closed_session_lets_go_of_everything_and_can_be_listed_and_loaded() {
    let model = Model::start([background("echo $$ >pid; sleep 600")]);
    let scene = Scene::trusting(&model);
    let mut acp = Acp::open(&scene);
    let load = json!({"cwd": scene.work, "mcpServers": []});
    assert!(acp.request("session/close", json!({}))["result"].is_object());
    assert!(acp.request("session/load", load)["result"].is_object(), "it was never prompted");
    acp.prompt("first words");
    let pid = scene.pid("pid");
    acp.request("session/close", json!({}));
    assert!(!is_alive(pid) && acp.prompt("more")["error"].is_object());
    for filter in [json!({}), json!({"cwd": scene.work})] {
        let listed = acp.request("session/list", filter)["result"]["sessions"].take();
        let expected = [acp.session.clone(), json!("first words"), json!(scene.work)];
        assert_eq!(["sessionId", "title", "cwd"].map(|field| listed[0][field].clone()), expected);
    }
    assert_eq!(acp.request("session/list", json!({"cwd": scene.root}))["result"]["sessions"], json!([]));
    assert_eq!(scene.peri(&["exec", "--continue", "go"], "").code, Some(0));
}

#[test]
fn the_mode_and_the_model_are_options() {
    let model = Model::start([run("touch made")]);
    let scene = Scene::asking(&model).env("ANTHROPIC_API_KEY", "made-up");
    let mut acp = Acp::open(&scene);
    let mut set = |id, value| {
        acp.request("session/set_config_option", json!({"configId": id, "value": value})).to_string()
    };
    has!(set("model", "compat/other"), r#""currentValue":"compat/other""#, "anthropic/claude");
    has!(set("mode", "all"), r#""currentValue":"all""#);
    has!(set("mode", "some") + &set("model", "other"); ! "configOptions");
    acp.prompt("go");
    assert!(scene.exists("made") && model.last().body["model"] == "other");
    acp.request("session/set_mode", json!({"modeId": "edits"}));
    acp.script.until(r#""currentModeId":"edits""#);
}

#[test]
fn signing_in_from_a_terminal_serves_a_session_that_is_already_open() {
    let model = Model::start([]);
    let scene = Scene::new();
    let mut acp = Acp::open(&scene);
    let method = acp.request("initialize", json!({"clientCapabilities": {"auth": {"terminal": true}}}))["result"]["authMethods"][0].take();
    assert_eq!(acp.prompt("go")["error"]["code"], -32000);
    let mut terminal = scene.in_terminal(PERI, &["acp", method["args"][0].as_str().unwrap()]);
    terminal.wait_for("Provider");
    terminal.keys(&format!("/model compat/mock {}\r", model.url)).wait_for("The model is now");
    assert_eq!(terminal.keys("/quit\r").wait(), 0);
    assert_eq!(acp.prompt("go")["result"]["stopReason"], "end_turn");
}

#[test]
fn an_edit_carries_its_texts_and_its_place_and_can_be_undone() {
    let model = Model::start([crate::files::edit("note", "old", "new")]);
    let scene = Scene::trusting(&model).env("MY_TOKEN", "made-up-value-12345");
    let path = scene.write("note", "made-up-value-12345\nold\n");
    let mut acp = Acp::open(&scene);
    let blob = json!({"type": "resource", "resource": {"uri": "file:///a.json", "blob": "eyJzZWVuIjogMX0="}});
    acp.request("session/prompt", json!({"prompt": [blob]}));
    has!(model.last().said_by("user")[0], r#"{"seen": 1}"#);
    let call = acp.updates.iter().find(|update| update["kind"] == "edit").unwrap();
    assert_eq!(call["locations"], json!([{"path": path, "line": 2}]));
    let texts = ["old", "new"].map(|word| format!("[masked MY_TOKEN]\n{word}\n"));
    assert_eq!(
        call["content"],
        json!([{"type": "diff", "path": path, "oldText": texts[0], "newText": texts[1]}])
    );
    acp.prompt("/diff");
    acp.prompt("/undo");
    has!(acp.seen, "```diff\nnote", "restored note");
}

#[cfg(target_os = "linux")]
#[test]
fn a_question_about_a_connection_is_a_call_that_ends() {
    let model = Model::start([run("curl -s http://example.invalid")]);
    let scene = Scene::new().with_model(&model);
    let mut acp = Acp::open(&scene);
    acp.prompt("go");
    has!(json!(acp.updates).to_string(), "connection: example.invalid");
    has!(model.results()[0], "refused a connection");
    assert_eq!(
        acp.updates
            .iter()
            .filter(|update| update["status"] == "completed" || update["status"] == "failed")
            .count(),
        2
    );
}
