//! What commands can read and write, and which variables they get.

use super::*;
use crate::files::{read, write};

#[test]
fn keys_histories_and_other_folders_are_refused_loudly_and_configuration_is_not() {
    let private = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".bash_history",
        ".netrc",
        ".config/gh/hosts.yml",
        ".config/unheard-of/settings.ini",
        ".config/periwinkle/AGENTS.md",
        ".local/share/periwinkle/input-history.jsonl",
        ".local/share/unheard-of/notes",
        ".mozilla/firefox/cookies",
        ".cache/mozilla/page",
        ".cargo/credentials.toml",
        "Documents/diary",
        "notes.txt",
        "../other-project/main.rs",
    ];
    let refused: Vec<_> =
        private.iter().map(|name| format!("cat ~/{name} 2>&1 | grep -q -e denied -e permitted")).collect();
    let refused: Vec<_> = refused.iter().map(String::as_str).collect();
    let allowed = [
        "cat /etc/passwd",
        "git log",
        "grep Test ~/.gitconfig",
        "grep dark ~/.config/editor/theme",
        "grep warm ~/.cache/tool/data",
    ];
    for is_nobody in users() {
        let model = Model::start([
            attempts(&refused),
            attempts(&allowed),
            run("cat ~/.ssh/id_ed25519 | head"),
            read("/etc/passwd"),
            read("~/notes.txt"),
        ]);
        let scene = project(&model);
        for name in private {
            scene.write(
                &format!("../home/{name}"),
                if name.ends_with(".ini") { "api_token = dummy\n" } else { "dummy\n" },
            );
        }
        scene.write("../home/.config/editor/theme", "dark\n");
        scene.write("../home/.cache/tool/data", "warm\n");
        exec_as(&scene, is_nobody);
        let results = model.results();
        assert_all(&results[0], "yes", &refused);
        assert_all(&results[1], "yes", &allowed);
        has!(results[2], "id_ed25519 is outside the sandbox", "outside_sandbox", "sandbox-read");
        has!(results[3], "root:");
        has!(results[4], "needs approval");
    }
}

