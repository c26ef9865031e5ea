//! Input far past its limit is refused with the cause, under a cap on memory and on processor time.

use std::fs::File;

use serde_json::json;

use crate::files::read;
use crate::support::*;

/// All that peri prints when it is given `arguments` and no more than 512 MiB and 30 s.
fn capped(scene: &Scene, arguments: &str) -> String {
    let script = format!("ulimit -d 524288 -t 30; \"$0\" \"$@\" {arguments} 2>&1");
    let output = scene.program("bash").args(["-c", &script, PERI]).args(&scene.flags).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {printed}", output.status);
    printed
}

/// A file of 8 GiB that takes no room.
fn huge(scene: &Scene, path: &str) {
    File::options().write(true).open(scene.write(path, "")).unwrap().set_len(8 << 30).unwrap();
}

#[test]
fn huge_files_of_guidance_and_settings_are_named_and_left_out() {
    let scene = Scene::trusting(&Model::start([]));
    let files = [".claude/skills/big/SKILL.md", ".claude/commands/bigger.md", "imported.md", ".mcp.json"];
    files.iter().for_each(|path| huge(&scene, path));
    scene.write("CLAUDE.md", "@imported.md @CLAUDE.md");
    let printed = capped(&scene, "exec go");
    files.iter().for_each(|path| has!(printed, path.rsplit('/').next().unwrap()));
    has!(printed, "128 KiB", "1 MiB", "Done.");
}

#[test]
fn too_many_skills_and_imports_are_cut_with_a_warning() {
    let scene = Scene::trusting(&Model::start([]));
    for n in 0..1100 {
        scene.write(&format!(".claude/commands/c{n}.md"), "Do it.");
        scene.write(&format!("i{n}.md"), "Be brief.");
    }
    scene.write("AGENTS.md", (0..1100).map(|n| format!("@i{n}.md\n")).collect::<String>());
    has!(capped(&scene, "exec go"), "1000", "100", "Done.");
}

#[test]
fn oversized_calls_are_refused() {
    let edits = vec![json!({"old": "a", "new": "b"}); 100_000];
    let additions: String = (0..5000).map(|n| format!("*** Add File: f{n}\n+x\n")).collect();
    let model = Model::start([
        call("edit_file", json!({"path": "small", "edits": edits})),
        run(&format!("apply_patch <<'EOF'\n*** Begin Patch\n{additions}*** End Patch\nEOF")),
        read("huge.png"),
        read("bomb.png"),
        background("cat").with(json!({"tty": true})),
        task("write", json!({"keys": vec!["Up"; 100_000]})),
    ]);
    let scene = Scene::trusting(&model).flags(&["--set", "context-window=100000000"]);
    scene.write("small", "a");
    huge(&scene, "huge.png");
    // A GIF whose header claims 65,535 pixels a side.
    scene.write(
        "bomb.png",
        b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\xff\xff\xff\xff\0\x02\x02D\x01\0;",
    );
    capped(&scene, "exec go");
    let results = model.results();
    for (result, limit) in results.iter().zip(["200", "500", "64 MiB", "120", "job_", "500"]) {
        has!(result, limit);
    }
    assert_eq!((results.len(), scene.read("small"), scene.exists("f0")), (6, "a".into(), false));
}

#[test]
fn an_endless_message_ends_neither_server_in_a_crash() {
    let scene = Scene::new();
    has!(capped(&scene, "acp < <(head -c 1000000000 /dev/zero; echo)"), "16 MiB");
    let start = r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":""#;
    let request = format!(r#"printf '{start}'; head -c 100000000 /dev/zero | tr '\0' x; echo '"}}}}'"#);
    has!(capped(&scene, &format!("mcp < <({request})")), "16 MiB", r#""id":1,"error""#);
}

#[test]
fn an_endless_request_to_the_proxy_is_refused() {
    let flood = r#"exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; { printf 'GET http://a.example/ HTTP/1.1\r\nX: '; yes | tr -d '\n'; } >&3 2>/dev/null; echo cut''off"#;
    let model = Model::start([run(flood)]);
    capped(&Scene::new().with_model(&model), "exec go");
    has!(model.results()[0], "cutoff");
}
