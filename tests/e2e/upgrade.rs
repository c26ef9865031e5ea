//! What version 0.1 stored, and what its manual showed. That version itself wrote `tests/fixtures/home-0.1`.

use std::hash::Hasher;

use crate::support::*;

const OLD_PROJECT: &str = "/tmp/example/project";
const OLD_SERVER: &str = "http://127.0.0.1:18080/v1";

/// What version 0.1 called a project's files.
fn old_name(project: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(project.as_bytes());
    format!("{:016x}", hasher.finish().swap_bytes())
}

#[test]
fn a_home_folder_of_the_first_release_opens_whole() {
    assert_eq!(old_name(OLD_PROJECT), "141eed6c78cca81b");
    let model = Model::start([run("touch trusted"), run("make"), run("git push")]);
    let scene = Scene::new();
    let (project, name) = (scene.work.to_str().unwrap(), old_name(scene.work.to_str().unwrap()));
    for (fixture, place) in [
        ("settings.toml", ".config/periwinkle/settings.toml".to_owned()),
        ("project.toml", format!(".config/periwinkle/projects/{name}.toml")),
        ("input-history.jsonl", ".local/share/periwinkle/input-history.jsonl".to_owned()),
        ("conversation.jsonl", format!(".local/share/periwinkle/conversations/{name}/77082e2bad97.jsonl")),
    ] {
        let text = std::fs::read_to_string(format!("tests/fixtures/home-0.1/{fixture}")).unwrap();
        scene.write(
            &format!("../home/{place}"),
            text.replace(OLD_PROJECT, project).replace(OLD_SERVER, &model.url),
        );
    }
    scene.write(".periwinkle/settings.toml", "allow = [\"touch\"]\n");
    let make = scene.write_program("../bin/make", "echo made");
    let scene = scene.path_first(make.parent().unwrap());
    let mut tui = scene.in_terminal(PERI, &["--continue"]);
    has!(tui.wait_for("approve edits"), "compat/scripted");
    has!(tui.wait_for("The checks pass."), "typed by me", "all good", "checked"; ! "/trust", "damaged");
    tui.keys("\x1b[A").wait_for("› /quit");
    tui.keys("\x15").enter("again").wait_for("Done.");
    let results = model.results();
    has!(results[0], "all good");
    assert!(scene.exists("trusted"));
    has!(results[3], "made");
    has!(results[4], "deny");
    has!(scene.stored_text(), r#""format":2"#, "The checks pass.", "again");
}

#[test]
fn the_examples_of_the_first_manual_still_work() {
    let model = Model::start([say("Fix the total")]);
    let scene = Scene::new().with_model(&model);
    let finished = scene.peri(&["exec", "write a commit message for this"], "+one line");
    assert_eq!(finished.stdout, "Fix the total\n");
    has!(model.last().text(), "+one line");
    has!(scene.plain("/shell use sh\n!echo hel''lo\n"), "hello");
    has!(scene.peri(&["completions", "fish"], "").stdout, "complete -c peri");
    let commands = "/shell refresh\n/task list\n/new\n/resume\n/permissions\n/set\n/mcp\n/help\n/quit now\n";
    has!(scene.plain(commands); ! "error");
    // As a project's file they are checked, but no server in them is started.
    scene.write(
        ".periwinkle/settings.toml",
        r#"model = "ollama/qwen3"
context-window = 32768
approve = "edits"
allow = ["cargo test", "npm run lint"]
deny = ["git push"]

[mcp-servers.everything]
command = "npx"
args = ["-y", "@modelcontextprotocol/server-everything"]
env = { LOG_LEVEL = "warn" }

[mcp-servers.docs]
url = "http://127.0.0.1:3001/mcp"
headers = { Authorization = "Bearer token" }
"#,
    );
    has!(scene.plain(""), "/trust", "mcp-servers");
}
