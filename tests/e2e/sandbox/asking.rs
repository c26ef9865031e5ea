//! What still asks, and the modes.

use super::*;

#[test]
fn a_commit_asks_and_can_be_allowed_but_not_for_its_neighbours() {
    let model = Model::start([
        run("echo two >a.txt; git diff; git status"),
        run("git commit -am second"),
        run("touch b.txt"),
        run("git add . && git commit -m \"$(cat <<'EOF'\nthird\nEOF\n)\""),
        run("sh -c ./anything; git add ."),
    ]);
    let scene = project(&model);
    let mut tui = scene.tui();
    has!(
        tui.keys("go\r").wait_for_question(),
        "/undo cannot take that back",
        "Always allow `git add`, `git commit`"
    );
    has!(tui.keys("a").wait_for("./anything; git add"); ! "Always allow");
    assert_eq!(scene.sh("git log --format=%s"), "third\nsecond\nfirst\n");
}

#[test]
fn a_git_command_cannot_change_hooks_or_configuration_and_the_model_is_told() {
    let refused = [
        "echo x >.git/hooks/pre-commit",
        "echo x >>.git/config",
        "mv .git/hooks .git/old",
        "mv .git old",
        "cat ~/.ssh/id_rsa",
    ];
    for is_nobody in users() {
        let Step::Reply { calls, .. } = attempts(&refused) else { unreachable!() };
        let model = Model::start([
            run("git tag v1 && ./try"),
            run("git branch other && git branch -u other"),
            attempts(&["touch .git/x"]),
        ]);
        let scene = project(&model).flags(&["--set", "allow=['git tag', 'git branch', './try']"]);
        scene.write_program(
            "try",
            &format!("{}\necho ../elsewhere >.git/commondir", calls[0].1["command"].as_str().unwrap()),
        );
        scene.write("../home/.ssh/id_rsa", "dummy");
        exec_as(&scene, is_nobody);
        let results = model.results();
        assert_all(&results[0], "no", &refused);
        has!(results[1], "git's configuration is read-only");
        has!(results[2], "no touch");
        assert!(scene.exists(".git/refs/tags/v1") && !scene.exists(".git/commondir"));
    }
}

#[test]
fn git_init_makes_a_repository_that_is_then_protected() {
    let model = Model::start([run("git init -q"), attempts(&["touch .git/hooks/pre-commit"])]);
    let scene = Scene::new().with_model(&model).flags(&["--set", "allow=git init"]);
    scene.exec();
    has!(model.results()[1], "no touch");
    assert!(scene.exists(".git/HEAD"));
}

#[test]
fn dotenv_is_asked_about_once_masked_and_never_plainly_printed() {
    let load = || run(". ./.env; echo \"using $API_TOKEN\"");
    let model = Model::start([load(), load(), run("cat .env")]);
    let scene = project(&model);
    scene.write(".env", "API_TOKEN=dummy-value-123\n");
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "loading secrets?", ".env");
    tui.keys("a").wait_for("it would show .env");
    tui.wait_for_question();
    tui.keys("y").wait_for("Done.");
    assert!(
        model.results().iter().all(|result| result.contains("[masked API_TOKEN]")),
        "{:?}",
        model.results()
    );
    has!(scene.stored_text(); ! "dummy-value");

    model.add([load(), say("Loaded."), load()]);
    scene.plain("go\n/sandbox remove secrets\nagain");
    has!(model.results()[0], "using [masked API_TOKEN]");
    has!(model.results()[1], ".env may hold a secret, and is withheld");
}

#[test]
fn leaving_the_sandbox_asks_plainly_whatever_the_rules_allow() {
    let model = Model::start([
        run("cat ~/notes.txt; touch x"),
        outside("cat ~/notes.txt; touch x"),
        outside("git push origin HEAD"),
        outside("git push origin HEAD:other"),
        outside("git push ./copy HEAD:other"),
    ]);
    let scene = project(&model).flags(&["--set", "allow=['cat', 'touch', 'git push']"]);
    scene.sh("echo personal >../home/notes.txt; git init -q --bare ../remote; git init -q --bare copy; git remote add origin ../remote");
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Run this in Bash, outside the sandbox?"; ! "Always allow", "until peri exits");
    tui.keys("y").wait_for("Always allow `git push` outside the sandbox");
    tui.wait_for_question();
    has!(tui.keys("a").wait_for("│ git push ./copy"); ! "Always allow");
    has!(model.results()[0]; ! "personal");
    has!(model.results()[1], "personal");
    has!(scene.sh("git -C ../remote branch"), "other");
}

