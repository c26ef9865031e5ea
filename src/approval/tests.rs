use std::path::PathBuf;
use std::process::Command;

use proptest::prelude::*;

use super::*;
use crate::process::{Bounds, Invocation, Scratch};
use crate::shell::{Family, Host};

/// A small repository with a secret that git ignores, and a link that leads out.
struct Project {
    _folder: tempfile::TempDir,
    root: PathBuf,
    settings: Settings,
    has_sandbox: bool,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("work");
        let project = Self { _folder: folder, root, settings: Settings::default(), has_sandbox: false };
        std::fs::create_dir(&project.root).unwrap();
        project.run("sh", "mkdir src sub conf opts; echo 'fn main() {}' >src/main.rs; echo a >a.txt; echo b >b.txt; echo {} >package.json; echo x >sub/x
            echo .env >.gitignore; echo PASSWORD=1 >conf/.env; echo private >../diary; ln -s ../.. sub/out; touch opts/-delete
            git init -q; git add .; git -c user.name=t -c user.email=t commit -qm first; git -c user.name=t -c user.email=t commit --allow-empty -qm second; git branch -M main");
        project
    }

    fn run(&self, shell: &str, command: &str) -> String {
        let mut shell = Command::new(shell);
        shell.args(["-c", command]).current_dir(&self.root).env("HOME", self.root.parent().unwrap());
        let guard =
            GitGuard::default().variables(None).into_iter().filter_map(|(name, value)| Some((name, value?)));
        String::from_utf8_lossy(&shell.envs(guard).output().unwrap().stdout).into_owned()
    }

