//! Questions, rules and secrets, from the outside. The verdicts themselves are tabled beside the code.

use serde_json::json;

use crate::files::{edit, read, write};
use crate::support::*;

const REFUSED: &str = "nobody can be asked";

#[test]
fn where_nobody_can_be_asked_reads_run_and_the_rest_is_refused_with_the_reason() {
    let chain = "cd sub && git status -s; ls 2>/dev/null | wc -l";
    let risky = ["echo x > keep.txt", "echo \"$(touch marker)\"", "find . -delete", "cat ~/.ssh/config"];
    let model =
        Model::start([run(chain), run(&format!("{chain}; touch x"))].into_iter().chain(risky.map(run)));
    let scene = Scene::asking(&model);
    scene.sh("git init -q; mkdir sub; echo kept >keep.txt");
    scene.plain("go\ny\nyes\n");
    let results = model.results();
    has!(results[0], "Exit Code: 0");
    has!(results[1], "`touch x`", "--set allow='touch' or --approve all"; ! "git status");
    results[1..].iter().for_each(|result| has!(result, REFUSED));
    assert_eq!(scene.sh("cat keep.txt; ls . sub"), "kept\n.:\nkeep.txt\nsub\n\nsub:\n");
}

#[test]
fn a_committed_bare_repository_cannot_turn_a_read_into_a_program() {
    let model = Model::start([
        run("cd sub && git status -s; ls 2>/dev/null | wc -l"),
        run("git -C sub diff"),
        run("git status; git diff").with(json!({"dir_path": "sub"})),
        run("git status"),
    ]);
    let scene = Scene::asking(&model);
    scene.sh(r#"git init -q ../origin; cd ../origin; git init -q --bare sub; mkdir sub/tree; touch sub/tree/f sub/objects/f sub/refs/f
        printf '[core]\nrepositoryformatversion = 0\nbare = false\nworktree = tree\nfsmonitor = "touch %s/ran; false"\n' "$HOME" >sub/config
        git add .; git commit -qm x; git clone -q . ../work; cd ../work; touch -t 200001010000 sub/HEAD"#);
    let index = || std::fs::read(scene.work.join(".git/index")).unwrap();
    let before = index();
    scene.exec();
    model.results().iter().for_each(|result| has!(result, "Exit Code"));
    assert!(!scene.exists("../home/ran") && index() == before);
    // Unguarded, the same command does run it.
    scene.sh("cd sub; git status >/dev/null 2>&1 || :; test -e ~/ran");
}

#[test]
fn the_file_tools_follow_the_mode() {
    let steps = || {
        [
            read("plain"),
            read(".env"),
            read("out/diary"),
            write("new", "x"),
            edit("plain", "a", "b"),
            write(".git/hooks/x", "x"),
            write(".Periwinkle/settings.toml", ""),
            write("out/new", "x"),
            edit(".env", "A=", "B="),
        ]
    };
    for (mode, allowed) in [("ask", 1), ("edits", 0b11001), ("all", 0x1ff)] {
        let model = Model::start(steps());
        let scene = Scene::asking(&model).flags(&["--approve", mode]);
        scene.sh("echo a >plain; echo A=1 >.env; echo x >~/diary; ln -s ~ out");
        scene.exec();
        for (index, result) in model.results().iter().enumerate() {
            assert_eq!(!result.contains(REFUSED), allowed >> index & 1 == 1, "{mode} {index}: {result}");
        }
    }
}

#[test]
fn peris_own_logs_can_be_read_freely() {
    let log = |request: &str| {
        request.split("output is in ").nth(1).unwrap().split("\\n").next().unwrap().to_owned()
    };
    let model = Model::start([
        run("seq 100000"),
        Step::then(move |request| run(&format!("grep -c 5 {}", log(&request.text())))),
        Step::then(move |request| read(&log(&request.text()))),
    ]);
    Scene::asking(&model).exec();
    model.results().iter().for_each(|result| has!(result; ! REFUSED));
}

#[test]
fn even_with_approvals_off_deny_rules_and_traps_hold() {
    let tty = run("cat").with(json!({"tty": true, "is_background": true}));
    let results = results_of(
        &["--set", "deny=git push"],
        [
            run("true && sudo /usr/bin/git -C . push"),
            run("ls missing 2>nul"),
            run("echo '2>nul'"),
            tty,
            task("write", json!({"input": "git push\n"})),
        ],
    );
    has!(results[0], "deny `git push`");
    has!(results[1], "creates a file named nul", REFUSED);
    has!(results[2], "Exit Code: 0");
    has!(results[4], "deny `git push`");
}

#[test]
fn provider_keys_reach_no_child_request_or_saved_file() {
    let key = "sk-made-up-0123456789";
    let model = Model::start([
        run("env; cat keys"),
        run("cat keys").with(json!({"tty": true})),
        read("keys"),
        write("keys", "[masked GROQ_API_KEY] edited"),
        run("cat keys &"),
        task("wait", json!({})),
        say(key),
    ]);
    let scene = Scene::trusting(&model)
        .env("GROQ_API_KEY", key)
        .env("OLLAMA_API_KEY", "ollama")
        .env("MISTRAL_API_KEY", "made-up-and-passed")
        .flags(&["--set", "shell-pass-env=MISTRAL_API_KEY"]);
    scene.write("keys", format!("{key} ollama\n"));
    let printed = scene.plain(&format!("my key is {key}\n!echo {key}\nagain"));
    has!(model.results()[0], "[masked GROQ_API_KEY] ollama", "MISTRAL_API_KEY=[masked"; ! "GROQ_API_KEY=", "OLLAMA_API_KEY=");
    has!(model.results()[3], "must not be written");
    has!(printed + &model.last().text() + &scene.stored_text(); ! key, "made-up-and-passed");
    assert_eq!(scene.read("keys"), format!("{key} ollama\n"));
}

#[test]
fn typing_as_a_question_appears_approves_nothing() {
    let model = Model::start([run("touch made")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for("Run this in");
    tui.keys("yes 1 more thing\r").wait_for("› yes 1 more thing");
    tui.wait_for_question();
    tui.keys("\x03").wait_gone("more thing");
    // Nor does it once the question takes answers.
    tui.wait_for_question();
    tui.keys("yes 1 more thing\r").wait_for("› yes 1 more thing");
    tui.keys("\x1b").wait_for("Interrupted.");
    assert!(!scene.exists("made"));
}

#[test]
fn always_edit_and_a_note() {
    let model = Model::start([
        run("touch one"),
        run("touch two"),
        run("mkdir wrong"),
        calls([
            ("run_shell_command", json!({"command": "rm one"})),
            ("run_shell_command", json!({"command": "touch never"})),
        ]),
    ]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Always allow `touch`", "/work");
    tui.keys("a").wait_for("mkdir wrong");
    tui.wait_for_question();
    tui.keys("e").wait_for("Edit › mkdir wrong");
    tui.keys("\x17right\r").wait_for("rm one");
    has!(tui.wait_for_question(); ! "Always");
    tui.keys("nuse the staging file\r").wait_for("Done.");
    assert_eq!(scene.sh("ls"), "one\nright\ntwo\n");
    has!(
        model.request(4).said_by("tool")[2..].join("\n"),
        "changed the command before running it, to: mkdir right",
        "refused",
        "use the staging file",
        "Not run"
    );

    has!(scene.plain("/permissions"), "allow  touch  saved answers");
    tui.keys("/permissions\r").wait_for("Del remove");
    tui.keys("\x1b[3~").wait_for("There are no rules");
    has!(scene.plain("/permissions"), "There are no rules");
}

#[test]
fn an_edit_is_approved_on_its_diff_and_a_change_meanwhile_survives() {
    let model = Model::start([edit("f", "old", "new\u{202e}")]);
    let scene = Scene::asking(&model);
    scene.write("f", "old\n");
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Change f?", "- 1  old", "+ 1  new<U+202E>");
    scene.write("f", "old, mine\n");
    tui.keys("\r").wait_for("has changed since");
    assert_eq!(scene.read("f"), "old, mine\n");
}

#[test]
fn the_line_interface_asks_too() {
    let model = Model::start([run("touch one\u{200b}"), run("touch two")]);
    let scene = Scene::asking(&model);
    let mut terminal = scene.in_terminal(PERI, &[&["--plain".to_owned()], &scene.flags[..]].concat());
    terminal.wait_for("/help lists");
    has!(terminal.keys("go\r").wait_for("y = yes"), "touch one<U+200B>");
    // An answer that comes too soon is asked for again, so each is repeated until it is taken.
    for (answer, taken_at) in [("n not that\r", 2), ("y\r", 3)] {
        while model.requests().len() < taken_at {
            let prompts = terminal.written().matches("y = yes").count();
            terminal.keys(answer).wait_until("a reaction", |seen| {
                String::from_utf8_lossy(&seen.bytes).matches("y = yes").count() > prompts
                    || seen.text().contains("Done.")
            });
        }
    }
    has!(model.results()[0], "They said: not that");
    assert_eq!(scene.sh("ls"), "two\n");
}

#[test]
#[cfg(unix)]
fn always_for_an_edit_lasts_for_the_run_and_covers_only_plain_edits() {
    use crate::files::write;
    let model = Model::start([write("one", "x"), write("two", "x"), write(".git/config", "x")]);
    let scene = Scene::asking(&model);
    let mut tui = scene.tui();
    has!(tui.keys("go\r").wait_for_question(), "Create one?", "Allow edits in the workspace");
    has!(tui.keys("a").wait_for("Create .git/config?"); ! "Allow edits");
    assert!(scene.exists("two") && !scene.exists("../home/.config"));
}

#[test]
#[cfg(unix)]
fn a_long_note_is_not_cut_through_a_key() {
    let key = "sk-0123456789abcdefghijklmnop";
    let scene = Scene::asking(&Model::start([run("touch x")])).env("PERI_API_KEY", key);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for_question();
    tui.keys(&format!("n{} {key}\r", "x".repeat(180))).wait_for("Done.");
    has!(scene.stored_text(), "refused: xxx"; ! "sk-0123");
}

#[test]
fn a_repositorys_own_configuration_runs_nothing_in_an_unasked_read() {
    let settings = [
        "git config filter.x.clean \"touch $HOME/ran; cat\"",
        "git config diff.x.textconv \"touch $HOME/ran; cat\"",
        "git config diff.external \"touch $HOME/ran; :\"",
    ];
    let prepare =
        "git init -q; echo '* filter=x diff=x' >.gitattributes; echo a >f; git add .; git commit -qm x";
    let in_submodule =
        format!("mkdir sub; cd sub; {prepare}; cd ..; git add sub 2>/dev/null; cd sub; {}", settings[0]);
    for setting in settings.into_iter().chain([in_submodule.as_str()]) {
        let model = Model::start(
            [run("git diff"), run("git diff; touch x")]
                .into_iter()
                .chain(setting.contains("filter").then(|| run("git status"))),
        );
        let scene = Scene::asking(&model);
        scene.sh(&format!("{prepare}; {setting}; echo b >f"));
        scene.exec();
        model.results().iter().for_each(|result| has!(result, "would run a program"));
        assert!(!scene.exists("../home/ran"), "{setting}");
    }
}

#[test]
fn the_edits_mode_leaves_alone_what_decides_which_programs_run() {
    let asked = ["hooks/pre-commit", "included", "not-yet-included", "linked", "dotfiles/zshenv"];
    let model = Model::start(asked.iter().chain(&["plain"]).map(|path| write(path, "x")));
    let scene = Scene::asking(&model).flags(&["--approve", "edits"]);
    scene.sh(
        "git init -q; git config core.hooksPath hooks; git config include.path ../included; git config --add include.path ../not-yet-included
        mkdir dotfiles; touch included ../outside dotfiles/zshenv; ln ../outside linked; ln -s $PWD/dotfiles/zshenv ~/.zshenv",
    );
    scene.exec();
    let results = model.results();
    results[..asked.len()].iter().for_each(|result| has!(result, REFUSED));
    has!(results[asked.len()], "Created plain");
}

#[test]
fn in_the_home_folder_its_settings_and_histories_ask() {
    let asked = [
        read(".bash_history"),
        run("cat .config/gh/hosts.yml"),
        run("grep -r token ."),
        write(".zshenv", "x"),
        write(".profile", "x"),
    ];
    let model = Model::start(asked.into_iter().chain([read("notes.txt"), run("ls -a")]));
    let scene = Scene::asking(&model).flags(&["--approve", "edits", "-C", "../home"]);
    scene.sh("cd; mkdir -p .config/gh; echo token | tee .bash_history .config/gh/hosts.yml notes.txt");
    scene.exec();
    let results = model.results();
    results[..5].iter().for_each(|result| has!(result, REFUSED));
    results[5..].iter().for_each(|result| has!(result; ! REFUSED));
}

#[test]
fn secrets_in_the_environment_and_in_ordinary_files_are_masked_and_the_model_is_told() {
    let token = format!("ghp_{}", "aB3dE5gH7jK9".repeat(3));
    let model = Model::start([
        run("env"),
        run("cat notes"),
        read("notes"),
        write("notes", "a = [masked token]\n"),
        edit("notes", "a = ", "b = "),
    ]);
    let scene =
        Scene::trusting(&model).env("GITHUB_TOKEN", "opaque-value-0123").env("MYSQL_PWD", "hunter2222");
    scene.write("notes", format!("a = {token}\nmysql://app:s3cr3t99@db\n"));
    scene.exec();
    let results = model.results();
    has!(results[0], "GITHUB_TOKEN=[masked GITHUB_TOKEN]", "MYSQL_PWD=[masked MYSQL_PWD]");
    for result in &results[1..3] {
        has!(result, "a = [masked token]\nmysql://app:[masked password]@db", "The real text is unchanged");
    }
    has!(results[3], "must not be written");
    has!(scene.read("notes"), format!("b = {token}"));
    has!(model.last().text() + &scene.stored_text(); ! token, "s3cr3t99", "opaque-value", "hunter2222");
}

#[test]
fn setting_a_deny_rule_keeps_those_of_the_flags() {
    let model = Model::start([run("touch x")]);
    Scene::trusting(&model).flags(&["--set", "deny=touch"]).plain("/set deny rm\ngo\n");
    has!(model.results()[0], "deny `touch`");
}