#[test]
fn deny_rules_and_traps_hold_and_the_users_own_commands_run_outside() {
    let model = Model::start([run("rm -fr a.txt"), run("echo x >nul")]);
    let scene = project(&model).flags(&["--set", "deny=rm -rf"]);
    scene.write("../home/notes.txt", "personal\n");
    has!(scene.plain("go\n!cat ~/notes.txt"), "personal");
    has!(model.results()[0], "deny `rm -rf`");
    has!(model.results()[1], "needs approval");
    assert_eq!(scene.sh("ls"), "a.txt\n");
}

#[test]
fn shift_tab_settles_an_open_question_and_never_reaches_all() {
    let model = Model::start([background("touch made").with(json!({"tty": true})), task("wait", json!({}))]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Run this in Bash, as a job, in a terminal?");
    has!(tui.keys("\x1b[Z").wait_for("approve edits"); ! "Done.");
    has!(tui.keys("\x1b[Z").wait_for("Done."), " · sandbox");
    assert!(scene.exists("made"));
    tui.keys("\x1b[Z").wait_for(" · ask");
}

#[test]
fn an_answer_for_this_run_covers_a_repeat_or_further_input_and_is_not_saved() {
    let model = Model::start([
        run("echo x >>count"),
        run("echo x >>count"),
        background("cat >typed").with(json!({"tty": true})),
        task("write", json!({"input": "one\n"})),
        task("write", json!({"input": "two\n\u{4}"})),
        task("wait", json!({})),
    ]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Allow exactly this until peri exits");
    for (answer, next) in [("r", "in a terminal?"), ("y", "all further input")] {
        tui.keys(answer).wait_for(next);
        tui.wait_for_question();
    }
    tui.keys("r").wait_for("Done.");
    assert_eq!([scene.read("count"), scene.read("typed")], ["x\nx\n", "one\ntwo\n"]);
    assert!(!scene.exists("../home/.config"));
}

#[test]
fn a_checkout_brings_its_tracked_settings_and_other_worktrees_are_alive() {
    let model = Model::start([
        run("git switch other"),
        run("git status --short; git worktree list"),
        run("touch x; git switch -"),
    ]);
    let scene = project(&model).flags(&["--set", "allow=git switch"]);
    scene.sh("mkdir .vscode; echo 1 >.vscode/settings.json; git add .; git commit -qm one; git switch -qc other; echo 2 >.vscode/settings.json
        echo {} >.mcp.json; git add .; git commit -qm two; git switch -q -; git worktree add -q --detach ../linked");
    scene.exec();
    has!(model.results()[1], "linked"; ! " M ", " D ", "prunable");
    has!(model.results()[2], "in a call of its own");
}

#[test]
fn a_new_project_asks_for_its_repository() {
    let model = Model::start([run("cargo init"), run("cargo init --vcs none --name small")]);
    Scene::new().with_model(&model).exec();
    has!(model.results()[0], "needs approval");
    has!(model.results()[1]; ! "needs approval");
}

#[test]
fn an_approved_git_command_asks_nothing_about_secrets() {
    let model = Model::start([run("git commit -q --allow-empty -m more")]);
    let scene = project(&model);
    scene.write(".env", "A=b");
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for_question();
    tui.keys("y").wait_for("Done.");
    has!(model.results()[0], "Exit Code: 0");
}

#[test]
fn leave_to_load_dotenv_once_lasts_for_that_turn() {
    let load = || run(". ./.env; echo \"using $API_TOKEN\"");
    let model = Model::start([load(), load(), say("Loaded."), load()]);
    let scene = project(&model);
    scene.write(".env", "API_TOKEN=dummy-value-123\n");
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for_question();
    tui.keys("y").wait_for("Loaded.");
    has!(model.results()[1], "using [masked API_TOKEN]");
    has!(tui.keys("again\r").wait_for_question(), "loading secrets?");
}
