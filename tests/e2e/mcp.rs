//! peri as a client of MCP servers, and as one itself.

use serde_json::json;

use crate::support::*;

const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-ins");

/// Sets up the stand-in server with `habit`, under the name `it`.
fn with_server(scene: Scene, habit: &str) -> Scene {
    scene.user_settings(format!(
        "mcp-servers.it = {{ command = 'python3', args = ['{STAND_INS}/mcp_server.py', '{habit}'] }}"
    ));
    scene
}

fn tool(name: &str) -> Step {
    call(&format!("mcp__it__{name}"), json!({}))
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn a_real_mcp_server_adds_its_tools_under_the_same_approvals_and_bounds() {
    let echo = |message: String| call("mcp__all__echo", json!({"message": message}));
    let model = Model::start([
        echo("hello".into()),
        echo("x".repeat(200_000)),
        call("mcp__all__get-sum", json!({"a": 1, "b": 2})),
        call("mcp__all__get-env", json!({})),
        call("mcp__all__get-tiny-image", json!({})),
    ]);
    let scene = Scene::asking(&model).env("GROQ_API_KEY", "short");
    scene.user_settings("allow = ['mcp__all__echo', 'mcp__all__get-env', 'mcp__all__get-tiny-image']\n[mcp-servers.all]\ncommand = 'sh'\nargs = ['-c', 'echo $$ >pid; exec mcp-server-everything']\nenv = { GIVEN = 'yes' }");
    has!(scene.plain("go\n/mcp"), "all: ready");
    let results = model.results();
    assert!(results[0] == "Echo: hello" && results[1].len() < 32_000, "{}", results[0]);
    has!(results[2], "nobody can be asked");
    has!(model.last().text(), "data:image/png;base64,");
    has!(results[3], "GIVEN"; ! "GROQ_API_KEY");
    assert!(!is_alive(scene.pid("pid")));
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn an_mcp_server_over_http() {
    let model = Model::start([call("mcp__web__echo", json!({"message": "over http"}))]);
    let scene = Scene::trusting(&model);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // The server has no option for its address, so it is made to listen on loopback alone.
    let loopback = scene.write("loopback.cjs", "const s = require('net').Server.prototype, listen = s.listen; s.listen = function (port, done) { return listen.call(this, port, '127.0.0.1', done) }");
    let mut server = scene.script();
    server
        .send(&format!(
            "!PORT={port} NODE_OPTIONS='-r {}' mcp-server-everything streamableHttp",
            loopback.display()
        ))
        .until(&format!("port {port}"));
    scene.user_settings(format!("mcp-servers.web.url = 'http://127.0.0.1:{port}/mcp'"));
    let mut client = scene.script();
    client.send("go").until("Done.");
    assert_eq!(model.results(), ["Echo: over http"]);

    signal(server.pid(), rustix::process::Signal::TERM);
    server.wait();
    model.add([call("mcp__web__echo", json!({"message": "again"}))]);
    client.send("go").until("Done.");
    has!(model.results()[1], "could not be reached"; ! "::");
    has!(client.send("/mcp").until("web: "), "could not be reached");
}

#[test]
fn mcp_servers_that_hang_or_die_are_reported_and_end_with_peri() {
    let model = Model::start([]);
    let scene = Scene::asking(&model);
    scene.user_settings("[mcp-servers]\nhangs = { command = 'sh', args = ['-c', 'echo $$ >pid; exec sleep 600'] }\ndies = { command = 'sh', args = ['-c', 'echo no token >&2; exit 3'] }\nabsent.command = 'no-such-server'");
    scene.write(
        ".periwinkle/settings.toml",
        "mcp-servers.planted = { command = 'touch', args = ['planted'] }",
    );
    let mut script = scene.script();
    has!(
        script.send("go").until("Done."),
        "no token",
        "no-such-server",
        "Going on without the MCP server hangs"
    );
    has!(script.send("/mcp").until("hangs: starting"), "dies: ", "absent: could not be started");
    script.kill();
    eventually("the server to end", PATIENCE, || !is_alive(scene.pid("pid")));
    assert!(!scene.exists("planted"));
}

#[test]
fn an_mcp_server_may_change_its_tools_and_send_unknown_kinds_of_content() {
    let model = Model::start([call("mcp__own__first", json!({}))]);
    let scene = Scene::trusting(&model);
    let server = scene.write_program(
        "server",
        r#"tool=first
while read -r line; do
  id=${line#*\"id\":}; answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$1}"; }
  case $line in
    *\"initialize\"*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"own","version":"1"}}' ;;
    *tools/list*) answer '{"tools":[{"name":"'$tool'","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) tool=second; echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
      answer '{"content":[{"type":"text","text":"kept"},{"type":"hologram"}]}' ;;
  esac
done"#,
    );
    scene.user_settings(format!("mcp-servers.own.command = {server:?}"));
    let mut script = scene.script();
    script.send("go").until("Done.");
    assert_eq!(model.results(), ["kept\n[hologram content, not shown]"]);
    eventually("the new tool", PATIENCE, || script.send("/mcp").until("own: ").contains("(second)"));
}

#[test]
#[ignore = "needs the MCP conformance suite"]
fn the_official_conformance_suite_passes() {
    let scene = Scene::new();
    for revision in ["2025-11-25", "2026-07-28"] {
        let user = format!("python3 {STAND_INS}/conformance_user.py {PERI}");
        let mut suite = node_program(&scene, "conformance");
        let output = suite
            .args(["client", "--command", &user, "--requirements", revision, "--timeout", "120000"])
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        // A scenario that the client never reaches passes, with no checks.
        assert!(output.status.success() && !report.contains(": 0 passed, 0 failed"), "{report}");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs mcp from PyPI, and fish"]
fn the_official_python_client_drives_peri_mcp_in_both_eras() {
    for mode in ["auto", "legacy"] {
        let scene = Scene::new();
        let output = scene
            .program("python3")
            .args([&format!("{STAND_INS}/mcp_client.py"), mode, PERI])
            .output()
            .unwrap();
        assert_eq!(
            output.stdout,
            b"the client is satisfied\n",
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert!(scene.files("tmp").is_empty());
    }
}

#[test]
fn peri_mcp_uses_the_sandbox_ends_with_its_stdin_and_can_be_undone() {
    let scene = Scene::new();
    scene.write("../home/.ssh/id_rsa", "private");
    let mut server = scene.start(&["mcp"]);
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    server
        .send(&json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}).to_string())
        .until("Sandbox: on");
    server.send(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
    let request = |id, name, command| {
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": {"command": command}}}).to_string()
    };
    has!(server.send(&request(1, "run_shell_command", "cat ~/.ssh/id_rsa")).until("result"), "Exit Code: 1"; ! "private\\n");
    has!(server.send(&request(2, "read_file", "")).until("error"), "no tool called read_file");
    server.send(&request(3, "run_shell_command", "touch made; sleep 600"));
    eventually("the command to start", PATIENCE, || scene.exists("made"));
    assert!(server.wait().success() && scene.files("tmp").is_empty());
    has!(scene.plain("/undo"), "removed made");
}

#[test]
#[ignore = "needs python3"]
fn a_server_that_dies_or_garbles_fails_one_call_and_ends_in_peace() {
    let model = Model::start([tool("garble"), tool("die"), tool("echo")]);
    let scene = with_server(Scene::trusting(&model), "usual");
    scene.exec();
    let results = model.results();
    has!(results[0], "its reply could not be read");
    has!(results[1], "ended before it answered");
    assert_eq!(results[2], r#"["echo", {}]"#);
    has!(model.last().said_by("system")[0], "Echo before you shout.");
    assert!(scene.exists("ended-in-peace"));
}

#[test]
#[ignore = "needs python3"]
fn a_server_may_be_slow_or_empty_or_on_its_own_path() {
    let model = Model::start([]);
    with_server(Scene::trusting(&model), "slow").exec();
    has!(model.last().text(), "mcp__it__echo");
    let scene = Scene::new();
    let folder = scene.write_program(
        "bin/own-server",
        &format!("exec {} {STAND_INS}/mcp_server.py empty", which::which("python3").unwrap().display()),
    );
    let path = format!("{}:{}", folder.parent().unwrap().display(), std::env::var("PATH").unwrap());
    scene.user_settings(format!("mcp-servers.it = {{ command = 'own-server', env.PATH = '{path}' }}"));
    assert_eq!(scene.plain("/mcp restart it"), "it: ready, no tools\n");
}

#[test]
#[ignore = "needs python3"]
fn a_server_of_the_new_era_can_ask_the_user() {
    let model = Model::start([tool("ask")]);
    let scene = with_server(Scene::trusting(&model), "new");
    let mut tui = scene.tui();
    tui.enter("go");
    has!(tui.wait_for_question(), "it asks: Which colour?", r#""colour":null"#);
    tui.keys("e").wait_for("Edit ›");
    tui.keys("\x15").keys(r#"{"colour":"blue"}"#).wait_for("blue");
    tui.keys("\r").wait_for("Done.");
    has!(model.results()[0], r#""action": "accept", "content": {"colour": "blue"}"#);
}

#[test]
#[ignore = "needs python3"]
fn the_middle_of_a_long_result_is_in_a_masked_log() {
    const KEY: &str = "sk-0123456789abcdef";
    let text = ["x".repeat(40_000), format!(" needle {KEY} "), "y".repeat(40_000)].concat();
    let search = run("grep -o 'needle .* y' ../tmp/peri-*/result_*.log | rev");
    let model = Model::start([call("mcp__it__echo", json!({"text": text})), search]);
    let scene = with_server(Scene::trusting(&model), "plain").env("OPENAI_API_KEY", KEY);
    scene.exec();
    has!(model.results()[0], "left out", "More of the output is in ", "/result_"; ! "needle");
    has!(model.results()[1], "deksam[ eldeen"; ! "9876543210");
    assert!(scene.files("tmp").is_empty());
}

#[test]
#[ignore = "needs python3"]
fn a_schema_is_adapted_or_its_tool_left_out() {
    let model = Model::start([Step::then(|request| {
        let schema = &request.body["tools"][6]["function"]["parameters"];
        let name =
            schema["properties"].as_object().unwrap().keys().find(|name| name.starts_with("_a_")).unwrap();
        call("mcp__it__either", json!({name: [1]}))
    })]);
    let model = model.strict(|request, _| match request.text() {
        text if text.contains("anyOf") => Err((400, json!({"error": {"message": "no anyOf at the root"}}))),
        text if text.contains("unloved") => {
            Err((400, json!({"error": {"message": "tools.7.custom.input_schema: it is invalid"}})))
        }
        _ => Ok(()),
    });
    let progress = with_server(Scene::trusting(&model), "odd").exec().stderr;
    has!(progress, "left out, text: its arguments are not an object", "left out, unloved");
    assert_eq!(model.results(), [r#"["either", {"$a": [1]}]"#]);
}

#[test]
#[ignore = "needs python3"]
fn a_hundred_tools_are_offered_by_search() {
    let model = Model::start([call("find_mcp_tools", json!({"query": "water plants"})), tool("tool77")]);
    with_server(Scene::asking(&model), "many").flags(&["--set", "allow=mcp__it__tool77"]).exec();
    let offered = |index| model.request(index).body["tools"].as_array().unwrap().len();
    assert_eq!([offered(0), offered(1)], [7, 8]);
    assert_eq!(
        model.results(),
        ["You can now call:\nmcp__it__tool77: Waters the plants", r#"["tool77", {}]"#]
    );
}

#[test]
#[ignore = "needs python3 and curl"]
fn tokens_are_private_and_are_refreshed_in_later_runs() {
    let model =
        Model::start([tool("echo"), tool("garble"), run("cat ~/.local/share/periwinkle/mcp-tokens/*.json")]);
    let scene = Scene::trusting(&model);
    let mut server = scene.program("python3");
    server.args([&format!("{STAND_INS}/mcp_server.py"), "hosted"]);
    let mut server = Script::of(&mut server);
    scene.user_settings(format!("mcp-servers.it.url = '{}'", server.until("/mcp").trim()));
    let browser = scene.write_program("../browser", "exec curl --silent --location \"$1\"");
    let scene = scene.env("BROWSER", browser.to_str().unwrap());
    has!(scene.plain("/mcp restart it"), "wants the user to sign in: /mcp login it"; ! "::");
    has!(scene.plain("/mcp login it"), "it: ready, 4 tools");
    scene.exec();
    let results = model.results();
    assert_eq!(results[0], r#"["echo", {}]"#);
    has!(results[1], "Error: the MCP server it");
    has!(results[2], "[masked MCP token]"; ! "token-value", "secret-value");
    for file in scene.files("home/.local/share/periwinkle/mcp-tokens") {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o77, 0);
    }
    has!(
        scene.plain("/mcp restart it\n/mcp logout it\n/mcp restart it"),
        "it: ready",
        "have been removed",
        "it: wants the user to sign in"
    );
}

#[test]
#[ignore = "needs python3"]
fn tools_are_listed_again_once_a_cut_subscription_is_back() {
    let scene = with_server(Scene::new(), "restarting");
    let mut script = scene.script();
    eventually("the new tool", PATIENCE, || script.send("/mcp").until("it: ").contains("(newer)"));
}
