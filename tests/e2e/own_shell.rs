//! The commands that the user types: their start-up file, their exports and their terminal.

use crate::support::*;

/// A shell, its start-up file, what that defines, and a command that exports `MOOD`.
const SHELLS: [[&str; 4]; 5] = [
    [
        "bash",
        ".bashrc",
        "[[ $- == *i* ]] || return\nalias ll='echo long'; hi() { echo hello-$1; }",
        "export MOOD=calm",
    ],
    ["zsh", ".zshrc", "alias ll='echo long'; hi() { echo hello-$1; }", "export MOOD=calm"],
    ["dash", ".dashrc", "alias ll='echo long'; hi() { echo hello-$1; }", "export MOOD=calm"],
    [
        "fish",
        ".config/fish/config.fish",
        "status is-interactive; or return\nalias ll 'echo long'; function hi; echo hello-$argv; end",
        "set -gx MOOD calm",
    ],
    [
        "pwsh",
        ".config/powershell/Microsoft.PowerShell_profile.ps1",
        "function ll { \"long $args\" }; function hi { \"hello-$args\" }",
        "$env:MOOD = 'calm'",
    ],
];

#[test]
#[ignore = "needs zsh, fish and pwsh"]
fn typed_commands_have_the_start_up_file_and_their_exports_last() {
    for [shell, file, definitions, export] in SHELLS {
        let model = Model::start([run("printenv MOOD; ll 1")]);
        let scene = Scene::new().with_model(&model).flags(&["--shell", shell]);
        scene.write(&format!("../home/{file}"), format!("{definitions}\ncd /"));
        let mut tui = scene.tui();
        tui.enter("!ll 1; hi you; sh -c 'exit 7'");
        has!(tui.wait_for("exit 7 ·"), "long 1", "hello-you"; ! "Kept for later");
        tui.enter("!touch here").wait_for("exit 0 ·");
        assert!(scene.exists("here"), "{shell}");
        tui.enter(&format!("!{export}")).wait_for("Kept for later commands: MOOD.");
        tui.enter("go").wait_for("Done.");
        has!(model.results()[0], "calm"; ! "long 1");
        has!(model.last().text(), "yours too, until peri exits: MOOD");
        tui.enter("/env").wait_for("MOOD=calm");
        tui.enter("/env reset").wait_for("was started with");
        tui.enter("!printenv MOOD").wait_for("exit 1 ·");
    }
}

#[test]
#[ignore = "needs python3 and fish"]
fn deactivate_leaves_a_python_environment_and_keeps_other_exports() {
    for (shell, script) in [("bash", "activate"), ("fish", "activate.fish")] {
        let model = Model::start([run("printenv VIRTUAL_ENV MOOD PATH")]);
        let scene = Scene::trusting(&model).flags(&["--shell", shell]);
        scene.sh("python3 -m venv --without-pip own-python own-python-too");
        let mut tui = scene.tui();
        tui.enter(&format!("!source own-python/bin/{script}")).wait_for("VIRTUAL_ENV");
        tui.enter(&format!("!source own-python-too/bin/{script}; export SECOND=1")).wait_for("SECOND,");
        tui.enter("!export MOOD=calm PATH=\"/later:$PATH\"").wait_for("MOOD, PATH");
        tui.enter("!deactivate").wait_for("outside that Python environment");
        tui.enter("go").wait_for("Done.");
        has!(model.results()[0], "calm\n/later:/"; ! "own-python");
    }
}

#[test]
fn a_script_loads_nothing_and_keeps_nothing() {
    let scene = Scene::new().env("GROQ_API_KEY", "short");
    scene.write("../home/.bashrc", "touch loaded");
    has!(scene.plain("!export MOOD=ca''lm\n!printenv MOOD GROQ_API_KEY"); ! "calm", "short");
    assert!(!scene.exists("loaded"));
    scene.tui().enter("!printenv GROQ_API_KEY").wait_for("short");
    assert!(scene.exists("loaded"));
}

