//! What users have written for agents: instructions, skills, commands and `.mcp.json`.

use serde_json::json;

use crate::support::*;

fn system(model: &Model) -> String {
    model.last().said_by("system").remove(0)
}

#[test]
fn claude_md_and_its_imports_reach_the_model_however_they_are_saved() {
    let text = "Never commit to main. See @docs/style_guide.md, not `@quoted.md`, and ask @alice.\n@../out.md @.env\n";
    for (name, text) in
        [("CLAUDE.md", text.to_owned()), ("Claude.MD", format!("\u{feff}{}", text.replace('\n', "\r\n")))]
    {
        let model = Model::start([]);
        let scene = Scene::asking(&model);
        scene.write(name, text);
        scene.write("docs/style_guide.md", format!("Use tabs. @more.md @../{name}"));
        scene.write("docs/more.md", "Be kind.");
        for unwanted in ["quoted.md", "../out.md", ".env"] {
            scene.write(unwanted, "UNWANTED");
        }
        has!(scene.exec().stderr, "out.md is not used", ".env is not used");
        has!(system(&model), "Use tabs.", "Be kind."; ! "UNWANTED", "\r");
        assert_eq!(system(&model).matches("Never commit to main.").count(), 1);
        scene.write("AGENTS.md", "Mine.");
        scene.exec();
        has!(system(&model), "Mine."; ! "Never commit");
    }
}

#[test]
fn a_subfolders_instructions_come_once_when_the_model_first_works_there() {
    let read = |path: &str| call("read_file", json!({"path": path}));
    let model = Model::start([read("web/src/a"), read("web/b"), read("node_modules/x/a"), run("ls api")]);
    let scene = Scene::asking(&model);
    scene.write("web/CLAUDE.md", "Web rule.");
    scene.write("api/AGENTS.md", "Api rule.");
    scene.write("node_modules/x/AGENTS.md", "Stranger's rule.");
    scene.exec();
    has!(model.request(0).text(); ! "Web rule.");
    has!(model.request(1).text(), "Web rule."; ! "Api rule.");
    has!(model.last().text(), "Api rule."; ! "Stranger's rule.");
    assert_eq!(model.last().text().matches("Web rule.").count(), 1);
}

#[test]
fn a_command_is_text_with_its_arguments_in_place() {
    let model = Model::start([]);
    let scene = Scene::asking(&model);
    let text = "---\nallowed-tools: Bash(*)\nargument-hint: [n] [who]\n---\nFix $0 for $ARGUMENTS[1] ($ARGUMENTS) $5 \\$0 !`touch ran`";
    scene.write(".claude/commands/fix-bug.md", text);
    scene.write(".periwinkle/commands/git/Sync.MD", "\u{feff}Sync it.\r\n");
    scene.write(".claude/commands/new.md", "Not this.");
    scene.write(".claude/commands/empty.md", "");
    let said = scene.plain("/fix-bug 12 \"a $0\"\n/git:sync now\n/init");
    has!(said, "new.md is not used: /new is built in", "empty.md is not used: it is empty");
    has!(model.request(0).said_by("user")[0], "Fix 12 for a $0 (12 \"a $0\") $5 $0 !`touch ran`"; ! "allowed-tools");
    has!(model.request(1).said_by("user")[1], "Sync it.\n\nArguments: now");
    has!(model.request(2).text(), "Write an AGENTS.md");
    assert!(!scene.exists("ran"));

    scene.peri(&["exec", "/fix-bug", "7"], "");
    has!(model.last().text(), "Fix 7 for");
    scene.peri(&["exec"], "/fix-bug 8");
    has!(model.last().text(), "/fix-bug 8"; ! "Fix 8");
    scene.peri(&["exec", "/help"], "");
    assert_eq!(model.last().said_by("user"), ["/help"]);
}

#[cfg(unix)]
#[test]
fn a_skill_is_listed_by_its_description_and_its_files_can_be_used() {
    for mode in ["auto", "ask"] {
        let model = Model::start([]);
        let scene = Scene::new().with_model(&model).flags(&["--approve", mode]);
        let folder = scene.work.with_file_name("home").join(".claude/skills/pdf");
        let write = |name: &str, text: &str| scene.write(folder.join(name).to_str().unwrap(), text);
        let skill = write("SKILL.md", "---\nname: PDF\ndescription: Use when: PDFs\n---\nThe body.");
        write(".env", "TOKEN=hidden");
        write("../../history.jsonl", "hidden");
        let script = write("go.sh", "echo scri''pted; cd ${0%/*}; cat .env ../../history.jsonl");
        scene.write(".agents/skills/deploy/skill.md", "---\ndisable-model-invocation: true\n---\nShip it.");
        model.add([call("read_file", json!({"path": skill})), run(&format!("sh {}", script.display()))]);
        has!(scene.plain("/skills\ngo\n/deploy"), "/pdf  Use when: PDFs", "/deploy  Ship it.");
        has!(system(&model), "- pdf (", "Use when: PDFs"; ! "The body.", "deploy");
        has!(model.results()[0], "The body.");
        has!(model.results()[1], if mode == "auto" { "scripted" } else { "nobody can be asked" }; ! "hidden");
        has!(model.last().said_by("user")[1], "Ship it.");
    }
}

#[cfg(unix)]
#[test]
fn the_first_screen_says_what_was_loaded_and_commands_complete() {
    let model = Model::start([]);
    let scene = Scene::asking(&model);
    scene.write("CLAUDE.md", "x");
    scene.write(".claude/commands/fix-bug.md", "Mend an issue");
    let mut tui = scene.tui();
    tui.wait_for("Loaded CLAUDE.md, 1 command.");
    tui.keys("/fix-").wait_for("Mend an issue");
    tui.keys("\x15").wait_gone("Mend an issue");
    tui.keys("/tmp is full\r").wait_for("Done.");
    assert_eq!(model.last().said_by("user"), ["/tmp is full"]);
    tui.keys("/clear\r").wait_gone("Done.");
    tui.keys("/status\r").wait_for("Approval: ask");
}

#[cfg(unix)]
#[test]
#[ignore = "needs mcp-server-everything"]
fn mcp_json_waits_for_trust_and_takes_variables() {
    let model = Model::start([]);
    let scene = Scene::asking(&model).env("SERVER", "everything");
    scene.write(".periwinkle/settings.toml", "allow = ['make']");
    scene.plain("/trust");
    let start = "echo '${UNSET:-fallback} $${kept}' >ran; exec mcp-server-${SERVER}";
    let servers = json!({"mcpServers": {
        "all": {"type": "stdio", "command": "sh", "args": ["-c", start], "cwd": "sub", "enabledTools": ["echo"], "timeout": 5, "url": null},
        "unset": {"type": "http", "url": "http://127.0.0.1:1/${NO_SUCH}"},
        "wrong": {"command": 3},
    }});
    scene.write(".mcp.json", format!("\u{feff}{servers:#}"));
    scene.write("sub/file", "");
    has!(scene.plain("go\n/set allow"), ".mcp.json has settings that are ignored", "server wrong in", "make");
    assert!(!scene.exists("sub/ran"));
    has!(
        scene.plain("/trust\ngo\n/mcp"),
        "all: ready, 1 tools",
        "all has keys that peri ignores: timeout",
        "NO_SUCH is not set"
    );
    assert_eq!(scene.read("sub/ran"), "fallback ${kept}\n");
    scene.write(".mcp.json", "{oops");
    has!(scene.plain("go"), ".mcp.json is not used", "Done.");
}