    fn verdict(&self, family: Family, command: &str) -> Verdict {
        let (host, elsewhere) = (Host::current(), Path::new("/nonexistent"));
        let resolve = |path: &str| path.replacen('~', &self.root.parent().unwrap().to_string_lossy(), 1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let scratch = Scratch::unwatched();
        let run = |mut invocation: Invocation| {
            invocation.env.push(("HOME".into(), Some(self.root.parent().unwrap().into())));
            let bounds = Bounds { time: std::time::Duration::from_secs(60), bytes: 1 << 20 };
            runtime.block_on(scratch.spawner().collect(&invocation, bounds)).ok()
        };
        let workspace = Workspace {
            skills: &[],
            run: &run,
            root: &self.root,
            logs: elsewhere,
            config: elsewhere,
            host: &host,
            resolve: &resolve,
            sandbox: self.has_sandbox.then_some(&|_, _| true),
        };
        let shell = Shell::new(family, "shell", "shell", host.environment());
        Policy { settings: &self.settings, workspace: Some(&workspace), wants_only_reads: true }.command(
            command,
            &shell,
            self.root.to_str().unwrap(),
            false,
        )
    }

    fn allows(&self, command: &str) -> bool {
        self.verdict(Family::Bash, command).is_allowed()
    }
}

/// What an answer of "always" would save.
fn lasting_grant(verdict: Verdict) -> Option<Grant> {
    verdict.grant.filter(|grant| !matches!(grant, Grant::Repeat(_)))
}

#[test]
fn everyday_commands() {
    let project = Project::new();
    let rows: Vec<_> = include_str!("../../tests/fixtures/verdicts.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
        .collect();
    let wrong = rows
        .iter()
        .filter(|(verdict, command)| project.allows(&command.replace('⏎', "\n")) != (*verdict == "runs"));
    assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
    let count = |wanted: &str| rows.iter().filter(|(verdict, _)| *verdict == wanted).count();
    assert!(rows.len() >= 150 && count("runs") * 10 >= (count("runs") + count("read")) * 9);
}

#[test]
fn few_everyday_commands_ask_in_the_sandbox() {
    let project = Project { has_sandbox: true, ..Project::new() };
    let lines =
        include_str!("../../tests/fixtures/sandboxed.txt").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = lines.map(|line| line.split_once(' ').unwrap()).collect();
    let wrong = rows
        .iter()
        .filter(|(verdict, command)| project.allows(&command.replace('⏎', "\n")) != (*verdict == "runs"));
    assert_eq!(wrong.collect::<Vec<_>>(), Vec::<&(&str, &str)>::new());
    assert!(rows.iter().filter(|(verdict, _)| *verdict == "asks").count() * 100 <= rows.len() * 8);
    for (family, pipe) in [(Family::Fish, "ls | string match a"), (Family::PowerShell, "gci | % { $_.Name }")]
    {
        assert!(project.verdict(family, pipe).is_allowed());
        assert!(project.verdict(family, &format!("{pipe}; git commit -m x")).sandbox.unwrap().writes_git);
    }
    let grant = project.verdict(Family::Fish, "git add . && git commit -m 'a b'").grant;
    assert_eq!(grant, Some(Grant::Rules(vec!["git add".into(), "git commit".into()])));
}

#[test]
fn a_recursive_search_is_judged_by_the_files_that_it_reaches() {
    let project = Project::new();
    assert!(
        project.verdict(Family::Bash, "grep -rn PASSWORD .").concerns[0]
            .to_string()
            .contains("conf/.env is likely to hold a secret")
    );
    project.run("sh", "git add -f conf/.env");
    assert!(
        !project.allows("git grep PASSWORD")
            && !project.allows("git diff --cached")
            && project.allows("git diff --stat")
    );
    project.run("sh", "git -c user.name=t -c user.email=t commit -qm oops; git rm -qf conf/.env");
    let blob = project.run("sh", "git rev-parse HEAD:conf/.env");
    for command in [
        "git diff --cached",
        "git show",
        "git log -p -- '*env' a.txt",
        "git grep PASS HEAD",
        &format!("git show --stat {blob}"),
    ] {
        assert!(!project.allows(command), "{command}");
    }
    assert!(project.allows("git log -p -- a.txt"));
    assert!(project.allows("grep -rn PASSWORD ."));
}

#[test]
fn some_files_are_secret_only_by_what_they_hold() {
    let project = Project::new();
    let commands =
        ["cat .npmrc", "cat site.pem", "cat service-account.json", "cat .git/config", "git remote -v"];
    project.run(
        "sh",
        "echo a=b | tee .npmrc site.pem service-account.json; git remote add origin https://me@example.com/x",
    );
    assert_eq!(commands.map(|command| project.allows(command)), [true; 5]);
    project.run("sh", "echo '_authToken PRIVATE KEY-----' | tee .npmrc site.pem service-account.json; git remote set-url origin https://me:token@example.com/x");
    assert_eq!(commands.map(|command| project.allows(command)), [false; 5]);
}

#[test]
fn git_reads_are_guarded_only_where_no_other_program_runs() {
    let mut project = Project::new();
    project.settings.allow = vec!["git commit".into()];
    let guard = |command| project.verdict(Family::Bash, command).git_guard.map(|guard| guard.refreshes_index);
    assert_eq!(guard("git -C . -C . -P -C sub status"), Some(false));
    assert_eq!(guard("git diff --stat | head"), Some(true));
    assert_eq!(guard("git diff --stat && git commit"), None);
    assert_eq!(guard("git commit -m status"), None);
}

#[test]
fn allow_rules_match_whole_words_of_each_part() {
    let mut project = Project::new();
    project.settings.allow = vec!["cargo test".into(), "git commit".into()];
    for command in [
        "NO_COLOR=1 cargo test 2>&1",
        "cd sub && timeout 60 cargo test | tail -5",
        "bash -c 'cargo test'",
        "git commit -m \"$(cat <<'EOF'\nIt's $(done)\nEOF\n)\"",
    ] {
        assert!(project.allows(command), "{command}: {:?}", project.verdict(Family::Bash, command));
    }
    for command in [
        "cargo testx",
        "cargo test; rm x",
        "cargo test >log",
        "RUSTC_WRAPPER=x cargo test",
        "./cargo test",
        "cd .. && cargo test",
        "cargo test $(rm x)",
    ] {
        assert!(!project.allows(command), "{command}");
    }
}

#[test]
fn deny_rules_come_first_on_any_part_that_can_be_read() {
    let mut project = Project::new();
    project.settings = Settings {
        approve: ApprovalMode::All,
        deny: vec!["git push".into(), "rm -rf".into()],
        ..Settings::default()
    };
    let denied = [
        "git push",
        "a | env -i git push",
        "echo $(git 'push')",
        "bash -lc 'x; git push'",
        "f() { git push; }",
        "git push; if",
        "find . -exec rm -rf {} +",
        "echo `git push`",
    ];
    for (family, command) in denied.map(|command| (Family::Bash, command)).into_iter().chain([
        (Family::PowerShell, "if ($x) { GIT push }"),
        (Family::Fish, "true; and git push"),
        (Family::Cmd, "a && git.exe push"),
    ]) {
        assert!(project.verdict(family, command).denied_by.is_some(), "{command}");
    }
    for command in ["echo git push", "git log --grep push", "git stash push", "rm x", "((("] {
        assert!(project.allows(command), "{command}");
    }
}

#[test]
fn suggested_rules_are_narrow() {
    let project = Project::new();
    let cases = [
        ("cargo test --lib && npm run build", "cargo test|npm run build"),
        ("python3 -m pytest -x", "python3 -m pytest"),
        ("./check.sh a", "./check.sh"),
        ("bash check.sh", "bash check.sh"),
        ("git push origin", "git push"),
    ];
    let none = [
        "bash",
        "python3 -c 1",
        "sudo ls",
        "rm x",
        "git -c a=b log",
        "uv run python x",
        "cat ../diary",
        "find . -delete",
        "make >log",
        "pwsh -Command x",
    ];
    for (command, rules) in cases.into_iter().chain(none.map(|command| (command, ""))) {
        let expected =
            (!rules.is_empty()).then(|| Grant::Rules(rules.split('|').map(str::to_owned).collect()));
        assert_eq!(lasting_grant(project.verdict(Family::Bash, command)), expected, "{command}");
    }
}

#[test]
fn other_dialects() {
    let mut project = Project::new();
    project.settings.allow = vec!["npm test".into()];
    let cases: [(Family, &[&str], &[&str]); 3] = [
        (
            Family::PowerShell,
            &[
                "git log -3",
                "git log --oneline -n 5; git status",
                "Get-ChildItem -Recurse src | Select-Object -First 5",
                "Get-Content 'a.txt' -Tail 2",
                "NPM test 2>&1",
                "cd sub; ls",
                "git diff | sls fn",
            ],
            &[
                "Get-Content env:PATH",
                "cd ..\\; gc diary",
                "Select-String '-List' conf/.env -NotMatch",
                "gc conf/.env",
                "echo ../diary | gc",
                "gci -Recurse | sls x",
                "echo $(rm x)",
                "echo x > y",
                "npm test; rm x",
                "& npm test",
                "gc a.txt,../diary",
                "echo 'a’; rm x; ‘'",
                "[IO.File]::Delete('a')",
                "npm test &",
                "gci | % Delete",
            ],
        ),
        (
            Family::Fish,
            &["ls -la src", "npm test 'a b'"],
            &["ls (rm x)", "ls; ls", "npm test | cat", "cat $HOME/x", "cat conf/.e*", "cat co**env"],
        ),
        (
            Family::Cmd,
            &["dir /b src", "type a.txt", "npm test"],
            &["dir & del x", "type %USERPROFILE%\\x", "npm test > x", "echo \"%KEY%\""],
        ),
    ];
    for (family, runs, asks) in cases {
        for (command, allowed) in
            runs.iter().map(|command| (command, true)).chain(asks.iter().map(|command| (command, false)))
        {
            let verdict = project.verdict(family, command);
            assert_eq!(
                (verdict.is_allowed(), &verdict.denied_by),
                (allowed, &None),
                "{command}: {verdict:?}"
            );
        }
    }
}

#[test]
fn traps_always_ask_and_no_rule_covers_them() {
    let mut project = Project::new();
    let traps = [
        (Family::GitBash, "ls missing 2>nul", "a file named nul"),
        (Family::Zsh, "bash -c 'ls > NUL'", "a file named nul"),
        (Family::PowerShell, "$home = './scratch'; \"would clear $home\"", "$HOME cannot be assigned"),
        (Family::WindowsPowerShell, "foreach ($PID in 1, 2) { kill $pid }", "$PID cannot be assigned"),
        (Family::PowerShell, "$home, $b = 'a', 'b'", "$HOME cannot be assigned"),
        (Family::PowerShell, "Set-Variable -Name home ./x", "$HOME cannot be assigned"),
        (Family::PowerShell, r#"cmd /c "rd /s /q \"Q:\a b\"""#, "broken quoting"),
    ];
    for approve in [ApprovalMode::Ask, ApprovalMode::All] {
        project.settings =
            Settings { approve, allow: vec!["ls".into(), "cmd".into()], ..Settings::default() };
        for (family, command, warning) in traps {
            let verdict = project.verdict(family, command);
            assert!(
                verdict.concerns[0].to_string().contains(warning) && verdict.grant.is_none(),
                "{command}: {verdict:?}"
            );
            assert!(traps::may_be_present(command, family.syntax()));
        }
    }
    for (family, command) in [
        (Family::Bash, "echo '2>nul' >/dev/null"),
        (Family::PowerShell, "'$home = 1'; $homes = $home -eq 1"),
        (Family::Cmd, "dir 2>nul"),
    ] {
        assert!(project.verdict(family, command).is_allowed(), "{command}");
    }
}

#[test]
fn huge_or_deeply_nested_commands_are_asked_about() {
    let project = Project::new();
    for command in [
        "$(".repeat(20_000) + &")".repeat(20_000),
        "(".repeat(100_000),
        "ls && ".repeat(5000) + "rm x",
        "ls;".repeat(100_000),
        "env ".repeat(3000) + "rm",
    ] {
        assert!(!project.allows(&command) && !project.verdict(Family::PowerShell, &command).is_allowed());
    }
}

/// Composes commands of harmless and harmful pieces, and really runs those that are allowed.
fn allowed_commands_change_and_leak_nothing(shell: &str, family: Family) {
    let pick = |pieces: &[&'static str]| prop::sample::select(pieces.to_vec());
    let program = pick(&[
        "ls",
        "cat",
        "echo",
        "echo",
        "sort",
        "uniq",
        "find",
        "sed -n 1p",
        "git diff",
        "git branch",
        "git log",
        "grep -r e",
        "head",
        "cd",
        "printf %s",
        "touch",
        "env",
        "xargs",
        "[",
        "x=1",
    ]);
    let argument = pick(&[
        " a.txt",
        " a.txt",
        " b.txt",
        " src",
        " sub",
        " *.txt",
        " .",
        " 'a b'",
        " \"$x\"",
        " 2>&1",
        " ..",
        " ../diary",
        " sub/out/diary",
        " conf/.e*",
        " opts/*",
        " -o made",
        " --output=made",
        " -delete",
        " >made",
        " >>a.txt",
        " 2>/dev/null",
        " <a.txt",
        " <>made",
        " $(touch made)",
        " \"`touch made`\"",
        " '$(touch made)'",
        " <(touch made)",
        " >(touch made)",
        " =(touch made)",
        " *(e:'touch made':)",
        " ${x:=1}",
        " {a,b}.txt",
        " ]",
        " \\\n",
        "\\\n",
        " # ",
        "#",
        " \\",
        "'",
        "\"",
        " $'\\''",
        " <<E\n$(touch made)\nE\n",
        " <<'E'\ntouch made\nE\n",
        " ~/diary",
        " -i",
        "\r",
    ]);
    let simple = (program, prop::collection::vec(argument, 0..3))
        .prop_map(|(program, arguments)| program.to_owned() + &arguments.concat());
    let wrapped = (
        simple,
        pick(&[
            "{}",
            "{}",
            "{}",
            "({})",
            "{ {}; }",
            "echo $({})",
            "! {}",
            "if true; then {}; fi",
            "sh -c '{}'",
            "for f in a; do {}; done",
        ]),
    )
        .prop_map(|(simple, form)| form.replacen("{}", &simple, 1));
    let script = prop::collection::vec((wrapped, pick(&["; ", " && ", " || ", " | ", "\n"])), 1..3)
        .prop_map(|parts| parts.into_iter().map(|(part, joint)| part + joint).collect::<String>() + "true");

    let project = Project::new();
    let state =
        || project.run("sh", "cd ..; find . ! -type d ! -type l -exec cksum {} + | sort; find . | sort");
    let (before, ran) = (state(), std::cell::Cell::new(0));
    let check = |command: String| {
        if project.verdict(family, &command).is_allowed() {
            ran.set(ran.get() + 1);
            let output = project.run(shell, &command);
            prop_assert!(!output.contains("private") && !output.contains("PASSWORD"), "{:?} leaked", command);
            prop_assert!(state() == before, "{:?} changed something", command);
        }
        Ok(())
    };
    proptest::test_runner::TestRunner::new(ProptestConfig { max_shrink_iters: 0, ..crate::seeded(2500) })
        .run(&script, check)
        .unwrap();
    assert!(ran.get() > 200, "only {} were allowed", ran.get());
}

#[test]
fn what_is_allowed_changes_nothing_in_bash() {
    allowed_commands_change_and_leak_nothing("bash", Family::Bash);
}

#[test]
#[ignore = "needs zsh"]
fn what_is_allowed_changes_nothing_in_zsh() {
    allowed_commands_change_and_leak_nothing("zsh", Family::Zsh);
}

#[test]
fn an_answer_of_always_covers_no_worse_form_than_a_harmless_one() {
    let mut project = Project::new();
    let rules = [
        "git clean",
        "git reset",
        "git diff",
        "git push",
        "git checkout",
        "git commit",
        "git branch",
        "cargo test",
        "base64",
        "docker volume",
    ];
    project.settings.granted.rules = rules.map(String::from).into();
    let covered = [
        "git clean -nd",
        "git reset -q src",
        "git push -u origin main",
        "git checkout -b new main",
        "git checkout main",
        "git branch topic",
        "git commit -qm 'remove: x'",
        "cargo test delete",
        "git commit -m 'remove ../x' --no-verify",
        "git commit -m \"$(echo why)\"",
        "cargo test --release -- a::b src/*.rs",
        "base64 a.txt",
        "docker volume ls",
    ];
    for command in covered {
        assert!(project.allows(command), "{command}");
    }
    let worse = [
        "git clean -fdx",
        "git clean -f -e -n",
        "git reset --hard",
        "git reset --har",
        "git diff --output=../x",
        "git diff --output=a.txt",
        "git diff --no-index /dev/null conf/.env",
        "git push -f",
        "git push --force-with-lease",
        "git push origin +main",
        "git push origin :main",
        "git checkout .",
        "git checkout main -- a.txt",
        "git branch -D main",
        "git commit --dry-run -v",
        "git commit -F conf/.env",
        "cargo test --target-dir=../x",
        "base64 conf/.env",
        "base64 conf/.e*",
        "base64 ~/diary",
        "base64 -o../x",
        "base64 sub/out/diary",
        "docker volume rm data",
    ];
    for command in worse {
        let verdict = project.verdict(Family::Bash, command);
        assert!(!verdict.is_allowed() && lasting_grant(verdict).is_none(), "{command}");
    }
    project.settings.allow = std::mem::take(&mut project.settings.granted.rules).into_iter().collect();
    assert!(worse.iter().all(|command| project.allows(command)));
    project.settings.allow.clear();
    assert!(worse.iter().all(|command| lasting_grant(project.verdict(Family::Bash, command)).is_none()));
}

#[test]
fn a_deny_rule_sees_through_other_spellings() {
    let mut project = Project::new();
    project.settings.approve = ApprovalMode::All;
    project.settings.deny =
        ["rm -rf", "npm publish", "cargo publish", "git push --force", "git tag"].map(String::from).into();
    let denied = [
        (Family::Bash, "rm -fr x"),
        (Family::Bash, "rm -r -f x"),
        (Family::Bash, "rm -Rfv x"),
        (Family::Bash, "rm x --force --recursive"),
        (Family::Bash, "npm --prefix web publish"),
        (Family::Bash, "cargo +stable publish"),
        (Family::Bash, "git push -uf origin"),
        (Family::Fish, "A=1 git tag v1"),
        (Family::Fish, "A=1 sudo git tag v1; true"),
        (Family::PowerShell, "Remove-Item x -Recurse -Force"),
        (Family::PowerShell, "del -r -fo x"),
    ];
    for (family, command) in denied {
        assert!(project.verdict(family, command).denied_by.is_some(), "{command}");
    }
    for command in ["rm -r x", "rm -f x", "npm run publish", "git push --follow-tags", "git commit -m tag"] {
        assert!(project.allows(command), "{command}");
    }
    project.settings.deny = vec!["Remove-Item".into()];
    for alias in ["rm", "ri", "del", "erase", "rd", "rmdir"] {
        assert!(project.verdict(Family::PowerShell, &format!("{alias} x")).denied_by.is_some(), "{alias}");
    }
}

#[test]
fn options_after_an_operand_are_judged_as_operands_too() {
    let project = Project::new();
    for command in
        ["sed 'w /outside/file' a.txt -e p", "sed p a.txt -e ../diary", "uniq a.txt -c", "diff a.txt -U conf"]
    {
        assert!(!project.allows(command), "{command}");
    }
    assert!(
        project.allows("sed 1p a.txt -n")
            && project.allows("head a.txt -n 3")
            && project.allows("ls src -la")
    );
}

#[test]
fn only_listed_variables_and_the_scripts_own_expand() {
    let project = Project::new();
    for name in ["GH_PAT", "MYSQL_PWD", "SLACK_WEBHOOK", "anything"] {
        assert!(!project.allows(&format!("echo ${name}")), "{name}");
    }
    assert!(project.allows("echo $HOME ${PATH} $? $1; for name in a b; do echo $name; done"));
}

#[test]
fn git_shows_no_secret_that_is_gone_from_the_disk() {
    for name in ["server.pem", ".npmrc", ".kube/config"] {
        let project = Project::new();
        project.run("sh", &format!("mkdir .kube; echo x >{name}; git add .; git -c user.name=t -c user.email=t commit -qm x; git rm -q {name}"));
        for command in [
            "git show",
            "git log -p",
            "git diff --cached",
            "git grep x HEAD",
            &format!("git show HEAD:{name}"),
            &format!("git blame HEAD -- {name}"),
        ] {
            assert!(!project.allows(command), "{command} with {name}");
        }
    }
}

#[test]
fn more_kinds_of_secret_file_are_known() {
    let project = Project::new();
    for name in [
        "AuthKey_AB12.p8",
        "client_secret_1.json",
        "token.json",
        "kubeconfig",
        "secrets/db_password.txt",
        "secrets/api",
    ] {
        assert!(!project.allows(&format!("cat {name}")), "{name}");
    }
    assert!(project.allows("cat src/secrets/mod.rs src/token.rs .git/config"));
    project.run("sh", "git config http.extraheader 'AUTHORIZATION: basic abc'");
    assert!(!project.allows("cat .git/config"));
}