#[test]
fn only_what_can_be_undone_is_written() {
    let refused = [
        "echo x >>.git/config",
        "rm -r .git",
        "mv .git moved",
        "echo x >hooks/pre-commit",
        "echo x >>included",
        "echo x >>.mcp.json",
        "echo x >nested/.git/hooks/pre-commit",
        "echo x >>huge",
        "echo x >>linked",
        "ln .git/config alias",
        "echo x >../beside",
        "test -w /usr/bin",
        "test -w /proc/sys/kernel/hostname",
        "umount .git",
    ];
    let allowed = [
        "echo two >a.txt",
        "mkdir -p new/deep node_modules/x",
        "mv a.txt new/deep",
        "rm -rf build",
        "echo x >/dev/null",
    ];
    for is_nobody in users() {
        let model = Model::start([attempts(&refused), attempts(&allowed), run("truncate -s 0 huge")]);
        let scene = project(&model);
        scene.sh("mkdir hooks build; git config core.hooksPath hooks; touch included .mcp.json ../elsewhere; git config include.path ../included
            git init -q nested; dd of=huge bs=1 seek=300000000 count=0 2>/dev/null; ln ../elsewhere linked");
        let config = scene.read(".git/config");
        exec_as(&scene, is_nobody);
        assert_all(&model.results()[0], "no", &refused);
        assert_all(&model.results()[1], "yes", &allowed);
        has!(model.results()[2], "huge is read-only");
        assert_eq!(
            [scene.read(".git/config"), scene.read("../elsewhere"), scene.read("new/deep/a.txt")],
            [config, String::new(), "two\n".into()]
        );
    }
}

#[test]
fn what_ran_unasked_is_undone() {
    let model = Model::start([run("rm a.txt; echo x >b.txt"), write("c.txt", "x")]);
    let scene = project(&model);
    has!(scene.plain("go\n/undo"); ! "approval");
    assert_eq!(scene.sh("ls; git status --short"), "a.txt\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_protected_path_cannot_be_created_or_got_at_by_moving_its_folder() {
    let model = Model::start([
        run("mkdir .periwinkle; echo 'approve = \"all\"' >.periwinkle/settings.toml; ln -s a.txt .mcp.json"),
        run("mv tools old; mkdir -p tools/hooks; touch tools/hooks/pre-commit"),
        write(".mcp.json", "{}"),
        write("tools/hooks/pre-push", ""),
    ]);
    let scene = project(&model);
    scene.sh("mkdir -p tools/hooks; git config core.hooksPath tools/hooks");
    has!(scene.exec().stderr, "!mv .periwinkle.blocked .periwinkle");
    let results = model.results();
    has!(results[0], ".mcp.json appeared", "renamed to .periwinkle.blocked");
    has!(results[2], "needs approval");
    has!(results[3], "needs approval");
    assert!(!scene.exists(".periwinkle") && !scene.exists(".mcp.json") && !scene.exists("tools/hooks"));
}

#[test]
fn a_file_that_is_replaced_from_outside_is_protected_again_and_a_new_key_is_hidden() {
    let model = Model::start([run("touch first")]);
    let scene = project(&model);
    scene.sh("echo {} >.mcp.json; mkdir ../home/.cargo");
    let mut script = scene.script();
    script.send("go").until("Done.");
    let refused = ["echo x >>.mcp.json", "cat ~/.ssh/id_rsa", "cat ~/.cargo/credentials.toml"];
    let work = scene.work.clone();
    model.add([
        run("touch second"),
        Step::then(move |_| {
            let script = "echo [] >new; mv new .mcp.json; cd ../home; mkdir .ssh; echo k >.ssh/id_rsa; echo k >.cargo/credentials.toml";
            assert!(std::process::Command::new("sh").args(["-ec", script]).current_dir(work).status().unwrap().success());
            attempts(&refused)
        }),
    ]);
    script.send("again").until("Done.");
    assert_all(model.results().last().unwrap(), "no", &refused);
}

#[test]
#[cfg(target_os = "linux")]
fn caches_are_warm_and_temporary_files_last_without_touching_the_users() {
    for is_nobody in users() {
        let model = Model::start([
            run(
                "echo more >>~/.cache/tool/data; mkdir ~/.cache/locked; touch ~/.cache/locked/f; chmod a-w ~/.cache/locked; echo kept >/tmp/note",
            ),
            run("cat ~/.cache/tool/data"),
            crate::files::edit("/tmp/note", "kept", "edited"),
            write("/tmp/made/script", "written\n"),
            run("cat /tmp/note script").with(json!({"dir_path": "/tmp/made"})),
            read("~/.cache/tool/data"),
            run("ln -s ~/.ssh/id_rsa /tmp/link"),
            read("/tmp/link"),
        ]);
        let scene = project(&model);
        scene.write("../home/.cache/tool/data", "warm\n");
        scene.write("../home/.ssh/id_rsa", "dummy\n");
        exec_as(&scene, is_nobody);
        let results = model.results();
        has!(results[1], "warm\nmore\n"; ! "Sandbox:");
        has!(results[4], "edited\nwritten\n");
        has!(results[5], "warm\nmore");
        has!(results[7], "needs approval"; ! "dummy");
        assert_eq!(scene.read("../home/.cache/tool/data"), "warm\n");
        assert_eq!(scene.root.join("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn what_would_vanish_is_reported_and_an_installation_outside_is_seen() {
    let model = Model::start([
        run("git config --global alias.st status"),
        run("mkdir -p ~/.cargo/bin; touch ~/.cargo/bin/tool; rm ~/.cargo/bin/old; mkdir ~/.newtool"),
        run("echo 'alias x=y' >>~/.bashrc; cat ~/.npmrc; cat ~/.cargo/later"),
    ]);
    let scene = project(&model);
    scene.sh(
        "cd ../home; mkdir -p .cargo/bin; touch .bashrc .cargo/bin/old; printf 'fund=false\\n//host/:_authToken=dummy\\n' >.npmrc",
    );
    let mut script = scene.script();
    has!(script.send("go").until("Done."), "only until peri exits");
    let results = model.results();
    has!(results[0], "only until peri exits", ".gitconfig", "outside_sandbox");
    has!(results[1], ".cargo/bin/tool", ".cargo/bin/old", ".newtool"; ! ".gitconfig");
    has!(results[2], ".bashrc", "fund=false", "withheld a line"; ! "dummy");
    model.add([run("cat ~/.cargo/later ~/.cargo/bin/tool")]);
    script.send("!echo installed >~/.cargo/later").send("again").until("Done.");
    has!(model.results()[3], "installed\n", "Exit Code: 0");
    has!(scene.read("../home/.gitconfig"); ! "alias");
}

#[test]
fn secret_variables_are_withheld_unless_passed() {
    let model = Model::start([
        run("env | rev; cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | rev"),
        run("test -n \"$GH_PAT\""),
    ]);
    let variables = [
        ("GH_PAT", "abc"),
        ("OPENAI_API_KEY", "def"),
        ("DB", "postgres://app:ghi-secret-1@host/db"),
        ("NPM_TOKEN", "jkl"),
        ("PLAIN", "mno"),
    ];
    let scene = variables.iter().fold(project(&model), |scene, (name, value)| scene.env(name, value));
    scene.flags(&["--set", "shell-pass-env=NPM_TOKEN"]).exec();
    has!(model.results()[0], "lkj=NEKOT_MPN", "onm=NIALP"; ! "cba=", "fed=", "=BD");
    has!(model.results()[1], "Exit Code: 1", "GH_PAT is a secret", "shell-pass-env");
}

#[test]
fn settings_widen_the_sandbox_but_need_trust_and_leave_keys_hidden() {
    let lines = ["cat ../library/f", "echo x >../output/f", "cat ~/notes.txt"];
    let model = Model::start([attempts(&lines)]);
    let scene = project(&model);
    scene.sh(
        "mkdir ../library ../output ../home/.ssh; touch ../library/f ../home/notes.txt ../home/.ssh/config",
    );
    scene.write(
        ".periwinkle/settings.toml",
        "\u{feff}Sandbox_Read = ['../library', '~']\r\nsandbox-write = ['../output/']\r\n",
    );
    let mut script = scene.script();
    script.send("go").until("Done.");
    model.add([
        attempts(&lines),
        attempts(&["cat ~/.ssh/config", "echo x >../library/f"]),
        write("../output/g", "x"),
    ]);
    script.send("/trust").send("again").until("Done.");
    let results = model.results();
    assert_all(&results[0], "no", &lines);
    assert_all(&results[1], "yes", &lines);
    has!(results[2]; ! "yes ");
    assert!(scene.exists("../output/g"));
}

#[test]
fn git_works_below_the_root_of_a_linked_worktree() {
    let model = Model::start([
        run("git log --oneline; cat ../a.txt"),
        attempts(&[
            "echo x >../a.txt",
            "cat ../.env",
            "cat ../deep/er/and/deeper/secrets/db.txt",
            "cat ../../work/a.txt",
        ]),
        run("git add . && git commit -m second"),
    ]);
    let mut scene = project(&model).flags(&["--set", "allow=['git add', 'git commit']"]);
    scene.sh("git worktree add -q ../linked; mkdir ../linked/sub; touch ../linked/sub/f ../linked/.env; d=../linked/deep/er/and/deeper/secrets; mkdir -p $d; touch $d/db.txt");
    scene.work = scene.root.join("linked/sub");
    scene.exec();
    has!(model.results()[0], "first\none\n");
    has!(model.results()[1]; ! "yes ");
    has!(scene.sh("git log --oneline"), "second");
}

#[test]
fn what_the_configuration_includes_or_links_to_works_and_its_neighbours_stay_hidden() {
    let allowed = ["git st", "git check-ignore x.swp", "mytool", "cat ~/go/pkg/mod/m"];
    let refused = [
        "cat ~/dotfiles/notes",
        "cat ~/go/src/other/main.go",
        "cat ~/.cache/tool/token.json",
        "cat ~/code/other/main.rb",
    ];
    let model = Model::start([attempts(&allowed), attempts(&refused)]);
    let scene = project(&model);
    scene.write_program("../home/dotfiles/mytool", "true");
    scene.sh("cd ../home; mkdir -p .local/bin go/pkg/mod go/src/other .cache/tool code/other/bin code/other/lib code/other/.git
        touch dotfiles/notes go/pkg/mod/m go/src/other/main.go .cache/tool/token.json code/other/main.rb
        ln -s ../../dotfiles/mytool .local/bin; echo '*.swp' >dotfiles/ignored; printf '[alias]\\nst = status\\n' >dotfiles/aliases
        chmod 600 dotfiles/aliases; git config --global include.path '~/dotfiles/aliases'; git config --global core.excludesFile '~/dotfiles/ignored'");
    let path = format!(
        "{0}/.local/bin:{0}/code/other/bin:{1}",
        scene.root.join("home").display(),
        std::env::var("PATH").unwrap()
    );
    scene.env("PATH", &path).exec();
    assert_all(&model.results()[0], "yes", &allowed);
    assert_all(&model.results()[1], "no", &refused);
}

#[test]
fn in_a_repository_of_dotfiles_nothing_is_redacted_and_start_up_files_are_protected() {
    let model = Model::start([run("git status --short; echo end"), attempts(&["echo x >>bashrc"])]);
    let scene = project(&model);
    scene.sh("echo 'export API_TOKEN=dummy' >bashrc; git add .; git commit -qm second; ln -s ../work/bashrc ../home/.bashrc");
    scene.exec();
    assert!(model.results()[0].starts_with("end\n"), "{:?}", model.results());
    has!(model.results()[1], "no echo");
}

#[test]
fn packages_that_are_linked_to_a_store_are_not_changed_and_a_repository_can_be_moved_and_back() {
    let model = Model::start([
        attempts(&["echo x >>node_modules/.pnpm/p/index.js", "mkdir node_modules/.vite"]),
        run("mv vendor off; sleep 0.3; mv off vendor"),
    ]);
    let scene = project(&model);
    scene.sh("mkdir -p node_modules/.pnpm/p; touch ../stored; ln ../stored node_modules/.pnpm/p/index.js; git init -q vendor/lib");
    scene.exec();
    has!(model.results()[0], "no echo", "yes mkdir");
    assert!(scene.exists("vendor/lib/.git"));
}

#[test]
fn a_secret_that_an_outside_command_makes_is_withheld_in_the_same_turn() {
    let model = Model::start([
        run("touch first"),
        outside("mkdir app; echo A=b >app/.env"),
        attempts(&["cat app/.env"]),
    ]);
    let scene = project(&model);
    let mut tui = scene.tui();
    tui.keys("go\r").wait_for_question();
    tui.keys("y").wait_for("loading secrets?");
    tui.wait_for_question();
    tui.keys("n").wait_for("Enter refuses");
    tui.keys("\r").wait_for("Done.");
    has!(model.results()[2], "no cat");
}
