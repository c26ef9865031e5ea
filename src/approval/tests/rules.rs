//! Allow and deny rules, and the rules that peri suggests.

use super::*;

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