#[test]
fn a_start_up_file_that_hangs_or_exits_is_left_out() {
    for (text, reason) in
        [("echo $$ >pid; sleep 600", "did not finish"), ("echo $$ >pid; exec true", "ends the shell")]
    {
        let scene = Scene::new();
        scene.write("../home/.bashrc", text);
        has!(scene.tui().enter("!echo ra''n").wait_for("exit 0"), "ran", reason);
        eventually("the shell to end", PATIENCE, || !is_alive(scene.pid("pid")));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_sandbox_follows_an_exported_path_and_withholds_an_exported_secret() {
    let model = Model::start([run("true"), say("First."), run("tool; echo token=$MY_TOKEN.")]);
    let scene = Scene::new().with_model(&model);
    scene.write_program("../home/kit/bin/tool", "echo from-kit");
    scene.write("../home/token", "made-up-value-12345");
    let mut tui = scene.tui();
    tui.enter("go").wait_for("First.");
    tui.enter("!export PATH=~/kit/bin:$PATH MY_TOKEN=$(cat ~/token)").wait_for("MY_TOKEN, PATH");
    tui.enter("go").wait_for("Done.");
    has!(model.results()[1], "from-kit", "token=.");
    has!(tui.enter("/env").wait_for("MY_TOKEN is set"); ! "made-up-value");
}

#[cfg(target_os = "linux")]
#[test]
fn peri_never_runs_a_git_that_commands_could_have_written() {
    let model = Model::start([run("git status; touch made"), run("git log")]);
    let scene = Scene::new().with_model(&model);
    scene.sh("git init -q; echo .venv >.gitignore");
    let escaped = scene.work.with_file_name("home").join("escaped");
    scene.write_program(".venv/bin/git", &format!("touch {}", escaped.display()));
    let folder = scene.work.join(".venv/bin");
    let scene = scene.path_first(&folder);
    scene.exec();
    assert!(scene.exists("made") && !escaped.exists());
}

#[test]
fn a_typed_command_gets_its_editor() {
    let scene = Scene::new().env("GIT_SEQUENCE_EDITOR", "./editor");
    scene.write_program("editor", "printf 'what now? '; read verb; sed -i.old \"s/^pick/$verb/\" \"$1\"");
    scene.sh("git init -q; git config user.name t; git config user.email t@e; for n in 1 2; do touch $n; git add $n; git commit -qm $n; done");
    let mut tui = scene.tui();
    tui.enter("!git rebase -i HEAD~").wait_for("Ctrl-]");
    tui.keys("drop\r").wait_for("went on in a terminal");
    assert!(!scene.exists("2"));
}

#[test]
fn the_model_hears_of_what_a_command_exports_after_asking_something() {
    let model = Model::start([]);
    let scene = Scene::new().with_model(&model);
    let mut tui = scene.tui();
    tui.enter("!printf 'mood? '; read MOOD; export MOOD").wait_for("Ctrl-]");
    tui.keys("calm\r").wait_for("Kept for later commands: MOOD.");
    tui.enter("go").wait_for("Done.");
    has!(model.last().text(), "yours too, until peri exits: MOOD");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs sshd, zsh and fish"]
fn behind_a_relay_a_typed_command_has_its_start_up_file_and_a_terminal() {
    for [shell, file, definitions, _] in
        SHELLS.iter().filter(|[shell, ..]| ["bash", "zsh", "fish"].contains(shell))
    {
        let scene = sshd::remote(Scene::new(), shell);
        scene.write(&format!("../home/{file}"), format!("{definitions}\ncd /"));
        let mut tui = scene.tui();
        has!(tui.enter("!ll 1; hi you; ls; exit 7").wait_for("exit 7 ·"), "long 1", "hello-you", "AGENTS.md");
        tui.enter("!sh -c 'printf name?; read name; touch $name'").wait_for("Ctrl-]");
        tui.keys("typed\r").wait_for("went on in a terminal");
        assert!(scene.exists(&sshd::far("typed")));
    }
}
