//! Real projects, shells and installations, with the questions that they take.

use super::*;

fn assert_all_succeeded(model: &Model, progress: &str) {
    has!(progress; ! "refused", "warning: There is no sandbox");
    for result in model.results() {
        has!(result, "Exit Code: 0"; ! "Sandbox:");
    }
}

#[test]
#[ignore = "needs go, npm, uv and pytest"]
fn projects_build_and_pass_their_tests_without_a_question() {
    let commands = [
        "cd rust && cargo test -q --offline",
        "cd go && go test ./...",
        "cd node && npm install --no-audit && npm test",
        "cd python && pytest -q",
        "cd python && uv venv -q && uv run --offline python -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'",
    ];
    for is_nobody in users() {
        let model = Model::start(commands.map(run));
        let home = std::env::home_dir().unwrap();
        let rustup =
            std::env::var("RUSTUP_HOME").unwrap_or_else(|_| home.join(".rustup").display().to_string());
        let scene = project(&model).env("RUSTUP_HOME", &rustup).env("npm_config_update_notifier", "false");
        scene.sh("mkdir ../home/.cache ../home/.npm ../home/.cargo");
        scene.write("rust/Cargo.toml", "[package]\nname = 'small'\nedition = '2021'\n");
        scene.write("rust/src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2) }");
        scene.write("go/go.mod", "module small\n");
        scene.write(
            "go/small_test.go",
            "package small\nimport \"testing\"\nfunc TestAdds(t *testing.T) { t.TempDir() }\n",
        );
        scene.write("node/package.json", r#"{"name": "small", "scripts": {"test": "node --test"}}"#);
        scene.write("node/small.test.js", "require('node:test')('adds', () => {})");
        scene.write(
            "python/test_small.py",
            "def test_writes(tmp_path):\n    (tmp_path / 'f').write_text('x')\n",
        );
        assert_all_succeeded(&model, &exec_as(&scene, is_nobody));
        assert!(scene.files("home/.cache").is_empty() && scene.files("home/.npm").is_empty());
    }
}

#[test]
#[ignore = "needs zsh, fish and pwsh"]
fn every_shell_runs_a_pipe_without_a_question() {
    let shells = [
        ("bash", "cat <<<b | tr b c >out"),
        ("zsh", "cat <<<b | tr b c >out"),
        ("fish", "echo b | string replace b c >out"),
        ("pwsh", "'b' | ForEach-Object { $_ -replace 'b', 'c' } | Set-Content out"),
    ];
    for (is_nobody, (shell, command)) in
        users().into_iter().flat_map(|user| shells.map(|shell| (user, shell)))
    {
        let model = Model::start([run(command)]);
        let scene = project(&model).flags(&["--shell", shell]);
        assert_all_succeeded(&model, &exec_as(&scene, is_nobody));
        has!(model.results()[0], "(no output)");
        assert_eq!(scene.read("out"), "c\n", "{shell}");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs npm"]
fn an_install_from_a_registry_asks_once() {
    use std::sync::{Arc, Mutex};
    let model = Model::start([]);
    let scene = project(&model).env("npm_config_update_notifier", "false");
    scene.write("../package/package.json", r#"{"name": "tiny", "version": "1.0.0"}"#);
    scene.sh("cd ..; tar czf tiny.tgz package");
    let tarball = std::fs::read(scene.root.join("tiny.tgz")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let registry = format!("http://{}", listener.local_addr().unwrap());
    let index = json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": format!("{registry}/tiny.tgz")}}}});
    let requests = Arc::new(Mutex::new(0));
    let counted = requests.clone();
    serve_on(listener, move |line| {
        *counted.lock().unwrap() += 1;
        if line.contains(".tgz") { tarball.clone() } else { index.to_string().into() }
    });
    model.add([run(&format!("npm install --no-audit --registry {registry} tiny"))]);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for_question();
    assert_eq!(*requests.lock().unwrap(), 0);
    tui.keys("y").wait_for("Done.");
    assert!(scene.exists("node_modules/tiny/package.json") && *requests.lock().unwrap() >= 2);
}
