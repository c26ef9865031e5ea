//! `peri acp`, and MCP servers.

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
    assert!(model.request(0).body == model.request(1).body && model.request(1).body == model.request(2).body);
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
